"""What a table's columns hold, so that its rows can be turned into arrays and back."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.spaces.protocol import Space

Label: TypeAlias = str | int | float | bool | None
Kind: TypeAlias = Literal["number", "flag", "whole", "quantity", "label"]


@dataclass(frozen=True)
class Column:
    """How one of a table's columns is held in arrays.

    A `number` is held as it is, and a `flag` as 0 or 1, which its two `levels` spell.

    A `whole` number is a discrete action that keeps its value. A `label` is held as its place among the `levels`,
    where None stands for a blank. With a `fill`, that takes the place of a blank, and an indicator follows it.
    A `quantity` is an ordered action that takes only its `levels`, or else only multiples of its `step`.
    """

    name: str
    kind: Kind = "number"
    levels: tuple[Label, ...] = ()
    fill: float | None = None
    shape: tuple[int, ...] = ()
    step: int = 0

    @property
    def width(self) -> int:
        """The number of columns that a feature has in a flat batch, where labels are one-hot."""
        return len(self.levels) if self.kind == "label" else math.prod(self.shape) + (self.fill is not None)

    def names(self) -> list[str]:
        """The names of its columns in a flat batch."""
        if self.kind in ("label", "whole") and self.levels:
            return [f"{self.name} is {'missing' if level is None else level}" for level in self.levels]
        if self.shape:
            return [f"{self.name}[{index}]" for index in range(self.width)]
        return [self.name, f"{self.name} is missing"][: self.width]

    def cells(self, values: Array) -> Any:
        """Its values as the table would have them. values: (rows, its entries), with one entry for a label."""
        if self.shape:
            return list(values.reshape(-1, *self.shape))
        if self.kind == "number":
            return values[:, 0]
        if self.kind == "quantity":
            return self._as_logged(values[:, 0])
        codes = values[:, 0].round().astype(int)
        return codes if self.kind == "whole" else np.array(self.levels, object)[codes.clip(0, len(self.levels) - 1)]

    def _as_logged(self, values: Array) -> Array:
        """A quantity's values without the error of float32, and as integers if the log has them so."""
        exact = values.astype(float)
        if self.levels:
            levels = np.array(self.levels, float)
            near = levels[np.searchsorted(levels.astype(np.float32), values).clip(max=len(levels) - 1)]
            exact = np.where(near.astype(np.float32) == values, near, exact)
        whole = all(isinstance(level, int) for level in self.levels) and not (exact % 1).any()
        return exact.astype(np.int64) if whole else exact


@dataclass(frozen=True)
class Schema:
    """The `features` and the `actions` in the order of a flat batch, and the table's columns by role.

    `left_out` has each other column, with the reason. The `levels` of the `allowed` column are the actions. Its kind is
    `label` if it lists them, and `flag` if it holds masks, which have its `shape`.
    """

    features: tuple[Column, ...]
    actions: tuple[Column, ...]
    roles: Mapping[str, Sequence[str]]
    left_out: Mapping[str, str] = field(default_factory=dict)
    allowed: Column | None = None

    @property
    def recodes(self) -> bool:
        """Whether the arrays cannot be understood without it."""
        return any(
            column.kind == "label" or column.fill is not None or (column.kind == "whole" and column.levels)
            for column in (*self.features, *self.actions)
        )

    @property
    def format_version(self) -> int:
        """The first version of a saved policy, or of a converted dataset's manifest, that can hold it."""
        if self.allowed or any(column.kind == "quantity" for column in self.actions):
            return 3
        return 2 if self.recodes else 1

    def feature_cells(self, observations: Array) -> dict[str, Any]:
        """Each feature's cells, from a flat batch."""
        if observations.ndim == 1:
            return {self.features[0].name: self.features[0].cells(observations[:, None])}
        cells = {}
        for column, part in _parts(self.features, observations, [column.width for column in self.features]):
            cells[column.name] = column.cells(part.argmax(axis=1)[:, None] if column.kind == "label" else part)
            if column.fill is not None:
                cells[column.name] = np.where(part[:, 1] > 0.5, np.nan, cells[column.name])
        return cells

    def action_cells(self, actions: Array, space: Space) -> dict[str, Any]:
        """Each action column's cells, from a flat batch of the space."""
        widths = [math.prod(column.shape) for column in self.actions]
        columns = self.actions
        if not any(leaf.count for _, leaf in space.leaves()):  # an environment has declared them continuous
            columns = tuple(
                each if each.kind == "quantity" else Column(each.name, shape=each.shape) for each in columns
            )
        parts = _parts(columns, one_column_each(actions, space), widths)
        return {column.name: column.cells(part) for column, part in parts}

    def fields(self) -> dict[str, Any]:
        """The schema as JSON fields, which `parse_schema` reads."""
        described = {part: list(map(_fields, getattr(self, part))) for part in ("features", "actions")}
        allowed = {"allowed": _fields(self.allowed)} if self.allowed else {}
        roles = {role: list(names) for role, names in self.roles.items()}
        return {"roles": roles, **described, "left_out": dict(self.left_out), **allowed}


def parse_schema(fields: Mapping[str, Any]) -> Schema:
    features, actions = (tuple(map(_column, fields[part])) for part in ("features", "actions"))
    roles = {str(role): list(map(str, names)) for role, names in fields["roles"].items()}
    left_out = {str(name): str(why) for name, why in fields.get("left_out", {}).items()}
    return Schema(features, actions, roles, left_out, _column(fields["allowed"]) if fields.get("allowed") else None)


def one_column_each(flat: Array, space: Space) -> Array:
    """A flat batch as (rows, entries), with each integer in one column and not one-hot."""
    if space.has_parts:
        leaves = (leaf for _, leaf in space.leaves())
        flat = np.column_stack([leaf.from_vectors(own) for leaf, own in zip(leaves, space.pieces(flat), strict=True)])
    return flat.reshape(len(flat), -1)


def _fields(column: Column) -> dict[str, Any]:
    return {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(column).items()}


def _column(fields: Mapping[str, Any]) -> Column:
    if fields["kind"] not in get_args(Kind) or any(isinstance(level, list | dict) for level in fields["levels"]):
        raise ValueError(f"the column {fields['name']!r}")
    fill = None if fields["fill"] is None else float(fields["fill"])
    shape, step = tuple(map(int, fields["shape"])), int(fields.get("step", 0))
    return Column(str(fields["name"]), fields["kind"], tuple(fields["levels"]), fill, shape, step)


def _parts(columns: Sequence[Column], values: Array, widths: Sequence[int]) -> Iterator[tuple[Column, Array]]:
    return zip(columns, np.split(values, np.cumsum(widths)[:-1], axis=1), strict=True)
