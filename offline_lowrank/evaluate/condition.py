"""The relative condition number, as plain mathematics."""

import numpy as np

from offline_lowrank.arrays import Array

_NEGLIGIBLE = 1e-12


def relative_condition_number(target: Array, data: Array, ridge: float = 0.0) -> float:
    """C = sup over x of xᵀ target x / xᵀ data x; infinite if `target` reaches a direction that `data` does not.

    Both are second moments (d, d), or their diagonals (d,) for one-hot features. `ridge` times the mean
    eigenvalue of `data` is added to each of its eigenvalues.
    """
    if data.ndim == 1:
        eigenvalues, reach = data, target
    else:
        eigenvalues, vectors = np.linalg.eigh(data)
        target = vectors.T @ target @ vectors
        reach = np.diag(target)
    eigenvalues = eigenvalues + ridge * eigenvalues.mean()
    reached = eigenvalues > _NEGLIGIBLE * eigenvalues.max()
    if reach[~reached].sum() > 1e3 * _NEGLIGIBLE * reach.sum():
        return float("inf")
    if data.ndim == 1:
        return float((reach[reached] / eigenvalues[reached]).max())
    gain = eigenvalues[reached] ** -0.5
    return float(np.linalg.eigvalsh(gain[:, None] * target[np.ix_(reached, reached)] * gain)[-1])
