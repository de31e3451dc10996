"""One step of policy improvement in the penalised model, for each kind of action."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from offline_lowrank.models.network import Network
from offline_lowrank.models.soap import Clipper, Soap
from offline_lowrank.models.trainer import gradients
from offline_lowrank.planning.imagination import Imagination, Rollout
from offline_lowrank.planning.proposal import centres_and_spreads, supported
from offline_lowrank.planning.values import Values

_MEMORY = 0.97
_STATES_A_STEP = 512

_CONTINUOUS_RATE = 1e-3
_NOISE = 1.0  # of the proposal's mean spread
_LEAST_SPREAD = 0.25  # likewise
_MOST_PULL = 100.0

_DISCRETE_RATE = 3e-3
_TEMPERATURE = 2.0  # in mean rewards


class Leash(NamedTuple):
    """The support term: how far an actor may stray on average, in the proposal's spreads, and the least pull back."""

    radius: float
    least_pull: float


class ContinuousActor:
    """Follows the gradient of the rollouts' returns. The support term pulls it back towards the proposal.

    The pull grows while the actor is on average further from the proposal than the radius, and else shrinks.
    """

    def __init__(self, world: Imagination, proposal: Network, leash: Leash | None, steps: int) -> None:
        self._world, self._proposal, self._trainer = world, proposal, world.model.trainer
        self.network = proposal.copy(self._trainer.action_width)
        self._optimiser = Soap(self.network, _CONTINUOUS_RATE, steps, _MEMORY)
        self._leash, self._pull = leash, leash.least_pull if leash else 0.0
        self._clip = Clipper()
        logged_states = self._trainer.logged(self._trainer.draw(count=4096))[0]
        self._spread = centres_and_spreads(proposal, logged_states)[1].mean(dim=0)

    def choose(self, states: Tensor) -> Tensor:
        centres = self.network(states)
        return torch.addcmul(centres, self._trainer.normal(*centres.shape), self._spread, value=_NOISE).clamp(-1, 1)

    def improve(self, starts: Tensor, values: Values) -> Rollout:
        rollouts = []

        def loss() -> Tensor:
            rollouts.append(self._world.roll_out(starts, self.choose, values))
            return -rollouts[0].returns[0].mean() / len(rollouts[0].returns)

        descent = self._clip(gradients(self.network, loss))
        if self._leash:
            descent = [
                mine + pull for mine, pull in zip(descent, self._pull_back(rollouts[0], self._leash), strict=True)
            ]
        self._optimiser.step(descent)
        return rollouts[0]

    def _pull_back(self, rollout: Rollout, leash: Leash) -> list[Tensor]:
        states, alive = rollout.sample(self._trainer.rng, _STATES_A_STEP)
        centres, spreads = centres_and_spreads(self._proposal, states)
        spreads = spreads.maximum(_LEAST_SPREAD * self._spread)

        def distance() -> Tensor:
            """Squared near the proposal's centre and linear far from it, in units of its spread."""
            offsets = (self.network(states) - centres) / spreads
            return (2 * ((1 + offsets.square()).sqrt() - 1).mean(dim=1) * alive).mean()

        pull = self._pull * math.exp(0.05 * min(1, float(distance()) / leash.radius - 1))
        self._pull = min(max(pull, leash.least_pull), _MOST_PULL)
        return [self._pull * part for part in gradients(self.network, distance)]


class DiscreteActor:
    """Backs up every action through the model, and learns the distribution ∝ proposal · exp(Q / temperature).

    The proposal is the support term: actions that it all but rules out are never chosen.
    """

    def __init__(self, world: Imagination, proposal: Network, leash: Leash | None, steps: int) -> None:
        self._world, self._proposal, self._support, self._trainer = world, proposal, bool(leash), world.model.trainer
        self.network = proposal.copy()
        self._optimiser = Soap(self.network, _DISCRETE_RATE, steps, _MEMORY)
        self._one_hot = torch.eye(self._trainer.action_width, device=self._trainer.device)

    def choose(self, states: Tensor) -> Tensor:
        logits = self.network(states)
        return self._one_hot[(logits + self._trainer.tensor(self._trainer.rng.gumbel(size=logits.shape))).argmax(dim=1)]

    def improve(self, starts: Tensor, values: Values) -> Rollout:
        rollout = self._world.roll_out(starts, self.choose, values)
        count = len(self._one_hot)
        states, alive = rollout.sample(self._trainer.rng, min(_STATES_A_STEP, 16 * _STATES_A_STEP // count))
        pairs = states.repeat_interleave(count, dim=0), self._one_hot.repeat(len(states), 1)
        logits = self._world.backups(*pairs, values).view(-1, count) / _TEMPERATURE
        if self._support:
            prior = self._proposal(states)
            logits = torch.where(supported(prior), logits + prior, -math.inf)
        targets = logits.softmax(dim=1)

        def loss() -> Tensor:
            return (torch.nn.functional.cross_entropy(self.network(states), targets, reduction="none") * alive).mean()

        self._optimiser.step(gradients(self.network, loss))
        return rollout
