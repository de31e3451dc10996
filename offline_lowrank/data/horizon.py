"""How far ahead values look: the horizon and the discount, and whether a log reaches that far."""

import math
from typing import NamedTuple

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import Transitions

MOST_ROLLED_STEPS = 2000  # in an ensemble
_WINDOW_DISCOUNT = 0.005
_MISSING = 0.01  # the share of a return's steps that may lie beyond the longest logged episode


class Horizon(NamedTuple):
    steps: int
    source: str


def horizon_of(data: Transitions, gamma: float, step_limit: int | None) -> Horizon:
    """The task's limit, else the longest logged episode, else, for an unbroken series, until γᵗ has died out."""
    if step_limit:
        return Horizon(step_limit, "the task's step limit")
    unbroken = data.origin.why_no_returns or (data.episodes == 1 and not data.terminals[-1])
    if unbroken and (window := steps_until(_WINDOW_DISCOUNT, gamma)) < len(data):
        return Horizon(window, "a window of the unbroken series")
    return Horizon(int(data.episode_lengths().max()), "the longest logged episode")


def steps_until(discount: float, gamma: float) -> int:
    """The first t at which γᵗ is at most `discount`."""
    return math.ceil(math.log(discount) / math.log(gamma)) if gamma else 1


def discounted_steps(gamma: float, count: Array | int) -> Array:
    """Σ γᵗ over t < count."""
    return np.asarray(count, float) if gamma == 1 else (1 - gamma ** np.asarray(count, float)) / (1 - gamma)


def survival(steps: Array, terminals: Array) -> Array:
    """The chance of being alive at each logged step, and after the last (Kaplan and Meier). Timeouts are censored."""
    return np.append(1, np.cumprod(1 - np.bincount(steps, terminals) / np.bincount(steps)))


def steps_beyond(alive: Array, gamma: float, horizon: int) -> float:
    """The discounted steps that may follow the longest logged episode, before the horizon. `alive`: `survival`'s."""
    return float(alive[-1] * (discounted_steps(gamma, horizon) - discounted_steps(gamma, len(alive) - 1)))


def why_too_short(alive: Array, gamma: float, horizon: int) -> str | None:
    longest = len(alive) - 1
    if steps_beyond(alive, gamma, horizon) <= _MISSING * (alive[:-1] @ gamma ** np.arange(longest, dtype=float)):
        return None
    return f"The logged episodes are cut off by step {longest:,}, so their return over {horizon:,} steps is not known."


def default_gamma(data: Transitions) -> float:
    """Look half the longest episode ahead, from 10 to 200 steps.

    Where episodes terminate, a better policy may outlast the logged ones, so look at least 100 steps ahead.
    """
    horizon = min(max(int(data.episode_lengths().max()) / 2, 100 if data.terminals.any() else 10), 200)
    return round(1 - 1 / horizon, 4)
