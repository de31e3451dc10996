"""Holding out part of a dataset, and grouping its episodes to resample them."""

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.episodes import first_copies
from offline_lowrank.data.transitions import Transitions

MIN_EPISODES = 10
GROUPS = 32
_BLOCKS = 50


def held_out_rows(data: Transitions, seed: int) -> Array:
    """A mask over a random tenth of the episodes or, under ten episodes, of fifty blocks of rows.

    An episode's copies go with it.
    """
    distinct, kinds = np.unique(first_copies(data), return_inverse=True)
    groups = kinds[data.episode_ids]
    if len(distinct) < MIN_EPISODES:
        lengths = data.episode_lengths()[distinct]
        rows = int(lengths.sum())
        groups = ((np.cumsum(lengths) - lengths)[groups] + data.steps()) * min(_BLOCKS, rows) // rows
    count = int(groups.max()) + 1
    if count == 1:  # one step, many times over
        groups, count = data.episode_ids, data.episodes
    chosen = np.zeros(count, dtype=bool)
    chosen[np.random.default_rng(seed).choice(count, max(1, round(count / 10)), replace=False)] = True
    return chosen[groups]


def resampling_groups(data: Transitions) -> Array:
    """Each row's group, of at most `GROUPS`. A group is whole episodes with their copies, from all over the log."""
    distinct, kinds = np.unique(first_copies(data), return_inverse=True)
    return (np.random.default_rng(0).permutation(len(distinct)) % GROUPS).astype(np.int8)[kinds][data.episode_ids]
