"""From an algorithm's name to its learner."""

import time

import numpy as np

from offline_lowrank.algorithms.config import Config
from offline_lowrank.algorithms.rep_lcb import Fit, rep_lcb
from offline_lowrank.algorithms.steps import fit_model, new_trainer
from offline_lowrank.arrays import Array
from offline_lowrank.data.episodes import best_tenth
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.moments import feature_moment
from offline_lowrank.policies.learned import LearnedPolicy
from offline_lowrank.progress import Progress


def learn(data: Transitions, held_out: Array, config: Config, progress: Progress) -> tuple[Fit, float]:
    """The fit, and the seconds its policy took. A baseline's representation serves coverage alone, and is not timed."""
    started = time.perf_counter()
    if config.algorithm.startswith("rep-lcb"):
        return rep_lcb(data, held_out, config, progress), time.perf_counter() - started
    policy = _baseline(data, config, progress)
    seconds = time.perf_counter() - started
    selection = fit_model(data, held_out, config, progress)
    return Fit(policy, selection, feature_moment(selection.model, data.observations, data.actions), None), seconds


def _baseline(data: Transitions, config: Config, progress: Progress) -> LearnedPolicy:
    from offline_lowrank.algorithms.baselines import clone_episodes, iql

    trainer = new_trainer(data, config, progress)
    if config.algorithm == "iql":
        return trainer.policy(iql(trainer, config.gamma))
    episodes = best_tenth(data) if config.algorithm == "bc-top10" else np.arange(data.episodes)
    return trainer.policy(clone_episodes(trainer, episodes))
