"""The actors for actions that hold discrete choices."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from offline_lowrank.planning.actors import Actor, ContinuousActor
from offline_lowrank.planning.cloning import supported
from offline_lowrank.planning.penalised_simulator import Rollouts
from offline_lowrank.planning.values import Values

_STATES_A_STEP = 512
_DISCRETE_RATE = 3e-3
_UPDATES, _MOST_REPEATS = 200, 8  # it takes so many to undo a logged habit, so few rounds each make several
_TEMPERATURE = 2.0  # in mean rewards, at a weight of 1
_LEAST_TEMPERATURE = 0.02


class DiscreteActor(Actor):
    """Backs up every action through the model, and learns the distribution ∝ clone · exp(Q / temperature).

    The clone is the support term: actions that it all but rules out are never chosen.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._repeats = min(max(round(_UPDATES / max(self._steps, 1)), 1), _MOST_REPEATS)
        self._discrete_optimiser = self._soap(_DISCRETE_RATE, self._repeats)
        self._temperature = _TEMPERATURE * self._weight or _LEAST_TEMPERATURE
        self._factors = [columns for columns, head in self._batches.scaling.codec.factors() if head == "categorical"]

    def choose(self, states: Tensor) -> Tensor:
        logits = self._batches.scaling.permitted(states, self.network(states))
        return self._drawn(logits, torch.zeros_like(logits))

    def improve(self, starts: Tensor, values: Values) -> Rollouts:
        self._back_up(rollouts := self._simulator.roll_out(starts, self.choose, values, self._batches), values)
        return rollouts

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
        barred = self._batches.scaling.permitted(states, torch.zeros_like(others))
        priors, luck, targets = self._clone(states), self._simulator.simulator.noise(self._batches.rng, len(states)), []
        for columns in self._factors:
            levels = columns.stop - columns.start
            actions = others[:, None].repeat(1, levels, 1)
            actions[..., columns] = torch.eye(levels, device=states.device)
            repeated, noise = (part.repeat_interleave(levels, dim=0) for part in (states, luck))
            backups = self._simulator.backups(repeated, actions.flatten(0, 1), values, noise)
            logits = backups.view(-1, levels) / self._temperature + barred[:, columns]
            prior = (priors[:, :width] + barred)[:, columns]
            if self._weight:
                logits = torch.where(supported(prior), logits + prior, -math.inf)
            targets.append((columns, logits.softmax(dim=1)))

        def loss() -> Tensor:
            logits = self.network(states) + barred
            losses = [cross_entropy(logits[:, columns], target, reduction="none") for columns, target in targets]
            return (sum(losses) * alive).mean()

        for _ in range(self._repeats):
            self._discrete_optimiser.descend(loss)


class FactoredActor(DiscreteActor, ContinuousActor):
    """Each discrete choice is backed up with the others as the actor draws them. The rest follow the gradient."""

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
