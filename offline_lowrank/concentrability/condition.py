"""The relative condition number, as plain mathematics.

`target` and `data` are second moments (d, d), or their diagonals (d,) for one-hot features. `ridge` times the mean
eigenvalue of `data` is added to each of its eigenvalues.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, solve_triangular
from scipy.special import ndtri

from offline_lowrank.arrays import Array

INTERVAL_LEVEL = 0.9
_NEGLIGIBLE = 1e-12
_RESAMPLES = 40
_HALVINGS = 20
_LEADING = 16


def relative_condition_number(target: Array, data: Array, ridge: float = 0.0) -> float:
    """C = sup over x of xᵀ target x / xᵀ data x; infinite if `target` reaches a direction that `data` does not."""
    if data.ndim == 2:
        data, vectors = np.linalg.eigh(data)
        target = vectors.T @ target @ vectors
    eigenvalues = regularised(data, ridge)
    reach = target if target.ndim == 1 else np.diag(target)
    reached = eigenvalues > _NEGLIGIBLE * eigenvalues.max()
    if reach[~reached].sum() > 1e3 * _NEGLIGIBLE * reach.sum():
        return float("inf")
    if target.ndim == 1:
        return float((reach[reached] / eigenvalues[reached]).max())
    gain = eigenvalues[reached] ** -0.5
    return float(np.linalg.eigvalsh(gain[:, None] * target[np.ix_(reached, reached)] * gain)[-1])


def regularised(data: Array, ridge: float) -> Array:
    if data.ndim == 1:
        return data + ridge * data.mean()
    raised = data.astype(float)
    raised[np.diag_indices(len(data))] += ridge * np.trace(data) / len(data)
    return raised


def whitened(target: Array, data: Array, ridge: float) -> Array:
    """`target` in coordinates where `data` is the identity, so that its top eigenvalue is C."""
    data = regularised(data, ridge)
    if data.ndim == 1:
        return target / data
    root = np.linalg.cholesky(data + _NEGLIGIBLE**2 * np.eye(len(data)))
    return solve_triangular(root, solve_triangular(root, target, lower=True).T, lower=True)


def average_condition_number(target: Array, data: Array, ridge: float) -> float:
    """tr(data⁻¹ target) / d."""
    data = regularised(data, ridge)
    return float((target / data).mean() if data.ndim == 1 else np.trace(np.linalg.solve(data, target)) / len(data))


def worst_directions(target: Array, data: Array, ridge: float, count: int) -> tuple[Array, Array]:
    """The largest ratios, falling, and the x that attain them, with xᵀ data x = 1: (count,) and (count, d).

    `data` must be positive definite, with its ridge.
    """
    data, count = regularised(data, ridge), min(count, len(data))
    if data.ndim == 1:
        order = np.argsort(-target / data, kind="stable")[:count]
        return (target / data)[order], (order[:, None] == np.arange(len(data))) / np.sqrt(data[order, None])
    ratios, vectors = eigh(target, data, subset_by_index=(len(data) - count, len(data) - 1), check_finite=False)
    return ratios[::-1], vectors.T[::-1]


def condition_interval(
    targets: Array, target_sizes: Array, data: Array, data_sizes: Array, ridge: float
) -> tuple[float, float]:
    """An interval for C at `INTERVAL_LEVEL`, from moments summed over independent groups of episodes.

    The first axis is the group, and `*_sizes` are the groups' total weights. A single target group is exact.

    A top eigenvalue is biased upward, since its direction is chosen to suit the noise. So the lower end chooses the
    direction on half of the groups and measures it on the other half, which is biased downward if at all. The upper
    end is the bootstrap's, where the bias does no harm, over the leading directions of the whole.
    """
    rng = np.random.default_rng(0)
    theirs = _Groups(targets, target_sizes)
    ours = _Groups(np.stack([regularised(moment, ridge) for moment in data]), data_sizes)

    (their_first, their_second), (our_first, our_second) = theirs.halves(rng), ours.halves(rng)
    chosen_on = zip(theirs.means(their_first), ours.means(our_first), strict=True)
    directions = np.concatenate([worst_directions(*pair, 0, 1)[1] for pair in chosen_on])
    crossed = theirs.along(directions, their_second) / ours.along(directions, our_second)

    ratios, leading = worst_directions(theirs.whole(), ours.whole(), 0, _LEADING)
    drawn = (side.within(leading).means(rng.exponential(size=(_RESAMPLES, len(side.sizes)))) for side in (theirs, ours))
    resampled = np.log([worst_directions(target, rest, 0, 1)[0][0] for target, rest in zip(*drawn, strict=True)])

    low = max(float(np.quantile(crossed, (1 - INTERVAL_LEVEL) / 2)), 1.0)  # a constant feature alone gives 1
    high = np.exp(resampled.mean() + ndtri((1 + INTERVAL_LEVEL) / 2) * resampled.std(ddof=1))
    return float(min(low, ratios[0])), float(max(high, ratios[0]))


class _Groups(NamedTuple):
    """Moments summed over groups of episodes, and the groups' total weights. `weights` is (resamples, groups)."""

    moments: Array
    sizes: Array

    def whole(self) -> Array:
        return self.moments.sum(axis=0) / self.sizes.sum()

    def halves(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """The weights of random halves, and of their other halves. A single group is in both."""
        first = rng.permuted(np.tile(np.arange(len(self.sizes)) % 2, (_HALVINGS, 1)), axis=1)
        return (first, 1 - first) if len(self.sizes) > 1 else (first + 1, first + 1)

    def means(self, weights: Array) -> Array:
        return np.tensordot(weights / (weights @ self.sizes)[:, None], self.moments, 1)

    def along(self, directions: Array, weights: Array) -> Array:
        """xᵀMx for each resample's direction x and mean M."""
        if self.moments.ndim == 2:
            forms = np.square(directions) @ self.moments.T
        else:
            forms = np.einsum("grd,rd->rg", directions @ self.moments, directions)
        return (forms * weights).sum(axis=1) / (weights @ self.sizes)

    def within(self, directions: Array) -> "_Groups":
        """The moments of the features projected on some directions. Diagonals are cheap, and stay whole."""
        return self if self.moments.ndim == 2 else _Groups(directions @ self.moments @ directions.T, self.sizes)
