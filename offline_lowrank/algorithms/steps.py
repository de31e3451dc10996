"""Which fit and which planner serve each model class. Finite classes never import torch, which is slow to load."""

from typing import TYPE_CHECKING

from offline_lowrank.algorithms.config import EFFORTS, Config
from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.finite import FiniteModel
from offline_lowrank.models.protocol import Model
from offline_lowrank.models.selection import Selection, select_finite
from offline_lowrank.planning.exact import plan_exact
from offline_lowrank.planning.penalty import Penalty
from offline_lowrank.policies.learned import LearnedPolicy, TablePolicy
from offline_lowrank.progress import Progress

if TYPE_CHECKING:
    from offline_lowrank.models.trainer import Trainer


def new_trainer(data: Transitions, config: Config, progress: Progress) -> "Trainer":
    from offline_lowrank.models.trainer import Trainer

    return Trainer(data, config.seed, EFFORTS[config.effort], config.device, progress)


def fit_model(
    data: Transitions, held_out: Array, config: Config, trainer: "Trainer | None", progress: Progress
) -> Selection:
    """The finite classes have no trainer."""
    if trainer is None:
        return select_finite(data, held_out, config.model, progress)
    from offline_lowrank.models.neural_selection import select_neural

    return select_neural(trainer, held_out, config.model, train_features=config.algorithm != "rep-lcb-untrained")


def plan(model: Model, penalty: Penalty, data: Transitions, gamma: float) -> LearnedPolicy:
    if isinstance(model, FiniteModel):
        return TablePolicy(data.observation_space, data.action_space, plan_exact(model, penalty, gamma))
    from offline_lowrank.models.gaussian import GaussianModel
    from offline_lowrank.models.mixture import MixtureModel
    from offline_lowrank.planning.improvement import plan_gaussian
    from offline_lowrank.planning.mixture import plan_mixture

    if isinstance(model, MixtureModel):
        return model.trainer.policy(plan_mixture(model, penalty, gamma))
    assert isinstance(model, GaussianModel)
    return model.trainer.policy(plan_gaussian(model, penalty, gamma))
