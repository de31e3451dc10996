"""The rows that a policy was learned from, so that it is not judged on them."""

from collections.abc import Mapping
from typing import NamedTuple

from offline_lowrank.policies.protocol import Policy

_ATTRIBUTE = "learned_from"


class LearnedFrom(NamedTuple):
    """The `fingerprint` of the rows, and the contents of the run's `result.json` if there is one."""

    fingerprint: str
    result: Mapping[str, object] | None = None


def remember(policy: Policy, origin: LearnedFrom) -> None:
    """Note on the policy what it was learned from. That is no field, so a changed copy does not have it."""
    vars(policy)[_ATTRIBUTE] = origin


def learned_from(policy: Policy) -> LearnedFrom | None:
    return getattr(policy, _ATTRIBUTE, None)
