"""The run that a policy came from, so that it is not judged on the rows that it was fitted on."""

from collections.abc import Mapping
from typing import Any

from offline_lowrank.policies.protocol import Policy

_RUN = "learned_in"


def remember_run(policy: Policy, result: Mapping[str, Any]) -> None:
    """It is kept beside the policy's fields, and is not saved with them."""
    vars(policy)[_RUN] = result


def run_of(policy: Policy) -> Mapping[str, Any] | None:
    """The contents of its `result.json`."""
    return getattr(policy, _RUN, None)
