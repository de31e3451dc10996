"""A suite file, taken apart into cells: one for each dataset, algorithm and seed, and for each trial of a sweep."""

import difflib
import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from offline_lowrank.algorithms.registry import LEARNERS
from offline_lowrank.benchmark import sweeps
from offline_lowrank.benchmark.labels import REPLICA, SUBSET
from offline_lowrank.data.catalogue.families import FAMILIES
from offline_lowrank.data.catalogue.locations import has_ogbench_task
from offline_lowrank.errors import InputError
from offline_lowrank.parsing import parse_toml

BUILT_IN = ("quick", "exact", "replicas", "core", *(family.name for family in FAMILIES if family.result != "none"))
MAX_CELLS = 100_000
FILES = ".files"
"""The suffix of the folder beside a cell's result."""

_SEED = "{seed}"
_PROTOCOL = {"episodes": int, "curve_episodes": int, "threshold": int | float}
_SUITE = {"datasets": list, "algorithms": list, "seeds": list, "seconds": int | float} | _PROTOCOL
_ENTRY = {"name": str, "seeds": list}
_LABELS = {"family": str, "origin": str}
_FOR_ALGORITHMS = {"seconds": int | float, "overrides": dict, "algorithms": list}
_DATASET = _ENTRY | {
    "source": str,
    "columns": dict | list | str,
    "env": str,
    "env_kwargs": dict,
    "references": list,
    "compare": list,
    "episodes": int,
    **_LABELS,
    **_FOR_ALGORITHMS,
}
_ALGORITHM = _ENTRY | dict.fromkeys(("algorithm", "model", "penalty", "effort", "device", "learner"), str)
_OPTIONS = {"history": int | str, "alpha": int | float | str, "gamma": int | float, "options": dict, "settings": dict}
_OPTIONS |= {"seconds": int | float, "sweep": dict | list, "command": list, "check": str, "coverage": bool}
_OPTIONS |= {"threads": int, "paper_updates": int, "budget": int | float}


@dataclass(frozen=True)
class Cell:
    """One run of a suite: a dataset, an algorithm and a seed.

    `task` and `method` are arguments of `run`, but for a user's `learner` or `command` with its `options`.

    `trial` is its label in its algorithm's sweep. The `default` is the algorithm as written, and may be a trial too.
    Where its dataset is `per_seed`, the cells of another seed have another source.
    """

    dataset: str
    algorithm: str
    seed: int
    task: Mapping[str, Any]
    method: Mapping[str, Any]
    trial: str | None = None
    default: bool = True
    labels: Mapping[str, str] = field(default_factory=dict)
    per_seed: bool = False
    paper_updates: int | None = None

    @property
    def place(self) -> dict[str, Any]:
        swept = {} if self.trial is None else {"trial": self.trial, "default": self.default}
        budget = {"paper_updates": self.paper_updates} if self.paper_updates else {}
        return {"dataset": self.dataset, "algorithm": self.algorithm, "seed": self.seed} | swept | budget

    @property
    def title(self) -> str:
        return self.algorithm if self.default else f"{self.algorithm} ({self.trial})"

    def path(self, folder: Path) -> Path:
        return folder / file_name(self.dataset) / f"{file_name(self.title)}-{self.seed}.json"


def file_name(name: str) -> str:
    """A file name that stays in its folder, and differs for names that differ even where case does not count."""
    safe = re.sub(r"[^a-z0-9._-]+", "-", name.lower())[:60].strip(".-")
    return name if name and safe == name else f"{safe}~{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def read_suite(source: str | Mapping[str, Any], data: Sequence[Path]) -> list[Cell]:
    """A suite's cells, algorithm by algorithm, so that a dataset's later cells reuse its first's representation."""
    document, beside = (_from_mapping(source), []) if isinstance(source, Mapping) else _from_file(source)
    suite, folders = _checked(document, _SUITE, "The suite"), [*data, *beside]
    shared = {key: suite[key] for key in (*_PROTOCOL, "seconds") if key in suite}
    datasets = _by_name([shared | _dataset(entry) for entry in suite.get("datasets", ())], "dataset")
    entries = _by_name([_algorithm(entry, beside) for entry in suite.get("algorithms", ["rep-lcb"])], "algorithm")
    if unknown := [name for task in datasets.values() for name in task.get("overrides", ()) if name not in entries]:
        raise InputError(f"A dataset has overrides for {unknown[0]!r}, and the algorithms are {', '.join(entries)}.")
    for task in datasets.values():
        if (own := task.get("algorithms")) is not None and not (own and all(name in list(entries) for name in own)):
            raise InputError(f"The algorithms of {task['name']} must be some of {', '.join(entries)}, not {own!r}.")
    seeds = _seeds(suite, [0])
    if len(datasets) * sum(len(_swept(entry)) for entry in entries.values()) * len(seeds) > MAX_CELLS:
        raise InputError(f"The suite has more than the limit of {MAX_CELLS:,} cells.")
    located = cache(partial(_located, folders))

    def cell(task: dict[str, Any], seed: int, method: dict[str, Any], trial: str | None, default: bool) -> Cell:
        found = {
            "source": located(task["source"].replace(_SEED, str(seed))),
            "compare": [*map(located, task["compare"])],
        }
        own = {key: value for key, value in task.items() if key not in _FOR_ALGORITHMS}
        arguments, per_seed = (_arguments(own | found), _arguments(method)), _SEED in task["source"]
        paper = method.get("paper_updates")
        return Cell(task["name"], method["name"], seed, *arguments, trial, default, _labels(task), per_seed, paper)

    return [
        cell(task, seed, method, trial, default)
        for entry in entries.values()
        for task in datasets.values()
        if entry["name"] in task.get("algorithms", entries)
        for method, trial, default in _swept(_on_dataset(entry, task))
        for seed in _seeds(method, _seeds(task, seeds))
    ]


def _from_file(source: str) -> tuple[dict[str, Any], list[Path]]:
    """The suite, and the folder that it lies in unless it is built in."""
    path = Path(source).expanduser()
    try:
        if source in BUILT_IN and not path.is_file():
            text, beside = (
                resources.files("offline_lowrank.benchmark").joinpath(f"suites/{source}.toml").read_text(),
                [],
            )
        else:
            text, beside = path.read_text(encoding="utf-8-sig"), [path.parent]
        return parse_toml(text, source), beside
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}. Built-in suites: {', '.join(BUILT_IN)}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{source} is not valid TOML: {error}.") from error


def _from_mapping(suite: Mapping[str, Any]) -> dict[str, Any]:
    """A copy in the plain types that a file gives, which are those that can be sent to a cell's process."""

    def plain(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, range | np.ndarray | np.generic):
            return np.asarray(value).tolist()
        raise TypeError(f"it holds a {type(value).__name__}")

    try:
        return json.loads(json.dumps(suite, default=plain))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"The suite cannot be sent to its cells' processes: {error}. "
            "Give a dataset by its path or id, and code as module:name."
        ) from error


def _dataset(entry: Any) -> dict[str, Any]:
    fields = _checked({"source": entry} if isinstance(entry, str) else entry, _DATASET, "A dataset")
    if "source" not in fields:
        raise InputError("Each dataset of a suite needs a source.")
    if fields.get("origin", REPLICA) not in (REPLICA, SUBSET):
        raise InputError(
            f'A dataset\'s origin can only be "{REPLICA}" or "{SUBSET}". It is called official where its size matches.'
        )
    if others := [name for name in fields.get("compare", ()) if not isinstance(name, str)]:
        raise InputError(f"A dataset or comparator is given by a string, not {others[0]!r}.")
    return {"name": fields["source"], "compare": []} | fields


def _located(folders: Sequence[Path], name: str) -> str:
    paths = (os.path.abspath(folder / os.path.expanduser(name)) for folder in (*folders, Path()))
    return next((path for path in paths if os.path.isfile(path) or _is_stored(Path(path))), name)


def _is_stored(folder: Path) -> bool:
    """Whether a path is a Minari dataset, a policy or a task of OGBench, and does not just share an id's name."""
    return has_ogbench_task(folder) or any(
        os.path.exists(folder / name) for name in ("data", "metadata.json", "policy.json")
    )


def _algorithm(entry: Any, beside: Sequence[Path] = ()) -> dict[str, Any]:
    if isinstance(entry, str):
        entry = {"learner" if ":" in entry else "algorithm": entry}
    fields = _checked(entry, _ALGORITHM | _OPTIONS, "An algorithm")
    is_own = "learner" in fields or "command" in fields
    if "command" in fields:
        fields = fields | {"command": _command(fields, beside)}
    elif "check" in fields:
        raise InputError("check is for a command.")
    if is_own and (own := {"algorithm", "alpha", "penalty"} & set(fields)):
        raise InputError(f"A learner of your own takes its settings under options, and no {own.pop()}.")
    if fields.get("paper_updates", 1) < 1:
        raise InputError(f"paper_updates must be a whole number from 1 up, not {fields['paper_updates']}.")
    if "options" in fields and not is_own:
        raise InputError("options are for a learner of your own.")
    if not is_own and fields.get("name") in list(LEARNERS):
        fields.setdefault("algorithm", fields["name"])
    return {"name": fields.get("learner") or fields.get("algorithm", "rep-lcb")} | fields


def _command(fields: Mapping[str, Any], beside: Sequence[Path]) -> list[str]:
    """An algorithm's command, with absolute paths for words that name files beside the suite or here."""
    words = fields["command"]
    if "learner" in fields or "name" not in fields or not words or not all(isinstance(word, str) for word in words):
        raise InputError("A command is a list of strings. It needs a name, and stands in place of a learner.")

    def located(word: str) -> str:
        paths = (os.path.abspath(folder / os.path.expanduser(word)) for folder in (*beside, Path()))
        return next(filter(os.path.isfile, paths), word)

    return list(map(located, words))


def _on_dataset(entry: dict[str, Any], dataset: Mapping[str, Any]) -> dict[str, Any]:
    """The algorithm with the dataset's time, unless it has its own, and with the dataset's overrides for it."""
    timed = {key: dataset[key] for key in ("seconds",) if key in dataset} | entry
    if (table := dataset.get("overrides", {}).get(entry["name"])) is None:
        return timed
    if not isinstance(table, dict):
        raise InputError(f"The overrides for {entry['name']} are a table of its keys, not {table!r}.")
    return _algorithm(sweeps.overridden(timed, table))


def _swept(entry: dict[str, Any]) -> list[tuple[dict[str, Any], str | None, bool]]:
    """Each method that an algorithm stands for, with its trial's label and whether it is the default."""
    default = {key: value for key, value in entry.items() if key != "sweep"}
    trials = sweeps.trials(default, entry["sweep"]) if "sweep" in entry else {}
    alone = [] if default in trials.values() else [(default, None, True)]
    for trial in trials.values():
        _algorithm(dict(trial))
    return [*alone, *((trial, label, trial == default) for label, trial in trials.items())]


def _labels(entry: Mapping[str, Any]) -> dict[str, str]:
    return {key: entry[key] for key in _LABELS if key in entry}


def _checked(entry: Any, kinds: Mapping[str, Any], what: str) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise InputError(f"{what} is a string or a table, not {entry!r}.")
    for key, value in entry.items():
        if key not in kinds:
            near = difflib.get_close_matches(key, kinds, n=1)
            raise InputError(
                f"{what} has no key {key!r}. "
                + (f"Did you mean {near[0]}?" if near else f"Its keys: {', '.join(kinds)}.")
            )
        if not isinstance(value, kinds[key]) or (isinstance(value, bool) and kinds[key] is not bool):
            raise InputError(f"{what} cannot have {key} = {value!r}.")
    return entry


def _by_name(entries: list[dict[str, Any]], noun: str) -> dict[str, dict[str, Any]]:
    named = {entry["name"]: entry for entry in entries}
    if not entries or len(named) < len(entries):
        raise InputError(f"A suite needs at least one {noun}, each with a name of its own.")
    return named


def _seeds(entry: Mapping[str, Any], default: list[int]) -> list[int]:
    seeds = entry.get("seeds", default)
    if not seeds or not all(type(seed) is int and seed >= 0 for seed in seeds) or len(set(seeds)) < len(seeds):
        raise InputError(f"seeds must be different whole numbers from 0 up, not {seeds}.")
    return seeds


def _arguments(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key not in (*_ENTRY, *_LABELS, "paper_updates")}
