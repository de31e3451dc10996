"""From the arguments that the public functions share to a checked `Task`."""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from offline_lowrank.algorithms.protocol import Config
from offline_lowrank.algorithms.registry import check_learnable
from offline_lowrank.api import names
from offline_lowrank.api.argument_types import Comparators, Dataset
from offline_lowrank.api.environments import task_in_environment
from offline_lowrank.api.options import Options
from offline_lowrank.data.sources.roles import by_role
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.policies.compatibility import fitted_to, logs_fitted_to
from offline_lowrank.policies.learned import LearnedPolicy, Mixture
from offline_lowrank.results.provenance import Inputs
from offline_lowrank.workflows.task import Comparator, Task

_MAX_EPISODES = 100_000
_DEFAULTS = Options()


def resolve_task(
    dataset: Dataset, compare: Comparators, config: Config, options: Options = _DEFAULTS, *, weights: bool = False
) -> Task:
    """The checked task. With `weights`, a D4RL file among the comparators is the policy inside it, if it has one."""
    episodes, threshold, columns, download = options.episodes, options.threshold, options.columns, options.download
    check_count("episodes", episodes, 1, _MAX_EPISODES)
    if not (isinstance(threshold, Real) and 1 <= threshold < math.inf):
        raise InputError(f"threshold must be a finite number from 1 up, not {threshold!r}.")
    options = replace(options, gamma=None if options.gamma is None else checked_gamma(options.gamma))
    source = names.dataset(dataset, columns, download, config.progress)
    task = task_in_environment(*source, options)
    check_learnable(task.data, config)
    space = task.data.observation_space

    def comparator(name: str, given: Any) -> Comparator:
        policy = names.policy(given, None if options.deterministic else np.random.default_rng(config.seed), weights)
        if policy is None:  # the main dataset's column names apply to one that has columns too
            logs = names.dataset(given, columns, download, config.progress, columns_required=False)[0]
            return logs_fitted_to(task.data, name, logs)
        if space.whole is not space and not isinstance(policy, LearnedPolicy):
            if weights or task.simulator is None:
                raise InputError(
                    f"{name} cannot be asked about the logged frames, which were shrunk on loading. Run it in an "
                    "environment with coverage, give a dataset of it, or load the data with whole_frames=True."
                )
            blank, spaces = np.zeros((2, space.whole.columns), np.uint8), (space.whole, task.data.action_space)
            return fitted_to(Transitions(blank, task.data.actions[:2], [0, 0], _spaces=spaces), name, policy)
        if isinstance(policy := fitted_to(task.data, name, policy), Mixture) and task.simulator is None:
            raise InputError(f"The mixture {name} needs an environment to run in. Give a dataset of it instead.")
        return policy

    inputs = Inputs(
        dataset=names.typed(dataset),
        columns={role: tuple(own) for role, own in by_role(columns).items()},
        env=options.env,
        env_kwargs=as_typed(options.env_kwargs),
        offline=bool(options.offline),
        references=None if options.references is None or not (own := task.references) else (own.random, own.expert),
        compare=tuple(names.typed(given) for _, given in names.named(compare)),
        deterministic=bool(options.deterministic),
        episodes=int(episodes),
    )
    comparators = [(name, comparator(name, given)) for name, given in names.named(compare)]
    return replace(task, comparators=comparators, episodes=int(episodes), threshold=float(threshold), inputs=inputs)


def as_typed(env_kwargs: Mapping[str, Any] | None) -> str | None:
    """An environment's arguments, as `--env-kwargs` takes them."""
    return json.dumps(dict(env_kwargs), default=repr) if env_kwargs else None


def check_count(name: str, value: int, least: int, most: int) -> None:
    if not (isinstance(value, Integral) and least <= value <= most):
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")


def checked_gamma(gamma: float) -> float:
    if not (isinstance(gamma, Real) and 0 <= gamma < 1):
        raise InputError(f"gamma must be at least 0 and below 1, not {gamma!r}.")
    return float(gamma)
