"""Groups of a table's rows, which stand for single steps in a report so that no one's values are shown."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from offline_lowrank.arrays import Array
from offline_lowrank.data.schema import Label, Schema
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.data.trees import round_cuts, rounded
from offline_lowrank.results.tables import Condition

Conditions: TypeAlias = tuple[Condition, ...]
Cells: TypeAlias = tuple[Label, ...]

_LEAST = 10  # rows, and episodes, in a group
_PARTS, _WIDEST = 10, 64
_EXAMPLE_CUTS, _STEP_CUTS = 3, 8
_SEGMENT_VALUES = 6
_COMMON = 0.02  # of the rows
_CLOSE = 0.1  # of a continuous action's logged range


def is_group(episodes: Array, data: Transitions) -> bool:
    """Whether the rows of these `episodes` are too many to be about one person. A log of a few series needs fewer."""
    return len(episodes) >= _LEAST and int(np.count_nonzero(np.bincount(episodes))) >= least_episodes(data)


def least_episodes(data: Transitions) -> int:
    return min(_LEAST, math.ceil(data.episodes / 3))


def partitions(schema: Schema, observations: Array, least: int) -> Iterator[list[tuple[Condition, Array]]]:
    """For each feature, its commonest values or its thirds, each with its rows, if it has at `least` so many."""
    for column in _columns(_entries(schema.feature_cells(observations))):
        values, name = column.values, column.name
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        if column.levels is not None or len(distinct) <= _SEGMENT_VALUES:
            commonest = distinct[np.argsort(-counts, kind="stable")[:_SEGMENT_VALUES]]
            common = sorted(commonest, key=lambda each: str(column.cell(each)) if column.levels else each)
            parts = [(Condition(column=name, among=(column.cell(each),)), values == each) for each in common]
        else:
            cuts = [float(f"{cut:.7g}") for cut in round_cuts(values[~np.isnan(values)], 3)]
            parts = [
                (Condition(column=name, above=low, up_to=high), (values > lowest) & (values <= highest))
                for (low, high), (lowest, highest) in zip(
                    pairwise([None, *cuts, None]), pairwise([-np.inf, *cuts, np.inf]), strict=True
                )
            ]
        parts.append((Condition(column=name, among=(None,)), np.isnan(values)))
        if len(parts := [part for part in parts if part[1].sum() >= least]) > 1:
            yield parts


@dataclass(frozen=True, eq=False)
class _Column:
    """A column's logged `values`, with NaN for a blank. Labels are held as their places among the `levels`."""

    name: str
    values: Array
    levels: list[Label] | None
    whole: bool = False  # whether its cells are integers

    @cached_property
    def cuts(self) -> Array:
        known = self.values[~np.isnan(self.values)]
        return round_cuts(known, _PARTS) if len(known) and self.levels is None else np.zeros(0)

    @cached_property
    def common(self) -> Array:
        distinct, counts = np.unique(self.values, return_counts=True)
        return distinct[counts >= _COMMON * len(self.values)]

    @cached_property
    def spread(self) -> float:
        return float(np.nanmax(self.values, initial=-np.inf) - np.nanmin(self.values, initial=np.inf)) or 1.0

    def code(self, cell: Any) -> float:
        if self.levels is None:
            return float(cell)
        return np.nan if pd.isna(cell) else self.levels.index(cell) if cell in self.levels else -1

    def cell(self, value: float) -> Label:
        if np.isnan(value) or self.levels is not None:
            return self.levels[int(value)] if self.levels and value >= 0 else None
        return int(value) if float(value).is_integer() else float(f"{value:.7g}")

    def conditions(self, value: float, rows: Array, exact: bool) -> Iterator[tuple[Array, dict[str, Any]]]:
        """Those that `value` meets, each with which of the `rows` meet it too.

        A number is named only if it is a common one, or if the column is `exact`, as a finite state is.
        """
        values = self.values[rows]
        if np.isnan(value):
            yield np.isnan(values), {"among": [None]}
        elif exact or self.levels is not None or value in self.common:
            yield values == value, {"among": [self.cell(value)]}
        for cut in () if np.isnan(value) else self.cuts:
            yield (
                (values > cut, {"above": self.cell(cut)}) if value > cut else (values <= cut, {"up_to": self.cell(cut)})
            )

    def about(self, value: float) -> Label:
        """A number rounded, so that it is no row's."""
        whole = self.whole or np.array_equal(self.values, self.values.round(), equal_nan=True)
        near = float(rounded(np.array(value), self.spread))
        return self.cell(round(near) if whole else near)


class RowGroups:
    """Finds the group that a step belongs to: a few conditions on the table's columns, which many episodes meet."""

    def __init__(self, data: Transitions, schema: Schema) -> None:
        self._data, self._schema = data, schema
        self._features = _columns(_entries(schema.feature_cells(data.observations)))
        self._actions = _columns(_entries(schema.action_cells(data.actions, data.action_space)))
        self._discrete = bool(data.action_space.count)
        self._quantities = {column.name for column in schema.actions if column.kind == "quantity"}

    def example(self, observation: Array | None, action: Array) -> tuple[Conditions, Conditions, int]:
        """Where the step is, the action that it takes, and how many logged rows there took that action."""
        taken, taking = self._taken(action)
        rows, where = self._group(observation, taken, _EXAMPLE_CUTS, _LEAST)
        return where, taking, int(taken[rows].sum())

    def step(self, observation: Array | None, action: Array) -> tuple[Conditions, Cells, Cells]:
        """Where the step is, that group's typical observation, and its action, which is rounded if continuous."""
        rows, where = self._group(observation, self._taken(action)[0], _STEP_CUTS, 0)
        acted = tuple(
            column.cell(value) if self._is_exact(column) else column.about(value)
            for column, value in self._of_action(action)
        )
        return where, tuple(self._typical(column, rows) for column in self._features), acted

    def column_names(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Of a step's observation and action."""
        return tuple(each.name for each in self._features), tuple(each.name for each in self._actions)

    def _group(self, observation: Array | None, taken: Array, cuts: int, enough: int) -> tuple[Array, Conditions]:
        """Each cut leaves the fewest rows that took the action, until under `enough` did."""
        rows, where = np.arange(len(self._data)), dict[str, dict[str, Any]]()
        if observation is None:
            return rows, ()
        cells = _entries(self._schema.feature_cells(observation[None]))
        for _ in range(cuts):
            if (logged := taken[rows]).sum() < enough and (where or not logged.any()):
                break
            options = [
                (np.count_nonzero(logged & kept), "among" not in condition, kept.sum(), kept, column.name, condition)
                for column in self._features
                for kept, condition in column.conditions(
                    column.code(cells[column.name][0]), rows, observation.ndim == 0
                )
                if not kept.all()
            ]
            options.sort(key=lambda option: option[:3])
            allowed = (each for each in options if is_group(self._data.episode_ids[rows[each[3]]], self._data))
            if (best := next(allowed, None)) is None:
                break
            kept, name, condition = best[3:]
            rows, where[name] = rows[kept], condition if "among" in condition else where.get(name, {}) | condition
        return rows, tuple(Condition(column=name, **condition) for name, condition in where.items())

    def _typical(self, column: _Column, rows: Array) -> Label:
        """The commonest value if that is a group's, and else a rounded mean."""
        values, episodes = column.values[rows], self._data.episode_ids
        distinct, counts = np.unique(values, return_counts=True)
        if np.isnan(commonest := distinct[counts.argmax()]):
            return None
        if column.levels is not None or counts.max() > len(rows) / 2:
            shared = is_group(episodes[column.values == commonest], self._data)
            if shared or column.levels is not None:
                return column.cell(commonest) if shared else None
        return column.about(float(np.nanmean(values)))

    def _taken(self, action: Array) -> tuple[Array, Conditions]:
        """The rows that took an action, or one near it, and the conditions that say so."""
        taken, conditions = np.ones(len(self._data), bool), list[Condition]()
        for column, value in self._of_action(action):
            if self._is_exact(column):
                taken &= column.values == value
                conditions.append(Condition(column=column.name, among=(column.cell(value),)))
                continue
            low, high = rounded(value + np.array([-0.5, 0.5]) * _CLOSE * column.spread, _CLOSE * column.spread) + 0.0
            taken &= (column.values > low) & (column.values <= high)
            conditions.append(Condition(column=column.name, above=low, up_to=high))
        return taken, tuple(conditions)

    def _of_action(self, action: Array) -> Iterator[tuple[_Column, float]]:
        cells = _entries(self._schema.action_cells(action[None], self._data.action_space))
        for column in self._actions:
            if column.levels is not None and cells[column.name][0] not in column.levels:
                column.levels.append(cells[column.name][0])  # an environment's action that was never logged
            yield column, column.code(cells[column.name][0])

    def _is_exact(self, column: _Column) -> bool:
        """Whether an action column holds choices, and not amounts."""
        return self._discrete or column.levels is not None or (column.whole and column.name not in self._quantities)


def _entries(cells: dict[str, Any]) -> dict[str, Array]:
    """A column of lists becomes one column for each entry."""
    entries = {}
    for name, own in cells.items():
        if (values := np.asarray(own)).ndim == 1:
            entries[name] = values
        else:
            flat = values.reshape(len(values), -1)[:, :_WIDEST]
            entries |= {f"{name}[{at}]": column for at, column in enumerate(flat.T)}
    return entries


def _columns(entries: dict[str, Array]) -> list[_Column]:
    columns = []
    for name, values in entries.items():
        if values.dtype == object:
            codes, levels = pd.factorize(values)
            columns.append(_Column(name, np.where(codes < 0, np.nan, codes), list(levels)))
        else:
            columns.append(
                _Column(
                    name, values if values.dtype.kind == "f" else values.astype(float), None, values.dtype.kind != "f"
                )
            )
    return columns
