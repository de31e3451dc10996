"""The step limits of environments that keep theirs out of their Gymnasium spec."""

import math
from typing import Any

import gymnasium as gym

from offline_lowrank.envs.ogbench_tasks import FiveTasks

_PROBES = 3


def frames_per_step(atari: Any) -> int:
    """The frames in one step of an Atari game: the least, where the number is drawn at random."""
    return atari._frameskip if isinstance(atari._frameskip, int) else atari._frameskip[0]


def hidden_limit(env: gym.Env[Any, Any]) -> int | None:
    """The most steps that the environment itself lets an episode take, where that is known."""
    inner: Any = env.unwrapped
    if isinstance(inner, FiveTasks):
        return inner.step_limit
    packages = {kind.__module__.partition(".")[0] for kind in type(inner).__mro__}
    if "ale_py" in packages:
        return math.ceil(inner.ale.getInt("max_num_frames_per_episode") / frames_per_step(inner)) or None
    if "minigrid" not in packages:
        return None
    if getattr(inner, "fixed_max_steps", True):
        return int(inner.max_steps)
    # BabyAI sets the limit at each reset: one sweep of the maze for each object that the mission sends the agent to.
    if kinds := getattr(inner, "instr_kinds", None):
        clauses = 4 if "seq" in kinds else 2 if "and" in kinds else 1
        objects = 2 if "putnext" in inner.action_kinds else 1
        return int(clauses * objects * inner.room_size**2 * inner.num_rows * inner.num_cols)
    limits = []
    for seed in range(_PROBES):
        env.reset(seed=seed)
        limits.append(int(inner.max_steps))
    return max(limits)
