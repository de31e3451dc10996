"""What the model classes for finite states share: P̂ = logged_features @ emissions, over the logged pairs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.pairs import PairCounts
from offline_lowrank.models.protocol import Model, second_moment

PRIOR_STRENGTHS = 4.0 ** np.arange(-4, 6)
SAVED = ("cell_features", "emissions", "rewards")
"""What a cached representation calls the fitted arrays."""


@dataclass(frozen=True, eq=False)
class FiniteModel(Model):
    """logged_features: (pairs, d), sparse when one-hot; emissions: (d, outcomes); rewards: (pairs,).

    A row of P̂ sums to less than 1 where some of a pair's outcomes are unknown. A model that was given, and not
    learned, knows φ for pairs never logged too: `all_features` (states, actions, d).
    """

    name: str
    pairs: PairCounts
    logged_features: Any
    emissions: Any
    rewards: Array
    parameter_count: int
    all_features: Array | None = None
    dynamics = "table"

    @property
    def rank(self) -> int:
        return int(self.logged_features.shape[1])

    @property
    def one_hot(self) -> bool:
        return bool(sparse.issparse(self.logged_features))

    def features(self, observations: Array, actions: Array) -> Array:
        """φ̂, which is zero for a pair whose φ is not known."""
        if self.all_features is not None:
            return self.all_features[observations, actions]
        pair = self.pairs.find(observations, actions)
        features = self.logged_features[pair]
        return (features.toarray() if self.one_hot else features) * (pair >= 0)[:, None]

    def moment(self, observations: Array, actions: Array, weights: Array) -> Array:
        """Σ weight · φφᵀ over the pairs whose φ is known."""
        if self.all_features is not None:
            return super().moment(observations, actions, weights)
        pair = self.pairs.find(observations, actions)
        totals = np.bincount(pair[pair >= 0], weights[pair >= 0], len(self.pairs)).astype(float)
        return totals if self.one_hot else second_moment(self.logged_features, totals)

    def projections(self, observations: Array, actions: Array, directions: Array) -> Array:
        if self.all_features is not None:
            return super().projections(observations, actions, directions)
        pair = self.pairs.find(observations, actions)
        return (self.logged_features @ directions.T)[pair] * (pair >= 0)[:, None]

    def arrays(self) -> dict[str, Array]:
        if self.pairs.codebook:
            return vars(self.pairs.codebook)
        return (
            {} if self.one_hot else dict(zip(SAVED, (self.logged_features, self.emissions, self.rewards), strict=True))
        )

    def expect(self, outcome_values: Array) -> Array:
        """Each pair's mean of a function of the outcome. Unknown outcomes count as average ones."""
        average = self.pairs.marginal @ outcome_values
        return average + self.logged_features @ (self.emissions @ (outcome_values - average))

    def expect_all(self, outcome_values: Array) -> Array:
        """`expect` as (states, actions). A pair whose φ is not known has the average outcome."""
        pairs, average = self.pairs, self.pairs.marginal @ outcome_values
        if self.all_features is not None:
            return average + self.all_features @ (self.emissions @ (outcome_values - average))
        table = np.full((len(pairs.states), pairs.action_space.count), average)
        table[pairs.state, pairs.action] = self.expect(outcome_values)
        return table

    def reward_table(self) -> Array:
        """r̂ as (states, actions). A pair that was never logged has the average reward."""
        pairs = self.pairs
        table = np.full((len(pairs.states), pairs.action_space.count), pairs.counts @ self.rewards / pairs.counts.sum())
        table[pairs.state, pairs.action] = self.rewards
        return table

    def log_likelihood(self, data: Transitions, rows: Array) -> float:
        """The rows' mean log-likelihood. Each pair is mixed with the marginal, so one unseen outcome is not fatal."""
        outcome = self.pairs.outcome(data, rows)
        rows, outcome = rows[outcome >= 0], outcome[outcome >= 0]
        if not len(rows):
            return float("nan")
        pair = self.pairs.find(data.observations[rows], data.actions[rows])
        if self.one_hot:
            predicted = self.emissions[pair, outcome]
        else:
            predicted = np.einsum("nd,dn->n", self.logged_features[pair], self.emissions[:, outcome])
        counts, prior = self.pairs.counts[pair] * (pair >= 0), self.pairs.marginal[outcome]
        return max(float(np.log((counts * predicted + k * prior) / (counts + k)).mean()) for k in PRIOR_STRENGTHS)
