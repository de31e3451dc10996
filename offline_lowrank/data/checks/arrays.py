"""Checks on the arrays that `Transitions` is given. Each raises `InputError` with the cause."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array, blocks
from offline_lowrank.data.checks.precision import check_conversion
from offline_lowrank.errors import InputError

_REQUIRED = ("observations", "actions", "rewards")


def checked_columns(given: dict[str, Any]) -> dict[str, Array]:
    """The columns that were given, as finite arrays of one length."""
    columns = {}
    for name, values in given.items():
        if values is None and name not in _REQUIRED:
            continue
        try:
            column = columns[name] = np.asarray(values)
        except ValueError as error:
            raise InputError(f"The rows of {name} differ in shape.") from error
        if column.ndim == 0 or (column.dtype.kind not in "biuf" and name != "episode_ids"):
            raise InputError(f"{name} must be an array of numbers, one entry a step.")
        check_conversion(values, column, name)
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise InputError("The arrays have unequal lengths: " + ", ".join(f"{k} {n}" for k, n in lengths.items()) + ".")
    if any(column.size == 0 for column in columns.values()):
        raise InputError("The dataset is empty.")
    for name, column in columns.items():
        if column.dtype.kind == "f" and name != "action_log_probs":
            _check_finite(name, column)
    return columns


def _check_finite(name: str, column: Array) -> None:
    largest = np.finfo(np.float32).max
    if -largest <= column.min() and column.max() <= largest:
        return
    for block in blocks(len(column)):
        wrong = ~(np.abs(column[block]) <= largest)
        if wrong.any():
            value, row = column[block][wrong][0], block.start + np.argwhere(wrong)[0, 0]
            kind = "NaN" if np.isnan(value) else "an infinite value" if np.isinf(value) else "a value beyond float32"
            raise InputError(f"{name} holds {kind} at row {row}. Repair or remove that episode.")


def one_a_step(columns: dict[str, Array], name: str) -> Array:
    column = columns[name]
    if column.size != len(column):
        raise InputError(f"{name} must hold one value a step, but has shape {column.shape}.")
    return column.reshape(-1)


def checked_flags(columns: dict[str, Array], name: str, *, default: bool) -> Array:
    if name not in columns:
        return np.full(len(columns["rewards"]), default)
    column = one_a_step(columns, name)
    if (wrong := (column != 0) & (column != 1)).any():
        raise InputError(f"{name} must be true or false, but row {wrong.argmax()} holds {column[wrong][0]}.")
    return column.astype(bool)


def column_labels(values: Any) -> list[str] | None:
    """A DataFrame's column names, if it has distinct ones."""
    labels = list(getattr(values, "columns", ()))
    return labels if labels and len({label for label in labels if isinstance(label, str)}) == len(labels) else None


def checked_names(names: Sequence[str] | None, values: Array, label: str) -> tuple[str, ...] | None:
    if names is not None and len(names) != values[0].size:
        raise InputError(f"{label} has {len(names)} names for {values[0].size} columns.")
    return None if names is None else tuple(names)
