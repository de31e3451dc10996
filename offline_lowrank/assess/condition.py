"""The relative condition number, as plain mathematics.

`target` and `data` are second moments (d, d), or their diagonals (d,) for one-hot features. `ridge` times the mean
eigenvalue of `data` is added to each of its eigenvalues.
"""

import numpy as np
from scipy.linalg import eigh
from scipy.special import ndtri

from offline_lowrank.arrays import Array

INTERVAL_LEVEL = 0.9
_NEGLIGIBLE = 1e-12
_RESAMPLES = 40


def relative_condition_number(target: Array, data: Array, ridge: float = 0.0) -> float:
    """C = sup over x of xᵀ target x / xᵀ data x; infinite if `target` reaches a direction that `data` does not."""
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


def regularised(data: Array, ridge: float) -> Array:
    return data + ridge * (data.mean() if data.ndim == 1 else np.trace(data) / len(data) * np.eye(len(data)))


def average_condition_number(target: Array, data: Array, ridge: float) -> float:
    """tr(data⁻¹ target) / d."""
    data = regularised(data, ridge)
    return float((target / data).mean() if data.ndim == 1 else np.trace(np.linalg.solve(data, target)) / len(data))


def worst_directions(target: Array, data: Array, ridge: float, count: int) -> tuple[Array, Array]:
    """The largest ratios, falling, and the x that attain them: (count,) and (count, d). `ridge` must be above 0."""
    data, count = regularised(data, ridge), min(count, len(data))
    if data.ndim == 1:
        order = np.argsort(-target / data, kind="stable")[:count]
        return (target / data)[order], (order[:, None] == np.arange(len(data))).astype(float)
    ratios, vectors = eigh(target, data, subset_by_index=(len(data) - count, len(data) - 1), check_finite=False)
    return ratios[::-1], vectors.T[::-1]


def condition_interval(
    targets: Array, target_sizes: Array, data: Array, data_sizes: Array, ridge: float
) -> tuple[float, float]:
    """An interval for C at `INTERVAL_LEVEL`, from moments summed over independent groups of episodes.

    The first axis is the group, and `*_sizes` are the groups' total weights. A single target group is exact.

    A top eigenvalue is biased upward, since its direction is chosen to suit the noise. So the lower end chooses the
    direction on half of the groups and measures it on the other half, which is biased downward if at all. The upper
    end is the bootstrap's, where the bias does no harm.
    """
    rng = np.random.default_rng(0)

    def means(target_weights: Array, data_weights: Array) -> tuple[Array, Array]:
        return (
            np.tensordot(target_weights / (target_weights @ target_sizes), targets, 1),
            np.tensordot(data_weights / (data_weights @ data_sizes), data, 1),
        )

    def halves(count: int) -> tuple[Array, Array]:
        first = rng.permutation(count) % 2 * 1.0
        return (first, 1 - first) if count > 1 else (np.ones(1), np.ones(1))

    def along(direction: Array, moment: Array) -> float:
        return float(direction @ moment if moment.ndim == 1 else direction @ moment @ direction)

    crossed, resampled = [], []
    for _ in range(_RESAMPLES):
        chosen_on, measured_on = zip(halves(len(targets)), halves(len(data)), strict=True)
        direction = worst_directions(*means(*chosen_on), ridge, 1)[1][0]
        target, rest = means(*measured_on)
        crossed.append(along(direction, target) / along(direction, regularised(rest, ridge)))
        weights = rng.exponential(size=len(targets)), rng.exponential(size=len(data))
        resampled.append(worst_directions(*means(*weights), ridge, 1)[0][0])
    whole = worst_directions(*means(np.ones(len(targets)), np.ones(len(data))), ridge, 1)[0][0]
    low = np.quantile(crossed, (1 - INTERVAL_LEVEL) / 2)
    high = np.exp(np.log(resampled).mean() + ndtri((1 + INTERVAL_LEVEL) / 2) * np.log(resampled).std(ddof=1))
    return float(min(low, whole)), float(max(high, whole))
