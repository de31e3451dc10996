"""Gaussian emissions with one shared covariance, which decode a vector observation into a latent."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage

from offline_lowrank.arrays import Array, blocks, standardisation

_ROWS = 200_000
_LEAST_VARIANCE = 1e-3
EXACT_LOG_DENSITY = -math.log(2 * math.pi * _LEAST_VARIANCE) / 2
"""What a column that is predicted without error adds to a codebook's log-likelihood, and so to any class's."""
_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class Codebook:
    """The latents' Gaussian emissions.

    In the units of (observation − `mean`) · `gain`: `centres` (latents, columns), and `whitening` of the noise.
    """

    mean: Array
    gain: Array
    centres: Array
    whitening: Array

    def layer(self) -> tuple[Array, Array]:
        """The weight and bias of scores whose largest is the nearest centre's."""
        white = self.centres @ self.whitening
        return (self.whitening @ white.T).astype(np.float32), (-0.5 * np.square(white).sum(axis=1)).astype(np.float32)

    def decode(self, observations: Array) -> Array:
        weight, bias = self.layer()
        scores = (
            ((observations[block] - self.mean) * self.gain) @ weight + bias for block in blocks(len(observations))
        )
        return np.concatenate([np.zeros(0, int), *(part.argmax(axis=1) for part in scores)])

    def observations(self) -> Array:
        """The centres, in the data's units."""
        return (self.mean + self.centres / np.where(self.gain > 0, self.gain, np.inf)).astype(np.float32)

    def distances(self, observations: Array) -> Array:
        """From each one to its own latent's centre, in deviations of the noise."""
        noise = ((observations - self.mean) * self.gain - self.centres[self.decode(observations)]) @ self.whitening
        return np.linalg.norm(noise, axis=1)

    def log_density(self, observations: Array) -> float:
        """The mean of ln μ̂(s) under each one's own latent, over the standardised columns that vary."""
        constant = np.linalg.slogdet(self.whitening)[1] - (self.gain > 0).sum() * np.log(2 * np.pi) / 2
        return float(constant - np.square(self.distances(observations)).mean() / 2)


def codebooks(observations: Array, sizes: Sequence[int], rng: np.random.Generator) -> Iterator[Codebook]:
    """A codebook of each size, and then the largest with its centres joined where they split one cluster."""
    if len(observations) > _ROWS:
        observations = observations[rng.choice(len(observations), _ROWS, replace=False)]
    mean, gain = standardisation(observations)
    points = (observations - mean) * gain
    seeds, nearest = _seeds(points, sizes, rng)
    for size in sorted({min(size, seeds) for size in sizes}):
        labels = nearest[size]
        for _ in range(_ROUNDS - 1):
            labels = _fitted(points, labels, mean, gain, shaped=False).decode(observations)
        yield (book := _fitted(points, labels, mean, gain))
    if len(book.centres) > 2:
        tree = linkage(book.centres @ book.whitening, "single")
        heights = tree[:, 2] + 1e-9
        groups = fcluster(tree, heights[np.diff(np.log(heights + np.median(heights))).argmax()], "distance")
        joined = _fitted(points, groups[np.unique(labels, return_inverse=True)[1]], mean, gain)
        yield _fitted(points, joined.decode(observations), mean, gain)


def _seeds(points: Array, sizes: Sequence[int], rng: np.random.Generator) -> tuple[int, dict[int, Array]]:
    """How many seeds there are, and each point's nearest among the first few, for each size.

    Seeds alternate between a k-means++ draw and the farthest point, which finds even a cluster of one.
    """
    squares, distances = np.square(points).sum(axis=1), np.full(len(points), np.inf, np.float32)
    labels, nearest, row = np.zeros(len(points), int), {}, 0
    for count in range(1, sizes[-1] + 1):
        new = np.maximum(squares - 2 * (points @ points[row]) + squares[row], 0)
        labels[new < distances] = count - 1
        np.minimum(distances, new, out=distances)
        done = distances.max() <= 1e-5 * (1 + squares.max())
        if count in sizes or done:
            nearest[count] = labels.copy()
        if done:
            break
        if count % 2:
            row = int(distances.argmax())
        else:
            cumulative = distances.cumsum(dtype=float)
            row = int(cumulative.searchsorted(rng.random() * cumulative[-1]))
    return count, nearest


def _fitted(points: Array, labels: Array, mean: Array, gain: Array, shaped: bool = True) -> Codebook:
    """The codebook for these labels. Without `shaped`, the noise is taken as round, as in k-means."""
    labels = np.unique(labels, return_inverse=True)[1]
    members = sparse.csr_array((np.ones(len(labels), np.float32), (labels, np.arange(len(labels)))))
    centres = members @ points / np.bincount(labels)[:, None]
    if not shaped:
        return Codebook(mean, gain, centres, np.eye(len(gain)))
    noise = points - centres.astype(np.float32)[labels]
    variances, axes = np.linalg.eigh((noise.T @ noise / len(noise)).astype(float) + np.diag(gain == 0))
    return Codebook(mean, gain, centres, axes / np.sqrt(variances + _LEAST_VARIANCE))
