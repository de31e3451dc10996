"""The ids of OGBench's single-task datasets with vector observations, and the files and environments behind them.

The names are facts from seohongpark/ogbench (MIT; Park et al., arXiv 2410.20092).
"""

import re
from dataclasses import dataclass
from functools import cache

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.origin import NAMESPACE

SERVER = "https://rail.eecs.berkeley.edu/datasets/ogbench"
ENV_ID = rf"([\w-]+-singletask(-task\d)?|{NAMESPACE}[\w-]+-fivetasks)-v0$"
"""A pattern for the ids of its single-task environments, and of ours that take five of those in turn."""

TASKS = range(1, 6)
_MAZES = ("medium", "large", "giant", "teleport")
_WALKS, _PLAY = ("navigate", "stitch"), ("play", "noisy")
_KINDS: dict[str, tuple[str, ...]] = {
    **{f"pointmaze-{maze}": _WALKS for maze in _MAZES},
    **{f"antmaze-{maze}": _WALKS if maze == "giant" else (*_WALKS, "explore") for maze in _MAZES},
    **{f"humanoidmaze-{maze}": _WALKS for maze in _MAZES[:3]},
    **{f"antsoccer-{field}": _WALKS for field in ("arena", "medium")},
    **{f"cube-{cubes}": _PLAY for cubes in ("single", "double", "triple", "quadruple")},
    "scene": _PLAY,
    **{f"puzzle-{size}": _PLAY for size in ("3x3", "4x4", "4x5", "4x6")},
}
FIVE_TASKS = {env: f"{NAMESPACE}{env}-fivetasks-v0" for env in _KINDS}
_NAME = re.compile(
    rf"(?P<env>{'|'.join(_KINDS)})-(?P<kind>\w+)"
    r"(?:-singletask(?:-task(?P<task>[1-5]))?-v0|-v0(?P<part>-val)?\.npz)"
)


@dataclass(frozen=True)
class Entry:
    """One `task` on the `kind` of data that was logged in `env`. Without a number it is OGBench's default task."""

    env: str
    kind: str
    task: int | None = None
    part: str = ""  # "-val" for the validation file

    @property
    def id(self) -> str:
        return f"{self.env}-{self.kind}{self._ending}"

    @property
    def env_id(self) -> str:
        return f"{self.env}{self._ending}"

    @property
    def file_name(self) -> str:
        """The file has no rewards, and serves every task."""
        return f"{self.env}-{self.kind}-v0{self.part}.npz"

    @property
    def _ending(self) -> str:
        return f"-singletask-task{self.task}-v0" if self.task else "-singletask-v0"


@cache
def ids() -> tuple[str, ...]:
    return tuple(Entry(env, kind, task).id for env, kinds in _KINDS.items() for kind in kinds for task in TASKS)


def entry_named(name: str) -> Entry | None:
    """The entry of an id or of a file's name. Any kind of data counts, so that users may log their own."""
    if not (found := _NAME.fullmatch(name)):
        return None
    return Entry(found["env"], found["kind"], int(found["task"]) if found["task"] else None, found["part"] or "")


def entry_of_id(name: str) -> Entry | None:
    return None if name.endswith(".npz") else entry_named(name)


def with_task(observations: Array, tasks: Array | int) -> Array:
    """With a further column for each task, which is 1 for the observation's own."""
    return np.concatenate([observations, np.equal.outer(tasks, TASKS)], axis=-1)


def is_env_id(env_id: str) -> bool:
    return bool(re.match(ENV_ID, env_id.removeprefix("ogbench:")))
