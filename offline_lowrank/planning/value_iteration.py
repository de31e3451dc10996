"""Exact planning in a finite model."""

import warnings
from dataclasses import replace

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.context import Context
from offline_lowrank.data.allowed_actions import usable_mask
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.finite import FiniteModel
from offline_lowrank.planning.penalty import Penalty, elliptical_width
from offline_lowrank.planning.protocol import Planner
from offline_lowrank.policies.learned import LearnedPolicy, NetworkPolicy, TablePolicy

_MAX_SWEEPS = 100_000
_BARRED = 100.0  # ranges of values, which is more than any penalty
_RIDGE = 1.0  # as much as one row


def action_values(model: FiniteModel, costs: Array, gamma: float, floor: float = -np.inf) -> Array:
    """The fixed point of Q = r̂ − costs + γ P̂ max(max Q, floor). costs and the result: (states, actions)."""
    rewards = model.reward_table() - costs
    tolerance = 1e-10 * np.abs(rewards).max()
    values = np.zeros(len(costs) + 1)  # the last entry is the episode's end, and stays 0
    for _ in range(_MAX_SWEEPS):
        scores = rewards + gamma * model.expect_all(values)
        updated = np.append(np.maximum(scores.max(axis=1), floor), 0)
        if np.abs(updated - values).max() <= tolerance:
            break
        values = updated
    else:
        warnings.warn(f"Value iteration had not converged after {_MAX_SWEEPS} sweeps; lower gamma.", stacklevel=2)
    return scores


def backup_noise(model: FiniteModel, gamma: float) -> float:
    """σ, the standard deviation of r + γV(s′) about its pair's mean, pooled over the data, for the unpenalised V."""
    pairs = model.pairs
    scores = action_values(model, np.zeros((len(pairs.states), pairs.action_space.count)), gamma)
    values = np.append(scores.max(axis=1), 0)
    variance = np.maximum(model.expect(values**2) - model.expect(values) ** 2, 0)
    rows, scatter = pairs.counts.sum(), pairs.reward_scatter.sum()
    freedom = max(rows - len(pairs), 1)  # a pair's own mean takes up one of its rows
    return float(np.sqrt(gamma**2 * pairs.counts @ variance / (freedom if model.one_hot else rows) + scatter / freedom))


def penalty_costs(model: FiniteModel, penalty: Penalty, gamma: float) -> Array:
    """b̂ and the support term, in reward units: (states, actions).

    A pair whose φ is not known lies along a direction of its own, where Σ̂ holds only the ridge. The support
    term bars pairs never logged wherever a logged action exists, and charges a pair's standard error, σ/√(1 + count),
    unless the features are one-hot: there the elliptical term is that error already.
    """
    pairs, counts = model.pairs, model.pairs.table()
    width = np.full(counts.shape, penalty.ridge**-0.5)
    width[pairs.state, pairs.action] = (
        penalty.covariance**-0.5 if model.one_hot else elliptical_width(model.logged_features, penalty.covariance)
    )
    if model.all_features is not None:
        width = elliptical_width(model.all_features.reshape(-1, model.rank), penalty.covariance).reshape(width.shape)
    costs = penalty.of_width(width) * (-1 if penalty.optimistic else 1)
    if penalty.support:
        if not model.one_hot:
            costs += backup_noise(model, gamma) / np.sqrt(1 + counts)
        costs[(counts == 0) & counts.any(axis=1, keepdims=True)] += 2 * penalty.scale.range
    return costs


class ValueIteration(Planner[FiniteModel]):
    name = "value-iteration"
    exact = True

    def default_ridge(self, moment: Array) -> float:
        return _RIDGE

    def calibrated(
        self, model: FiniteModel, penalty: Penalty, moment: Array, data: Transitions, gamma: float
    ) -> Penalty:
        """b̂ is the standard error of a backup, σ · width, times √d for shared features.

        Where episodes terminate, a charge on every step would make ending them look good, so only its excess counts.
        """
        alpha = backup_noise(model, gamma) / penalty.scale.range
        return replace(
            penalty, alpha=alpha * (1 if model.one_hot else model.rank**0.5), relative=bool(data.terminals.any())
        )

    def plan(
        self, model: FiniteModel, penalty: Penalty, data: Transitions, gamma: float, context: Context
    ) -> LearnedPolicy:
        pairs, counts, costs = model.pairs, model.pairs.table(), penalty_costs(model, penalty, gamma)
        if penalty.relative and not penalty.optimistic:
            costs = np.maximum(costs - np.average(costs, weights=counts), 0)
        if (mask := usable_mask(data)) is not None:  # a state allows what any of its rows does
            np.logical_or.at(allowed := np.zeros(costs.shape, bool), pairs.index(data.observations), mask)
            costs[~allowed & allowed.any(axis=1, keepdims=True)] = _BARRED * penalty.scale.range
        # No state is worth less than the lowest return, so terminating is never a way out of the penalty.
        can_terminate = pairs.outcomes[:, [-1]].nnz > 0
        scores = action_values(model, costs, gamma, penalty.scale.lowest if can_terminate else -np.inf)
        popularity = counts.sum(axis=0) / (counts.sum() + 1)
        best = scores >= scores.max(axis=1, keepdims=True) - 1e-9 * penalty.scale.range
        actions = pairs.action_space.at(np.where(best, counts + popularity, -1).argmax(axis=1))
        spaces = pairs.observation_space, pairs.action_space
        if book := pairs.codebook:
            decoder = dict(zip(("weight.0", "bias.0"), book.layer(), strict=True))
            return NetworkPolicy(*spaces, decoder | {"mean": book.mean, "gain": book.gain, "actions": actions})
        default = pairs.action_space.at(popularity.argmax(keepdims=True))
        return TablePolicy(*spaces, {"states": pairs.states, "actions": actions, "default": default})
