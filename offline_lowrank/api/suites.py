"""Running suites, and making leaderboards from their results."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from importlib.metadata import packages_distributions
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from offline_lowrank.api import cell_files, cell_job, names, outputs
from offline_lowrank.api.argument_types import Location
from offline_lowrank.api.cell_keys import checked_keys
from offline_lowrank.api.task import check_count
from offline_lowrank.benchmark import executors, provenance
from offline_lowrank.benchmark.suite import FILES, file_name, read_suite
from offline_lowrank.context import Progress, silent
from offline_lowrank.errors import InputError
from offline_lowrank.files import write_files
from offline_lowrank.json_files import json_bytes, read_json
from offline_lowrank.results.kinds import FORMAT_VERSION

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
    keys, labelled = checked_keys(planned, download, progress)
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
        asdict(cell)
        | common
        | {"threads": cell.method.get("threads", 1)}
        | {"checkpoints": os.path.abspath(cell.path(folder).with_suffix(FILES) / "checkpoints")}
        for cell in (planned[index] for index in pending)
    ]
    local = executors.locally(cell_job.__name__, jobs, workers or _MOST_WORKERS_BY_DEFAULT)
    with closing(executors.on_dask(cell_job.__name__, jobs, scheduler) if scheduler and jobs else local) as outcomes:
        for done, (number, outcome) in enumerate(outcomes, start=1):
            cell, key = planned[pending[number]], keys[pending[number]]
            failed, files, status = "error" in outcome, outcome.pop("files", {}), statuses[pending[number]]
            path, head = cell.path(folder), {"format_version": FORMAT_VERSION, "kind": "failure"}
            status["status"] = "failed" if failed else "done"
            status |= {"error": outcome["error"], "files": str(path.with_suffix(FILES))} if failed else {}
            if force or not (failed and _is_current(path, key, unchanged)):  # another driver may have had more luck
                place = cell.place | labelled[cell.dataset] | {"key": key}
                result = json_bytes(head | (cell_job.publishable(outcome) if failed else outcome) | {"cell": place})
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
