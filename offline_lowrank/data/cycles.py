"""Whether a task is one in which doing the same thing at the same observation again is wasted."""

from zlib import crc32

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import Transitions

_ROWS = 50_000
_LEAST_REPEATS = 20
_DETERMINISTIC = 0.8  # not 1, since two places can look alike


def cycles_are_wasted(data: Transitions) -> bool:
    """Whether only an episode's end pays, and a step that it repeats nearly always leads where it did before."""
    if not data.action_space.count or (data.rewards[~data.terminals] > 0).any() or not (data.rewards > 0).any():
        return False
    rows = np.flatnonzero(data.next_known[:_ROWS])
    pairs = np.column_stack([data.episode_ids[rows], data.actions[rows], _keys(data.observations, rows)])
    _, firsts, groups = np.unique(pairs, axis=0, return_index=True, return_inverse=True)
    successors, repeats = _keys(data.next_observations, rows), firsts[groups] != np.arange(len(rows))
    agree = (successors == successors[firsts[groups]])[repeats]
    return bool(len(agree) >= _LEAST_REPEATS and agree.mean() >= _DETERMINISTIC)


def _keys(observations: Array, rows: Array) -> Array:
    return np.array([crc32(observations[row].tobytes()) for row in rows], np.int64)
