"""Implicit Q-learning (Kostrikov, Nair and Levine, arXiv 2110.06169)."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from offline_lowrank.algorithms.baseline import Baseline, Minibatch, Update, critic_loss
from offline_lowrank.algorithms.protocol import Config
from offline_lowrank.data.episodes import scored_episodes
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.nn.batches import Batches
from offline_lowrank.nn.relu import Adam, Critics, Target, perceptron
from offline_lowrank.planning.values import expectile_loss
from offline_lowrank.settings import Share, Weight
from offline_lowrank.spaces.protocol import Codec

_LOG_STDS = (-5.0, 2.0)
_EPISODE_STEPS = 1000  # of the locomotion tasks, for which the range of returns was published
_SHORT_EPISODE = 100  # below this, that range would make rewards too large to fit


@dataclass(frozen=True)
class IQL(Baseline):
    """V is an upper expectile of Q over logged actions, and Q backs V up along logged steps.

    The actor clones the logged actions with the weights exp(β (Q − V)). The settings are those for locomotion.
    """

    name = "iql"
    needs_continuous_actions = False
    expectile: Share = 0.7
    inverse_temperature: Weight = 3.0
    min_weight: Weight = 0.0
    max_weight: float = 100.0
    return_range: Weight = 1000.0
    reward_offset: Weight = 0.0
    dropout: Share = 0.0

    def check(self, data: Transitions, config: Config) -> None:
        super().check(data, config)
        if self.dropout == 1:
            raise InputError("iql.dropout must be below 1.")

    def reward_map(self, data: Transitions) -> tuple[float, float]:
        returns = data.returns()[scored_episodes(data)]
        longest = data.episode_lengths().max()
        wanted = self.return_range * (longest / _EPISODE_STEPS if longest < _SHORT_EPISODE else 1)
        differ = np.ptp(returns) > 1e-9 * np.abs(returns).max()
        return float(wanted / np.ptp(returns)) if wanted and differ else 1.0, self.reward_offset

    def networks(self, batches: Batches) -> tuple[nn.Sequential, Update]:
        scaling, hidden, rate = batches.scaling, (self.width, self.width), self.learning_rate
        states, actions = scaling.state_width, scaling.action_width
        actor = perceptron(batches, states, *hidden, actions, dropout=self.dropout)
        log_stds = scaling.tensor(np.zeros(actions)).requires_grad_()
        value = perceptron(batches, states, *hidden, 1)
        critics = Critics(perceptron(batches, states + actions, *hidden, 1) for _ in range(2))
        target = Target(critics, self.target_rate)
        value_adam, critic_adam = Adam(rate, *value.parameters()), Adam(rate, *critics.parameters())
        actor_adam = Adam(rate, *actor.parameters(), log_stds)

        def update(batch: Minibatch, step: int, done: float) -> dict[str, Tensor]:
            with torch.no_grad():
                backups = batch.rewards + batch.discounts * value(batch.successors)[:, 0]
            advantages = target(batch.states, batch.actions).amin(dim=0) - value(batch.states)[:, 0]
            likelihoods = log_likelihoods(actor(batch.states), log_stds, batch.actions, scaling.codec)
            weights = (self.inverse_temperature * advantages.detach()).exp().clamp(self.min_weight, self.max_weight)
            losses = {
                "value": expectile_loss(advantages, self.expectile),
                "critic": critic_loss(critics(batch.states, batch.actions), backups),
                "actor": -(weights * likelihoods).mean(),
            }
            value_adam.descend(losses["value"])
            critic_adam.descend(losses["critic"])
            actor_adam.descend(losses["actor"], rate_share=(1 + math.cos(math.pi * done)) / 2)
            target.follow()
            return losses

        return actor, update


def log_likelihoods(outputs: Tensor, log_stds: Tensor, actions: Tensor, codec: Codec) -> Tensor:
    """ln π(a|s): Gaussian about tanh(outputs) for continuous parts, and softmax(outputs) for discrete ones.

    outputs, actions: (rows, width); log_stds: (width,) -> (rows,).
    """
    log_stds = log_stds.clamp(*_LOG_STDS)
    terms = [
        outputs[:, at].log_softmax(dim=1) * actions[:, at]
        if head == "categorical"
        else -(((actions[:, at] - outputs[:, at].tanh()) / log_stds[at].exp()).square() + math.log(2 * math.pi)) / 2
        - log_stds[at]
        for at, head in codec.factors()
    ]
    return torch.cat(terms, dim=1).sum(dim=1)
