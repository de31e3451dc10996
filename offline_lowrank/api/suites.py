"""Running suites, and making leaderboards from their results."""

import hashlib
import inspect
import json
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from offline_lowrank.algorithms.config import check_learnable
from offline_lowrank.api import cell as cells
from offline_lowrank.api import names
from offline_lowrank.api.names import Location
from offline_lowrank.api.request import check_count
from offline_lowrank.benchmark import executors
from offline_lowrank.benchmark.inquiry import FORMAT_VERSION, PACKAGES, environment
from offline_lowrank.benchmark.suite import Cell, file_name, read_suite
from offline_lowrank.data.transitions import fingerprint
from offline_lowrank.errors import InputError
from offline_lowrank.files import check_writable, json_bytes, read_json, write_files
from offline_lowrank.progress import Progress, silent

_MOST_WORKERS_BY_DEFAULT = 8


def bench(
    suite: Location,
    out: Location,
    *,
    data: Sequence[Location] = (),
    download: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    cache: Location | None = None,
    progress: Progress = silent,
) -> list[dict[str, Any]]:
    """Run each cell of a suite that `out` lacks a current result for. The whole suite is checked first.

    `suite` is a TOML file or a built-in name, and `data` are folders to look for its datasets in. Gives each cell's
    `dataset`, `algorithm`, `seed` and `status`: "kept", "done", or "failed" with an `error`.
    """
    if workers is not None and scheduler is not None:
        raise InputError("A scheduler brings its own workers: give workers or a scheduler, not both.")
    check_count("workers", 1 if workers is None else workers, 1, 100_000)
    check_writable(folder := Path(out).expanduser())
    planned = read_suite(os.fspath(suite), [Path(each).expanduser() for each in _listed(data)])
    keys = _keys(planned, download, progress)
    plan = {"format_version": FORMAT_VERSION, "kind": "plan", "cells": [cell.place for cell in planned]}
    write_files(folder, {f"{file_name(Path(suite).stem)}.plan.json": json_bytes(plan)})

    statuses = [cell.place | {"status": "kept"} for cell in planned]
    pending = [index for index, cell in enumerate(planned) if not _is_current(cell.path(folder), keys[index])]
    shared = {"module_path": [os.path.abspath(entry) for entry in sys.path]}
    common = shared | {"cache": None if cache is None else os.path.abspath(os.path.expanduser(cache))}
    jobs = [asdict(planned[index]) | common for index in pending]
    local = executors.locally(jobs, workers or _MOST_WORKERS_BY_DEFAULT)
    with closing(executors.on_dask(jobs, scheduler) if scheduler and jobs else local) as outcomes:
        for done, (number, outcome) in enumerate(outcomes, start=1):
            cell, key = planned[pending[number]], keys[pending[number]]
            failed = "error" in outcome
            statuses[pending[number]] |= {"status": "failed", **outcome} if failed else {"status": "done"}
            path, head = cell.path(folder), {"format_version": FORMAT_VERSION, "kind": "failure"}
            if not (failed and _is_current(path, key)):  # another driver may have had more luck
                write_files(path.parent, {path.name: json_bytes(head | outcome | {"cell": cell.place | {"key": key}})})
            progress("Running cells", done, len(jobs))
    return statuses


def leaderboard(results: Sequence[Location], out: Location | None = None) -> dict[str, Any]:
    """The standings from folders of results and CSV files of scores. `out` gets the four pages."""
    from offline_lowrank.report.leaderboard import entries, pages, standings

    found = standings.standings(entries.gathered([Path(each).expanduser() for each in _listed(results)]))
    if folder := names.folder(out):
        write_files(folder, pages.files(found))
    return found


def _listed(given: Sequence[Location]) -> Sequence[Location]:
    return [given] if isinstance(given, str | os.PathLike) else given


def _keys(planned: list[Cell], download: bool, progress: Progress) -> list[str]:
    """Check every cell, and digest all that its result depends on. One dataset is held at a time."""
    methods = {cell.algorithm: cell.method for cell in planned}
    tasks = {cell.dataset: cell.task for cell in planned}
    configs, described, settled = {}, {}, {}
    try:
        for name, method in methods.items():
            configs[name] = cells.config_of(method, 0)
            described[name] = [method, _source_of(cells.learner_of(method)), _source_of(configs[name].plugin)]
        for done, (name, task) in enumerate(tasks.items()):
            progress("Checking the datasets", done, len(tasks))
            request = cells.request_of({**task, "download": download, "progress": progress})
            setting, _, protocol = request.resolve(next(iter(configs.values())))
            for config in configs.values():
                check_learnable(setting.data, config)
            env = setting.simulator and environment(setting.simulator, protocol.episodes)
            references, compared = (
                setting.references and asdict(setting.references),
                list(map(_content_of, task["compare"])),
            )
            # Rounded, since exact references differ in their last bits from one machine to another.
            scale = references and [f"{references[end]:.6g}" for end in ("random", "expert")]
            settled[name] = [fingerprint(setting.data), env, scale, protocol.threshold, compared]
    except InputError as error:
        raise InputError(f"In the suite, {name}: {error}") from error
    versions = [version(package) for package in PACKAGES]
    parts = ([settled[cell.dataset], described[cell.algorithm], cell.seed, versions] for cell in planned)
    try:
        return [hashlib.sha256(json.dumps(part, sort_keys=True).encode()).hexdigest() for part in parts]
    except TypeError as error:
        raise InputError(f"A suite's settings must be numbers, strings, lists or tables: {error}.") from error


def _source_of(code: Any) -> str | None:
    """A user's code is known by the file that defines it."""
    with suppress(TypeError, OSError):
        code = getattr(code, "features", code)
        return _content_of(inspect.getfile(code if inspect.isroutine(code) or inspect.isclass(code) else type(code)))
    return None


def _content_of(name: str) -> str:
    """A file's digest, a saved policy's, or else the name."""
    for path in (name, os.path.join(name, "policy.json")):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return name


def _is_current(path: Path, key: str) -> bool:
    try:
        result: Mapping[str, Any] = read_json(path)
    except InputError:
        return False
    return result.get("kind") == "run" and isinstance(cell := result.get("cell"), dict) and cell.get("key") == key
