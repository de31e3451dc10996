"""Observation and action spaces, and the one flattening that serves both data and environments."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.errors import InputError

MAX_NETWORK_INPUTS = 4096


@dataclass(frozen=True)
class Discrete:
    """The integers `start` to `start + n - 1`. A flat batch is int64 of shape (rows,)."""

    n: int
    start: int = 0

    @property
    def width(self) -> int:
        """Columns of the one-hot form."""
        return self.n

    def flatten(self, batch: Any) -> Array:
        values = np.asarray(batch)
        if values.ndim == 0 or values.size != len(values):
            raise InputError(f"expected one integer a row, got shape {values.shape}")
        values = values.reshape(-1)
        if values.dtype.kind not in "biuf":
            raise InputError("expected integers, got text or objects")
        wrong = (values < self.start) | (values >= self.start + self.n)
        if values.dtype.kind == "f":
            wrong |= values != np.floor(values)
        if wrong.any():
            raise InputError(f"row {wrong.argmax()} holds {values[wrong][0]}, which is not among the {self}")
        return values.astype(np.int64, copy=False)

    def unflatten(self, flat: Array) -> Array:
        return flat

    def describe(self) -> dict[str, Any]:
        return {"type": "Discrete", "n": self.n, "start": self.start}

    def __str__(self) -> str:
        return f"integers {self.start} to {self.start + self.n - 1}"


@dataclass(frozen=True)
class Box:
    """Real arrays of one shape, with flat bounds where known. A flat batch is float32 of shape (rows, width).

    Bytes too many for a network, which are images, stay bytes.
    """

    shape: tuple[int, ...]
    low: tuple[float, ...] | None = None
    high: tuple[float, ...] | None = None

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def flatten(self, batch: Any) -> Array:
        values = np.asarray(batch)
        if values.dtype != np.float32 and (values.dtype != np.uint8 or self.width <= MAX_NETWORK_INPUTS):
            with np.errstate(over="ignore"):  # what float32 cannot hold becomes infinite, and is refused as such
                values = values.astype(np.float32)
        if values.ndim == 0 or values.size != len(values) * self.width:
            raise InputError(f"expected shape (rows, {self.width}), got {values.shape}")
        return values.reshape(len(values), self.width)

    def unflatten(self, flat: Array) -> Array:
        return flat.reshape(len(flat), *self.shape)

    def describe(self) -> dict[str, Any]:
        return {"type": "Box", "shape": list(self.shape), "low": self.low, "high": self.high}

    def __str__(self) -> str:
        return f"vectors of length {self.width}"


@dataclass(frozen=True)
class Text:
    """Strings. A flat batch holds their code points, padded with zeros, as float32 of shape (rows, width)."""

    width: int

    def flatten(self, batch: Any) -> Array:
        if isinstance(batch, np.ndarray) and batch.dtype.kind == "f" and batch.shape[1:] == (self.width,):
            return batch
        strings = np.array([item.decode() if isinstance(item, bytes) else str(item) for item in batch], dtype=str)
        if strings.itemsize > 4 * self.width:
            raise InputError(f"expected {self}, got {strings.itemsize // 4}")
        return strings.astype(f"U{self.width}").view(np.uint32).reshape(-1, self.width).astype(np.float32)

    def unflatten(self, flat: Array) -> list[str]:
        return np.ascontiguousarray(flat, dtype=np.uint32).view(f"U{self.width}").ravel().tolist()

    def describe(self) -> dict[str, Any]:
        return {"type": "Text", "max_length": self.width}

    def __str__(self) -> str:
        return f"text of up to {self.width} characters"


@dataclass(frozen=True)
class Composite:
    """A Dict (parts in key order), Tuple or MultiDiscrete space, flattened side by side with integers one-hot.

    `stacked` is the shape of a MultiDiscrete space's values.
    """

    parts: tuple["Space", ...]
    keys: tuple[str, ...] | None = None
    stacked: tuple[int, ...] | None = None

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    def flatten(self, batch: Any) -> Array:
        """`batch`: a dict or tuple of batches, a list of single observations, or an array that is already flat."""
        if isinstance(batch, np.ndarray) and batch.shape[1:] == (self.width,):
            return batch.astype(np.float32, copy=False)
        if self.stacked and not isinstance(batch, tuple):
            batch = tuple(Box(self.stacked).flatten(batch).T)
        columns = []
        keys: Sequence[Any] = self.keys or range(len(self.parts))
        for key, part in zip(keys, self.parts, strict=True):
            try:
                raw = batch[key] if isinstance(batch, Mapping | tuple) else [row[key] for row in batch]
            except (KeyError, IndexError, TypeError) as error:
                raise InputError(f"expected {self}, but part {key!r} is missing") from error
            flat = part.flatten(raw)
            columns.append(one_hot(flat, part) if isinstance(part, Discrete) else flat)
        return np.hstack(columns, dtype=np.float32)

    def split(self, flat: Array) -> list[Array]:
        """Each part's own flat batch."""
        pieces = np.split(flat, np.cumsum([part.width for part in self.parts])[:-1], axis=1)
        return [
            piece.argmax(axis=1) + part.start if isinstance(part, Discrete) else piece
            for part, piece in zip(self.parts, pieces, strict=True)
        ]

    def unflatten(self, flat: Array) -> Any:
        parts = [part.unflatten(piece) for part, piece in zip(self.parts, self.split(flat), strict=True)]
        if self.stacked:
            return np.stack(parts, axis=1).reshape(len(flat), *self.stacked)
        return dict(zip(self.keys, parts, strict=True)) if self.keys else tuple(parts)

    def describe(self) -> dict[str, Any]:
        parts = [part.describe() for part in self.parts]
        if self.stacked:
            sizes, starts = (np.reshape([part[key] for part in parts], self.stacked) for key in ("n", "start"))
            return {"type": "MultiDiscrete", "nvec": sizes.tolist(), "start": starts.tolist()}
        if self.keys is None:
            return {"type": "Tuple", "subspaces": parts}
        return {"type": "Dict", "subspaces": dict(zip(self.keys, parts, strict=True))}

    def __str__(self) -> str:
        names = [f"{key}: " for key in self.keys] if self.keys else [""] * len(self.parts)
        return "(" + "; ".join(f"{name}{part}" for name, part in zip(names, self.parts, strict=True)) + ")"


Space: TypeAlias = Discrete | Box | Text | Composite


def has_text(space: Space) -> bool:
    return isinstance(space, Text) or (isinstance(space, Composite) and any(map(has_text, space.parts)))


def one_hot(values: Array, space: Discrete) -> Array:
    """values: (rows,) -> (rows, n)."""
    return (values[:, None] == space.start + np.arange(space.n)).astype(np.float32)


def as_vectors(flat: Array, space: Space) -> Array:
    """A flat batch as network input."""
    return one_hot(flat, space) if isinstance(space, Discrete) else flat


def parse_space(description: Mapping[str, Any]) -> Space:
    """The space that `describe` or Minari wrote."""
    match description["type"]:
        case "Discrete":
            return Discrete(int(description["n"]), int(description.get("start", 0)))
        case "Box":
            shape = tuple(int(size) for size in description["shape"])
            low, high = (np.asarray(description.get(end), dtype=float).ravel() for end in ("low", "high"))
            if np.isfinite(low).all() and np.isfinite(high).all():
                return Box(shape, tuple(low.tolist()), tuple(high.tolist()))
            return Box(shape)
        case "MultiBinary":
            return Box(tuple(np.ravel(description["n"]).tolist()))
        case "MultiDiscrete":
            sizes = np.ravel(description["nvec"]).tolist()
            starts = np.ravel(description.get("start", [0] * len(sizes))).tolist()
            return Composite(tuple(map(Discrete, sizes, starts)), stacked=np.shape(description["nvec"]))
        case "Text":
            return Text(max(int(description["max_length"]), 1))
        case "Tuple":
            return Composite(tuple(map(parse_space, description["subspaces"])))
        case "Dict":
            keys = tuple(sorted(description["subspaces"]))
            return Composite(tuple(parse_space(description["subspaces"][key]) for key in keys), keys)
    raise InputError(f"{description['type']} spaces are not supported.")


def infer_space(*batches: Array) -> Space:
    """A single column of integer type is discrete; anything else is a box."""
    first = batches[0]
    if first.dtype.kind in "iub" and first.size == len(first):
        start = min(0, *(int(batch.min()) for batch in batches))
        return Discrete(max(int(batch.max()) for batch in batches) - start + 1, start)
    return Box(first.shape[1:] or (1,))
