"""A table of a few long series, cut into blocks that stand in for episodes."""

import copy

import numpy as np

from offline_lowrank.data.horizon import MOST_ROLLED_STEPS
from offline_lowrank.data.split import MIN_EPISODES
from offline_lowrank.data.transitions import Transitions

_BLOCKS, _SHORTEST, _LONGEST = 2 * MIN_EPISODES, 25, 400


def block_length(data: Transitions) -> int | None:
    """The rows in a block, if the data is a table of endless series too few or too long to judge a policy on."""
    if data.origin.schema is None or data.terminals.any():
        return None
    length, usual = min(_LONGEST, len(data) // _BLOCKS), np.median(data.episode_lengths())
    too_few = data.episodes < (_BLOCKS if usual >= 2 * length else MIN_EPISODES)
    return length if length >= _SHORTEST and (too_few or usual > MOST_ROLLED_STEPS) else None


def in_blocks(data: Transitions, length: int) -> Transitions:
    """The data with blocks of `length` rows as its episodes. Each times out, and keeps its last successor."""
    blocked, firsts = copy.copy(data), data.steps() % length == 0
    blocked.episode_ids, blocked.timeouts = np.cumsum(firsts) - 1, data.timeouts | np.append(firsts[1:], True)
    return blocked
