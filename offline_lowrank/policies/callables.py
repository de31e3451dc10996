"""Making a policy of any callable."""

import sys
from collections.abc import Callable
from typing import Any

from offline_lowrank.policies.protocol import FunctionPolicy, Policy


def as_policy(given: Callable[[Any], Any]) -> Policy:
    if isinstance(given, Policy):
        return given
    if "torch" in sys.modules and isinstance(given, sys.modules["torch"].nn.Module):  # torch loads slowly
        from offline_lowrank.policies.modules import ModulePolicy

        return ModulePolicy(given)
    return FunctionPolicy(given)
