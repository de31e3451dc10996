"""Log a MiniGrid or BabyAI level as a Minari dataset, from a solver that acts at random half the time."""

import argparse
import os
import string
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer
from minigrid.core.actions import Actions
from minigrid.core.constants import DIR_TO_VEC

LEVELS = {"doorkey": "MiniGrid-DoorKey-8x8-v0", "gotolocal": "BabyAI-GoToLocal-v0"}
_MOVES = [tuple(map(int, move)) for move in DIR_TO_VEC]


def towards(level: Any, wanted: Callable[[Any], bool], then: int) -> int | None:
    """The first step of a shortest path to facing a wanted object, or `then` on facing it. It sees the whole grid."""
    queue, seen = deque([(*map(int, level.agent_pos), level.agent_dir, then)]), set()
    while queue:
        x, y, facing, first = queue.popleft()
        if (x, y, facing) in seen:
            continue
        ahead = level.grid.get(*(front := (x + _MOVES[facing][0], y + _MOVES[facing][1])))
        if ahead and wanted(ahead):
            return first
        steps = [(*front, facing, Actions.forward)] if ahead is None or ahead.can_overlap() else []
        steps += [(x, y, (facing - 1) % 4, Actions.left), (x, y, (facing + 1) % 4, Actions.right)]
        queue.extend((*step[:3], first if seen else step[3]) for step in steps)
        seen.add((x, y, facing))
    return None


def solve(level: Any) -> int | None:
    if hasattr(level, "instrs"):
        return towards(level, lambda thing: thing in level.instrs.desc.obj_set, Actions.done)
    if (action := towards(level, lambda thing: thing.type == "goal", Actions.forward)) is not None:
        return action
    if level.carrying or not any(thing and getattr(thing, "is_locked", False) for thing in level.grid.grid):
        return towards(level, lambda thing: thing.type == "door", Actions.toggle)
    return towards(level, lambda thing: thing.type == "key", Actions.pickup)


def episode(env: gym.Env, rng: np.random.Generator) -> EpisodeBuffer:
    path, steps = [env.reset(seed=int(rng.integers(2**20, 2**31)))[0]], []
    while not (steps and any(steps[-1][2:])):
        action = solve(env.unwrapped) if rng.random() < 0.5 else None
        observation, *outcome, _ = env.step(action := int(rng.integers(len(Actions)) if action is None else action))
        path.append(observation)
        steps.append((action, float(outcome[0]), *outcome[1:]))
    columns = zip(("actions", "rewards", "terminations", "truncations"), zip(*steps, strict=True), strict=True)
    observations = {key: np.array([each[key] for each in path]) for key in ("image", "direction")}
    observations["mission"] = [each["mission"] for each in path]
    return EpisodeBuffer(observations=observations, **{key: np.array(values) for key, values in columns})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("level", choices=LEVELS)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.environ["MINARI_DATASETS_PATH"] = str(options.out.resolve())
    env, rng, buffers, steps = gym.make(LEVELS[options.level]), np.random.default_rng(options.seed), [], 0
    while steps < options.steps:
        buffers.append(episode(env, rng))
        steps += len(buffers[-1].rewards)
    # Minari cannot store MiniGrid's own space of missions.
    space = gym.spaces.Dict(
        {**env.observation_space, "mission": gym.spaces.Text(64, charset=string.ascii_letters + " ")}
    )
    spaces = {"observation_space": space, "action_space": env.action_space}
    minari.create_dataset_from_buffers(f"replica/{options.level}-v0", buffers, env, **spaces)


if __name__ == "__main__":
    main()
