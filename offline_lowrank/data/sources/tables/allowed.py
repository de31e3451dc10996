"""The column of the allowed actions: their labels, as in `wait|service`, or a mask, as in `[1, 1, 0]`."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from offline_lowrank.arrays import Array
from offline_lowrank.data.checks.findings import Finding
from offline_lowrank.data.schema import Column, Label
from offline_lowrank.data.sources.names import listed
from offline_lowrank.data.sources.tables.cells import Cells, as_label
from offline_lowrank.data.sources.tables.columns import Read, place_of
from offline_lowrank.errors import InputError

_FLAGS = {"0": False, "1": True, "0.": False, "1.": True, "0.0": False, "1.0": True, "false": False, "true": True}
_SAMPLE = 1000
_MOST_BROKEN = 0.25  # of an action's rows, beyond which a mask is taken to be in another order


def read_allowed(cells: Cells, actions: Sequence[Read]) -> tuple[Read, list[Finding]]:
    """The column with its mask (rows, actions), and a finding about any labels that the log never takes."""
    name, (action, taken) = str(cells.name), actions[0]
    if len(actions) > 1 or action.kind not in ("label", "flag", "whole"):
        remedy = "Name one column as the action." if actions[1:] else f"Give --column categorical={action.name}."
        raise InputError(f"The allowed actions in {name} are for one discrete action. {remedy}")
    levels = action.levels or tuple(range(int(taken.max()) + 1))
    sample = [_entries(cell) for cell in cells.dropna().iloc[:: 1 + len(cells) // _SAMPLE]]
    if _are_masks(sample):
        column = Column(name, "flag", levels, shape=(len(sample[0]),))
        mask = mask_of(column, cells)
        broken = ~mask[np.arange(len(mask)), taken] if action.kind == "label" else None
        if broken is not None and pd.Series(broken).groupby(taken).mean().max() > _MOST_BROKEN:
            raise InputError(
                f"The masks in {name} often bar the action that was taken, when read in the order "
                f"{listed(list(map(str, levels)))}. Use that order, or list the allowed labels with | between them."
            )
        return Read(column, mask), []
    mask, unknown = _listed_mask(levels, cells)
    if mask.any(axis=1).mean() < 0.5:
        raise InputError(
            f"The column {name} mostly lists no action of {action.name}. Separate the allowed labels with |, or give "
            f"--column categorical={name} if it is a feature."
        )
    message = f"The column {name} allows {listed(unknown)}, which the log never takes."
    found = Finding("unseen_actions", message, "Such an action is never recommended. Check its spelling.")
    return Read(Column(name, "label", levels), mask), [found] if unknown else []


def mask_of(column: Column, cells: Cells) -> Array:
    """The masks (rows, actions) in a column whose form is settled. A blank allows nothing."""
    if column.kind == "label":
        return _listed_mask(column.levels, cells)[0]
    (width,), places = column.shape, _places(column)
    mask = np.zeros((len(cells), width), bool)
    for row, cell in enumerate(cells):
        flags = [_FLAGS.get(entry.casefold()) for entry in _entries(cell)]
        if flags and (len(flags) != width or None in flags):
            raise InputError(f"The column {cells.name} must hold {width} flags, and row {cells.index[row]} does not.")
        mask[row] = flags or False
    return mask[:, places]


def allowed_cells(column: Column, mask: Array) -> list[Any]:
    """The inverse of `mask_of`."""
    if column.kind == "label":
        labels = np.array(list(map(str, column.levels)), object)
        return ["|".join(labels[row]) for row in mask]
    whole = np.zeros((len(mask), *column.shape), int)
    whole[:, _places(column)] = mask
    return list(whole)


def in_order_of(wanted: Column, own: Column, mask: Array) -> Array:
    """A mask of its `own` column's actions, as one of another table's."""
    return np.pad(mask, ((0, 0), (0, 1)))[:, [place_of(level, own.levels) for level in wanted.levels]]


def _places(column: Column) -> list[Any]:
    """Each action's place in a mask. Numbered actions keep theirs in one that also has those never taken."""
    if len(column.levels) == (width := column.shape[0]):
        return list(range(width))
    if not set(column.levels) <= set(range(width)):
        raise InputError(f"The masks in {column.name} have {width} flags, for {len(column.levels)} actions.")
    return list(column.levels)


def _are_masks(sample: list[list[str]]) -> bool:
    """Whether the cells are masks, and not lists of labels. `0|1` on every row lists two actions."""
    flags = all(entry.casefold() in _FLAGS for entries in sample for entry in entries)
    return flags and len(set(map(len, sample))) == 1 and len(sample[0]) > 1 and sample != [["0", "1"]] * len(sample)


def _listed_mask(levels: tuple[Label, ...], cells: Cells) -> tuple[Array, list[str]]:
    """The masks of cells that list labels, and the labels that are not among the levels."""
    unknown = []

    @cache
    def place(entry: str) -> int:
        if (found := place_of(label := as_label(entry), levels)) < 0 and label:
            unknown.append(entry)
        return found

    mask = np.zeros((len(cells), len(levels) + 1), bool)  # the last column takes the unknown ones
    for row, cell in enumerate(cells):
        mask[row, list(map(place, _entries(cell)))] = True
    return mask[:, :-1], unknown


def _entries(cell: Any) -> list[str]:
    """The entries of a list, or of text that spells one."""
    if pd.api.types.is_list_like(cell):
        return list(map(str, cell))
    if pd.isna(cell):
        return []
    if (text := str(cell).strip()).startswith("[") and text.endswith("]"):
        text = re.sub(r"np\.\w+\(([^)]*)\)", r"\1", text[1:-1])
        return ["".join(parts) for parts in re.findall(r"'([^']*)'|\"([^\"]*)\"|([^,\s]+)", text)]
    return [entry.strip() for entry in text.split("|")] if text else []
