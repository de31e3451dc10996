"""Ordered actions that cannot take every real value, such as whole units or the prices on a list."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.spaces.box import BoundedCodec, Box
from offline_lowrank.spaces.protocol import ONNX_INTEGER, Codec, OnnxGraph


@dataclass(frozen=True)
class Grid:
    """The values that a column can take: its sorted `levels`, or else the multiples of `step`, or else any."""

    levels: tuple[float, ...] = ()
    step: int = 0

    def nearest(self, values: Array) -> Array:
        """The nearest values that the column can take. values: (rows,)."""
        if self.levels:
            return np.array(self.levels, np.float32)[np.searchsorted(self._midpoints, values)]
        return np.round(values / np.float32(self.step)) * np.float32(self.step) if self.step else values

    def cell(self, values: Array) -> tuple[Array, Array]:
        """The ends of the range that is rounded to each of these values on the grid."""
        if not self.levels:
            return values - self.step / 2, values + self.step / 2
        at = np.searchsorted(self._midpoints, values)
        return np.append(-np.inf, self._midpoints)[at], self._midpoints[at]

    def onnx(self, graph: OnnxGraph, values: str) -> str:
        """`nearest` in an exported graph. values: (rows, 1)."""
        if self.levels:
            passed = graph("Cast", graph("Greater", values, self._midpoints), to=ONNX_INTEGER)
            return graph("Gather", np.array(self.levels, np.float32), graph("ReduceSum", passed, np.array([1])))
        step = np.array(self.step, np.float32)
        return graph("Mul", graph("Round", graph("Div", values, step)), step) if self.step else values

    @property
    def _midpoints(self) -> Array:
        """Each level's upper end."""
        levels = np.array(self.levels, float)
        return np.append((levels[:-1] + levels[1:]) / 2, np.inf).astype(np.float32)


@dataclass(frozen=True)
class Quantities(Box):
    """A vector that models treat as continuous, and that a policy rounds to each column's grid."""

    grids: tuple[Grid, ...] = ()

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"grids": [{"levels": list(grid.levels), "step": grid.step} for grid in self.grids]}

    def codec(self, logged: Array | None = None) -> Codec:
        return self.saved_codec(super().codec(logged).tensors())

    def saved_codec(self, tensors: Mapping[str, Array]) -> Codec:
        return RoundingCodec(tensors["low"], tensors["high"], self.grids)


@dataclass(frozen=True, eq=False)
class RoundingCodec(BoundedCodec):
    """The codec of quantities, which rounds a policy's actions.

    `encode` and `decode` stay continuous, so that a planner can differentiate through them.
    """

    grids: tuple[Grid, ...]

    def act(self, outputs: Array) -> Array:
        columns = super().act(outputs).T
        return np.column_stack([grid.nearest(own) for grid, own in zip(self.grids, columns, strict=True)])

    def onnx(self, graph: OnnxGraph, outputs: str) -> str:
        clipped = super().onnx(graph, outputs)
        columns = (graph("Gather", clipped, np.array([at]), axis=1) for at in range(len(self.grids)))
        return graph("Concat", *(grid.onnx(graph, own) for grid, own in zip(self.grids, columns, strict=True)), axis=1)

    def uniform(self, count: int, rng: np.random.Generator) -> Array:
        return self.act(super().uniform(count, rng))
