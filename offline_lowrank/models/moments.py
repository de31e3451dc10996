"""Second moments of a model's features over many rows."""

import numpy as np

from offline_lowrank.arrays import Array, blocks
from offline_lowrank.models.finite import FiniteModel
from offline_lowrank.models.protocol import Model


def second_moment(features: Array, weights: Array) -> Array:
    """Σ weight · φφᵀ in float64. features: (n, d); weights: (n,) -> (d, d)."""
    features = features.astype(np.float64, copy=False)
    return features.T @ (features * weights[:, None])


def feature_moment(model: Model, observations: Array, actions: Array, weights: Array | None = None) -> Array:
    """Σ weight · φ̂φ̂ᵀ: (d, d), or its diagonal for one-hot features. A finite model counts its logged cells only."""
    weights = np.ones(len(actions)) if weights is None else weights
    if isinstance(model, FiniteModel):
        cell = model.cells.find(observations, actions)
        totals = np.bincount(cell[cell >= 0], weights[cell >= 0], len(model.cells)).astype(float)
        return totals if model.one_hot else second_moment(model.cell_features, totals)
    moment = np.zeros((model.rank, model.rank))
    for block in blocks(len(weights)):
        moment += second_moment(model.features(observations[block], actions[block]), weights[block])
    return moment


def grouped_moments(
    model: Model, observations: Array, actions: Array, groups: Array, weights: Array | None = None
) -> Array:
    """`feature_moment` over each group of rows, numbered from 0: (groups, d, d), or (groups, d)."""
    parts = (np.flatnonzero(groups == group) for group in range(int(groups.max()) + 1))
    return np.stack(
        [
            feature_moment(model, observations[rows], actions[rows], None if weights is None else weights[rows])
            for rows in parts
        ]
    )
