"""Behaviour cloning, of all the episodes or of the best ones."""

from functools import partial

import numpy as np

from offline_lowrank.algorithms.protocol import Config, Fit, Learner
from offline_lowrank.arrays import Array
from offline_lowrank.data.episodes import best_tenth
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.nn.batches import Batches
from offline_lowrank.nn.reporting import ReportingTrainer
from offline_lowrank.planning.cloning import clone
from offline_lowrank.policies.learned import actor_policy


class BehaviourCloning(Learner):
    name = "bc"

    def episodes(self, data: Transitions) -> Array:
        return np.arange(data.episodes)

    def fit(self, data: Transitions, gamma: float, config: Config) -> Fit:
        report, batches = config.report.start(), Batches(data, config)
        rows = np.flatnonzero(np.isin(data.episode_ids, self.episodes(data)))
        policy = partial(actor_policy, scaling=batches.scaling, data=data)
        return Fit(policy(clone(batches, ReportingTrainer(data, config, report, policy), rows)))


class BestTenthCloning(BehaviourCloning):
    name = "bc-top10"

    def episodes(self, data: Transitions) -> Array:
        return best_tenth(data)
