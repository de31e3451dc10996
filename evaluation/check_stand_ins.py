"""Measure the figures in the manual: the stand-ins against D4RL, and uniform actions in MuJoCo's tasks.

Usage: python evaluation/check_stand_ins.py FOLDER, where FOLDER holds D4RL's antmaze and kitchen-complete files.
"""

import sys
from pathlib import Path

import gymnasium as gym
import h5py
import mujoco
import numpy as np

from offline_lowrank import register_envs
from offline_lowrank.data.catalogue.d4rl_ids import entries, entry_for_file
from offline_lowrank.data.catalogue.d4rl_tasks import env_id_for

ROWS = 5000  # of each file
UNIFORM_EPISODES = {"Humanoid": 300, "HumanoidStandup": 20, "InvertedDoublePendulum": 1000, "InvertedPendulum": 1000}
UNIFORM_EPISODES |= {"Pusher": 200, "Reacher": 500, "Swimmer": 100}


def stand_in(dataset_id):
    register_envs()
    return gym.make(env_id_for(dataset_id), disable_env_checker=True)


def read(path, *keys):
    with h5py.File(path) as file:
        return [file[key][:ROWS] for key in keys]


def replay_antmaze(path):
    """Each step from its logged state: its error as a share of its change, whether it met a wall, and its reward.

    A file does not store the goal that it paid for. Of 1,000 drawn by the environment, the one that fits the logged
    positions best is used, and `any_goal` is the mean agreement of them all.
    """
    env = stand_in(entry_for_file(path.name).id).unwrapped
    keys = "observations", "actions", "rewards", "infos/qpos", "infos/qvel"
    states, actions, rewards, *after = read(path, *keys)
    successors, goals = np.hstack(after), []  # the infos are the state after the step
    for seed in range(1000):
        env.reset(seed=seed)
        goals.append(env.goal)
    fits = [np.mean((np.linalg.norm(successors[:, :2] - goal, axis=1) <= 0.5) == rewards) for goal in goals]
    env.goal, steps = goals[np.argmax(fits)], []

    def at_a_wall():
        return (env.model.geom_type[env.data.contact.geom] == int(mujoco.mjtGeom.mjGEOM_BOX)).any()

    for state, action, successor in zip(states, actions, successors, strict=True):
        env.set_state(state[:15], state[15:])
        touched = at_a_wall()
        ours, reward, *_ = env.step(action)
        error = np.linalg.norm(ours - successor) / np.linalg.norm(successor - state)
        steps.append((error, touched or at_a_wall(), reward))
    errors, walls, paid = np.transpose(steps)
    return {"errors": errors, "by_walls": errors[walls > 0], "agree": paid == rewards, "any_goal": np.mean(fits)}


def replay_kitchen(path):
    """Whole demonstrations from their starts, never put back on course: the arm's errors, and both returns.

    An action counts from the logged, noisy position, so the environment is told what was seen.
    """
    env = stand_in("kitchen-complete-v0").unwrapped
    states, actions, counts, terminals = read(path, "observations", "actions", "rewards", "terminals")
    ends, errors, returns = np.flatnonzero(terminals) + 1, [], []
    for first, end in zip([0, *ends], ends, strict=False):
        env.reset(seed=0)
        env.set_state(np.append(states[first, :9], env.data.qpos[9:]), np.zeros(env.model.nv))
        total = 0.0
        for row in range(first, end - 1):
            env.seen = states[row, :30]
            total += env.step(actions[row])[1]
            errors.append(abs(env.data.qpos[:7] - states[row + 1, :7]))
        returns.append((total, counts[first:end].max()))
    return np.array(errors), np.array(returns)


def mean_return(env, policy, episodes):
    """With its standard error."""
    returns = np.zeros(episodes)
    env.action_space.seed(0)
    for seed in range(episodes):
        observation, over = env.reset(seed=seed)[0], False
        while not over:
            observation, reward, *flags, _ = env.step(policy(observation) if policy else env.action_space.sample())
            returns[seed], over = returns[seed] + reward, any(flags)
    return returns.mean(), returns.std() / episodes**0.5


def steer_maze2d(dataset_id, episodes=100):
    """D4RL's controller plans only when its goal changes, so after one episode it steers straight at the goal."""
    env = stand_in(dataset_id)
    return mean_return(env, lambda state: 10 * (env.unwrapped.goal - state[:2]) - state[2:], episodes)


def main(folder):
    for path in sorted(folder.glob("*.hdf5")):
        entry = entry_for_file(path.name)
        if entry and entry.task == "antmaze":
            replay = replay_antmaze(path)
            print(entry.id, *(f"{np.median(replay[key]):.2%} of {len(replay[key])}" for key in ("errors", "by_walls")))
            print(f"  rewards agree on {replay['agree'].mean():.2%}, and {replay['any_goal']:.1%} for any goal")
        elif entry and entry.id == "kitchen-complete-v0":
            errors, returns = replay_kitchen(path)
            print(entry.id, "arm error", np.percentile(errors, [50, 99]), "returns", returns.mean(axis=0))
    for name, entry in entries().items():
        if entry.task == "maze2d":
            (random, error), (expert, other) = mean_return(stand_in(name), None, 100), steer_maze2d(name)
            print(f"{name}: {random:.1f} ± {error:.1f} ({entry.random:.1f}),", end=" ")
            print(f"{expert:.1f} ± {other:.1f} ({entry.expert:.1f})")
    for name, episodes in UNIFORM_EPISODES.items():
        print(name, "{:.1f} ± {:.1f}".format(*mean_return(gym.make(f"{name}-v5"), None, episodes)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
