"""The public functions. They import the heavy parts only when needed."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal

from offline_lowrank import names
from offline_lowrank.algorithms import store
from offline_lowrank.data.roles import Roles
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.envs import demo
from offline_lowrank.errors import InputError
from offline_lowrank.files import check_writable, json_bytes, write_files
from offline_lowrank.names import Comparator, Dataset, Location
from offline_lowrank.policies.learned import LearnedPolicy
from offline_lowrank.policies.protocol import Policy
from offline_lowrank.progress import Progress, silent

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


def load(
    source: Dataset, *, columns: Roles | None = None, download: bool = False, progress: Progress = silent
) -> Transitions:
    """Read a dataset.

    `source` is a path, a Minari id, a D4RL id, "demo", a dict of arrays, a DataFrame, a Minari dataset or a d4rl
    environment. `columns` says which columns of a table hold what, as in `{"observation": ["x", "y"]}`. With
    `download`, an id that is not in its library's cache is fetched into it.
    """
    return names.dataset(source, columns, download, progress)[0]


def inspect(dataset: Dataset, *, env: str | None = None) -> dict[str, Any]:
    """A dataset's sizes, spaces, returns, environment, references and findings, as `inspect --json` prints them.

    With `env`, the dataset is also checked against that environment.
    """
    from offline_lowrank.benchmark.inspection import inspection

    return inspection(*names.dataset(dataset), env)


def convert(dataset: Dataset, out: Location, *, to: str | None = None) -> list[str]:
    """Write a dataset as "minari", "d4rl" or "parquet", by default as `out` is named. `out` must not exist.

    Gives a sentence for each thing that the format cannot hold.
    """
    from offline_lowrank.data.writers import format_of, write

    form = format_of(path := Path(out).expanduser(), to)
    return write(load(dataset), path, form)


def datasets() -> list[dict[str, Any]]:
    """The known and the local ids, each with its `id`, its `source` and, if it is on this machine, its `path`."""
    return names.known_datasets()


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
    dataset: Dataset = demo.NAME,
    *,
    columns: Roles | None = None,
    download: bool = False,
    env: str | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    references: tuple[float, float] | None = None,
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
    cache: Location | None = None,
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
    setting = settle(*names.dataset(dataset, columns, download, progress), env, env_kwargs, references)
    if gamma is None:
        config = replace(config, gamma=default_gamma(setting.data))
    check_learnable(setting.data, config)
    comparators = [
        (name, checked_comparator(name, names.comparator(given, columns, download, progress), setting.data))
        for name, given in names.named(compare)
    ]

    policy, summary = execute(
        setting, config, Protocol(int(episodes), float(threshold), comparators), progress, names.folder(cache)
    )
    summary["inputs"] = {
        "dataset": names.typed(dataset),
        "columns": {
            role: [given] if isinstance(given, str) else list(given) for role, given in (columns or {}).items()
        },
        "references": None if references is None else list(map(float, references)),
        "env": env,
        "env_kwargs": json.dumps(dict(env_kwargs), default=repr) if env_kwargs else None,
        "compare": [names.typed(given) for _, given in names.named(compare)],
        "episodes": int(episodes),
    }
    result = Result(policy, summary)
    if out is not None:
        result.save(out)
    return result
