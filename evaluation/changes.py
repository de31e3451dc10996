"""The same task in other units."""

from typing import Any

import gymnasium as gym
import numpy as np

from offline_lowrank import Transitions
from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import COLUMNS


def changed(data: Transitions, env_id: str, change: str) -> tuple[Transitions, str]:
    """Changed data, and an environment that shows observations alike. Its rewards keep their units."""

    def disguise(observations: Array) -> Array:
        if change == "columns-rescaled":
            return observations * np.resize(np.float32([1000, 0.001, 30]), observations.shape[-1])
        if change == "constant-column":
            return np.concatenate([observations, np.full_like(observations[..., :1], 7)], axis=-1)
        return observations

    def make() -> gym.Env[Any, Any]:
        space = gym.spaces.Box(-np.inf, np.inf, disguise(data.observations[0]).shape)
        return gym.wrappers.TransformObservation(gym.make(env_id), disguise, space)

    gym.register(f"Changed{env_id}", make, max_episode_steps=gym.spec(env_id).max_episode_steps)
    columns = {name: getattr(data, name) for name in COLUMNS}
    columns |= {name: disguise(columns[name]) for name in ("observations", "next_observations")}
    columns["rewards"] = data.rewards * (1000 if change == "rewards-x1000" else 1)
    return Transitions(**columns), f"Changed{env_id}"
