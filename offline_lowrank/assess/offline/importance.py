"""Weighted per-decision importance sampling, and its doubly robust form (Thomas and Brunskill, arXiv 1604.00923)."""

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.assess.statistics import Estimate
from offline_lowrank.data.split import resampling_groups
from offline_lowrank.data.transitions import Transitions

_RESAMPLES = 200
_LOG_BOUND = 300.0


class Weights:
    """Each row's product of π/π_b so far. At every step the weights are normalised over all episodes, and one that
    has ended keeps its last weight, with no reward."""

    def __init__(self, data: Transitions, log_ratios: Array, gamma: float, horizon: int) -> None:
        steps, starts = data.steps(), data.episode_starts()[data.episode_ids]

        def running(values: Array) -> Array:
            sums = np.cumsum(values)
            return sums - (sums - values)[starts]

        possible = np.isfinite(log_ratios)
        logs = running(np.where(possible, log_ratios, 0).clip(-_LOG_BOUND, _LOG_BOUND))
        self._now = np.exp(logs.clip(-_LOG_BOUND, _LOG_BOUND)) * (running(~possible * 1) == 0)
        self._before = np.where(steps == 0, 1, np.roll(self._now, 1))
        self._rewards, self._steps, self._groups = data.rewards, steps, resampling_groups(data).astype(int)
        self._shape = int(self._groups.max()) + 1, min(horizon, int(steps.max()) + 1)
        self._discounts = gamma ** np.arange(self._shape[1], dtype=float)

        def totals(weights: Array) -> Array:
            ended = self._by_step(weights * np.append(steps[1:] == 0, True)).cumsum(axis=1)
            return self._by_step(weights) + np.pad(ended[:, :-1], ((0, 0), (1, 0)))

        self._totals, squares = totals(self._now), totals(self._now**2).sum(axis=0)
        self._totals_before = np.hstack([self._by_step(steps == 0)[:, :1], self._totals[:, :-1]])
        sizes = self._totals.sum(axis=0) ** 2 / np.maximum(squares, np.finfo(float).tiny)
        self.effective_episodes = float(self._discounts @ sizes / self._discounts.sum())
        """(Σw)²/Σw², averaged over the discounted steps."""
        self.vanished = float(self._discounts @ (sizes == 0) / self._discounts.sum())
        """The share of the discounted steps that no logged episode reaches by the policy's actions."""

    def per_decision(self) -> Estimate:
        return self._estimate((self._now * self._rewards, self._totals))

    def doubly_robust(self, action_values: Array, values: Array) -> Estimate:
        """Q at each row's pair, and V at its observation."""
        corrections = self._now * (self._rewards - action_values)
        return self._estimate((corrections, self._totals), (self._before * values, self._totals_before))

    def _estimate(self, *terms: tuple[Array, Array]) -> Estimate:
        """Σₜ γᵗ (a sum over the rows at t) / (a total weight), for all the groups and for resamplings of them."""
        count = self._shape[0]
        counts = np.vstack(
            [np.ones(count), np.random.default_rng(0).multinomial(count, [1 / count] * count, _RESAMPLES)]
        )
        tiny = np.finfo(float).tiny
        estimates = sum(
            (
                counts @ self._by_step(values) / np.maximum(counts @ totals, tiny) @ self._discounts
                for values, totals in terms
            ),
            np.zeros(len(counts)),
        )
        return Estimate(float(estimates[0]), float(estimates[1:].var()), max(count - 1, 1))

    def _by_step(self, values: Array) -> Array:
        """Sums over rows: (groups, steps)."""
        rows = self._steps < self._shape[1]
        cells = self._groups[rows] * self._shape[1] + self._steps[rows]
        return np.bincount(cells, values[rows], self._shape[0] * self._shape[1]).reshape(self._shape)
