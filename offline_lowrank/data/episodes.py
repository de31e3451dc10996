"""Choosing episodes by their returns, and finding their copies."""

import hashlib
import math

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import Transitions

_CHANCE_STEPS = 30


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


def first_copies(data: Transitions) -> Array:
    """For each episode, the first with the same observations, actions and rewards: itself, unless it is a copy.

    Short episodes over whole numbers repeat by chance, and so are never copies.
    """
    starts, lengths = data.episode_starts(), data.episode_lengths()
    firsts = np.arange(data.episodes)
    sample = data.observations[:: max(1, len(data) // 1000)]
    long_enough = lengths >= (_CHANCE_STEPS if (sample == sample.round()).all() else 1)
    seen: dict[bytes, int] = {}
    for episode in np.flatnonzero(long_enough).tolist():
        rows, digest = slice(starts[episode], starts[episode] + lengths[episode]), hashlib.sha256()
        for column in (data.observations, data.actions, data.rewards):
            digest.update(column[rows].tobytes())
        firsts[episode] = seen.setdefault(digest.digest(), episode)
    return firsts
