"""One cell of a suite: checking it and, as a program, running it."""

import atexit
import gc
import json
import math
import os
import platform
import re
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import cloudpickle

from offline_lowrank.algorithms.protocol import Config
from offline_lowrank.algorithms.registry import FunctionLearner, learner_of
from offline_lowrank.api import cell_files
from offline_lowrank.api.config import configure
from offline_lowrank.api.options import Options
from offline_lowrank.api.task import resolve_task
from offline_lowrank.benchmark import curves, programs
from offline_lowrank.benchmark.provenance import ImportRecord
from offline_lowrank.errors import InputError
from offline_lowrank.files import write_files
from offline_lowrank.json_files import json_bytes
from offline_lowrank.policies import store
from offline_lowrank.policies.learned import LearnedPolicy
from offline_lowrank.policies.protocol import Policy
from offline_lowrank.results.cells import InSuite
from offline_lowrank.settings import Settings
from offline_lowrank.workflows.evaluate import offline_assessor
from offline_lowrank.workflows.run import learn_and_assess
from offline_lowrank.workflows.score import learn_and_score
from offline_lowrank.workflows.task import Task

_NOT_CONFIGURED = ("gamma", "coverage", "threads", "learner", "command", "check", "options")
_FOLDERS = re.compile(r"""(?<![^\s'"(\[=])(?:/|[A-Za-z]:\\+)(?:[^\s'"/\\]+[/\\]+)+""")


def config_of(
    method: Mapping[str, Any], seed: int = 0, cache: str | None = None, checkpoints: str | None = None
) -> Config:
    """The checked options of a fit, from a suite's algorithm."""
    options = {key: value for key, value in method.items() if key not in _NOT_CONFIGURED}
    given = method.get("options", {})
    if "learner" in method:
        learner = learner_of(method["learner"], Settings())
        if isinstance(learner, FunctionLearner):
            learner = replace(learner, options=given, recorded=publishable(given))
        elif given:
            raise InputError(f"{method['learner']} is no function, and takes no options.")
        options["algorithm"] = learner
    elif "command" in method:
        recorded = publishable({"command": method["command"], "options": given})
        options["algorithm"] = programs.ProgramLearner(method["command"], given, recorded)
    return configure(**options, seed=seed, cache=cache, checkpoints=checkpoints)


def task_of(dataset: Mapping[str, Any], config: Config, gamma: float | None = None, download: bool = False) -> Task:
    """The task for a suite's dataset. A comparator is named by just enough of its path to tell it from the others."""
    options = {key: value for key, value in dataset.items() if key not in ("source", "compare", "curve_episodes")}
    folders = [os.path.dirname(given) for given in dataset["compare"] if os.path.isabs(given)]
    compare = {
        os.path.relpath(given, os.path.commonpath(folders)) if os.path.isabs(given) else given: given
        for given in dataset["compare"]
    }
    return resolve_task(dataset["source"], compare, config, Options(**options, download=download, gamma=gamma))


def outcome(job: Mapping[str, Any], config: Config) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The cell's result, and the files of its policy."""
    started, task = time.perf_counter(), task_of(job["task"], config, job["method"].get("gamma"))
    result, policy = (learn_and_assess if job["method"].get("coverage", True) else learn_and_score)(task, config)[:2]
    summary = result.to_json()
    files = config.learner.files if isinstance(config.learner, programs.ProgramLearner) else _policy_files(policy)
    if config.report.losses or config.report.snapshots:
        episodes = job["task"].get("curve_episodes", curves.EPISODES)
        summary["curves"] = publishable(curves.curves(task, config, policy, summary, episodes))
    if job["trial"] is not None:
        summary |= _offline_estimate(task, config, policy)
    machine = {"wall_seconds": time.perf_counter() - started, "peak_memory_bytes": _peak_memory()}
    inputs = summary["inputs"]  # results get published, so the folders that the suite's files lie in are left out
    inputs["dataset"], *inputs["compare"] = (
        os.path.basename(name) if os.path.isabs(name) else name for name in (inputs["dataset"], *inputs["compare"])
    )
    return summary | {"machine": machine | {"processor": platform.machine(), "threads": job["threads"]}}, files


def _policy_files(policy: Policy) -> dict[str, bytes]:
    """A user's own code can only be pickled. That file is for them: nothing here ever opens it."""
    if isinstance(policy, LearnedPolicy):
        return store.policy_files(policy)
    try:
        return {cell_files.PICKLE: cloudpickle.dumps(policy)}
    except Exception as error:  # a user's object may raise anything
        warnings.warn(f"The policy cannot be pickled, and is not kept: {error}.", stacklevel=1)
        return {}


def _offline_estimate(task: Task, config: Config, policy: Policy) -> dict[str, Any]:
    """What the data alone says of the policy's mean return, as in `evaluate`. It chooses among a sweep's trials."""
    assessor = offline_assessor(task, config)
    value = assessor.assess("the learned policy", policy).value
    assert value
    mean, ends = assessor.recorder.with_interval(value.undiscounted)
    return {"offline_estimate_interval": None} | InSuite(
        offline_estimate=mean, offline_estimate_interval=ends
    ).to_json()


def publishable(value: Any) -> Any:
    """The value as a result may show it: absolute paths lose their folders, and NaN and infinity become text."""
    if isinstance(value, dict):
        return {key: publishable(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(publishable, value))
    if isinstance(value, str):
        return (
            (Path(value).name or value) if os.path.isabs(value) and os.path.exists(value) else _FOLDERS.sub("", value)
        )
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _peak_memory() -> int | None:
    """This process's peak memory in bytes, on Linux only. Elsewhere `getrusage` may give the parent's."""
    status = Path("/proc/self/status")
    return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0]) if status.exists() else None


def _exit_when_input_closes() -> None:
    os.read(0, 1)
    for process in list(programs.running):
        process.kill()
    os._exit(1)


def main(folder: Path) -> None:
    atexit.register(gc.freeze)  # a last collection of torch's objects would take half a second
    threading.Thread(target=_exit_when_input_closes, daemon=True).start()
    job = json.loads((folder / "job.json").read_bytes())
    sys.path += job["module_path"]
    imports = ImportRecord(job["module_path"], job["distributions"], folder)
    imports.start()
    # A trial's estimate needs the representation again.
    cache, config = job["cache"] or (None if job["trial"] is None else str(folder / "cache")), None
    try:
        result, files = outcome(job, config := config_of(job["method"], job["seed"], cache, job["checkpoints"]))
        content = json_bytes(result | {"code": imports.fields()})
    except Exception as error:  # a user's learner may raise anything
        trace, losses = traceback.format_exc(), config and curves.losses(config.report)
        failure = {"error": f"{type(error).__name__}: {error}", "traceback": trace}
        content = json_bytes(failure | ({"curves": {"losses": losses}} if losses else {}))
        files = {cell_files.TRACEBACK: trace.encode(errors="backslashreplace")}
    write_files(folder / "files", files)
    (folder / "outcome.json").write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
