"""Array typing and blockwise passes over rows."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

BLOCK_ROWS = 16_384


def blocks(rows: int) -> Iterator[slice]:
    """Consecutive slices of `range(rows)`, so that a pass over a dataset needs little memory."""
    return (slice(start, min(start + BLOCK_ROWS, rows)) for start in range(0, rows, BLOCK_ROWS))
