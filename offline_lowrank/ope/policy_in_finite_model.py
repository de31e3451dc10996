"""A policy in a model of finite states: its occupancy and its values, by dynamic programming."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.concentrability.occupancy import Occupancy, exact_occupancy
from offline_lowrank.data.horizon import steps_until
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.finite import FiniteModel
from offline_lowrank.ope.fitted_q.table import MOST_VALUES, Counts, TableBackups
from offline_lowrank.ope.policy_in_model import FIT_S_ERROR, InModel
from offline_lowrank.planning.penalty import Penalty
from offline_lowrank.planning.value_iteration import penalty_costs
from offline_lowrank.statistics import Estimate

_NEGLIGIBLE = 1e-6  # γᵗ


@dataclass(frozen=True, eq=False)
class InFiniteModel(InModel):
    """A `policy` of probabilities (states, actions) over the model's states. Episodes start as the logged ones do."""

    model: FiniteModel
    data: Transitions
    policy: Array
    gamma: float
    horizon: int

    @property
    def _steps(self) -> int:
        return min(self.horizon, steps_until(_NEGLIGIBLE, self.gamma))

    @cached_property
    def _starts(self) -> Array:
        return self.model.pairs.index(self.data.observations[self.data.episode_starts()])

    def occupancy(self) -> Occupancy:
        """Its discounted visits. What takes a pair with no known φ stays there, and ends at the data's average rate."""
        pairs = self.model.pairs
        actions = pairs.action_space.at(np.arange(pairs.action_space.count))
        return exact_occupancy(self._visits(), pairs.states, actions, "learned model")

    def value(self) -> Estimate:
        """Its return, with the counted moves' error. A pair never logged gets the average reward and outcome."""
        return self._estimate(self.action_values)

    def pessimistic_value(self, penalty: Penalty) -> Estimate:
        """Its return under the penalty.

        One standard error a step is enough to choose an action, but the chosen one's error is the largest of all.
        So a table's b̂ is raised to the expected largest of |A| errors. Shared features pay a second term already.
        """
        if self.model.one_hot:
            penalty = replace(penalty, alpha=penalty.alpha * math.sqrt(2 * math.log(2 * self.policy.shape[1])))
        scores = self._backed_up(penalty_costs(self.model, penalty, self.gamma), penalty.scale.lowest)
        return self._estimate(scores)

    def _estimate(self, action_values: Array) -> Estimate:
        return replace(self._sampling_error, mean=float((self.policy * action_values).sum(axis=1)[self._starts].mean()))

    @cached_property
    def _sampling_error(self) -> Estimate:
        if self.model.pairs.codebook or self._steps * len(self.policy) > MOST_VALUES:
            return Estimate(0.0, None, why_no_interval=FIT_S_ERROR)
        counted = TableBackups(Counts(self.data), self.policy).solve(self.gamma, self._steps).value
        return Estimate(0.0, counted.variance, counted.freedom)

    @cached_property
    def action_values(self) -> Array:
        """Q at the first step: (states, actions)."""
        return self._backed_up(np.zeros_like(self.policy), -np.inf)

    def _backed_up(self, costs: Array, lowest: float) -> Array:
        rewards, values = self.model.reward_table(), np.zeros(len(self.policy) + 1)
        for left in range(1, self._steps + 1):
            scores = rewards + self.gamma * self.model.expect_all(values)
            scores = np.maximum(scores - costs, lowest * (1 - self.gamma**left))
            values[:-1] = (self.policy * scores).sum(axis=1)
        return scores

    def _visits(self) -> Iterator[Array]:
        pairs = self.model.pairs
        states = np.bincount(self._starts, minlength=len(self.policy)) / len(self._starts)
        stuck = np.zeros_like(self.policy)
        for step in range(self._steps):
            visits = states[:, None] * self.policy + stuck * (1 - pairs.marginal[-1])
            yield self.gamma**step * visits
            if (table := self.model.all_features) is not None:
                logged, latents = visits, np.tensordot(visits, table)
            else:
                logged, stuck = visits[pairs.state, pairs.action], visits.copy()
                stuck[pairs.state, pairs.action], latents = 0, logged @ self.model.logged_features
            outcomes = latents @ self.model.emissions
            states = (outcomes + max(logged.sum() - outcomes.sum(), 0) * pairs.marginal)[:-1]
