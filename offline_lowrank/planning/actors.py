"""One step of policy improvement in the penalised model, for each output head."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from offline_lowrank.nn.heads import locations_and_scales
from offline_lowrank.nn.mlp import MLP
from offline_lowrank.nn.soap import Clipper, Soap
from offline_lowrank.planning.cloning import CloningSettings, supported
from offline_lowrank.planning.penalised_model import PenalisedModel, Rollouts
from offline_lowrank.planning.values import Values
from offline_lowrank.settings import Settings, Share, Weight

_MEMORY = 0.97
_STATES_A_STEP = 512


@dataclass(frozen=True)
class ActorSettings:
    name = "actor"
    continuous_learning_rate: float = 1e-3
    exploration_noise: Weight = 1.0  # of the proposal's mean scale
    least_scale: Weight = 0.25  # likewise
    multiplier_rate: Weight = 0.05
    max_multiplier: float = 100.0
    discrete_learning_rate: float = 3e-3
    short_share: Share = 0.1  # of the rows that terminate, from which episodes count as short
    short_temperature: float = 0.05
    temperature: float = 2.0  # in mean rewards


class Constraint(NamedTuple):
    """The support term: a bound on the actor's mean distance from the proposal, and its least Lagrange multiplier.

    Discrete choices are held to the proposal by a share of the usual temperature.
    """

    radius: float
    least_multiplier: float
    temperature_share: float = 1.0


class Actor(ABC):
    network: MLP

    has_radius: ClassVar[bool] = False
    """Whether a constraint's radius and multiplier are all that holds it to the proposal."""

    def __init__(
        self,
        model: PenalisedModel,
        proposal: MLP,
        start: MLP,
        constraint: Constraint | None,
        steps: int,
        settings: Settings,
    ) -> None:
        self._model, self._batches, self._proposal, self._constraint = model, model.batches, proposal, constraint
        self._settings, self._cloning = settings(ActorSettings), settings(CloningSettings)
        self.network = start.copy(model.batches.scaling.action_width)
        self._steps = steps
        if self._batches.data.terminals.mean() >= self._settings.short_share:  # errors have few steps to compound in
            self._settings = replace(self._settings, temperature=self._settings.short_temperature)

    def _soap(self, rate: float) -> Soap:
        return Soap(self.network, rate, self._steps, _MEMORY)

    @abstractmethod
    def choose(self, states: Tensor) -> Tensor:
        """Encoded actions, with exploration."""

    def act(self, states: Tensor) -> Tensor:
        """Encoded actions, without exploration."""
        return self.network(states).clamp(-1, 1)

    @abstractmethod
    def improve(self, starts: Tensor, values: Values) -> Rollouts: ...


class ContinuousActor(Actor):
    """Follows the gradient of the rollouts' returns, plus a multiplier times that of its distance from the proposal.

    The multiplier grows while the actor is on average further from the proposal than the radius, and else shrinks.
    """

    has_radius = True
    _columns: Any = slice(None)  # the continuous ones

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._multiplier, self._clip = self._constraint.least_multiplier if self._constraint else 0.0, Clipper()
        self._optimiser = self._soap(self._settings.continuous_learning_rate)
        logged = self._batches.states(self._batches.draw(count=4096))
        self._scale = locations_and_scales(self._proposal(logged))[1].mean(dim=0)

    def choose(self, states: Tensor) -> Tensor:
        noise = self._batches.normal(len(states), len(self._scale))
        return torch.addcmul(self.network(states), noise, self._scale, value=self._settings.exploration_noise).clamp(
            -1, 1
        )

    def improve(self, starts: Tensor, values: Values) -> Rollouts:
        rollouts = []

        def loss() -> Tensor:
            rollouts.append(self._model.roll_out(starts, self.choose, values))
            return -rollouts[0].returns[0].mean() / len(rollouts[0].returns)

        gradients = self._clip(self._optimiser.gradients(loss))
        if self._constraint:
            further = self._constraint_gradients(rollouts[0], self._constraint)
            gradients = [own + each for own, each in zip(gradients, further, strict=True)]
        self._optimiser.step(gradients)
        return rollouts[0]

    def _constraint_gradients(self, rollouts: Rollouts, constraint: Constraint) -> list[Tensor]:
        (states, alive), settings = rollouts.sample(self._batches, _STATES_A_STEP), self._settings
        locations, scales = locations_and_scales(self._proposal(states))
        scales, distances = scales.maximum(settings.least_scale * self._scale), []

        def distance() -> Tensor:
            """Squared near the proposal's location and linear far from it, in units of its scale."""
            offsets = ((self.network(states) - locations) / scales)[:, self._columns]
            distances.append((2 * ((1 + offsets.square()).sqrt() - 1).mean(dim=1) * alive).mean())
            return distances[0]

        gradients = self._optimiser.gradients(distance)
        growth = math.exp(settings.multiplier_rate * min(1, distances[0].item() / constraint.radius - 1))
        self._multiplier = min(max(self._multiplier * growth, constraint.least_multiplier), settings.max_multiplier)
        return [self._multiplier * part for part in gradients]


class DiscreteActor(Actor):
    """Backs up every action through the model, and learns the distribution ∝ proposal · exp(Q / temperature).

    The proposal is the support term: actions that it all but rules out are never chosen.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._discrete_optimiser = self._soap(self._settings.discrete_learning_rate)
        self._temperature = self._settings.temperature * (self._constraint.temperature_share if self._constraint else 1)
        self._factors = [columns for columns, head in self._batches.scaling.codec.factors() if head == "categorical"]

    def choose(self, states: Tensor) -> Tensor:
        return self._drawn(logits := self.network(states), torch.zeros_like(logits))

    def improve(self, starts: Tensor, values: Values) -> Rollouts:
        self._back_up(rollouts := self._model.roll_out(starts, self.choose, values), values)
        return rollouts

    def act(self, states: Tensor) -> Tensor:
        return self._likeliest(outputs := self.network(states), outputs.clamp(-1, 1))

    def _drawn(self, logits: Tensor, actions: Tensor) -> Tensor:
        """The actions, with each discrete choice drawn anew."""
        noise = self._batches.scaling.tensor(self._batches.rng.gumbel(size=logits.shape))
        return self._likeliest(logits.detach() + noise, actions)

    def _likeliest(self, logits: Tensor, actions: Tensor) -> Tensor:
        actions = actions.clone()
        for columns in self._factors:
            actions[:, columns] = one_hot(logits[:, columns].argmax(dim=1), columns.stop - columns.start)
        return actions

    def _back_up(self, rollouts: Rollouts, values: Values) -> None:
        count, width = (
            sum(columns.stop - columns.start for columns in self._factors),
            self._batches.scaling.action_width,
        )
        states, alive = rollouts.sample(self._batches, max(1, min(_STATES_A_STEP, 16 * _STATES_A_STEP // count)))
        others = states.new_zeros(len(states), width) if self._factors == [slice(0, width)] else self.choose(states)
        priors, targets = self._proposal(states), []
        for columns in self._factors:
            levels = columns.stop - columns.start
            actions = others[:, None].repeat(1, levels, 1)
            actions[..., columns] = torch.eye(levels, device=states.device)
            backups = self._model.backups(states.repeat_interleave(levels, dim=0), actions.flatten(0, 1), values)
            logits, prior = backups.view(-1, levels) / self._temperature, priors[:, columns]
            if self._constraint:
                logits = torch.where(supported(prior, self._cloning), logits + prior, -math.inf)
            targets.append((columns, logits.softmax(dim=1)))

        def loss() -> Tensor:
            logits = self.network(states)
            losses = [cross_entropy(logits[:, columns], target, reduction="none") for columns, target in targets]
            return (sum(losses) * alive).mean()

        self._discrete_optimiser.descend(loss)


class FactoredActor(DiscreteActor, ContinuousActor):
    """Each discrete choice is backed up with the others as the actor draws them. The rest follow the gradient."""

    has_radius = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        factors = self._batches.scaling.codec.factors()
        self._columns = [
            at for columns, head in factors if head == "laplace" for at in range(columns.start, columns.stop)
        ]

    def choose(self, states: Tensor) -> Tensor:
        return self._drawn(self.network(states), ContinuousActor.choose(self, states))

    def improve(self, starts: Tensor, values: Values) -> Rollouts:
        if not self._columns:
            return super().improve(starts, values)
        rollouts = ContinuousActor.improve(self, starts, values)
        if self._factors:
            self._back_up(rollouts, values)
        return rollouts


ACTORS: dict[str, type[Actor]] = {"categorical": DiscreteActor, "laplace": ContinuousActor, "factored": FactoredActor}
"""By output head."""
