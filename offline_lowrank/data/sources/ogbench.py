"""OGBench's raw files, which have no rewards. The `ogbench` package works those out for its tasks."""

import contextlib
import io
import warnings
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.catalogue.ogbench_ids import FIVE_TASKS, TASKS, Entry, entry_named, with_task
from offline_lowrank.data.checks.findings import at_rows
from offline_lowrank.data.formats.numpy_files import open_npz
from offline_lowrank.data.origin import EnvSpec, Origin
from offline_lowrank.data.sources.protocol import Source
from offline_lowrank.data.sources.roles import Roles
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.global_generator import global_generator

_STATES = ("qpos", "button_states")
_NO_RETURNS = "OGBench's logs pursue other goals than the task's, from other starts, so their sums are not its returns."
_ONE_POLICY = (
    "No task was named, so one policy learns all five, each from a fifth of the trajectories. The observation's last "
    "five columns say which. OGBench's published single-task figures have a separate fit for each task."
)


class OgbenchFile(Source):
    """An OGBench file, for its five tasks, or the path that one task's id would have in the file's folder."""

    def recognises(self, given: Any) -> bool:
        if not (isinstance(given, Path) and (entry := entry_named(given.name))):
            return False
        if given.name != entry.file_name:
            return not given.exists()
        with open_npz(given) as arrays:
            return "rewards" not in arrays

    def read(self, given: Path, roles: Roles) -> Transitions:
        entry = entry_named(given.name)
        assert entry
        check_installed(entry)
        with open_npz(path := given.with_name(entry.file_name)) as arrays:
            columns = _checked(arrays, entry, path)
        if given == path:
            return _five_tasks(entry, columns, path)
        task, rewards, solved = _labels(entry, columns, path)
        named = replace(entry, task=task)
        notes = (
            () if entry.task else (f"No task was named, so the rewards are those of OGBench's default, {named.id}.",)
        )
        return _labelled(_transitions(columns, rewards, solved, path), named.id, named.env_id, notes)


def check_installed(entry: Entry) -> None:
    if not find_spec("ogbench"):
        raise InputError(
            f"{entry.file_name} has no rewards, and working them out needs the 'ogbench' extra: "
            "pip install 'offline-lowrank[ogbench]'"
        )


def _checked(arrays: Mapping[str, Array], entry: Entry, path: Path) -> dict[str, Array]:
    keys = ("observations", "actions", "terminals", *_STATES[: 1 + entry.env.startswith(("scene", "puzzle"))])
    if missing := [key for key in keys if key not in arrays]:
        raise InputError(f"{path} is named as OGBench's files are, but lacks their {' and '.join(missing)}.")
    columns = {key: arrays[key] for key in keys}
    rows = columns["terminals"].size
    for key, column in columns.items():
        if column.dtype.kind not in "biuf" or column.ndim != 1 + (key != "terminals") or len(column) != rows:
            raise InputError(f"The {key} of {path} must be numbers, with one row for each of its {rows:,} terminals.")
    if not np.isfinite(columns["qpos"]).all():
        raise InputError(f"The qpos of {path} holds NaN or an infinite value. Repair or remove that episode.")
    return columns


def _labels(entry: Entry, columns: Mapping[str, Array], path: Path) -> tuple[int, Array, Array]:
    """The task's number, each row's reward, and whether the row's own state solves the task."""
    labels = {key: columns[key] for key in _STATES if key in columns}
    quiet = contextlib.redirect_stderr(io.StringIO())
    try:
        with quiet, warnings.catch_warnings(record=True), global_generator(np.random.default_rng(0)):
            from ogbench.relabel_utils import relabel_dataset

            with gym.make(entry.env_id, disable_env_checker=True) as env:
                inner: Any = env.unwrapped
                env.reset()
                if (width := labels["qpos"].shape[1]) != inner.model.nq:
                    raise ValueError(f"its qpos has {width} columns, and the environment's has {inner.model.nq}")
                relabel_dataset(entry.env_id, env, labels)
    except Exception as error:  # another package may raise anything
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise InputError(f"Cannot work out the rewards of {entry.env_id} for {path}: {cause}.") from error
    return int(inner.cur_task_id), labels["rewards"], labels["masks"] == 0


def _transitions(columns: Mapping[str, Array], rewards: Array, solved: Array, path: Path) -> Transitions:
    """A trajectory's last row is only a successor. As in the environment, the step from a solved state ends an episode.

    The rows that stay solved after that are left out: each would be a whole episode, with the best return there is.
    """
    last = columns["terminals"] != 0
    last[-1:] = True
    stays = solved & np.append(False, (solved & ~last)[:-1]) & ~last
    if not len(rows := np.flatnonzero(~last & ~stays)):
        raise InputError(f"{path} has no trajectory of two rows or more.")
    observations, timeouts = columns["observations"], last[rows + 1] & ~solved[rows]
    data = Transitions(
        observations[rows], columns["actions"][rows], rewards[rows], observations[rows + 1], solved[rows], timeouts
    )
    if stays.any():
        message = "The task stays solved at {rows} of the file, where its environment would have ended the episode."
        remedy = "They are left out, and the rows after them begin another episode."
        data.origin = Origin(findings=(at_rows("solved", np.flatnonzero(stays), message, remedy, repaired=True),))
    return data


def _five_tasks(entry: Entry, columns: Mapping[str, Array], path: Path) -> Transitions:
    """The trajectories take the tasks in turn, as the environment's episodes do."""
    ends = columns["terminals"] != 0
    turns = (np.cumsum(ends) - ends) % len(TASKS)
    labels = (_labels(replace(entry, task=task), columns, path)[1:] for task in TASKS)
    rewards, solved = (np.choose(turns, each) for each in zip(*labels, strict=True))
    observations = with_task(columns["observations"], turns + TASKS[0])
    data = _transitions({**columns, "observations": observations}, rewards, solved, path)
    return _labelled(data, path.stem, FIVE_TASKS[entry.env], (_ONE_POLICY,))


def _labelled(data: Transitions, name: str, env_id: str, notes: tuple[str, ...]) -> Transitions:
    data.origin = replace(
        data.origin,
        name=name,
        format="ogbench",
        env=EnvSpec(env_id),
        why_no_references="OGBench has no reference returns: a policy's score is its success rate in the environment.",
        notes=notes,
        why_no_returns=_NO_RETURNS,
        why_another_task=_NO_RETURNS,
    )
    return data
