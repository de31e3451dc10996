"""Tables of scores from elsewhere, as CSV files or DataFrames."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from offline_lowrank.data.sources.names import plain
from offline_lowrank.data.sources.tables.csv_files import read_csv
from offline_lowrank.data.sources.tables.numbers import Notation, decimal_mark, numbers
from offline_lowrank.errors import InputError
from offline_lowrank.json_files import malformed
from offline_lowrank.report.leaderboard.budgets import BUDGET_COLUMNS, Budget
from offline_lowrank.report.leaderboard.entries import Entry, finite
from offline_lowrank.report.leaderboard.spellings import folded

_ALIASES = {"normalized_score": "score", "normalised_score": "score", "mean": "score", "mean_return": "return"}
_LABELS = ["dataset", "algorithm", "source", "sweep_trial", "sweep_default", "effort"]
_CHECKPOINT = (
    r"((global|total|num|n|train|training|gradient|grad|env|time)_?)?"
    r"(step|timestep|epoch|iteration|iter|update|checkpoint|ckpt)s?"
)


def read_file(path: Path) -> list[Entry]:
    frame, mark, _ = read_csv(path, partial(_check_columns, path))
    return _entries(frame, Notation(mark or decimal_mark(column for _, column in frame.items())), path)


def read_frame(frame: pd.DataFrame, label: str) -> list[Entry]:
    """The runs in a DataFrame. A named index, as `groupby` leaves, counts as columns."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    _check_columns(label, names := list(map(str, frame.columns)))
    with malformed(label):
        return _entries(frame.set_axis(names, axis=1).reset_index(drop=True), Notation(), label)


def _known(name: str) -> str:
    return _ALIASES.get(plain(name), plain(name))


def _check_columns(table: Path | str, names: Sequence[str]) -> None:
    columns = [_known(name) for name in names if name]
    distinct = set(columns)
    if not ({"dataset", "algorithm"} <= distinct and {"score", "return"} & distinct) or len(distinct) < len(columns):
        raise InputError(f"{table} needs one column each for dataset, algorithm, and score or return.")


def _entries(frame: pd.DataFrame, notation: Notation, table: Path | str) -> list[Entry]:
    """The runs in a table's rows.

    A row with a `source` was published elsewhere. One without a score or a return is a failed run.

    One with a `mean` and an `n`, and no seed, sums up that many runs.
    """
    has_means = "mean" in map(plain, frame.columns)
    frame = frame.rename(columns=_known).dropna(how="all")
    values = {
        key: numbers(frame[key], notation, blanks=True).astype(float) if key in frame else np.full(len(frame), np.nan)
        for key in ("seed", "score", "return", "fit_seconds")
    }
    spreads = {
        key: numbers(frame[key], notation, blanks=True).astype(float)
        if has_means and key in frame
        else np.full(len(frame), np.nan)
        for key in ("std", "n")
    }
    counts = {key: numbers(frame[key], notation, blanks=True).astype(float) for key in BUDGET_COLUMNS if key in frame}
    labels = frame.loc[:, ~frame.columns.duplicated()].reindex(columns=_LABELS)
    entries: list[Entry] = []
    runs: dict[Any, list[Any]] = defaultdict(list)
    texts: list[list[str]] = labels.astype(object).fillna("").map(lambda value: str(value).strip()).to_numpy().tolist()
    for row, (dataset, algorithm, source, trial, default, effort) in enumerate(texts):
        if not (dataset and algorithm) or any(column.ndim > 1 or np.isinf(column[row]) for column in values.values()):
            raise InputError(
                f"Row {row} of {table} lacks its dataset or algorithm, or holds an infinite value or a list."
            )
        seed, score, mean_return, seconds = (finite(column[row]) for column in values.values())
        status = "published" if source else "failed" if score is None and mean_return is None else "done"
        place = dataset, algorithm, row if seed is None else int(seed)
        entry = Entry(*place, source or table, status, None, score, mean_return, seconds, {"seeded": seed is not None})
        budget = _budget({key: each[row] for key, each in counts.items()}, f"Row {row} of {table}")
        entry = replace(entry, budget=replace(budget, effort=effort or None))
        if trial:
            entry = replace(entry, trial=trial, default=default.casefold() == "true")
        if seed is None and score is not None:
            entry = _summary(entry, spreads["std"][row], spreads["n"][row], f"Row {row} of {table}")
        entries.append(entry)
        runs[folded(dataset), folded(algorithm), seed, source, trial].append(row)
    steps = frame.loc[:, frame.columns.str.fullmatch(_CHECKPOINT)]
    return [entries[row] for rows in runs.values() for row in _last_checkpoint(rows, steps, notation, table)]


def _budget(counts: dict[str, Any], what: str) -> Budget:
    if any(np.ndim(count) or count < 0 or np.isinf(count) for count in counts.values()):
        raise InputError(f"{what} needs numbers from 0 up for its {' and '.join(counts)}.")
    known: dict[str, Any] = {key: int(count) for key, count in counts.items() if not np.isnan(count)}
    return Budget(**known)


def _summary(entry: Entry, std: Any, count: Any, what: str) -> Entry:
    """The entry as a mean of `count` runs.

    Without an `n`, a deviation may be over one run's episodes, so it is kept only for what was published.
    """
    if np.ndim(std) or np.ndim(count) or std < 0 or np.isinf(std) or count < 1 or np.isinf(count) or count % 1 > 0:
        raise InputError(f"{what} needs a std from 0 up, and an n that is a whole number from 1 up.")
    if np.isnan(count):
        return replace(entry, std=finite(std)) if entry.status == "published" else entry
    return replace(entry, std=finite(std), count=int(count))


def _last_checkpoint(rows: list[int], steps: pd.DataFrame, notation: Notation, table: Path | str) -> list[int]:
    """The rows at the last checkpoint, among those of one dataset, algorithm and seed. Unseeded, there may be many."""
    if len(rows) == 1 or (steps := steps.iloc[rows].dropna(axis=1, how="all")).empty:
        return rows
    try:
        reached = list(zip(*(numbers(steps[key], notation, blanks=False).tolist() for key in steps), strict=True))
    except InputError as error:
        raise InputError(
            f"Rows {rows[0]} to {rows[-1]} of {table} hold checkpoints of one run, so each needs a number for its "
            f"{' and '.join(steps.columns)}. If they are different runs, give each its seed."
        ) from error
    counts, last = Counter(reached), max(reached)
    if counts[last] < max(counts.values()):
        raise InputError(
            f"Rows {rows[0]} to {rows[-1]} of {table} repeat a {steps.columns[0]} before the last, as runs of "
            "different lengths would. Give each run its own seed."
        )
    return [row for row, step in zip(rows, reached, strict=True) if step == last]
