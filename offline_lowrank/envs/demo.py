"""The built-in dataset: a low-rank MDP that the data covers only in part.

Each latent is a region, and emits that region's states. The six actions of a state in town are:

    0-3  ordinary moves, each leading to its own mixture of the four districts of town, which pay differently
    4    a long shot, which the behaviour policy seldom takes: it leads to the casino
    5    a door, which it never takes: a few doors lead to the garden, the others to the cellar

The casino pays less than town, but its rewards are noisy and seldom logged, so the luckiest of them look
good. The garden pays best and the cellar worst, and the data says nothing about either. A learner without
pessimism tries long shots and doors; the optimal policy opens just the right doors, and is not covered.
"""

import numpy as np

from offline_lowrank.data.origin import Origin, References
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.envs.finite import FiniteMDP, KnownTask

NAME = "demo"
_DISTRICTS, _CASINO, _GARDEN, _CELLAR = 4, 4, 5, 6
_REGION_STATES = 12
_LONG_SHOT, _DOOR = 4, 5
_HORIZON, _EPISODES = 40, 1000


def demo_task(seed: int = 0) -> tuple[Transitions, KnownTask]:
    """The dataset and the truth behind it. Seed 0 is the built-in one."""
    rng = np.random.default_rng(seed)
    rank, actions = 7, 6
    region = np.repeat(np.arange(rank), _REGION_STATES)
    town, casino = region < _DISTRICTS, region == _CASINO

    emissions = (region == np.arange(rank)[:, None]) * rng.uniform(0.5, 1.5, len(region))
    emissions /= emissions.sum(axis=1, keepdims=True)
    features = np.zeros((len(region), actions, rank))
    features[..., :_DISTRICTS] = rng.dirichlet(np.full(_DISTRICTS, 0.5), size=(len(region), actions))
    features[town, _LONG_SHOT] = np.eye(rank)[_CASINO]
    features[town, _DOOR] = np.eye(rank)[np.where(np.arange(town.sum()) % 6, _CELLAR, _GARDEN)]
    features[~town] = 0.4 * features[~town] + 0.6 * np.eye(rank)[region[~town], None]

    rewards = np.array([0.2, 0.4, 0.6, 0.8, 0.2, 1.2, 0.0])[region, None] + rng.uniform(
        -0.05, 0.05, (len(region), actions)
    )
    noise = np.where(casino, 0.6, 0.3)
    mdp = FiniteMDP(features, emissions, rewards, town / town.sum(), _HORIZON, noise)

    behaviour = np.full((len(region), actions), 1 / actions)
    behaviour[town] = [*[0.998 / 4] * 4, 0.002, 0]
    data = mdp.sample(behaviour, _EPISODES, rng)
    best = mdp.optimal_policy(1 - 1 / _HORIZON)
    references = References(mdp.value(behaviour), mdp.value(best), "the behaviour and optimal policies", _HORIZON)
    data.origin = Origin(NAME, "built-in", references=references)
    return data, KnownTask(mdp, behaviour)
