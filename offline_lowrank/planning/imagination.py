"""The penalised model as a simulator to plan in."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from offline_lowrank.models.gaussian import NOISE, GaussianModel
from offline_lowrank.models.network import Network
from offline_lowrank.planning.penalty import CAP, Penalty, whitening
from offline_lowrank.planning.values import TRACE, Values, lambda_returns

STEPS = 12
_JUDGED_LANES = 256


class Rollout(NamedTuple):
    """states: (steps, lanes, width); `returns` from each and the chance of being `alive` there: (steps, lanes)."""

    states: Tensor
    returns: Tensor
    alive: Tensor

    def sample(self, rng: np.random.Generator, count: int) -> tuple[Tensor, Tensor]:
        """Some of the states, and the chance of being alive in each."""
        some = rng.integers(self.alive.numel(), size=count)
        return self.states.flatten(0, 1)[some], self.alive.flatten()[some]


class Imagination:
    """The learned transitions under the reward r̂ − b̂, in the trainer's units."""

    def __init__(self, model: GaussianModel, penalty: Penalty, gamma: float) -> None:
        self.model, self.gamma, self.penalty = model, gamma, penalty
        self._whitening = model.trainer.tensor(whitening(penalty.covariance) * model.feature_gain)
        self._lowest = penalty.scale.lowest / model.trainer.reward_unit
        self._range = penalty.scale.range / model.trainer.reward_unit

    def step(self, states: Tensor, actions: Tensor, noise: float) -> tuple[Tensor, Tensor, Tensor]:
        """Successors, penalised rewards and the chances of going on."""
        features, successors, rewards, endings = self.model.step(states, actions, noise)
        if not self.penalty.alpha:
            return successors, rewards, 1 - endings
        widths = torch.linalg.vector_norm(features @ self._whitening, dim=1)
        shares = (self.penalty.alpha * (widths - self.penalty.allowance)).clamp(0, CAP)
        if not self.penalty.proportional:
            return successors, rewards - shares * self._range, 1 - endings
        kept = (-shares).exp()
        return successors, kept * rewards + (1 - kept) * self._lowest, kept * (1 - endings)

    def backups(self, states: Tensor, actions: Tensor, values: Values) -> Tensor:
        """r̂ − b̂ + γ V(ŝ′)."""
        successors, rewards, going_on = self.step(states, actions, noise=0)
        return rewards + self.gamma * going_on * values(successors)

    def roll_out(self, starts: Tensor, choose: Callable[[Tensor], Tensor], values: Values) -> Rollout:
        """Follow `choose` from each start. The returns are differentiable through the model."""
        states, rewards, going_on = [starts], [], []
        for _ in range(STEPS):
            successors, reward, goes_on = self.step(states[-1], choose(states[-1]), NOISE)
            states.append(successors)
            rewards.append(reward)
            going_on.append(goes_on)
        path, goes_on = torch.stack(states), torch.stack(going_on)
        next_values = values(path[1:].flatten(0, 1)).view_as(goes_on)
        returns = lambda_returns(torch.stack(rewards), next_values, self.gamma * goes_on, TRACE)
        alive = torch.cat([torch.ones_like(goes_on[:1]), goes_on[:-1].detach().cumprod(dim=0)])
        return Rollout(path[:-1].detach(), returns, alive)

    def value(self, actor: Network) -> float:
        """The mean penalised return of a continuous actor, over whole rollouts from the logged starts."""
        trainer = self.model.trainer
        states = trainer.states(trainer.data.observations[trainer.draw(trainer.data.episode_starts(), _JUDGED_LANES)])
        total, weights = torch.zeros_like(states[:, 0]), torch.ones_like(states[:, 0])
        for _ in range(min(round(2 / (1 - self.gamma)), int(trainer.data.episode_lengths().max()))):
            states, rewards, going_on = self.step(states, actor(states).clamp(-1, 1), NOISE)
            total, weights = total + weights * rewards, weights * self.gamma * going_on
        return float(total.mean())
