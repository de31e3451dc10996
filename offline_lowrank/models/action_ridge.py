"""Ridge regression on φ(s, a) = (ψ(s), eₐ ⊗ ψ(s)): weights that all actions share, and each action's own.

Σ̂ is block-diagonal but for the shared weights, so the work grows only linearly with the number of actions.
"""

import numpy as np
from scipy import sparse

from offline_lowrank.arrays import Array

_RIDGES = (1.0, 4.0, 16.0, 64.0)  # on an action's own weights, in rows
_SHARED_RIDGE = 0.1


class ActionRidge:
    def __init__(self, features: Array, actions: Array, count: int) -> None:
        """features: ψ (rows, d); actions: (rows,), each a place among `count`."""
        self._features, self._actions, self._count = features, actions, count
        self._grams = np.stack([(own := features[actions == action]).T @ own for action in range(count)])
        self._factor(_RIDGES[0])

    def tune(self, targets: Array) -> None:
        """Take the ridge with the highest marginal likelihood. The noisier the targets, the more alike actions look."""

        def deviance(ridge: float) -> float:
            self._factor(ridge)
            squares = max(float(targets @ self.residuals(targets, self.weights(targets))), 1e-300)
            volume = np.linalg.slogdet(ridge * self._own)[1].sum() + np.linalg.slogdet(self._shared)[1]
            return len(targets) * np.log(squares) - volume

        self._factor(min(_RIDGES, key=deviance))

    def _factor(self, ridge: float) -> None:
        identity = np.eye(self._features.shape[1])
        self.ridge, self._own = ridge, np.linalg.inv(self._grams + ridge * identity)
        explained = self._count * identity - ridge * self._own.sum(axis=0)
        self._shared = np.linalg.inv(_SHARED_RIDGE * identity + ridge * explained)

    def weights(self, targets: Array) -> Array:
        """targets: (rows,) -> (d, actions), where ψ times a column predicts that action's target."""
        rows = np.arange(len(targets))
        sums = sparse.csr_array((targets, (self._actions, rows)), (self._count, len(rows))) @ self._features
        alone = (self._own @ sums[..., None])[..., 0]
        shared = self._shared @ (self.ridge * alone.sum(axis=0))
        return (alone + self.ridge * self._own @ shared).T

    def residuals(self, targets: Array, weights: Array) -> Array:
        return targets - np.einsum("ij,ij->i", self._features, weights.T[self._actions])

    def widths(self, features: Array) -> Array:
        """√(φᵀΣ̂⁻¹φ) of every action. features: ψ (rows, d) -> (rows, actions)."""
        covariances = (own + self.ridge**2 * own @ self._shared @ own for own in self._own)
        return np.sqrt(np.column_stack([np.einsum("ij,ij->i", features @ each, features) for each in covariances]))
