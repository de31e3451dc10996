"""Array typing, blockwise passes over rows, the scaling of columns, and random draws."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

BLOCK_ROWS = 16_384
CACHED_ROWS = 1024
"""Few enough for a network's layers to stay in the processor's cache, which halves the time of a pass."""


def blocks(rows: int, size: int = BLOCK_ROWS) -> Iterator[slice]:
    """Consecutive slices of `range(rows)`, so that a pass over a dataset needs little memory."""
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))


def standardisation(values: Array) -> tuple[Array, Array]:
    """Each column's mean and 1/deviation; the latter is 0 for a constant column. values: (rows, columns)."""
    mean, deviation = values.mean(axis=0, dtype=np.float64), values.std(axis=0, dtype=np.float64)
    varies = deviation > 1e-7 * np.abs(mean) + 1e-30
    return mean.astype(np.float32), (varies / np.where(varies, deviation, 1)).astype(np.float32)


def standardised(values: Array) -> Array:
    """The values with each column at mean 0 and deviation 1, or at 0 if it is constant."""
    mean, gain = standardisation(values)
    return (values - mean) * gain


def last_rows(episodes: Array) -> Array:
    """A mask of each episode's last row, from each row's episode."""
    return np.append(episodes[1:] != episodes[:-1], True)


def at_most(rows: Array, count: int, rng: np.random.Generator) -> Array:
    return rows if len(rows) <= count else np.sort(rng.choice(rows, count, replace=False))


def draw(probabilities: Array, rng: np.random.Generator) -> Array:
    """One column from each row."""
    cumulative = probabilities.cumsum(axis=1)
    return (cumulative <= rng.random((len(cumulative), 1)) * cumulative[:, -1:]).sum(axis=1)
