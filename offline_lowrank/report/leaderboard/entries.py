"""Reading what a leaderboard is made of.

`published.csv` holds facts from corl-team/CORL (Apache-2.0; Tarasov et al., arXiv 2210.07105).
"""

import csv
import json
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from offline_lowrank.benchmark.inquiry import FORMAT_VERSION
from offline_lowrank.data.csv_files import read_csv
from offline_lowrank.data.roles import plain
from offline_lowrank.data.tables import numbers
from offline_lowrank.errors import InputError
from offline_lowrank.files import check_version, malformed, read_json

_ALIASES = {"normalized_score": "score", "normalised_score": "score", "mean": "score", "mean_return": "return"}


@dataclass(frozen=True)
class Entry:
    """One run. `version` tells datasets of one name apart, by their rows and by how policies were scored."""

    dataset: str
    algorithm: str
    seed: int
    source: Path
    status: str = "done"  # or failed, or missing
    version: str | None = None
    score: float | None = None
    mean_return: float | None = None
    seconds: float | None = None
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Gathered:
    runs: list[Entry]
    published: list[dict[str, Any]]


def gathered(sources: Sequence[Path]) -> Gathered:
    found = Gathered([], [])
    for path in dict.fromkeys(path for source in sources for path in _files(source)):
        if path.suffix.lower() == ".json":
            found.runs.extend(_of_json(path))
        else:
            _add_table(path, found)
    if not any(run.status != "missing" for run in found.runs):
        raise InputError(f"No results are in {', '.join(map(str, sources)) or 'an empty list'}. Run bench first.")
    names = {name for run in found.runs for name in (run.dataset, f"{run.dataset}-v2")}
    text = resources.files("offline_lowrank.report.leaderboard").joinpath("published.csv").read_text(encoding="utf-8")
    for row in csv.DictReader(text.splitlines()):
        if row["dataset"] in names:
            found.published.append(
                {key: row[key] for key in ("dataset", "algorithm", "source")} | {"score": float(row["mean"])}
            )
    return found


def _files(source: Path) -> Iterator[Path]:
    """In a folder only result files are read. A table has to be named."""
    if source.is_file():
        yield source.resolve()
    elif not source.is_dir():
        raise InputError(f"{source} does not exist.")
    for folder, children, names in os.walk(source.resolve()):
        children[:] = sorted(name for name in children if not name.startswith("."))
        yield from (Path(folder, name) for name in sorted(names) if name.endswith(".json") and not name.startswith("."))


def _of_json(path: Path) -> list[Entry]:
    result = read_json(path)
    if result.get("kind") not in ("run", "failure", "plan"):
        return []
    check_version(result, FORMAT_VERSION, path)
    with malformed(path):
        if result["kind"] == "plan":
            return [Entry(*_place(cell), path, "missing") for cell in result["cells"]]
        if result["kind"] == "failure":
            return [Entry(*_place(result["cell"]), path, "failed", details={"error": str(result["error"])})]
        alone = {
            "dataset": result["dataset"]["name"],
            "algorithm": result["algorithm"],
            "seed": result["config"]["seed"],
        }
        env, scale = result["environment"] or {}, result["references"] or {}
        protocol = [env.get(key) for key in ("id", "kwargs", "step_limit")] + [
            f"{scale.get(end, 0):.5g}" for end in ("random", "expert")
        ]
        comparators = [
            {"name": str(row["name"]), "covered": bool(row["covered"])}
            | {key: _number(row[key]) for key in ("condition_number", "suboptimality")}
            for row in result["comparators"]
        ]
        own = result["coverage"]["learned_policy"]
        details = {
            "comparators": comparators,
            "covered": bool(own["covered"]),
            "condition_number": _number(own["condition_number"]),
        }
        for key, name in (("score", "normalized_score"), ("mean_return", "mean_return")):
            ends = result.get(f"{name}_interval") if result["value_source"] != "exact" else None
            details[f"{key}_interval"] = ends and [float(end) for end in ends]
        values = (_number(result[key]) for key in ("normalized_score", "mean_return", "fit_seconds"))
        version = json.dumps([result["dataset"]["fingerprint"], protocol])
        return [
            Entry(
                *_place(result.get("cell", alone)),
                path,
                "done",
                version,
                next(values),
                next(values),
                next(values),
                details,
            )
        ]


def _place(cell: dict[str, Any]) -> tuple[str, str, int]:
    return str(cell["dataset"]), str(cell["algorithm"]), int(cell["seed"])


def _number(value: Any) -> float | None:
    return None if value is None or not math.isfinite(value) else float(value)


def _add_table(path: Path, found: Gathered) -> None:
    """A row with a `source` was published elsewhere. One without a score or a return is a failed run."""

    def known(name: str) -> str:
        return _ALIASES.get(plain(name), plain(name))

    def check(names: list[str]) -> None:
        columns = [known(name) for name in names if name]
        if not ({"dataset", "algorithm"} <= set(columns) and {"score", "return"} & set(columns)) or len(
            set(columns)
        ) < len(columns):
            raise InputError(f"{path} needs one column each for dataset, algorithm, and score or return.")

    frame, commas = read_csv(path, check, as_text=True)
    frame = frame.rename(columns=known).dropna(how="all")
    values = {
        key: numbers(frame[key], commas, blanks=True).astype(float) if key in frame else np.full(len(frame), np.nan)
        for key in ("seed", "score", "return", "fit_seconds")
    }
    labels = frame.reindex(columns=["dataset", "algorithm", "source"]).astype(object).fillna("")
    for row, (dataset, algorithm, source) in enumerate(labels.map(str.strip).to_numpy()):
        if not (dataset and algorithm) or any(column.ndim > 1 or np.isinf(column[row]) for column in values.values()):
            raise InputError(
                f"Row {row} of {path} lacks its dataset or algorithm, or holds an infinite value or a list."
            )
        seed, score, mean_return, seconds = (_number(column[row]) for column in values.values())
        if source:
            found.published.append({"dataset": dataset, "algorithm": algorithm, "source": source, "score": score})
        else:
            status = "failed" if score is None and mean_return is None else "done"
            place = dataset, algorithm, row if seed is None else int(seed)
            found.runs.append(Entry(*place, path, status, None, score, mean_return, seconds))
