"""The best policy at each level of Ĉ in a finite model, by linear programming over occupancies.

A policy's discounted visits x satisfy the flow equations, its value is r·x, and Ĉ ≤ level says that
Σ x (vᵀφ)² ≤ level · vᵀΣv · Σ x for every direction v. All three are linear in x. Directions are added as they are
violated (Kelley's cutting planes).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from offline_lowrank.arrays import Array
from offline_lowrank.concentrability import condition
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.envs.finite import FiniteMDP
from offline_lowrank.models.finite import FiniteModel
from offline_lowrank.models.pairs import PairCounts

_TOLERANCE = 0.02  # of the level
_ROUNDS, _CUTS = 12, 16


@dataclass(frozen=True, eq=False)
class Flows:
    """An MDP whose choices are the logged pairs, in their order, and then one for each state that has no logged action.

    state, rewards: (choices,); features: sparse (choices, d); emissions: sparse (d, states), without the episode's end.
    """

    state: Array
    features: Any
    emissions: Any
    rewards: Array
    start: Array


def learned_flows(model: FiniteModel, data: Transitions, costs: Array, lowest: float) -> Flows:
    """Under the reward r̂ − `costs` (states, actions). Unknown outcomes are average ones, as elsewhere in the model.

    A state with no logged action ends the episode with the `lowest` return.
    """
    pairs = model.pairs
    unlogged = np.setdiff1d(np.arange(len(pairs.states)), pairs.state)
    unknown = (1 - model.logged_features @ model.emissions.sum(axis=1)).round(9).clip(min=0)
    features = sparse.hstack([sparse.csr_array(model.logged_features), sparse.csr_array(unknown[:, None])])
    starts = pairs.index(data.observations[data.episode_starts()])
    return Flows(
        np.append(pairs.state, unlogged),
        sparse.vstack([features, sparse.csr_array((len(unlogged), model.rank + 1))]),
        sparse.vstack([sparse.csr_array(model.emissions), sparse.csr_array(pairs.marginal[None])]).tocsr()[:, :-1],
        np.append(model.rewards - costs[pairs.state, pairs.action], np.full(len(unlogged), lowest)),
        np.bincount(starts, minlength=len(pairs.states)) / len(starts),
    )


def known_flows(mdp: FiniteMDP, pairs: PairCounts) -> Flows:
    logged, usual = pairs.states[pairs.state], usual_actions(pairs)
    unlogged = np.setdiff1d(np.arange(len(mdp.start)), logged)
    return Flows(
        np.append(logged, unlogged),
        sparse.csr_array(np.vstack([mdp.features[logged, pairs.action], usual @ mdp.features[unlogged]])),
        sparse.csr_array(mdp.emissions * mdp.live),
        np.append(mdp.rewards[logged, pairs.action], mdp.rewards[unlogged] @ usual),
        mdp.start,
    )


def usual_actions(pairs: PairCounts) -> Array:
    """Each action's share of the log."""
    return np.bincount(pairs.action, pairs.counts, pairs.action_space.count) / pairs.counts.sum()


class OccupancyProgramme:
    """`moment` is the data's, with its ridge. At most the share `unsupported` of the visits is to no logged pair.

    Its variables are the visits x, their features' sum, and their total over the logged pairs.
    """

    def __init__(self, flows: Flows, model: FiniteModel, moment: Array, gamma: float, unsupported: float) -> None:
        self._flows, self._model, self._moment = flows, model, moment
        (choices, width), states = flows.features.shape, len(flows.start)
        leaving = sparse.csr_array((np.ones(choices), (flows.state, np.arange(choices))), (states, choices))
        logged = np.arange(choices) < len(model.pairs)
        self._equations = sparse.block_array(
            [
                [leaving, -gamma * flows.emissions.T, None],
                [flows.features.T, -sparse.eye_array(width), None],
                [sparse.csr_array(logged[None] * 1.0), None, sparse.csr_array([[-1.0]])],
            ]
        )
        self._outside = sparse.csr_array(np.append(~logged - unsupported, np.zeros(width + 1))[None])
        rewards = flows.rewards / (np.abs(flows.rewards).max() or 1)
        self._costs = np.append(-rewards, np.zeros(width + 1))
        # Each row is a direction's (vᵀφ)² / vᵀΣv. The axes come first, and are all that one-hot features need.
        diagonal = moment if model.one_hot else np.diag(moment)
        self._cuts = sparse.csr_array((model.logged_features**2 / diagonal).T)

    def best(self, level: float) -> tuple[Array, float] | None:
        """The best policy's probabilities (states, actions) and its Ĉ, or None if no policy has so low a one."""
        model = self._model
        for done in range(_ROUNDS + 1):
            if (visits := self._solved(level)) is None:
                return None
            shares = visits / visits.sum()
            if model.one_hot:
                return self._policy(visits), float((shares / self._moment).max())
            target = model.logged_features.T @ (shares[:, None] * model.logged_features)
            ratios, directions = condition.worst_directions(target, self._moment, 0, _CUTS)
            if ratios[0] <= level * (1 + _TOLERANCE) or done == _ROUNDS:
                return self._policy(visits), float(ratios[0])
            cuts = np.square(directions[ratios > level] @ model.logged_features.T)
            self._cuts = sparse.vstack([self._cuts, sparse.csr_array(cuts)])
        return None

    def _solved(self, level: float) -> Array | None:
        from scipy.optimize import linprog  # slow to import

        count, logged = self._cuts.shape
        between = sparse.csr_array((count, len(self._costs) - logged - 1))
        cuts = sparse.hstack([self._cuts / level, between, sparse.csr_array(-np.ones((count, 1)))])
        limits, start = sparse.vstack([self._outside, cuts]), self._flows.start
        sides = np.pad(start, (0, self._equations.shape[0] - len(start)))
        found = linprog(self._costs, limits, np.zeros(count + 1), self._equations, sides)
        return found.x[:logged].clip(min=0) if found.success else None

    def _policy(self, visits: Array) -> Array:
        """In a state that it never reaches, it acts as the log does."""
        pairs = self._model.pairs
        table = np.tile(1e-18 * usual_actions(pairs), (len(self._flows.start), 1))
        table[self._flows.state[: len(pairs)]] = 0
        table[self._flows.state[: len(pairs)], pairs.action] = visits + 1e-18 * pairs.counts
        table /= table.sum(axis=1, keepdims=True)
        table[table < 1e-9] = 0
        return table / table.sum(axis=1, keepdims=True)
