"""How many steps an estimate looks ahead."""

import math

from offline_lowrank.data.transitions import Transitions

_NEGLIGIBLE = 0.005
_LONGEST = 10_000


def horizon_of(data: Transitions, gamma: float, step_limit: int | None) -> int:
    """The step limit or, failing that, the length at which logged episodes are cut off; less where γᵗ has died out."""
    lengths = data.episode_lengths()
    cut_off = ~data.terminals[lengths.cumsum() - 1]
    if step_limit is None and cut_off[:-1].any() and not data.origin.why_no_returns:
        step_limit = int(lengths.max())
    fades = math.ceil(math.log(_NEGLIGIBLE) / math.log(gamma)) if gamma else 1
    return min(step_limit or _LONGEST, fades, _LONGEST)
