"""TD3+BC (Fujimoto and Gu, arXiv 2106.06860)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from offline_lowrank.algorithms.baseline import Baseline, Minibatch, Update, critic_loss, smoothed
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.nn.batches import Batches
from offline_lowrank.nn.relu import Adam, Critics, Target, perceptron
from offline_lowrank.settings import Weight


@dataclass(frozen=True)
class TD3BC(Baseline):
    """TD3, whose actor also pays for its squared distance from the logged action."""

    name = "td3-bc"
    alpha: Weight = 2.5
    target_noise: Weight = 0.2
    noise_clip: Weight = 0.5
    actor_period: int = 2
    reward_offset: Weight = 0.0

    def reward_map(self, data: Transitions) -> tuple[float, float]:
        return 1.0, self.reward_offset

    def networks(self, batches: Batches) -> tuple[nn.Sequential, Update]:
        states, actions, hidden = batches.scaling.state_width, batches.scaling.action_width, (self.width, self.width)
        actor = perceptron(batches, states, *hidden, actions)
        critics = Critics(perceptron(batches, states + actions, *hidden, 1) for _ in range(2))
        target_actor, target_critics = Target(actor, self.target_rate), Target(critics, self.target_rate)
        actor_adam, critic_adam = (Adam(self.learning_rate, *each.parameters()) for each in (actor, critics))

        def update(batch: Minibatch, step: int, done: float) -> dict[str, Tensor]:
            noise = batches.normal(*batch.actions.shape)
            following = smoothed(target_actor(batch.successors).tanh(), noise, self.target_noise, self.noise_clip)
            backups = batch.rewards + batch.discounts * target_critics(batch.successors, following).amin(dim=0)
            losses = {"critic": critic_loss(critics(batch.states, batch.actions), backups)}
            critic_adam.descend(losses["critic"])
            if step % self.actor_period == 0:
                chosen = actor(batch.states).tanh()
                values = critics[0](torch.cat([batch.states, chosen], dim=1))[:, 0]
                losses["actor"] = actor_loss(values, chosen, batch.actions, self.alpha)
                actor_adam.descend(losses["actor"])
                target_actor.follow()
                target_critics.follow()
            return losses

        return actor, update


def actor_loss(values: Tensor, chosen: Tensor, logged: Tensor, alpha: float) -> Tensor:
    """mean (π(s) − a)² − λ mean Q, with λ = α / mean |Q| held constant. values: (rows,); actions: (rows, width)."""
    return (chosen - logged).square().mean() - alpha * values.mean() / values.detach().abs().mean()
