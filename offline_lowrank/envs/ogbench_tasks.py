"""The five tasks of an OGBench environment as one, so that one policy is scored on them all."""

from importlib import import_module
from itertools import cycle
from typing import Any

import gymnasium as gym
import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.catalogue.ogbench_ids import TASKS, Entry, with_task


class FiveTasks(gym.Env[Any, Any]):
    """Episodes take the tasks in turn, and five more columns of the observation say which."""

    def __init__(self, name: str) -> None:
        import_module("ogbench")
        self._envs = {task: gym.make(Entry(name, "", task).env_id, disable_env_checker=True) for task in TASKS}
        self._turns, first = cycle(TASKS), self._envs[TASKS[0]]
        width = gym.spaces.flatdim(first.observation_space) + len(TASKS)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (width,), np.float64)
        self.action_space = first.action_space
        self.step_limit = first.spec.max_episode_steps if first.spec else None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        self._task = next(self._turns)
        observation, info = self._envs[self._task].reset(seed=seed, options=options)
        return with_task(observation, self._task), info

    def step(self, action: Any) -> tuple[Array, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminal, timeout, info = self._envs[self._task].step(action)
        return with_task(observation, self._task), reward, terminal, timeout, info

    def close(self) -> None:
        for env in self._envs.values():
            env.close()
