"""Collecting data and exploring, in an environment."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Literal

import numpy as np

from offline_lowrank.algorithms.registry import check_learnable
from offline_lowrank.api import names, outputs
from offline_lowrank.api.argument_types import Changes, Compared, Location, ModelChoice
from offline_lowrank.api.config import configure
from offline_lowrank.api.environments import spec_of
from offline_lowrank.api.reports import Exploration, saved
from offline_lowrank.api.task import as_typed, check_count, checked_gamma
from offline_lowrank.context import Progress, silent
from offline_lowrank.data import writers
from offline_lowrank.data.limits import check_network_inputs
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.envs import collect as logging
from offline_lowrank.envs.simulator import Simulator, open_simulator
from offline_lowrank.errors import InputError
from offline_lowrank.files import check_writable
from offline_lowrank.policies.compatibility import fitted_to
from offline_lowrank.policies.protocol import Policy
from offline_lowrank.results.provenance import ExplorationInputs
from offline_lowrank.workflows import explore as exploration

_MAX_EPISODES = 10_000_000
_ROUNDS = 40
_MAX_ROUNDS = 10_000


def collect(
    env: str,
    policies: Sequence[Compared] = ("uniform",),
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    weights: Sequence[float] | None = None,
    epsilon: float = 0.0,
    uniform_at: int | None = None,
    deterministic: bool = False,
    episodes: int = 100,
    seed: int = 0,
    out: Location | None = None,
    progress: Progress = silent,
) -> Transitions:
    """Log episodes, and write them to `out` as `convert` does.

    Each episode picks one of the `policies` by `weights`: any that `coverage` takes, "uniform", "optimal" on a known
    MDP, or "clinicians" on ICU-Sepsis. An action is uniform instead with chance `epsilon`, and at step `uniform_at`.
    """
    check_count("episodes", episodes, 1, _MAX_EPISODES)
    check_count("seed", seed, 0, 2**63)
    check_count("uniform_at", uniform_at or 0, 0, 2**31)
    _check_chance(epsilon)
    given = names.named(policies)
    weights = [1.0] * len(given) if weights is None else list(weights)
    if not given or len(weights) != len(given) or not all(isinstance(w, Real) and 0 < w < math.inf for w in weights):
        raise InputError(f"Give at least one policy, and a positive weight for each or none, not {weights}.")
    if path := names.folder(out):
        form = writers.format_of(path, None)
        check_writable(path.parent)
    simulator, rng = open_simulator(spec_of(None, env, env_kwargs)), np.random.default_rng(seed)
    simulator = replace(simulator, reads_masks=True)
    members: list[Policy] = []
    shares: list[float] = []
    for (name, each), weight in zip(given, weights, strict=True):
        policy = _policy(name, each, simulator, rng, deterministic)
        members += policy.members
        shares += [weight / len(policy.members)] * len(policy.members)
    data = logging.collect(logging.Behaviour(members, shares, epsilon, uniform_at), simulator, episodes, seed, progress)
    if path:
        writers.write(data, path, form)
    return data


def explore(
    env: str,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    budget: int = 10_000,
    batch: int | None = None,
    epsilon: float | None = None,
    model: ModelChoice = "auto",
    alpha: float | Literal["auto", "theory"] = "auto",
    gamma: float | None = None,
    episodes: int = 20,
    seed: int = 0,
    settings: Changes | None = None,
    out: Location | None = None,
    progress: Progress = silent,
) -> Exploration:
    """Learn online by REP-UCB, in `budget` episodes, refitting after each `batch` of them.

    A batch of 1 is the paper's round of one sample. With `epsilon`, explore ε-greedily on the same model instead.
    """
    check_count("budget", budget, 1, _MAX_EPISODES)
    check_count("batch", batch := math.ceil(budget / _ROUNDS) if batch is None else batch, 1, _MAX_EPISODES)
    check_count("episodes", episodes, 1, 100_000)
    _check_chance(epsilon or 0)
    if budget > batch * _MAX_ROUNDS:
        raise InputError(f"That makes {budget // batch:,} rounds; the limit is {_MAX_ROUNDS:,}. Raise the batch.")
    simulator = replace(open_simulator(spec_of(None, env, env_kwargs)), reads_masks=True)
    if not (simulator.action_space.count and not any(leaf.nested for _, leaf in simulator.observation_space.leaves())):
        raise InputError(f"REP-UCB needs discrete actions and numeric observations, which {env} does not have.")
    if model == "auto" and not simulator.observation_space.count:
        model = "latent"
    gamma = checked_gamma(1 - 1 / min(simulator.step_limit, 200) if gamma is None else gamma)
    config = configure(model, seed=seed, settings=settings, progress=progress, alpha=alpha, history=1)
    if config.model and config.model.dynamics != "table":
        raise InputError("REP-UCB plans exactly, so its model must be tabular, latent or a list of candidates.")
    check_learnable(_glimpse(simulator), config)
    if not simulator.observation_space.count:
        check_network_inputs(simulator.observation_space)
    outputs.check_result(names.folder(out), "exploration", outputs.EXPLORATION)
    inputs = ExplorationInputs(
        env=env, env_kwargs=as_typed(env_kwargs), budget=int(budget), batch=int(batch), episodes=int(episodes)
    )
    mixture, data, fields = exploration.explore(simulator, gamma, config, inputs, epsilon)
    return saved(Exploration.of(fields, policy=mixture.members[-1], mixture=mixture, data=data), out)


def _check_chance(epsilon: float) -> None:
    if not (isinstance(epsilon, Real) and 0 <= epsilon <= 1):
        raise InputError(f"epsilon must be from 0 to 1, not {epsilon!r}.")


def _glimpse(simulator: Simulator) -> Transitions:
    """Two rows with the environment's spaces, to check policies and models against. No step is taken."""
    spaces = simulator.observation_space, simulator.action_space
    with simulator.make() as env:
        observations = spaces[0].flatten([env.reset(seed=0)[0]] * 2)
        actions = spaces[1].flatten([env.action_space.sample()] * 2)
    return Transitions(observations, actions, [0, 0], _spaces=spaces)


def _policy(name: str, given: Compared, simulator: Simulator, rng: np.random.Generator, deterministic: bool) -> Policy:
    if isinstance(given, str) and given in logging.NAMED:
        return logging.named_policy(given, simulator, rng)
    if (policy := names.policy(given, None if deterministic else rng, weights=True)) is None:
        raise InputError(f"{name} is no policy: not a policy file or folder, nor one of {', '.join(logging.NAMED)}.")
    return fitted_to(_glimpse(simulator), name, policy)
