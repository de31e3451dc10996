"""Gymnasium environments: making one safely, and checking that it fits a dataset."""

import sys
import warnings
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import gymnasium as gym
import numpy as np

from offline_lowrank.data.catalogue import ogbench_ids
from offline_lowrank.data.catalogue.d4rl_ids import unversioned
from offline_lowrank.data.conforming import conform
from offline_lowrank.data.origin import META_WORLD, NAMESPACE, EnvSpec
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.envs.finite import FiniteMDP
from offline_lowrank.envs.packages import cause_of, installed_id, quietly, register_if_needed
from offline_lowrank.envs.registered import KnownEnv, mdp_behind
from offline_lowrank.envs.stand_ins.registry import stand_in_notes
from offline_lowrank.envs.step_limits import hidden_limit
from offline_lowrank.envs.wrappers import has_no_op_starts, wrapped
from offline_lowrank.errors import InputError
from offline_lowrank.spaces.parsing import from_gymnasium
from offline_lowrank.spaces.protocol import Space

DEFAULT_STEP_LIMIT = 1000
_MAX_SIZE = 5000  # of a known MDP that a file asks for
_CONTACTS = "use_contact_forces"  # adds 84 columns to Ant-v4, and costs it about 0.1% of a return
_SAME_TASK = ("render_mode", "max_episode_steps", _CONTACTS)


@dataclass(frozen=True)
class Simulator:
    """An environment that is known to build, with the cap on its episodes."""

    spec: EnvSpec
    step_limit: int
    observation_space: Space
    action_space: Space
    notes: tuple[str, ...]
    mdp: FiniteMDP | None = None  # over its states, which its observations may hide
    padding: int = 0  # zeros added to each observation
    declares_limit: bool = True
    reads_masks: bool = False  # of the allowed actions, where it gives them

    @property
    def exact(self) -> FiniteMDP | None:
        """The MDP, where any policy's value can be worked out from it."""
        return self.mdp if self.observation_space.count else None

    @property
    def all_notes(self) -> tuple[str, ...]:
        cut = f"{self.spec.id} has no step limit; episodes were cut at {self.step_limit} steps."
        return self.notes if self.declares_limit else (cut, *self.notes)

    @property
    def scored_by_success(self) -> bool:
        """Whether its benchmark's score is the percentage of episodes that succeed, as OGBench's is."""
        return ogbench_ids.is_env_id(self.spec.id) and not self.spec.kwargs

    @property
    def copies(self) -> int:
        """How many are stepped together, so that a policy acts on a batch. OGBench's arm takes a second to build."""
        if self.spec.id in ogbench_ids.FIVE_TASKS.values():
            return 1  # so that each task gets every fifth episode
        return 2 if ogbench_ids.is_env_id(self.spec.id) else 20

    def make(self) -> gym.Env[Any, Any]:
        env = _make(self.spec, self.step_limit)
        if not self.padding:
            return env
        return gym.wrappers.TransformObservation(env, lambda raw: np.append(raw, np.zeros(self.padding)), None)


def open_simulator(spec: EnvSpec) -> Simulator:
    """Build the environment once. A spec that came from a file must pass `check_trusted` first."""
    asked, spec = spec.id, replace(spec, id=installed_id(spec.id))
    register_if_needed(spec.id)
    with _make(spec, spec.step_limit) as env:
        limits = (env.spec.max_episode_steps if env.spec else None, hidden_limit(env))
        own_limit = min(filter(None, limits), default=None)
        mdp = mdp_behind(env, own_limit or (sys.maxsize if isinstance(env.unwrapped, KnownEnv) else DEFAULT_STEP_LIMIT))
        own_limit = mdp.horizon if mdp and isinstance(env.unwrapped, KnownEnv) else own_limit
        notes = stand_in_notes(spec.id)
        if spec.id != asked:
            notes.append(
                f"The installed package has replaced {asked} with {spec.id}, which is used. "
                "Its rewards and terminations can differ from those in the logs and the references."
            )
        if has_no_op_starts(env):
            notes.append(f"{spec.id} has no sticky actions here, so each episode starts after up to 30 idle steps.")
        if spec.wrappers:
            notes.append(f"{spec.id} is wrapped in {' and '.join(spec.wrappers)}, as the dataset records.")
        if "gymnasium_robotics.envs.adroit_hand" in type(env.unwrapped).__module__ and spec.id.endswith("-v1"):
            notes.append(
                f"{spec.id} is from Gymnasium-Robotics {version('gymnasium-robotics')}, whose rewards and "
                "terminations can differ from those in the logs and the references."
            )
        spaces = from_gymnasium(env.observation_space), from_gymnasium(env.action_space)
    return Simulator(spec, own_limit or DEFAULT_STEP_LIMIT, *spaces, tuple(notes), mdp, 0, bool(own_limit))


def fit_to(data: Transitions, simulator: Simulator) -> tuple[Transitions, Simulator]:
    """The data under the environment's spaces, unless it declares its own. Raises if the two disagree.

    Where the data only has further columns of zeros, the environment gets them too. Where they are an ant's
    contact forces, which some of D4RL's files hold and others leave at zero, it reports those.
    """
    logged, live, spec = data.observation_space, simulator.observation_space, simulator.spec
    _check_same_rewards(data.origin.env, spec)
    padding = logged.extra_columns(live)
    if padding and data.observations[:, live.width :].any():
        if spec.id == "Ant-v4" and logged.width == 111 and _CONTACTS not in spec.kwargs:
            simulator = open_simulator(replace(spec, kwargs={**spec.kwargs, _CONTACTS: True}))
    elif padding:
        note = (
            f"The data has {logged.width} observation columns and {simulator.spec.id} has {live.width}. The last "
            f"{padding} are zero throughout, so the environment's observations are padded with "
            "zeros. The policy takes either width."
        )
        simulator = replace(simulator, observation_space=logged, padding=padding, notes=(*simulator.notes, note))
    try:
        data = conform(data, simulator.observation_space, simulator.action_space)
    except InputError as error:
        raise InputError(f"{simulator.spec.id} does not fit the data: {error}") from None
    if data.observation_space.nested:  # its text may be declared with another length
        simulator = replace(simulator, observation_space=data.observation_space.whole)
    return data, replace(simulator, reads_masks=data.action_mask is not None)


def _check_same_rewards(own: EnvSpec | None, given: EnvSpec) -> None:
    """OGBench's tasks share their files and their spaces, so nothing else would show that the task is another."""
    if not (own and ogbench_ids.is_env_id(own.id)):
        return
    if given.id.removeprefix("ogbench:") != own.id.removeprefix("ogbench:") or "reward_task_id" in given.kwargs:
        raise InputError(
            f"The data has the rewards of {own.id}, and is scored in no other task. Name the task in the dataset "
            "instead, as in FOLDER/cube-single-play-singletask-task2-v0 for FOLDER/cube-single-play-v0.npz."
        )


def task_differences(first: EnvSpec, second: EnvSpec) -> list[str]:
    """The settings in which two environments differ. Versions of one id, and step limits, count as the same task."""
    if unversioned(first.id) != unversioned(second.id):
        return ["id"]
    one, other = (
        {**getattr(gym.registry.get(installed_id(spec.id)), "kwargs", {}), **spec.kwargs} for spec in (first, second)
    )
    keys = (key for key in one | other if key not in _SAME_TASK)
    return [key for key in keys if not _same(one.get(key), other.get(key))]


def check_trusted(spec: EnvSpec) -> None:
    """Raise if building the spec would import a module or open a file on the word of a dataset."""
    spec = replace(spec, id=installed_id(spec.id))
    register_if_needed(spec.id)
    if spec.id not in gym.registry:
        raise InputError(f"{spec.id} is not a registered environment.")
    registered = gym.registry[spec.id].kwargs
    for key, value in spec.kwargs.items():
        if _same(value, registered.get(key)):
            continue
        if "file" in key or "path" in key:
            raise InputError(f"the dataset's '{key}' for {spec.id} names a file, which is not opened on its word.")
        is_size = spec.id.startswith(NAMESPACE) and spec.id != META_WORLD and key != "instance"
        if is_size and not (isinstance(value, int) and value <= _MAX_SIZE):
            raise InputError(f"the dataset's '{key}' for {spec.id} is past the limit of {_MAX_SIZE:,}.")


def _same(first: Any, second: Any) -> bool:
    return np.array_equal(np.array(first, object), np.array(second, object))


def _make(spec: EnvSpec, step_limit: int | None) -> gym.Env[Any, Any]:
    kwargs = {"max_episode_steps": step_limit, "disable_env_checker": True} | dict(spec.kwargs)
    kwargs.pop("render_mode", None)
    try:
        # Old versions are chosen on purpose, to match the data, so their notices are no news.
        with warnings.catch_warnings(record=True), quietly(spec.id):
            return wrapped(gym.make(spec.id, **kwargs), spec)  # type: ignore[arg-type]
    except Exception as error:  # an environment's constructor may raise anything
        raise InputError(f"Cannot make the environment {spec.id}: {cause_of(error, spec.id)}") from error
