"""Running a policy in an environment."""

from contextlib import ExitStack
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.spaces import Box, Space
from offline_lowrank.data.transitions import Transitions, with_spaces
from offline_lowrank.envs.simulator import Simulator
from offline_lowrank.policies.protocol import Policy, act
from offline_lowrank.progress import Progress, silent

_LANES = 20  # episodes stepped together, so that the policy acts on a batch


def roll_out(
    policy: Policy, simulator: Simulator, episodes: int, seed: int, progress: Progress = silent, stage: str = ""
) -> Transitions:
    """Whole episodes, none longer than the step limit. The same seed gives every policy the same starts."""
    observation_space, action_space = simulator.observation_space, simulator.action_space
    seeds = np.random.SeedSequence(seed).generate_state(episodes)
    logs: list[list[tuple[Any, ...]]] = [[] for _ in range(episodes)]
    finished = 0
    with ExitStack() as stack:
        envs = [stack.enter_context(simulator.make()) for _ in range(min(_LANES, episodes))]
        for first in range(0, episodes, len(envs)):
            lanes = dict(zip(range(first, episodes), envs, strict=False))
            latest = {
                episode: observation_space.flatten([env.reset(seed=int(seeds[episode]))[0]])[0].copy()
                for episode, env in lanes.items()
            }
            while latest:
                actions = act(policy, np.array(list(latest.values())), action_space)
                for episode, action in zip(list(latest), actions, strict=True):
                    raw, reward, terminal, timeout, _ = lanes[episode].step(_unflatten(action, action_space))
                    successor = observation_space.flatten([raw])[0].copy()
                    timeout = timeout or len(logs[episode]) + 1 >= simulator.step_limit
                    logs[episode].append((latest[episode], action, reward, successor, terminal, timeout))
                    latest[episode] = successor
                    if terminal or timeout:
                        del latest[episode]
                        finished += 1
                        progress(stage, finished, episodes)
    columns = [np.array(column) for column in zip(*(row for log in logs for row in log), strict=True)]
    return with_spaces(Transitions(*columns), observation_space, action_space)


def _unflatten(action: Array, space: Space) -> Array | int:
    return action.reshape(space.shape) if isinstance(space, Box) else int(action)
