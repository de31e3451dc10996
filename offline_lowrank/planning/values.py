"""A state-value network, and its first fit to the logged episodes."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from offline_lowrank.arrays import Array, blocks
from offline_lowrank.models.network import Network
from offline_lowrank.models.soap import Soap
from offline_lowrank.models.trainer import Trainer, gradients

TRACE = 0.95
"""λ of the λ-returns."""

_STEPS = 1800
_EPOCHS = 3
_WINDOW = 200
_EXPECTILE = 0.7
_STEPS_A_ROUND = 40
_UNBIASED_ROUNDS = 5  # the first rounds use plain returns, since V has nothing to say yet


@dataclass(frozen=True, eq=False)
class Values:
    """V(s) = `unit` · network(s), in the trainer's reward unit, and within what the logged rewards allow."""

    network: Network
    unit: float
    lowest: float
    highest: float

    def __call__(self, states: Tensor) -> Tensor:
        return (self.network(states)[:, 0] * self.unit).clamp(self.lowest, self.highest)

    def errors(self, states: Tensor, returns: Tensor) -> Tensor:
        """How far each return is above V, in the network's own scale."""
        return returns / self.unit - self.network(states)[:, 0]


def expectile_loss(errors: Tensor, expectile: float) -> Tensor:
    return (errors.square() * torch.where(errors > 0, expectile, 1 - expectile)).mean()


def lambda_returns(rewards: Tensor, next_values: Tensor, discounts: Tensor, traces: Tensor | float) -> Tensor:
    """Gₜ = rₜ + discountₜ · ((1 − λₜ) V(sₜ₊₁) + λₜ Gₜ₊₁), with λ = 0 at the last step. All are (steps, lanes)."""
    carried = (discounts * traces).unbind()
    direct = (rewards + discounts * next_values * (1 - traces)).unbind()
    returns = [rewards[-1] + discounts[-1] * next_values[-1]]
    for step in reversed(range(len(rewards) - 1)):
        returns.append(torch.addcmul(direct[step], carried[step], returns[-1]))
    return torch.stack(returns[::-1])


def logged_returns(trainer: Trainer, values: Values, gamma: float, count: int, trace: float) -> tuple[Array, Tensor]:
    """About `count` rows, in random windows, with their λ-returns. The cost does not grow with the dataset."""
    data = trainer.data
    starts = trainer.draw(count=max(1, min(count, 4 * len(data)) // _WINDOW))
    rows = (starts + np.arange(_WINDOW)[:, None]) % len(data)
    flat = rows.ravel()
    next_values = torch.cat([values(trainer.states(data.next_observations[flat[part]])) for part in blocks(len(flat))])
    goes_on = (data.episode_ids[(rows + 1) % len(data)] == data.episode_ids[rows]) & (rows < len(data) - 1)
    discounts, traces = trainer.tensor(gamma * ~data.terminals[rows]), trainer.tensor(trace * goes_on)
    return flat, lambda_returns(trainer.rewards(rows), next_values.view(rows.shape), discounts, traces).ravel()


def fit_logged_values(trainer: Trainer, gamma: float, lowest: float, highest: float) -> Values:
    """An upper expectile of the logged λ-returns: the value of the better behaviour in the data."""
    values = Values(trainer.network(trainer.state_width, 128, 128, 1), 0.5 / (1 - gamma), lowest, highest)
    rounds = _UNBIASED_ROUNDS + trainer.steps(_STEPS, _EPOCHS) // _STEPS_A_ROUND
    optimiser = Soap(values.network, 5e-3, rounds * _STEPS_A_ROUND)
    for done in range(rounds):
        rows, returns = logged_returns(trainer, values, gamma, 40_000, TRACE if done >= _UNBIASED_ROUNDS else 1.0)

        def loss(rows: Array = rows, returns: Tensor = returns) -> Tensor:
            some = trainer.rng.integers(len(rows), size=trainer.batch)
            states = trainer.states(trainer.data.observations[rows[some]])
            return expectile_loss(values.errors(states, returns[some]), _EXPECTILE)

        for _ in range(_STEPS_A_ROUND):
            optimiser.step(gradients(values.network, loss))
        trainer.progress("Valuing the logged steps", done + 1, rounds)
    return values
