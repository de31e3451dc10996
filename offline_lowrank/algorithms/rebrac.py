"""ReBRAC (Tarasov, Kurenkov, Nikulin and Kolesnikov, arXiv 2305.09836)."""

from dataclasses import dataclass

from torch import Tensor, nn

from offline_lowrank.algorithms.baseline import Baseline, Minibatch, Update, critic_loss, smoothed, unstandardised
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.nn.batches import Batches
from offline_lowrank.nn.relu import Adam, Critics, Target, perceptron
from offline_lowrank.nn.scaling import Scaling
from offline_lowrank.settings import Share, Weight

_SATURATED = 4.0  # tanh is then within 0.001 of its bound


@dataclass(frozen=True)
class ReBRAC(Baseline):
    """TD3+BC with deeper networks, layer norm in the critics, and a second penalty inside the backup.

    The paper tunes the two penalties for each dataset. These are hopper-medium's.
    """

    name = "rebrac"
    actor_penalty: Weight = 0.01
    critic_penalty: Weight = 0.01
    saturation_penalty: Weight = 0.01  # not in the paper
    target_noise: Weight = 0.2
    noise_clip: Weight = 0.5
    actor_period: int = 2
    reward_scale: float = 1.0
    standardise: Share = 0.0  # any other number than 0 standardises the states
    batch_size: int = 1024
    learning_rate: float = 1e-3
    critic_learning_rate: float = 1e-3

    def scaling(self, standard: Scaling) -> Scaling:
        return standard if self.standardise else unstandardised(standard)

    def reward_map(self, data: Transitions) -> tuple[float, float]:
        return self.reward_scale, 0.0

    def networks(self, batches: Batches) -> tuple[nn.Sequential, Update]:
        states, actions, hidden = batches.scaling.state_width, batches.scaling.action_width, [self.width] * 3
        actor = perceptron(batches, states, *hidden, actions, last_bound=1e-3)
        critics = Critics(
            perceptron(batches, states + actions, *hidden, 1, layer_norm=True, last_bound=3e-3) for _ in range(2)
        )
        target_actor, target_critics = Target(actor, self.target_rate), Target(critics, self.target_rate)
        actor_adam = Adam(self.learning_rate, *actor.parameters())
        critic_adam = Adam(self.critic_learning_rate, *critics.parameters())

        def update(batch: Minibatch, step: int, done: float) -> dict[str, Tensor]:
            noise = batches.normal(*batch.actions.shape)
            following = smoothed(target_actor(batch.successors).tanh(), noise, self.target_noise, self.noise_clip)
            future = target_critics(batch.successors, following).amin(dim=0)
            backups = penalised_backups(batch, future, following, self.critic_penalty)
            losses = {"critic": critic_loss(critics(batch.states, batch.actions), backups)}
            critic_adam.descend(losses["critic"])
            if step % self.actor_period == 0:
                chosen = (outputs := actor(batch.states)).tanh()
                values = critics(batch.states, chosen).amin(dim=0)
                losses["actor"] = actor_loss(values, chosen, batch.actions, self.actor_penalty)
                actor_adam.descend(losses["actor"] + self.saturation_penalty * saturation(outputs))
                target_actor.follow()
                target_critics.follow()
            return losses

        return actor, update


def penalised_backups(batch: Minibatch, future: Tensor, following: Tensor, penalty: float) -> Tensor:
    """r + γ (Q(s′, a′) − β₂ ‖a′ − â′‖²), for the target actions a′ that are `following` and the logged ones â′."""
    distances = (following - batch.next_actions).square().sum(dim=1) * batch.next_action_known
    return batch.rewards + batch.discounts * (future - penalty * distances)


def actor_loss(values: Tensor, chosen: Tensor, logged: Tensor, penalty: float) -> Tensor:
    """β₁ mean ‖π(s) − a‖² − mean Q / mean |Q|, with the divisor held constant. values: (rows,)."""
    return penalty * (chosen - logged).square().sum(dim=1).mean() - values.mean() / values.detach().abs().mean()


def saturation(outputs: Tensor) -> Tensor:
    """How far outputs lie where tanh is flat. An actor whose first steps take them all there would never return."""
    return (outputs.abs() - _SATURATED).relu().square().mean()
