"""The kind of each feature, and a column's cells as the arrays that its kind calls for."""

import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from offline_lowrank.arrays import Array
from offline_lowrank.data.checks.findings import Finding
from offline_lowrank.data.checks.precision import check_kept_apart
from offline_lowrank.data.schema import Column, Label
from offline_lowrank.data.sources.arguments import side_by_side
from offline_lowrank.data.sources.names import listed
from offline_lowrank.data.sources.tables.cells import Cells, holds_labels, labels, row_of
from offline_lowrank.data.sources.tables.numbers import Notation, numbers
from offline_lowrank.data.sources.tables.text import FLAG_WORDS
from offline_lowrank.errors import InputError
from offline_lowrank.spaces.box import Box
from offline_lowrank.spaces.composite import Composite
from offline_lowrank.spaces.discrete import Discrete
from offline_lowrank.spaces.protocol import Space

MOST_LEVELS = 100
_MOST_DECLARED_LEVELS = 1024


class Read(NamedTuple):
    """A column with its numbers, where a blank is NaN, or its labels' places, where one not among them is -1."""

    column: Column
    values: Array


def read_feature(cells: Cells, successors: "Cells | None", notation: Notation, kinds: Collection[str]) -> Read:
    """A feature's kind and values, with the levels of its `successors` too. `kinds` are the user's for it."""
    name = str(cells.name)
    if "categorical" in kinds or (not kinds and holds_labels(cells)):
        column, codes = read_labels(cells if successors is None else pd.concat([cells, successors]).rename(name))
        if len(column.levels) > (_MOST_DECLARED_LEVELS if kinds else MOST_LEVELS):
            raise InputError(
                f"The column {name} has {len(column.levels):,} different labels, too many for a feature. "
                "Leave it out, or group its labels."
            )
        return Read(column, codes[: len(cells)])
    values = numbers(cells, notation, blanks=True)
    column = flag_column(cells, values) or Column(name, shape=values.shape[1:])
    if (blank := blank_rows(values)).any() and (blank.all() or values.ndim > 1):
        raise InputError(f"The column {name} is empty or NaN at row {row_of(cells, blank)}. Fill or remove it.")
    blank_later = successors is not None and blank_rows(numbers(successors, notation, blanks=True)).any()
    if blank.any() or (blank_later and values.ndim == 1):
        column = replace(column, fill=float(np.quantile(values[~blank].astype(float), 0.5, method="lower")))
    return Read(column, values.astype(float) if kinds else values)


def read_labels(cells: Cells) -> Read:
    codes, levels = labels(cells)
    return Read(Column(str(cells.name), "label", tuple(levels)), codes)


def flag_column(cells: Cells, values: Array) -> Column | None:
    """The column with its own words for no and yes, if these `values` of it were written as such."""
    if values.ndim > 1 or not np.isin(values[~np.isnan(values)], (0, 1)).all():
        return None
    spelled = {FLAG_WORDS[word]: each for each in labels(cells)[1] if (word := str(each).casefold()) in FLAG_WORDS}
    words = (spelled.get(flag, bool(flag)) for flag in (0, 1))
    levels = tuple({"false": False, "true": True}.get(str(word).casefold(), word) for word in words)
    return Column(str(cells.name), "flag", levels) if spelled else None


def read_as(column: Column, cells: Cells, notation: Notation = Notation()) -> Read:  # noqa: B008  (it is immutable)
    """The values of other cells of a column whose kind is settled."""
    if column.kind != "label":
        values = numbers(cells, notation, blanks=True)
        if blank_rows(values).all():
            values = np.full((len(cells), *column.shape), np.nan)
        if values.shape[1:] != column.shape:
            raise InputError(f"The column {cells.name} has entries of shape {values.shape[1:]}, not {column.shape}.")
        return Read(column, values)
    codes, found = labels(cells)
    return Read(column, np.array([place_of(each, column.levels) for each in found], int)[codes])


def as_vectors(read: Read, rows: Array | slice) -> Array:
    """These rows as (rows, columns), with labels one-hot and 0 for a blank."""
    values = read.values[rows]
    if read.column.kind == "label":
        return np.equal.outer(values, np.arange(len(read.column.levels))).astype(np.float32)
    return np.nan_to_num(values.reshape(len(values), -1).astype(float))


def findings(features: Sequence[Read], actions: Sequence[Read]) -> Iterator[Finding]:
    """The findings about labels that differ only in how they are typed, and about blanks."""
    counts = {}
    for column, values in (*features, *actions):
        if column.fill is not None or None in column.levels:
            blank = blank_rows(values) if column.fill is not None else values == len(column.levels) - 1
            counts[column.name] = int(blank.sum())
        folded = pd.Series([_folded(level) for level in column.levels], dtype=object)
        if alike := [str(column.levels[at]) for at in np.flatnonzero(folded.duplicated(keep=False))]:
            message = f"The column {column.name} has labels that differ only in how they are typed: {listed(alike)}."
            yield Finding("labels_alike", message, "They are kept apart. If they mean the same, spell them alike.")
    if counts:
        named = listed([f"{name} ({count:,})" for name, count in counts.items()], 80)
        remedy = "A blank number is held as its column's median with an indicator, and a blank label as a level."
        yield Finding("missing_values", f"Values are missing in {named}.", remedy, repaired=True)


def blank_rows(values: Array) -> Array:
    return np.asarray(np.isnan(values).any(axis=tuple(range(1, values.ndim))))


def unreadable_rows(read: Read) -> Array:
    """A mask of the rows with a label that is not among the levels, or a blank where there is no indicator."""
    if read.column.kind == "label":
        return read.values < 0
    return blank_rows(read.values) & (read.column.fill is None)


def feature_batch(reads: Sequence[Read], rows: Array | slice, role: str = "observation") -> Array:
    """These rows as a flat batch. One column of labels is discrete, as one of integers is."""
    if len(reads) == 1 and reads[0].column.fill is None:
        return reads[0].values[rows]
    if all(column.kind != "label" and column.fill is None for column, _ in reads):
        return side_by_side([column.name for column, _ in reads], [values[rows] for _, values in reads], role)
    count, start = len(reads[0].values[rows]), 0
    flat = np.zeros((count, sum(column.width for column, _ in reads)), np.float32)
    for column, values in reads:
        values = values[rows]
        if column.kind == "label":
            flat[np.arange(count), start + values] = 1
        else:
            if column.fill is not None:
                flat[:, start + 1] = blank = np.isnan(values)
                values = np.where(blank, column.fill, values)
            check_kept_apart((values,), f"{role}s", column.names())
            with np.errstate(over="ignore"):  # what float32 cannot hold becomes infinite, and is refused as such
                flat[:, start : start + values[0].size] = values.reshape(count, -1)
        start += column.width
    return flat


def feature_space(columns: Sequence[Column]) -> Space | None:
    """The space of these features, with numbers before labels, or None where it is to be inferred."""
    parts: list[Space] = [Discrete(column.width) for column in columns if column.kind == "label"]
    if not parts:
        return None
    if width := sum(column.width for column in columns if column.kind != "label"):
        parts.insert(0, Box((width,)))
    return parts[0] if len(parts) == 1 else Composite(tuple(parts))


def action_batch(reads: Sequence[Read]) -> Array:
    """The actions as one array, with one column for each choice."""
    if len(reads) == 1:
        return reads[0].values
    return side_by_side([column.name for column, _ in reads], [values for _, values in reads], "action")


def flat_names(columns: Sequence[Column]) -> list[str] | None:
    """The names of a flat batch's columns, or None if a column holds lists."""
    if any(column.shape for column in columns):
        return None
    if len(columns) == 1 and columns[0].fill is None:
        return [column.name for column in columns]
    return [name for column in columns for name in column.names()]


def place_of(label: Label, levels: tuple[Label, ...]) -> int:
    """A label's place among the levels, or -1. A number also stands for the one text that spells it."""
    if label in levels:
        return levels.index(label)
    same = [
        place
        for place, level in enumerate(levels)
        if isinstance(level, str) != isinstance(label, str) and _as_number(level) == _as_number(label)
    ]
    return same[0] if len(same) == 1 else -1


def _folded(label: Label) -> str | None:
    return None if label is None else " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split()).rstrip(".")


def _as_number(label: Label) -> Label:
    if isinstance(label, str):
        with suppress(ValueError):
            return float(label)
        return {"true": True, "false": False}.get(label.casefold(), label)
    return label
