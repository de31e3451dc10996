"""The public functions. They resolve names, and import the heavy parts only when needed."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, TypeAlias

from offline_lowrank.algorithms import store
from offline_lowrank.data.sources import read
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.envs import demo
from offline_lowrank.envs.finite import KnownTask
from offline_lowrank.errors import InputError
from offline_lowrank.files import check_writable, json_bytes, write_files
from offline_lowrank.policies.learned import LearnedPolicy
from offline_lowrank.policies.protocol import Policy
from offline_lowrank.progress import Progress, silent

Location: TypeAlias = str | os.PathLike[str]
Comparator: TypeAlias = Location | Transitions | Policy

_MAX_EPISODES = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What `run` found. `policy` maps a batch of observations to actions; `summary` is what `result.json` holds."""

    policy: LearnedPolicy
    summary: dict[str, Any]

    def save(self, folder: Location) -> None:
        """Write `report.html`, `result.json` and the policy. If interrupted, earlier ones stay as they were."""
        from offline_lowrank.report.html import render

        files = {"report.html": render(self.summary).encode(), "result.json": json_bytes(self.summary)}
        write_files(Path(folder).expanduser(), store.policy_files(self.policy) | files)


def load(source: Location) -> Transitions:
    """Read a dataset: a path, a Minari id, a D4RL id, or "demo". Nothing is downloaded."""
    return _dataset(source)[0]


def load_policy(folder: Location) -> Policy:
    """The policy that `run` saved: a callable from a batch of raw observations to a batch of actions."""
    return store.read_policy(Path(folder).expanduser())


def export(folder: Location, out: Location) -> None:
    """Write the policy that `run` saved in `folder` as an ONNX file, from raw observations to actions."""
    from offline_lowrank.policies.onnx_export import onnx_bytes

    path = Path(out).expanduser()
    if path.suffix != ".onnx":
        raise InputError(f"The file to write must end in .onnx, and {path} does not.")
    write_files(path.parent, {path.name: onnx_bytes(store.read_policy(Path(folder).expanduser()))})


def run(
    dataset: Location | Transitions = demo.NAME,
    *,
    env: str | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    compare: Sequence[Comparator] | Mapping[str, Comparator] = (),
    algorithm: str = "rep-lcb",
    model: str = "auto",
    alpha: float | Literal["auto", "theory"] = "auto",
    penalty: str = "both",
    gamma: float | None = None,
    effort: str = "default",
    episodes: int = 20,
    threshold: float = 10.0,
    seed: int = 0,
    device: str = "cpu",
    out: Location | None = None,
    progress: Progress = silent,
) -> Result:
    """Learn a policy from a dataset, and compare it with the policies that the data covers.

    The arguments are the options of `offline-lowrank run`. `compare` also takes callables and `Transitions`,
    and a mapping names them. Files are written only if `out` is given. `progress` is called with a stage's
    name, its steps done and its steps in all. Bad input raises `InputError` before any fitting.
    """
    from offline_lowrank.algorithms.config import Config, check_learnable, default_gamma
    from offline_lowrank.benchmark.run import Protocol, execute
    from offline_lowrank.benchmark.setting import checked_comparator, settle

    if not (isinstance(episodes, Integral) and 1 <= episodes <= _MAX_EPISODES):
        raise InputError(f"episodes must be a whole number from 1 to {_MAX_EPISODES}, not {episodes!r}.")
    if not (isinstance(threshold, Real) and 1 <= threshold < float("inf")):
        raise InputError(f"threshold must be a finite number from 1 up, not {threshold!r}.")
    config = Config(0.0 if gamma is None else gamma, algorithm, model, alpha, penalty, effort, seed, device)
    if out is not None:
        check_writable(Path(out).expanduser())
    setting = settle(*_dataset(dataset), env, env_kwargs)
    if gamma is None:
        config = replace(config, gamma=default_gamma(setting.data))
    check_learnable(setting.data, config)
    comparators = [
        (name, checked_comparator(name, _comparator(given), setting.data)) for name, given in _named(compare)
    ]

    policy, summary = execute(setting, config, Protocol(int(episodes), float(threshold), comparators), progress)
    summary["inputs"] = {
        "dataset": _typed(dataset),
        "env": env,
        "env_kwargs": json.dumps(dict(env_kwargs), default=repr) if env_kwargs else None,
        "compare": [_typed(given) for _, given in _named(compare)],
        "episodes": int(episodes),
    }
    result = Result(policy, summary)
    if out is not None:
        result.save(out)
    return result


def _dataset(source: Location | Transitions) -> tuple[Transitions, KnownTask | None]:
    if isinstance(source, Transitions):
        return source, None
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A dataset is a path, an id or a Transitions object, not a {type(source).__name__}.")
    return demo.demo_task() if source == demo.NAME else (read(source), None)


def _named(compare: Sequence[Comparator] | Mapping[str, Comparator]) -> list[tuple[str, Comparator]]:
    if isinstance(compare, Mapping):
        return [(str(name), given) for name, given in compare.items()]
    if isinstance(compare, str) or not isinstance(compare, Sequence):
        raise InputError("compare takes a list of comparators, or a mapping from names to comparators.")
    return [(_typed(given) or f"comparator {number}", given) for number, given in enumerate(compare, start=1)]


def _typed(source: object) -> str | None:
    """What a user would type for this on the command line, if anything."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def _comparator(given: Comparator) -> Policy | Transitions:
    if callable(given):
        return given
    if (text := _typed(given)) is not None:
        if os.path.exists(os.path.join(os.path.expanduser(text), store.MANIFEST)):
            return load_policy(text)
        if re.fullmatch(r"[\w.]+:[\w.]+", text) and not os.path.exists(text):
            try:
                return resolve_name(text)
            except Exception as error:  # importing a user's module may raise anything
                raise InputError(f"Cannot import the policy {text}: {error}.") from error
    return _dataset(given)[0]
