"""What every fit is given beside its data, and how it reports its progress without printing."""

import pickle
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TypeAlias

import cloudpickle

from offline_lowrank.errors import InputError
from offline_lowrank.settings import Settings

Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with the name of a stage, the steps done and the steps in all."""


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""


EFFORTS = {"quick": 0.25, "default": 1.0, "thorough": 3.0}
"""How many times the default number of training steps each level takes."""


class Loss(NamedTuple):
    step: int
    seconds: float
    name: str
    value: float


class Snapshot(NamedTuple):
    """A policy as it was after `step` updates and `seconds` of the fit."""

    step: int
    seconds: float
    policy: Callable[[Any], Any]


class Reporter:
    """Keeps what a learner reports as it trains. It scores nothing, so that no fit sees the simulator."""

    def __init__(self, folder: Path | None = None) -> None:
        self.losses, self.snapshots, self._folder = list[Loss](), list[Snapshot](), folder
        self._started, self._in_use = time.perf_counter(), False

    def start(self) -> "Reporter":
        """The reporter for a fit that starts now: this one, or a throwaway for a later refit on part of the data."""
        if self._in_use:
            return Reporter()
        self._started, self._in_use = time.perf_counter(), True
        return self

    def __call__(self, step: int, policy: Callable[[Any], Any] | None = None, **losses: Any) -> None:
        """Record named numbers, and a copy of the policy, after `step` updates."""
        if not (isinstance(step, Integral) and step >= 0):
            raise InputError(f"report takes the step first, as a whole number from 0 up, not {step!r}.")
        seconds = time.perf_counter() - self._started
        self.losses += [Loss(int(step), seconds, name, _number(name, value)) for name, value in losses.items()]
        if policy is not None:
            self.snapshots.append(Snapshot(int(step), seconds, _copied(policy)))

    @property
    def folder(self) -> Path:
        """The folder for the learner's checkpoints, made on first use. If none was given, it is a temporary one."""
        if self._folder is None:
            self._temporary = TemporaryDirectory()
            self._folder = Path(self._temporary.name)
        self._folder.mkdir(parents=True, exist_ok=True)
        return self._folder


def _number(name: str, value: Any) -> float:
    try:
        return float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"The reported {name} must be one number, not this {type(value).__name__}.") from None


def _copied(policy: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A copy of the policy. Unlike `deepcopy`, it also copies a network that a closure refers to."""
    if not callable(policy):
        raise InputError(f"A reported policy must be callable, and this {type(policy).__name__} is not. Name losses.")
    try:
        return pickle.loads(cloudpickle.dumps(policy))
    except Exception as error:  # a user's object may raise anything
        raise InputError(f"The reported policy cannot be copied: {error}.") from error


@dataclass(frozen=True, kw_only=True)
class Context:
    seed: int = 0
    effort: str = "default"
    budget_share: float = 1.0  # of the usual training, for a refit that only serves an estimate
    device: str = "cpu"
    settings: Settings = field(default_factory=Settings)
    progress: Progress = silent
    report: Reporter = field(default_factory=Reporter)
