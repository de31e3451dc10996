"""The wrappers that an environment is built with."""

import contextlib
import io
import warnings
from importlib import import_module
from typing import Any

import gymnasium as gym
import numpy as np

from offline_lowrank.data.catalogue.ogbench_ids import FIVE_TASKS
from offline_lowrank.data.origin import WRAPPERS, EnvSpec
from offline_lowrank.envs.packages import is_from
from offline_lowrank.envs.step_limits import frames_per_step
from offline_lowrank.errors import InputError
from offline_lowrank.global_generator import global_generator

_MOST_NO_OPS = 30


class _QuietResets(gym.Wrapper[Any, Any, Any, Any]):
    """Silences BabyAI, which prints a line for each layout that it draws and rejects."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        with contextlib.redirect_stdout(io.StringIO()):
            return self.env.reset(seed=seed, options=options)


class _NoOpStarts(gym.Wrapper[Any, Any, Any, Any]):
    """Atari's episodes start after a random number of idle frames, up to 30 steps' worth (Mnih et al. 2015)."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        _, info = self.env.reset(seed=seed, options=options)
        game: Any = self.unwrapped
        for _ in range(self.np_random.integers(_MOST_NO_OPS * frames_per_step(game)) + 1):
            game.ale.act(0)
        return self.env.reset() if game.ale.game_over() else (game._get_obs(), info)


class _SeededDraws(gym.Wrapper[Any, Any, Any, Any]):
    """Makes an OGBench episode follow its seed. Its mazes draw starts and teleports from NumPy's global generator."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        # Its arm builds these anew whenever they are read, with a warning.
        self.observation_space, self.action_space = env.observation_space, env.action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._rng = np.random.default_rng(seed)
        with global_generator(self._rng), warnings.catch_warnings(record=True):  # its arm warns of its own space
            return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        with global_generator(self._rng):
            return self.env.step(action)


def has_no_op_starts(env: gym.Env[Any, Any]) -> bool:
    """Whether this is an Atari game without sticky actions, in which every episode would otherwise be the same."""
    game: Any = env.unwrapped
    return type(game).__module__.startswith("ale_py.") and not game.ale.getFloat("repeat_action_probability")


def wrapped(env: gym.Env[Any, Any], spec: EnvSpec) -> gym.Env[Any, Any]:
    if has_no_op_starts(env):
        env = _NoOpStarts(env)
    if is_from("ogbench", spec.id) or spec.id in FIVE_TASKS.values():
        env = _SeededDraws(env)
    for name in spec.wrappers:
        if name not in WRAPPERS:
            raise InputError(f"it needs the wrapper {name}, which is not loaded.")
        env = getattr(import_module(WRAPPERS[name].partition(":")[0]), name)(env)
    return _QuietResets(env) if is_from("minigrid", spec.id) else env
