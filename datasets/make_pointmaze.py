"""Log a point maze as a Minari dataset: one walk between random goals, to be scored on one far goal."""

import argparse
import os
from collections.abc import Callable, Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import gymnasium as gym
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer
from scipy.sparse.csgraph import shortest_path

FAR_GOALS = {"UMaze": (1, 1), "Medium": (6, 6), "Large": (7, 9)}
_REFERENCE_EPISODES = 50

Actor = Callable[[dict[str, np.ndarray]], np.ndarray]


def steering(maze: Any, rng: np.random.Generator, noise: float) -> Actor:
    """Towards the next cell on a shortest path, with D4RL's gains of 10 and 1."""
    free = np.array([(i, j) for i, row in enumerate(maze.maze_map) for j, cell in enumerate(row) if cell != 1])
    centres = np.array([maze.cell_rowcol_to_xy(cell) for cell in free])
    following = shortest_path(np.abs(free[:, None] - free).sum(axis=2) == 1, return_predecessors=True)[1]

    def act(seen: dict[str, np.ndarray]) -> np.ndarray:
        position, velocity, goal = *np.split(seen["observation"], 2), seen["desired_goal"]
        first, last = (np.linalg.norm(centres - point, axis=1).argmin() for point in (position, goal))
        target = goal if last in (first, following[last, first]) else centres[following[last, first]]
        wanted = (10 * (target - position) - velocity).clip(-1, 1)
        return (wanted + rng.normal(0, noise, 2)).clip(-1, 1).astype(np.float32)

    return act


def episodes(env: gym.Env, act: Actor, seed: int, *, cut_at_goals: bool) -> Iterator[EpisodeBuffer]:
    """Cut at each goal, the walk goes on from where it is. Otherwise an episode runs to the step limit."""
    path, steps = [env.reset(seed=seed)[0]], []
    while True:
        seen, reward, terminal, timeout, info = env.step(action := act(path[-1]))
        path.append(seen)
        steps.append((action, reward, terminal, over := bool(info["success"] if cut_at_goals else timeout)))
        if over:
            columns = zip(("actions", "rewards", "terminations", "truncations"), zip(*steps, strict=True), strict=True)
            observations = {key: np.array([each[key] for each in path]) for key in seen}
            yield EpisodeBuffer(observations=observations, **{key: np.array(values) for key, values in columns})
            path, steps = [seen if cut_at_goals else env.reset()[0]], []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("maze", choices=FAR_GOALS)
    parser.add_argument("--steps", type=int, default=300_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.environ["MINARI_DATASETS_PATH"] = str(options.out.resolve())
    name, rng = f"gymnasium_robotics:PointMaze_{options.maze}-v3", np.random.default_rng(options.seed)
    walking = gym.make(name, reset_target=True, max_episode_steps=10**6)
    layout, (row, column) = deepcopy((maze := walking.unwrapped.maze).maze_map), FAR_GOALS[options.maze]
    layout[row][column] = "g"
    scoring = gym.make(name, maze_map=layout, reset_target=False)

    references = {}
    for key, act in (("ref_min_score", lambda _: rng.uniform(-1, 1, 2)), ("ref_max_score", steering(maze, rng, 0))):
        played = episodes(scoring, act, 0, cut_at_goals=False)
        references[key] = float(np.mean([np.sum(next(played).rewards) for _ in range(_REFERENCE_EPISODES)]))
    walk, buffers, steps = episodes(walking, steering(maze, rng, 0.5), options.seed, cut_at_goals=True), [], 0
    while steps < options.steps:
        buffers.append(next(walk))
        steps += len(buffers[-1].rewards)
    dataset_id = f"replica/pointmaze-{options.maze.lower()}-v0"
    minari.create_dataset_from_buffers(dataset_id, buffers, walking, eval_env=scoring, **references)


if __name__ == "__main__":
    main()
