"""Least squares on one-hot features, which is the policy's value in the counted transitions."""

import numpy as np
from scipy import sparse

from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.pairs import PairCounts
from offline_lowrank.ope.fitted_q.protocol import Backups, Solution
from offline_lowrank.ope.paired import from_influence

MOST_VALUES = 50_000_000
"""The most states times steps whose values are held."""


class Counts:
    """The distinct logged moves: a pair and its outcome, which is -1 where it is unknown."""

    def __init__(self, data: Transitions) -> None:
        rows = np.arange(len(data))
        self.data, self.pairs = data, (pairs := PairCounts(data, rows))
        self.pair, outcome, size = (
            pairs.find(data.observations, data.actions),
            pairs.outcome(data, rows),
            len(pairs.states),
        )
        keys, self.move = np.unique(self.pair * (size + 2) + outcome + 1, return_inverse=True)
        self.move_pair, self.move_outcome = keys // (size + 2), keys % (size + 2) - 1
        self.chances = sparse.csr_array(pairs.outcomes / pairs.counts[:, None])
        self.unknown = (1 - self.chances.sum(axis=1)).clip(min=0)
        self.starts = pairs.index(data.observations[data.episode_starts()])


class TableBackups(Backups):
    """Q as a table. A pair never logged gets the average reward and outcome, and the interval allows any others."""

    def __init__(self, counts: Counts, policy: Array) -> None:
        """policy: probabilities (states, actions)."""
        self._counts, pairs = counts, counts.pairs
        self._taken = policy[pairs.state, pairs.action]
        self._unlogged = (1 - np.bincount(pairs.state, self._taken, len(policy))).clip(min=0)

    def solve(self, gamma: float, steps: int) -> Solution:
        counts, pairs, data = self._counts, self._counts.pairs, self._counts.data
        values, onward = self._values(gamma, steps), sparse.csr_array(counts.chances.T)
        possible = np.unique(np.append(counts.move_outcome[counts.move_outcome >= 0], counts.starts))
        states = np.bincount(counts.starts, minlength=len(self._unlogged)) / len(counts.starts)
        total, surprises, bounds = np.zeros(len(pairs)), np.zeros(len(counts.move_pair)), np.zeros(2)
        paid = np.array([data.rewards.min(), data.rewards.max()]) - data.rewards.mean()
        for later in values[1:]:
            visits, unlogged, average = (
                states[pairs.state] * self._taken,
                states @ self._unlogged,
                pairs.marginal @ later,
            )
            expected = (counts.chances @ later + counts.unknown * average)[counts.move_pair]
            total += visits
            surprises += (
                gamma * visits[counts.move_pair] * (later[counts.move_outcome] - expected) * (counts.move_outcome >= 0)
            )
            lost = unlogged + visits @ counts.unknown
            bounds += unlogged * paid + gamma * lost * (
                np.array([later[possible].min(), later[possible].max()]) - average
            )
            states = gamma * (onward @ visits + lost * pairs.marginal)[:-1]

        # Each row's surprise, times its pair's visits. A pair's own mean hides part of its rows' variance.
        errors = total[counts.pair] * (data.rewards - pairs.rewards[counts.pair]) + surprises[counts.move]
        errors *= np.sqrt(pairs.counts / np.maximum(pairs.counts - 1, 1))[counts.pair]
        at_starts = values[0, counts.starts]
        influence = np.bincount(data.episode_ids, errors / pairs.counts[counts.pair])
        influence += (at_starts - at_starts.mean()) / data.episodes
        # A few rows may all agree by chance, so each pair has one more, with the variance of all the rows' backups.
        later = values[min(1 + steps // 4, steps)]
        backups = data.rewards + gamma * later[counts.move_outcome][counts.move]
        rare = (
            float(np.square(total / pairs.counts).sum() * backups[counts.move_outcome[counts.move] >= 0].var())
            if (counts.move_outcome >= 0).any()
            else 0.0
        )
        value = from_influence(at_starts.mean(), data, influence, rare)
        value = value.widened(below=max(-bounds[0], 0), above=max(bounds[1], 0))
        return Solution(value, (total / pairs.counts)[counts.pair], errors / pairs.counts[counts.pair])

    def action_values(self, data: Transitions, rows: Array, actions: Array, gamma: float, steps: int) -> Array:
        pair, values = self._counts.pairs.find(data.observations[rows], actions), self._values(gamma, steps)
        at = data.steps()[rows]
        found, order = np.zeros(len(at)), np.argsort(at, kind="stable")
        for later, own in zip(values[1:], np.split(order, np.bincount(at).cumsum()), strict=False):
            found[own] = np.append(*self._backed_up(later, gamma))[pair[own]]
        return found

    def _values(self, gamma: float, steps: int) -> Array:
        """V at each step and after the last, of each state and of the end: (steps + 1, states + 1)."""
        values, pairs = np.zeros((steps + 1, len(self._unlogged) + 1)), self._counts.pairs
        for step in reversed(range(steps)):
            logged, other = self._backed_up(values[step + 1], gamma)
            values[step, :-1] = (
                np.bincount(pairs.state, self._taken * logged, len(self._unlogged)) + self._unlogged * other
            )
        return values

    def _backed_up(self, later: Array, gamma: float) -> tuple[Array, float]:
        """Q of the logged pairs, and of any other."""
        counts, pairs = self._counts, self._counts.pairs
        average = pairs.marginal @ later
        logged = pairs.rewards + gamma * (counts.chances @ later + counts.unknown * average)
        return logged, pairs.counts @ pairs.rewards / len(counts.data) + gamma * average
