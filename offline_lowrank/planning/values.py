"""A state-value network, and its first fit to the logged episodes."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.nn.batches import Batches, in_blocks
from offline_lowrank.nn.mlp import MLP
from offline_lowrank.nn.optimisers import Soap
from offline_lowrank.nn.trainer import Trainer

TRACE = 0.95
"""λ of the λ-returns."""

_WIDTH, _RATE, _EXPECTILE = 128, 5e-3, 0.7
_WINDOW = 200
_ROWS_A_ROUND = 20_000
_STEPS_A_ROUND = 30
_PLAIN_SHARE = 0.15  # of the rounds, which use plain returns since V has nothing to say yet


@dataclass(frozen=True)
class ValueSettings:
    name = "values"
    steps: int = 830


@dataclass(frozen=True, eq=False)
class Values:
    """V(s) = `unit` · network(s), in the networks' reward unit, and within what the logged rewards allow."""

    network: MLP
    unit: float
    lowest: float
    highest: float

    def __call__(self, states: Tensor) -> Tensor:
        return (self.network(states)[:, 0] * self.unit).clamp(self.lowest, self.highest)

    def errors(self, states: Tensor, returns: Tensor) -> Tensor:
        """How far each return is above V, in the network's own scale."""
        return returns / self.unit - self.network(states)[:, 0]


def failed_reward(data: Transitions, quantile: float = 0.1) -> float:
    """What a step pays once things have gone wrong. An episode that has ended pays 0."""
    low = float(np.quantile(data.rewards, quantile))
    return min(low, 0) if data.terminals.any() else low


def expectile_loss(errors: Tensor, expectile: float) -> Tensor:
    return (errors.square() * torch.where(errors > 0, expectile, 1 - expectile)).mean()


def lambda_returns(rewards: Tensor, next_values: Tensor, discounts: Tensor, traces: Tensor | float) -> Tensor:
    """Gₜ = rₜ + discountₜ · ((1 − λₜ) V(sₜ₊₁) + λₜ Gₜ₊₁), with λ = 0 at the last step. All are (steps, rollouts)."""
    carried = (discounts * traces).unbind()
    direct = (rewards + discounts * next_values * (1 - traces)).unbind()
    returns = [rewards[-1] + discounts[-1] * next_values[-1]]
    for step in reversed(range(len(rewards) - 1)):
        returns.append(torch.addcmul(direct[step], carried[step], returns[-1]))
    return torch.stack(returns[::-1])


def logged_returns(batches: Batches, values: Values, gamma: float, count: int, trace: float) -> tuple[Array, Tensor]:
    """About `count` rows, in random windows, with their λ-returns. The cost does not grow with the dataset."""
    data, tensor = batches.data, batches.scaling.tensor
    starts = batches.draw(count=max(1, min(count, 2 * len(data)) // _WINDOW))
    rows = (starts + np.arange(_WINDOW)[:, None]) % len(data)
    flat = rows.ravel()
    next_values = in_blocks(lambda part: values(batches.successors(part)), flat)
    goes_on = (data.episode_ids[(rows + 1) % len(data)] == data.episode_ids[rows]) & (rows < len(data) - 1)
    discounts, traces = tensor(gamma * ~data.terminals[rows]), tensor(trace * goes_on)
    return flat, lambda_returns(batches.rewards(rows), next_values.view(rows.shape), discounts, traces).ravel()


def fit_logged_values(batches: Batches, trainer: Trainer, gamma: float, lowest: float, highest: float) -> Values:
    """An upper expectile of the logged λ-returns: the value of the better behaviour in the data."""
    network = batches.network(batches.scaling.state_width, _WIDTH, _WIDTH, 1)
    values = Values(network, 0.5 / (1 - gamma), lowest, highest)
    rounds = math.ceil(trainer.budget(trainer.settings(ValueSettings).steps) / _STEPS_A_ROUND)
    optimiser = Soap(network, _RATE, rounds * _STEPS_A_ROUND)
    for done in range(rounds):
        trace = TRACE if done >= _PLAIN_SHARE * rounds else 1.0
        rows, returns = logged_returns(batches, values, gamma, _ROWS_A_ROUND, trace)

        def loss(rows: Array = rows, returns: Tensor = returns) -> Tensor:
            some = batches.indices(len(rows))
            return expectile_loss(values.errors(batches.states(rows[some]), returns[some]), _EXPECTILE)

        for _ in range(_STEPS_A_ROUND):
            optimiser.descend(loss)
        trainer.progress("Valuing the logged steps", done + 1, rounds)
    return values
