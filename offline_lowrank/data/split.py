"""Holding out part of a dataset."""

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import Transitions

MIN_EPISODES = 10
_BLOCKS = 50


def held_out_rows(data: Transitions, seed: int) -> Array:
    """A mask over a random tenth of the episodes or, under ten episodes, of fifty blocks of rows."""
    if data.episodes >= MIN_EPISODES:
        groups = data.episode_ids
    else:
        groups = np.arange(len(data)) * min(_BLOCKS, len(data)) // len(data)
    count = int(groups[-1]) + 1
    chosen = np.zeros(count, dtype=bool)
    chosen[np.random.default_rng(seed).choice(count, max(1, round(count / 10)), replace=False)] = True
    return chosen[groups]
