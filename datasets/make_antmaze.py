"""Log a replica of a diverse antmaze dataset in D4RL's layout, with our own ant in our stand-in."""

import argparse
from pathlib import Path

import ant
import h5py
import numpy as np
import torch
from scipy.sparse.csgraph import shortest_path

from offline_lowrank.envs.stand_ins.ant_maze import AntMaze, centres

_LANES, _EPISODE, _NOISE, _CELL = 50, 1001, 0.2, 4
_GOAL_OFFSET = 0.75  # the mean of the evaluation goal's, from its cell's centre


def episodes(maze: str, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """As in D4RL's script, each ant starts in a random cell and is steered cell by cell to a goal, where it stays.

    The goals are the dead ends. Rows near the evaluation goal pay and are terminal, but only the clock resets an ant.
    """
    free, actor, envs = centres(maze, ".SG"), ant.load(), [AntMaze(maze) for _ in range(_LANES)]
    beside = np.abs(free[:, None] - free).sum(axis=2) == _CELL
    following = shortest_path(beside, return_predecessors=True)[1]
    ends = (beside.sum(axis=1) == 1) | (free == centres(maze, "G")).all(axis=1)
    goals, offsets = rng.choice(np.flatnonzero(ends), _LANES), rng.uniform(0, 2 * _GOAL_OFFSET, (_LANES, 2))
    for env, start in zip(envs, rng.choice(free, _LANES), strict=True):
        state = env.reset(seed=int(rng.integers(2**31)))[0]
        env.set_state(np.append(start + state[:2], state[2:15]), state[15:])
    path, taken = [np.array([env.state() for env in envs])], []
    for _ in range(_EPISODE):
        places = path[-1][:, :2]
        cells = np.linalg.norm(places[:, None] - free, axis=2).argmin(axis=1)
        aims = np.where((cells == goals)[:, None], free[goals] + offsets, free[following[goals, cells].clip(min=0)])
        with torch.no_grad():
            means = actor(torch.tensor(ant.seen(path[-1], np.arctan2(*(aims - places).T[::-1]))))[:, :8].tanh()
        taken.append(actions := (means.numpy() + rng.normal(0, _NOISE, means.shape)).clip(-1, 1))
        path.append(np.array([env.step(action)[0] for env, action in zip(envs, actions, strict=True)]))
    arrived = np.linalg.norm(np.array(path)[1:, :, :2] - centres(maze, "G") - _GOAL_OFFSET, axis=2) <= 0.5
    timeouts = np.broadcast_to(np.arange(_EPISODE)[:, None] == _EPISODE - 1, arrived.shape)
    columns = {"observations": np.float32(path[:-1]), "actions": np.float32(taken), "rewards": np.float32(arrived)}
    columns |= {"terminals": arrived, "timeouts": timeouts}
    return {name: np.concatenate(values.swapaxes(0, 1)) for name, values in columns.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("maze", choices=("umaze", "medium", "large"))
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    rng, maze = np.random.default_rng(options.seed), options.maze.title().replace("Um", "UM")
    parts = [episodes(maze, rng) for _ in range(0, options.steps, _LANES * _EPISODE)]
    with h5py.File(options.out / f"antmaze-{options.maze}-diverse-v2.hdf5", "x") as file:
        file.update({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


if __name__ == "__main__":
    main()
