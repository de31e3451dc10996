"""Running suites, and making leaderboards from their results."""

import hashlib
import json
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from offline_lowrank.algorithms.registry import check_learnable
from offline_lowrank.api import cell_files, job, names, outputs
from offline_lowrank.api.names import Location
from offline_lowrank.api.task import check_count, checked_gamma
from offline_lowrank.benchmark import executors, labels, programs, provenance
from offline_lowrank.benchmark.suite import FILES, Cell, file_name, read_suite
from offline_lowrank.context import Progress, silent
from offline_lowrank.data.transitions import fingerprint
from offline_lowrank.errors import InputError
from offline_lowrank.files import json_bytes, read_json, write_files
from offline_lowrank.workflows.summary import FORMAT_VERSION, PACKAGES, environment

if TYPE_CHECKING:
    import pandas as pd

Scores: TypeAlias = "Location | pd.DataFrame"

_MOST_WORKERS_BY_DEFAULT = 8


def bench(
    suite: Location | Mapping[str, Any],
    out: Location,
    *,
    data: Sequence[Location] = (),
    download: bool = False,
    force: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    cache: Location | None = None,
    progress: Progress = silent,
) -> list[dict[str, Any]]:
    """Run each cell of a suite that `out` lacks a current result for. The whole suite is checked first.

    `suite` is a TOML file, a mapping with the same keys, or a built-in name, and `data` are folders to look for its
    datasets in. With `force`, current cells are run again too. Gives each cell's `dataset`, `algorithm`, `seed` and
    `status`: "kept", "done", or "failed" with an `error` and the folder of its `files`. A sweep's cells also have their
    `trial`, and whether that is the `default`.
    """
    if workers is not None and scheduler is not None:
        raise InputError("A scheduler brings its own workers: give workers or a scheduler, not both.")
    check_count("workers", 1 if workers is None else workers, 1, 100_000)
    if not isinstance(suite, Mapping | str | os.PathLike):
        raise InputError(f"A suite is a TOML file, a mapping or a built-in name, not a {type(suite).__name__}.")
    source, folder = suite if isinstance(suite, Mapping) else os.fspath(suite), Path(out).expanduser()
    planned = read_suite(source, [Path(each).expanduser() for each in _listed(data)])
    plan_name = f"{file_name(Path(source).stem) if isinstance(source, str) else 'suite'}.plan.json"
    outputs.check_outputs(folder, [plan_name, *(str(cell.path(Path())) for cell in planned)])
    for cell in planned:
        cell_files.check(cell.path(folder).with_suffix(FILES))
    keys, labelled = _keys(planned, download, progress)
    plan = {"format_version": FORMAT_VERSION, "kind": "plan", "datasets": labelled}
    plan["cells"] = [cell.place for cell in planned]
    outputs.write_outputs(folder, {plan_name: json_bytes(plan)})

    statuses, unchanged = [cell.place | {"status": "kept"} for cell in planned], provenance.checker()
    pending = [
        index
        for index, cell in enumerate(planned)
        if force or not _is_current(cell.path(folder), keys[index], unchanged)
    ]
    shared = {
        "module_path": [os.path.abspath(entry) for entry in sys.path],
        "distributions": packages_distributions() if pending else {},
    }
    common = shared | {"cache": None if cache is None else os.path.abspath(os.path.expanduser(cache))}
    jobs = [
        asdict(cell) | common | {"checkpoints": os.path.abspath(cell.path(folder).with_suffix(FILES) / "checkpoints")}
        for cell in (planned[index] for index in pending)
    ]
    local = executors.locally(job.__name__, jobs, workers or _MOST_WORKERS_BY_DEFAULT)
    with closing(executors.on_dask(job.__name__, jobs, scheduler) if scheduler and jobs else local) as outcomes:
        for done, (number, outcome) in enumerate(outcomes, start=1):
            cell, key = planned[pending[number]], keys[pending[number]]
            failed, files, status = "error" in outcome, outcome.pop("files", {}), statuses[pending[number]]
            path, head = cell.path(folder), {"format_version": FORMAT_VERSION, "kind": "failure"}
            status["status"] = "failed" if failed else "done"
            status |= {"error": outcome["error"], "files": str(path.with_suffix(FILES))} if failed else {}
            if force or not (failed and _is_current(path, key, unchanged)):  # another driver may have had more luck
                place = cell.place | labelled[cell.dataset] | {"key": key}
                result = json_bytes(head | (job.publishable(outcome) if failed else outcome) | {"cell": place})
                cell_files.write(path.with_suffix(FILES), files | ({} if failed else {cell_files.RESULT: result}))
                outputs.write_outputs(path.parent, {path.name: result})
            progress("Running cells", done, len(jobs))
    return statuses


def leaderboard(
    results: "Sequence[Scores] | Scores",
    out: Location | None = None,
    *,
    algorithms: Sequence[str] = (),
    datasets: Sequence[str] = (),
    tensorboard: Location | None = None,
) -> dict[str, Any]:
    """The standings from folders of results, and from CSV files or DataFrames of scores. `out` gets the pages.

    `algorithms` and `datasets` select those named, in that order, and a family stands for its datasets. `tensorboard`
    is a folder for the learning curves.
    """
    from offline_lowrank.report.leaderboard import curves, pages, sources, standings

    if folder := names.folder(out):
        others = [
            name for name, opening in pages.OPENINGS.items() if not cell_files.begins_with(folder / name, opening)
        ]
        outputs.check_outputs(folder, [*outputs.LEADERBOARD, *others])
    found = standings.standings(sources.gathered(_listed(results)), _listed(algorithms or ()), _listed(datasets or ()))
    if events := names.folder(tensorboard):
        curves.write_tensorboard(found, events)
    if folder:
        write_files(folder, pages.files(found))
    return found


def _listed(given: Any) -> list[Any]:
    """One path or one table stands for a list of one."""
    alone = isinstance(given, str | Mapping) or hasattr(given, "columns") or not isinstance(given, Iterable)
    return [given] if alone else list(given)


def _keys(planned: list[Cell], download: bool, progress: Progress) -> tuple[list[str], dict[str, dict[str, Any]]]:
    """Check every cell, and digest the data and settings that its result depends on. One dataset is held at a time.

    Also gives each dataset's family and origin.
    """
    methods, tasks = {_method_of(cell): cell for cell in planned}, defaultdict(list)
    for cell in planned:
        tasks[cell.dataset, cell.task["source"]].append(cell)
    configs, settled, fitted = {}, {}, {}
    labelled: dict[str, dict[str, Any]] = {}
    try:
        for which, cell in methods.items():
            name, method = cell.title, cell.method
            configs[which] = config = replace(job.config_of(method), progress=progress)
            fitted[which] = {
                key: each for key, each in method.items() if key != "seconds" or config.learner.takes_seconds
            }
            if isinstance(config.learner, programs.ProgramLearner):
                fitted[which]["command"] = [_content_of(programs.located(word)) for word in method["command"]]
                if "check" in method:
                    config.learner.check_options(method["check"], config)
            checked_gamma(method.get("gamma", 0))
        for done, (place, cells) in enumerate(tasks.items()):
            name, dataset = (cell := cells[0]).dataset, cell.task
            progress("Checking the datasets", done, len(tasks))
            check_count("curve_episodes", dataset.get("curve_episodes", 0), 0, 100_000)
            task = job.task_of(dataset, next(iter(configs.values())), download=download)
            for which in dict.fromkeys(map(_method_of, cells)):
                check_learnable(task.data, configs[which])
            if not task.simulator and not all(each.method.get("coverage", True) for each in cells):
                raise InputError("With coverage = false a cell only scores its policy, which needs an environment.")
            env = task.simulator and environment(task.simulator, task.episodes)
            compared = list(map(_content_of, dataset["compare"]))
            # Rounded, since exact references differ in their last bits from one machine to another.
            scale = task.references and [f"{end:.6g}" for end in (task.references.random, task.references.expert)]
            settled[place] = [fingerprint(task.data), env, scale, task.threshold, compared]
            settled[place] += [dataset[key] for key in ("curve_episodes",) if key in dataset]
            origin = task.data.origin
            family = labels.family_of(task.simulator.spec.id if task.simulator else name, origin.format)
            labelled[name] = {"family": family, "origin": labels.origin_of(dataset["source"], origin)}
            labelled[name] |= {"origin": labels.UNVERIFIED, "per_seed": True} if cell.per_seed else {}
            labelled[name] |= cell.labels
    except InputError as error:
        raise InputError(f"In the suite, {name}: {error}") from error
    versions = [version(package) for package in PACKAGES]
    parts = (
        [
            settled[cell.dataset, cell.task["source"]],
            fitted[_method_of(cell)],
            cell.seed,
            versions,
            *filter(None, [cell.trial]),
        ]
        for cell in planned
    )
    try:
        return [hashlib.sha256(json.dumps(part, sort_keys=True).encode()).hexdigest() for part in parts], labelled
    except TypeError as error:
        raise InputError(f"A suite's settings must be numbers, strings, lists or tables: {error}.") from error


def _method_of(cell: Cell) -> str:
    """An algorithm's time and settings may differ from one dataset to another."""
    return repr(cell.method)


def _content_of(name: str) -> str:
    """A file's digest, a saved policy's, or else the name."""
    for path in (name, os.path.join(name, "policy.json")):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return name


def _is_current(path: Path, key: str, unchanged: Callable[[Any], bool]) -> bool:
    try:
        result: Mapping[str, Any] = read_json(path)
    except InputError:
        return False
    same = (
        result.get("kind") in ("run", "score")
        and isinstance(cell := result.get("cell"), dict)
        and cell.get("key") == key
    )
    return same and unchanged(result.get("code"))
