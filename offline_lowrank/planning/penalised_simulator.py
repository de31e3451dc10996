"""The learned simulator under the reward r̂ − b̂."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

from offline_lowrank.models.protocol import whitening
from offline_lowrank.models.simulator import PLANNERS, LearnedSimulator, Step
from offline_lowrank.nn.batches import Batches
from offline_lowrank.planning.penalty import CAP, Penalty
from offline_lowrank.planning.values import TRACE, Values, lambda_returns

ROLLOUT_STEPS = 12
_SMALL_ERROR = 0.05  # of the deviation of a step


class Rollouts(NamedTuple):
    """states: (steps, rollouts, width). `returns` from each, and the chance to be `alive`: (steps, rollouts)."""

    states: Tensor
    returns: Tensor
    alive: Tensor

    def sample(self, batches: Batches, count: int) -> tuple[Tensor, Tensor]:
        """Some of the states, and the chance of being alive in each."""
        some = batches.indices(self.alive.numel(), count)
        return self.states.flatten(0, 1)[some], self.alive.flatten()[some]


class PenalisedSimulator:
    """In the networks' units, and in the members that are for planning.

    With a `constant` reward for each step that goes on, only terminations and the penalty tell policies apart.
    """

    def __init__(
        self, simulator: LearnedSimulator, penalty: Penalty, gamma: float, constant: float | None = None
    ) -> None:
        self.simulator, self._penalty, self.gamma, self._constant = simulator, penalty, gamma, constant
        self._whitening = simulator.scaling.tensor(whitening(penalty.covariance) * simulator.feature_gain)
        self._lowest = penalty.scale.lowest / simulator.scaling.reward_unit
        self._range = penalty.scale.range / simulator.scaling.reward_unit
        # The best-paid states may be the least certain, and yet certain enough. A charge there would cost reward.
        self._free = max(1, _SMALL_ERROR / (simulator.disagreement or 1))

    def penalised(self, step: Step) -> tuple[Tensor, Tensor]:
        """A step's rewards, and its chances of going on."""
        penalty, rewards, going_on = self._penalty, step.rewards, 1 - step.terminations
        if self._constant is not None:
            rewards = self._constant + step.terminations * (rewards - self._constant)
        if not penalty.alpha:
            return rewards, going_on
        if not penalty.proportional:
            shares = (penalty.alpha * (step.features @ self._whitening).norm(dim=1)).clamp(max=CAP)
            return rewards + shares * (self._range if penalty.optimistic else -self._range), going_on
        kept = (penalty.alpha * penalty.allowance * (self._free - step.uncertainty)).clamp(-CAP, 0).exp()
        return kept * rewards + (1 - kept) * self._lowest, kept * going_on

    def backups(self, states: Tensor, actions: Tensor, values: Values, noise: Tensor) -> Tensor:
        """r̂ − b̂ + γ V(ŝ′)."""
        rewards, going_on = self.penalised(step := self.simulator.step(states, actions, PLANNERS, noise))
        return rewards + self.gamma * going_on * values(step.successors)

    def roll_out(
        self, starts: Tensor, choose: Callable[[Tensor], Tensor], values: Values, batches: Batches
    ) -> Rollouts:
        """Follow `choose` from each start. The returns are differentiable through the simulator."""
        simulator = self.simulator
        rollout = simulator.roll_out(starts, choose, PLANNERS, lambda: simulator.chance(batches.rng, len(starts)))
        steps = Step(*map(torch.cat, zip(*islice(rollout, ROLLOUT_STEPS), strict=True)))
        rewards, going_on, next_values = (
            part.view(ROLLOUT_STEPS, -1) for part in (*self.penalised(steps), values(steps.successors))
        )
        returns = lambda_returns(rewards, next_values, self.gamma * going_on, TRACE)
        alive = torch.cat([torch.ones_like(going_on[:1]), going_on[:-1].detach().cumprod(dim=0)])
        return Rollouts(steps.states.detach().unflatten(0, alive.shape), returns, alive)
