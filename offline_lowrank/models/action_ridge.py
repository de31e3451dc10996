"""Ridge regression on φ(s, a) = (ψ(s), eₐ ⊗ ψ(s)): weights that all actions share, and each action's own.

Σ̂ is block-diagonal but for the shared weights, so the work grows only linearly with the number of actions.
"""

import numpy as np
from scipy import sparse

from offline_lowrank.arrays import Array

RIDGE = 1.0
"""On an action's own weights. It counts as much as one row."""
_SHARED_RIDGE = 0.1


class ActionRidge:
    def __init__(self, features: Array, actions: Array, count: int) -> None:
        """features: ψ (rows, d); actions: (rows,), each a place among `count`."""
        self._features, self._actions, self._count = features, actions, count
        grams = np.stack([(own := features[actions == action]).T @ own for action in range(count)])
        identity = np.eye(features.shape[1])
        self._own = np.linalg.inv(grams + RIDGE * identity)
        self._shared = np.linalg.inv(_SHARED_RIDGE * identity + RIDGE * (identity - RIDGE * self._own).sum(axis=0))

    def weights(self, targets: Array) -> Array:
        """targets: (rows,) -> (d, actions), where ψ times a column predicts that action's target."""
        rows = np.arange(len(targets))
        sums = sparse.csr_array((targets, (self._actions, rows)), (self._count, len(rows))) @ self._features
        alone = (self._own @ sums[..., None])[..., 0]
        shared = self._shared @ (RIDGE * alone.sum(axis=0))
        return (alone + RIDGE * self._own @ shared).T

    def residuals(self, targets: Array, weights: Array) -> Array:
        return targets - np.einsum("ij,ij->i", self._features, weights.T[self._actions])

    def widths(self, features: Array) -> Array:
        """√(φᵀΣ̂⁻¹φ) of every action. features: ψ (rows, d) -> (rows, actions)."""
        covariances = (own + RIDGE**2 * own @ self._shared @ own for own in self._own)
        return np.sqrt(np.column_stack([np.einsum("ij,ij->i", features @ each, features) for each in covariances]))
