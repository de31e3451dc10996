"""Choosing episodes by their returns."""

import math

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import Transitions


def scored_episodes(data: Transitions, step_limit: int | None = None) -> Array:
    """The episodes whose returns count: all but a last one that the log cuts short."""
    finished = data.terminals[-1] or data.timeouts[-1] or not (data.terminals.any() or data.timeouts.any())
    long_enough = step_limit is not None and data.episode_lengths()[-1] >= step_limit
    return np.arange(data.episodes if finished or long_enough else data.episodes - 1)


def best_tenth(data: Transitions, step_limit: int | None = None) -> Array:
    """The tenth of the episodes with the highest returns."""
    episodes = scored_episodes(data, step_limit)
    order = np.argsort(-data.returns(step_limit=step_limit)[episodes], kind="stable")
    return episodes[order[: math.ceil(len(episodes) / 10)]]
