"""Small tasks whose best policy is known, and files that hold them."""

from contextlib import contextmanager

import gymnasium as gym
import h5py
import numpy as np

from offline_lowrank import Transitions

KEYS = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")

NO_SEARCH = {"coverage": {"frontier_effort": 0}}
"""Settings for a run whose frontier is not the point. Assessing its policies can take longer than the fit."""

BRIEF = {"gaussian": {"steps": 100, "ranks": [16]}, "cloning": {"steps": 100}, "values": {"steps": 100}}
BRIEF |= {"actor-critic": {"rounds": 12}} | NO_SEARCH
"""Settings for a fit whose quality is not the point."""

LIGHT = {"gaussian": {"steps": 1200, "ranks": [32]}, "cloning": {"steps": 400}, "values": {"steps": 300}}
LIGHT |= {"actor-critic": {"rounds": 100}} | NO_SEARCH
"""Settings that are enough for a task of one or two dimensions."""

HALF_SIZE = {"gaussian": {"ranks": [32]}, "actor-critic": {"rounds": 200}} | NO_SEARCH
"""Settings that are enough for a task of several dimensions, in about half the default time."""


def write_d4rl(path, **columns):
    with h5py.File(path, "w") as file:
        for key, values in columns.items():
            file[key] = values
    return path


def columns_of(data, without=()):
    return {key: getattr(data, key) for key in KEYS if key not in without}


@contextmanager
def torch_threads(count):
    import torch  # the commands that tests start import this file for its environments

    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Slider(gym.Env):
    """A point on a line, paid for being near 0. Only the next step's reward shows what an action was worth."""

    observation_space = gym.spaces.Box(-3, 3, (1,))

    def __init__(self, discrete=False):
        self.discrete = discrete
        self.action_space = gym.spaces.Discrete(3) if discrete else gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.position, {}

    def step(self, action):
        reward = 1 - abs(float(self.position[0]))
        self.position = (self.position + 0.2 * (action - 1 if self.discrete else action)).clip(-3, 3).astype(np.float32)
        return self.position, reward, False, False, {}


gym.register("Slider-v0", Slider, max_episode_steps=20)
gym.register("DiscreteSlider-v0", Slider, max_episode_steps=20, kwargs={"discrete": True})

SLIDER_BEST = 20 - 1.5
"""At full speed from a uniform start, the distances left sum to 0.5 + 0.32 + 0.18 + 0.08 + 0.02, under 1.5."""


def logged(env_id, episodes, policy=None, seed=0):
    """Episodes of `policy(observation, rng)`, or of uniform actions."""
    env, rows, rng = gym.make(env_id), [], np.random.default_rng(seed)
    env.action_space.seed(seed)
    for episode in range(episodes):
        observation, over = env.reset(seed=1000 * seed + episode)[0], False
        while not over:
            action = policy(observation, rng) if policy else env.action_space.sample()
            successor, reward, terminal, timeout, _ = env.step(action)
            rows.append((observation, action, reward, successor, terminal, timeout))
            observation, over = successor, terminal or timeout
    return Transitions(*map(np.array, zip(*rows, strict=True)))
