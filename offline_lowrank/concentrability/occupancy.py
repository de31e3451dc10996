"""Weighted (observation, action) pairs that stand for a policy's discounted occupancy."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import Transitions

SPANS = np.unique(np.append(0, np.round(2 ** np.arange(0, 30, 0.5)))).astype(int)
"""The first steps of ever longer stretches of an episode, over which steps are pooled."""


@dataclass(frozen=True, eq=False)
class Occupancy:
    """A policy's weighted steps. `episodes` numbers the independent samples, and is None where the weights are exact.

    Real steps have `successors`, which count where the episode `goes_on` to a known one. A simulator's steps are
    `extrapolated` once a rollout has gone where it can no longer be trusted.
    """

    observations: Array
    actions: Array
    weights: Array
    steps: Array
    route: str
    episodes: Array | None = None
    successors: Array | None = None
    goes_on: Array | None = None
    extrapolated: Array | None = None

    def trusted(self) -> "Occupancy":
        """With no weight on what was extrapolated."""
        return self if self.extrapolated is None else replace(self, weights=self.weights * ~self.extrapolated)

    def thinning(self, count: int) -> tuple[Array, Array]:
        """About `count` pairs at most, kept in proportion to their weights, and new weights that keep every mean."""
        if len(self.weights) <= count:
            return np.arange(len(self.weights)), self.weights
        chances = np.minimum(count * self.weights / self.weights.sum(), 1)
        rows = np.flatnonzero(np.random.default_rng(0).random(len(chances)) < chances)
        return rows, self.weights[rows] / chances[rows]

    def thinned(self, count: int) -> "Occupancy":
        rows, weights = self.thinning(count)
        kept: dict[str, Any] = {
            name: values[rows] for name, values in vars(self).items() if isinstance(values, np.ndarray)
        }
        return replace(replace(self, **kept), weights=weights)


def logged_occupancy(data: Transitions, rows: Array, gamma: float, route: str) -> Occupancy:
    """Live steps weighted by γᵗ."""
    steps = data.steps()[rows]
    weights = gamma ** steps.astype(float)
    real = data.episode_ids[rows], data.next_observations[rows], data.next_known[rows] & ~data.terminals[rows]
    return Occupancy(data.observations[rows], data.actions[rows], weights, steps, route, *real)


def exact_occupancy(visits: Iterable[Array], states: Array, actions: Array, route: str) -> Occupancy:
    """visits: each step's γᵗ Pr(sₜ, aₜ), of shape (states, actions)."""
    pooled: dict[int, Array] = {}
    for step, weights in enumerate(visits):
        start = int(SPANS[np.searchsorted(SPANS, step, side="right") - 1])
        pooled[start] = pooled.get(start, 0) + weights
    stacked = np.stack(list(pooled.values()))
    span, state, action = np.nonzero(stacked)
    return Occupancy(states[state], actions[action], stacked[span, state, action], np.array(list(pooled))[span], route)
