"""One step of policy improvement in the penalised model, and the actor for continuous actions."""

import math
from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

from offline_lowrank.nn.batches import Batches
from offline_lowrank.nn.heads import locations_and_scales
from offline_lowrank.nn.mlp import MLP
from offline_lowrank.nn.optimisers import Clipper, Soap
from offline_lowrank.planning.penalised_simulator import PenalisedSimulator, Rollouts
from offline_lowrank.planning.values import Values

_MEMORY = 0.97
_STATES_A_STEP = 512
_RATE, _MOST_RATE = 1e-3, 6e-3
_NEAR, _STEPS = 0.1, 300  # the weight and the steps that `_RATE` is for
_MOST_NOISE = 0.1  # of half the actions' range
_BESIDE = 0.1  # in standard deviations of a state
_RADIUS = 0.5  # in the clone's scales, at a weight of 1
_MULTIPLIER_RATE, _MOST_MULTIPLIER = 0.05, 100.0


class Actor(ABC):
    """It begins as a copy of `start`. The support term holds it near the `clone` with a `weight`, which may be 0."""

    def __init__(
        self,
        simulator: PenalisedSimulator,
        batches: Batches,
        clone: MLP,
        start: MLP,
        weight: float,
        steps: int,
    ) -> None:
        self._simulator, self._batches, self._clone, self._weight = simulator, batches, clone, weight
        self.network, self._steps = start.copy(batches.scaling.action_width), steps

    def _soap(self, rate: float, repeats: int = 1) -> Soap:
        return Soap(self.network, rate, repeats * self._steps, _MEMORY)

    @abstractmethod
    def choose(self, states: Tensor) -> Tensor:
        """Encoded actions, with exploration."""

    @abstractmethod
    def improve(self, starts: Tensor, values: Values) -> Rollouts: ...


class ContinuousActor(Actor):
    """Follows the gradient of the rollouts' returns, plus a multiplier times that of its distance from the clone.

    The multiplier grows while the actor is on average further from the clone than the radius, and else shrinks.
    """

    _columns: Any = slice(None)  # the continuous ones

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._multiplier, self._clip = self._weight, Clipper()
        # The further an actor may go, and the fewer steps it has to get there, the longer they are.
        rate = _RATE * math.sqrt(_NEAR / min(self._weight or _NEAR / 100, _NEAR) * max(_STEPS / self._steps, 1))
        self._optimiser = self._soap(min(rate, _MOST_RATE))
        logged = self._batches.states(self._batches.draw(count=4096))
        self._scale = locations_and_scales(self._clone(logged))[1].mean(dim=0)

    def choose(self, states: Tensor) -> Tensor:
        noise = self._batches.normal(len(states), len(self._scale))
        return torch.addcmul(self.network(states), noise, self._scale.clamp(max=_MOST_NOISE)).clamp(-1, 1)

    def improve(self, starts: Tensor, values: Values) -> Rollouts:
        rollouts = []

        def loss() -> Tensor:
            rollouts.append(self._simulator.roll_out(starts, self.choose, values, self._batches))
            return -rollouts[0].returns[0].mean() / len(rollouts[0].returns)

        gradients = self._clip(self._optimiser.gradients(loss))
        if self._weight:
            further = self._constraint_gradients(rollouts[0])
            gradients = [own + each for own, each in zip(gradients, further, strict=True)]
        self._optimiser.step(gradients)
        return rollouts[0]

    def _constraint_gradients(self, rollouts: Rollouts) -> list[Tensor]:
        states, alive = rollouts.sample(self._batches, _STATES_A_STEP)
        # Beside the rollouts nothing else holds the actor, and real episodes do go there.
        states = states + _BESIDE * self._batches.normal(*states.shape) * self._batches.normal(len(states), 1)
        locations, distances = locations_and_scales(self._clone(states))[0], []

        def distance() -> Tensor:
            """Squared near the clone's location and linear far from it, in units of its scale."""
            offsets = ((self.network(states) - locations) / self._scale)[:, self._columns]
            distances.append((2 * ((1 + offsets.square()).sqrt() - 1).mean(dim=1) * alive).mean())
            return distances[0]

        gradients = self._optimiser.gradients(distance)
        growth = math.exp(_MULTIPLIER_RATE * min(1, distances[0].item() * math.sqrt(self._weight) / _RADIUS - 1))
        self._multiplier = min(max(self._multiplier * growth, self._weight), _MOST_MULTIPLIER)
        return [self._multiplier * part for part in gradients]
