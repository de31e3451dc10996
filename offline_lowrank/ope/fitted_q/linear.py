"""Fitted Q evaluation that is linear in features, with its marginal weights and its variance in closed form.

Duan, Jia and Wang (arXiv 2002.09516) give the estimator and its dual form.
"""

import numpy as np

from offline_lowrank.arrays import Array, at_most
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.ope.fitted_q.features import Basis
from offline_lowrank.ope.fitted_q.protocol import Backups, Solution
from offline_lowrank.ope.paired import from_influence
from offline_lowrank.policies.protocol import Policy

SHORT_HORIZON = 32
_LEAST_ROWS, _ROWS_A_SQUARE, _MOST_ROWS = 150, 3, 40_000  # of a stage
_RIDGE = 1.0


class Stage:
    """One regression: the `rows` that Q is fitted on at some `steps`."""

    def __init__(self, data: Transitions, basis: Basis, rows: Array, steps: range) -> None:
        self.rows, self.steps, self.features = rows, steps, basis(data, rows)
        self.inverse = ridge_inverse(features := self.features.astype(float))
        self.paid = self.inverse @ (features.T @ data.rewards[rows])
        # A fit follows its own rows, so their residuals are too small by these factors.
        self.shrinkage = np.sqrt(1 - np.einsum("ij,ij->i", features @ self.inverse, features).clip(max=0.95))


def stages(data: Transitions, basis: Basis, horizon: int, most_rows: int) -> list[Stage]:
    """Over a short horizon each step that enough episodes reach has its own rows, and the others share theirs.

    The errors of the steps' fits compound, so enough grows with the square of the horizon. The last step often pays
    what no other does, and needs fewer.
    """
    steps, rng = data.steps(), np.random.default_rng(0)
    counts = np.bincount(steps, minlength=horizon)[:horizon] if horizon <= SHORT_HORIZON else np.zeros(1)
    own = int((counts >= max(_LEAST_ROWS, _ROWS_A_SQUARE * horizon**2)).sum())
    last = horizon - int(own < horizon and counts[-1] >= _LEAST_ROWS)
    parts = [(np.flatnonzero(steps == step), range(step, step + 1)) for step in range(own)]
    parts += [(np.flatnonzero((steps != last) | (last == horizon)), range(own, last))] if own < last else []
    parts += [(np.flatnonzero(steps == last), range(last, horizon))] if last < horizon else []
    return [
        Stage(data, basis, at_most(rows, min(_MOST_ROWS, most_rows // len(parts)), rng), each) for rows, each in parts
    ]


class LinearBackups(Backups):
    """wₜ = Σ⁻¹ Φᵀ (r + γ Φ′ wₜ₊₁), with the policy's features at the successors in Φ′.

    A policy of None takes the logged actions.
    """

    def __init__(self, data: Transitions, basis: Basis, stages: list[Stage], policy: Policy | None) -> None:
        self._data, self._basis, self._stages, self._policy = data, basis, stages, policy
        self._firsts = at_most(data.episode_starts(), _MOST_ROWS, np.random.default_rng(0))
        self._starts = basis.expected(policy, data, self._firsts, False) if policy else basis(data, self._firsts)
        self._moves = [self._moved(stage) for stage in stages]

    def solve(self, gamma: float, steps: int) -> Solution:
        data, coefficients = self._data, self._coefficients(gamma, steps)
        at_starts, reliance = self._starts @ coefficients[0], self._starts.mean(axis=0, dtype=float)
        influence = np.bincount(data.episode_ids[self._firsts], at_starts - at_starts.mean(), data.episodes) / len(
            at_starts
        )
        weights, row_errors, unseen = np.zeros(len(data)), np.zeros(len(data)), 0.0
        for stage, (successors, onward) in zip(self._stages, self._moves, strict=True):
            if not (own := np.arange(stage.steps.start, min(stage.steps.stop, steps))).size:
                break
            duals = np.empty((len(own), len(reliance)))
            for dual in duals:
                dual[:], reliance = stage.inverse @ reliance, gamma * reliance @ onward
            features, rewards = stage.features.astype(float), data.rewards[stage.rows]
            now, later, total = coefficients[own], coefficients[own + 1], duals.sum(axis=0)
            weights[stage.rows] += (shares := features @ total)
            errors = shares * rewards - _summed(features, duals, now, features)
            errors += gamma * _summed(features, duals, later, successors)
            row_errors[stage.rows] += errors / stage.shrinkage
            influence += np.bincount(data.episode_ids[stage.rows], errors / stage.shrinkage, data.episodes)
            # The ridge takes what the rows do not show to be 0. It could be as large as the coefficients that they do.
            noise = (rewards + gamma * successors @ later[0] - features @ now[0]) / stage.shrinkage
            seen = (1 - _RIDGE * stage.inverse.diagonal()[1:]).sum()
            size = max(np.square(noise).mean() / _RIDGE, np.square(now[0, 1:]).sum() / max(seen, 1))
            unseen += size * _RIDGE**2 * float(total @ total)
        return Solution(from_influence(at_starts.mean(), data, influence, unseen), weights, row_errors)

    def action_values(self, data: Transitions, rows: Array, actions: Array, gamma: float, steps: int) -> Array:
        coefficients = self._coefficients(gamma, steps)[data.steps()[rows].clip(max=steps)]
        return np.einsum("ij,ij->i", self._basis(data, rows, actions), coefficients)

    def _coefficients(self, gamma: float, steps: int) -> Array:
        """(steps + 1, d)."""
        coefficients = np.zeros((steps + 1, self._starts.shape[1]))
        for stage, (_, onward) in zip(self._stages[::-1], self._moves[::-1], strict=True):
            for step in reversed(range(stage.steps.start, min(stage.steps.stop, steps))):
                coefficients[step] = stage.paid + gamma * (onward @ coefficients[step + 1])
        return coefficients

    def _moved(self, stage: Stage) -> tuple[Array, Array]:
        """Φ′ and Σ⁻¹ΦᵀΦ′. Where an episode goes on to an unknown state, Φ′ is predicted."""
        data, basis, rows, features = self._data, self._basis, stage.rows, stage.features.astype(float)
        known = data.next_known if self._policy else np.append(np.diff(data.episode_ids) == 0, False)
        successors, goes_on = np.zeros_like(stage.features), ~data.terminals[rows]
        if (seen := goes_on & known[rows]).any():
            successors[seen] = (
                basis.expected(self._policy, data, rows[seen], True) if self._policy else basis(data, rows[seen] + 1)
            )
        if seen.any() and (missing := goes_on & ~seen).any():
            shown = features[seen]
            successors[missing] = features[missing] @ (ridge_inverse(shown) @ (shown.T @ successors[seen]))
        return successors, stage.inverse @ (features.T @ successors)


def ridge_inverse(features: Array) -> Array:
    return np.linalg.inv(features.T @ features + _RIDGE * np.eye(features.shape[1]))


def _summed(features: Array, duals: Array, coefficients: Array, others: Array) -> Array:
    """Σₜ (φᵢᵀuₜ)(ψᵢᵀwₜ) for each row. features, others: (rows, d); duals, coefficients: (steps, d)."""
    return np.einsum("ij,ij->i", np.linalg.multi_dot([features, duals.T, coefficients]), others)
