"""What a plan does with endings and with logged habits."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from tasks import LIGHT

from offline_lowrank import Transitions, collect, run
from offline_lowrank.algorithms.rep_lcb import RepLCB
from offline_lowrank.api.config import configure
from offline_lowrank.data.history import steps_left
from offline_lowrank.envs.known import block_mdp


def test_steps_left_stop_at_an_episode_s_end_and_at_a_gap():
    seen = np.arange(7.0)
    data = Transitions(seen, seen, seen, seen + 1, episode_ids=[0, 0, 1, 1, 1, 1, 1], next_known=[1, 1, 1, 1, 0, 1, 1])
    assert steps_left(data).tolist() == [2, 1, 2, 1, 0, 2, 1]


def test_the_penalty_does_not_pay_for_ending_an_episode():
    """Every step pays, and one state of eight ends the episode. The log is small, so the penalty is large."""
    final = np.arange(8) < 1
    mdp = replace(block_mdp(8, 3, 10, 1), reward_noise=np.full(8, 0.5), final=final, start=~final / 7)
    data = mdp.sample(mdp.uniform_policy(), 100, np.random.default_rng(1))
    policy = RepLCB().fit(data, 0.99, configure("tabular")).policy
    assert mdp.value(np.eye(mdp.rewards.shape[1])[policy(np.arange(8))]) > 0.8 * mdp.value(mdp.best_policy())


class Corridor(gym.Env):
    """Each step costs 1 until the far end. Moving gains little, and the log mostly waits."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(0, 0.1, 1).astype(np.float32)
        return self.place, {}

    def step(self, action):
        self.place = self.place + np.float32(0.05 * action)
        return self.place.clip(0, 1), -1.0, bool(self.place[0] > 0.9), False, {}


gym.register("Corridor-v0", Corridor, max_episode_steps=400)


@pytest.mark.slow
def test_a_small_sure_gain_overcomes_a_logged_habit():
    data = collect("Corridor-v0", [lambda seen: np.zeros(len(seen), int)], epsilon=0.2, episodes=150)
    assert run(data, model="gaussian", settings=LIGHT, episodes=5).summary["mean_return"] >= -19
