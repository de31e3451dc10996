"""Gathering a leaderboard's runs from folders, files and DataFrames.

`published.csv` holds facts from corl-team/CORL (Apache-2.0; Tarasov et al., arXiv 2210.07105).
"""

import csv
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

import pandas as pd

from offline_lowrank.benchmark.suite import FILES
from offline_lowrank.data.catalogue import d4rl_ids as catalogue
from offline_lowrank.data.origin import References
from offline_lowrank.errors import InputError
from offline_lowrank.report.leaderboard import scores
from offline_lowrank.report.leaderboard.entries import Entry, Gathered, read_result
from offline_lowrank.report.leaderboard.spellings import folded, namesakes, unified


def gathered(sources: Sequence[Any]) -> Gathered:
    paths: list[Path] = []
    labels, entries = [], []
    for number, source in enumerate(sources, start=1):
        if isinstance(source, pd.DataFrame):
            labels.append(f"DataFrame {number}")
            entries += scores.read_frame(source, labels[-1])
        elif isinstance(source, str | os.PathLike):
            labels.append(os.fspath(source))
            paths += _files(Path(source).expanduser())
        else:
            raise InputError(f"Results are folders, CSV files or DataFrames, not a {type(source).__name__}.")
    for path in dict.fromkeys(paths):
        entries += read_result(path) if path.suffix.lower() == ".json" else scores.read_file(path)
    if all(entry.status in ("missing", "published") for entry in entries):
        raise InputError(f"No results are in {', '.join(labels) or 'an empty list'}. Run bench first.")
    runs, merged = unified([entry for entry in entries if entry.status != "published"])
    references = _references(runs)
    cited = [_scored(entry, references) for entry in entries if entry.status == "published"]
    published = [
        {"dataset": entry.dataset, "algorithm": entry.algorithm, "source": entry.source, "score": entry.score}
        | {"std": entry.std, "n": entry.count, "given": True}
        for entry in cited
    ]
    scored = {run.dataset for run in runs if run.score is not None}
    runs = [_scored(run, references) if run.dataset in scored else run for run in runs]
    return Gathered(runs, published + _corl({run.dataset for run in runs}), merged)


def _files(source: Path) -> Iterator[Path]:
    """A named file, or the result files in a folder. A table has to be named, and so has a cell's own folder."""
    if source.is_file():
        yield source.resolve()
    elif not source.is_dir():
        raise InputError(f"{source} does not exist.")
    for folder, children, names in os.walk(source.resolve()):
        children[:] = sorted(name for name in children if not name.startswith(".") and not name.endswith(FILES))
        yield from (Path(folder, name) for name in sorted(names) if name.endswith(".json") and not name.startswith("."))


def _references(runs: list[Entry]) -> dict[str, References | None]:
    """Reference returns by folded name: those that a dataset's runs used or, for a D4RL id with no run, D4RL's.

    A dataset whose seeds have different ones has none.
    """
    known = {
        folded(name): References(each.random, each.expert, name)
        for name, each in catalogue.entries().items()
        if each.expert > each.random
    }
    used = {folded(run.dataset): run.references for run in runs if run.version}
    differing = (
        folded(run.dataset)
        for run in runs
        if run.seed_version and _ends(run.references) != _ends(used[folded(run.dataset)])
    )
    return known | used | dict.fromkeys(differing)


def _ends(references: References | None) -> tuple[float, float] | None:
    return (references.random, references.expert) if references else None


def _scored(entry: Entry, references: dict[str, References | None]) -> Entry:
    """A table's row that has only a return gets its score, if the references are known."""
    scale = references.get(folded(entry.dataset))
    if entry.version or entry.score is not None or entry.mean_return is None or scale is None:
        return entry
    return replace(entry, score=scale.score(entry.mean_return))


def _corl(datasets: set[str]) -> list[dict[str, Any]]:
    names = {name for dataset in datasets for name in namesakes(dataset)}
    text = resources.files("offline_lowrank.report.leaderboard").joinpath("published.csv").read_text(encoding="utf-8")
    return [
        {key: row[key] for key in ("dataset", "algorithm", "source")}
        | {"score": float(row["mean"]), "std": float(row["std"]) if row["std"] else None, "n": None, "given": False}
        for row in csv.DictReader(text.splitlines())
        if folded(row["dataset"]) in names
    ]
