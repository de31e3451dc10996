"""From each role's array to the arguments of `Transitions`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.checks.precision import check_kept_apart
from offline_lowrank.data.masks import MASK
from offline_lowrank.data.sources.names import VECTORS
from offline_lowrank.errors import InputError


def transition_arguments(values: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `Transitions`, from arrays by role. `done` is a terminal unless it is a timeout."""
    plurals = (*VECTORS, "reward", "cost", "terminal", "timeout")
    arguments = {f"{role}s": values[role] for role in plurals if role in values}
    renamed = {"episode": "episode_ids", "next_known": "next_known", "action_log_prob": "action_log_probs"}
    renamed["allowed"] = MASK
    arguments |= {name: values[role] for role, name in renamed.items() if role in values}
    if "action_prob" in values and "action_log_prob" not in values:
        if np.asarray(values["action_prob"]).dtype.kind in "SU":
            raise InputError("The action probabilities must be numbers, not text.")
        with np.errstate(divide="ignore", invalid="ignore"):
            arguments["action_log_probs"] = np.log(np.asarray(values["action_prob"], dtype=float))
    if np.size(arguments.get("action_log_probs", ())) != np.size(values["reward"]):
        arguments.pop("action_log_probs", None)
    if "done" in values:
        done = np.ravel(values["done"])
        missing, other = ("timeouts", "terminal") if "terminal" in values else ("terminals", "timeout")
        flags = np.ravel(values.get(other, np.zeros(len(done))))
        arguments.setdefault(missing, done * (flags == 0) if len(flags) == len(done) else done)
    return arguments


def side_by_side(names: Sequence[str], parts: Sequence[Any], role: str) -> Array:
    """Several arrays as the columns of one. Integers are checked first, since beside floats the largest round."""
    try:
        arrays = [np.atleast_1d(part) for part in parts]
        joined = np.column_stack(arrays)
    except ValueError as error:
        raise InputError(f"The arrays {', '.join(names)} have unequal lengths or shapes.") from error
    for name, array in zip(names, arrays, strict=True):
        if array.dtype.kind in "iu" and array.size:
            check_kept_apart((array,), f"{role}s", [name] * array[0].size)
    return joined
