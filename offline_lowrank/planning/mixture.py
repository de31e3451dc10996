"""Planning in the `latent` class over vector observations: value iteration on d numbers."""

import numpy as np
import torch
from torch import Tensor

from offline_lowrank.models.mixture import MixtureModel
from offline_lowrank.models.network import Network
from offline_lowrank.planning.penalty import Penalty, whitening
from offline_lowrank.planning.proposal import clone, supported

_TABLE_ENTRIES = 8_000_000
_MAX_SWEEPS = 2000


def plan_mixture(model: MixtureModel, penalty: Penalty, gamma: float) -> Network:
    """Solve w = E_μ̂[max over a of r̂ − b̂ + γ φ̂·w], then fit an actor to the greedy actions at logged states.

    Each latent's mean is taken over logged successors, weighted by their posterior share of that latent.
    """
    trainer, data = model.trainer, model.trainer.data
    behaviour = clone(trainer) if penalty.support else None
    whitener = trainer.tensor(whitening(penalty.covariance))

    def one_step(states: Tensor) -> tuple[Tensor, Tensor]:
        """Penalised rewards (rows, actions), and the discounted features that multiply w."""
        features, rewards, going_on = model.predict_all(states)
        widths = (features @ whitener).norm(dim=2).cpu().numpy()
        rewards = rewards - trainer.tensor(penalty.of_width(widths) / trainer.reward_unit)
        if behaviour:
            rewards = rewards.masked_fill(~supported(behaviour(states)), -torch.inf)
        return rewards, gamma * going_on[..., None] * features

    rows = np.flatnonzero(data.next_known & ~data.terminals)
    rows = trainer.at_most(rows, _TABLE_ENTRIES // (model.rank * trainer.action_width))
    latent_values = trainer.tensor(np.zeros(model.rank))
    if len(rows):
        successors = trainer.states(data.next_observations[rows])
        posterior = (model.predict(*trainer.logged(rows))[0] + model.log_emissions(successors)).softmax(dim=1) + 1e-12
        posterior /= posterior.sum(dim=0)
        rewards, features = one_step(successors)
        floor = penalty.scale.lowest / trainer.reward_unit
        for _ in range(_MAX_SWEEPS):
            previous = latent_values
            latent_values = (rewards + features @ previous).amax(dim=1).clamp(min=floor) @ posterior
            if (latent_values - previous).abs().max() <= 1e-5 * latent_values.abs().max():
                break

    actor = trainer.network(trainer.state_width, 128, 128, trainer.action_width)

    def loss() -> Tensor:
        states = trainer.states(data.observations[trainer.draw()])
        rewards, features = one_step(states)
        return torch.nn.functional.cross_entropy(actor(states), (rewards + features @ latent_values).argmax(dim=1))

    trainer.minimise("Planning", actor, loss, trainer.steps(1000, epochs=4))
    return actor
