"""Improving an actor and its values on short rollouts in the penalised simulator."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from offline_lowrank.arrays import Array
from offline_lowrank.nn.batches import Batches
from offline_lowrank.nn.mlp import MLP
from offline_lowrank.nn.optimisers import Soap
from offline_lowrank.planning.discrete_actors import ACTORS
from offline_lowrank.planning.penalised_simulator import ROLLOUT_STEPS, PenalisedSimulator, Rollouts
from offline_lowrank.planning.values import Values

_ROLLOUTS = 128
_EPISODIC = 0.3  # of the rollouts, which play whole episodes, since starts are few among the rows and easy to get wrong
_BETTER = 0.5  # of the others, which start from the better rows
_CONTINUED = 0.5  # the chance that one of those others goes on from where the last round left it
_CRITIC_RATE, _TARGET_RATE = 3e-3, 0.3
_WARM_UP = 1 / 12  # of the rounds, in which V learns the penalised value of the clone


class Start(NamedTuple):
    """The `clone` that an actor starts from and is held near, its `values`, and the `rows` that it was fitted to."""

    clone: MLP
    values: Values
    rows: Array


class PolicyIteration:
    """Each plan goes on from the `actor` and the values of the one before."""

    def __init__(self, batches: Batches, start: Start) -> None:
        self._batches, self._start, self._firsts = batches, start, batches.data.episode_starts()
        self.actor, self._values = start.clone, start.values

    def improved(
        self, simulator: PenalisedSimulator, support: float, rounds: int, after_round: Callable[[int, Tensor], None]
    ) -> MLP:
        """Each round rolls the actor out, moves it towards higher returns, and fits V to the returns it got.

        `support` is the weight of the support term. `after_round` is given the rounds done and the mean return.
        """
        batches, clone = self._batches, self._start.clone
        warm_up = int(_WARM_UP * rounds) if self.actor is clone else 0
        actor = ACTORS[batches.scaling.codec.head](simulator, batches, clone, self.actor, support, rounds - warm_up)
        critic, target = (replace(self._values, network=self._values.network.copy()) for _ in range(2))
        self.actor, self._values = actor.network, target
        optimiser = Soap(critic.network, _CRITIC_RATE, int(2.2 * rounds))
        rollouts: Rollouts | None = None
        for done in range(1, rounds + 1):
            starts = self._starts(rollouts, simulator.gamma)
            if done > warm_up:
                rollouts = actor.improve(starts, target)
            else:
                rollouts = simulator.roll_out(starts, actor.choose, target, batches)
            steps = [part.detach().flatten(0, 1) for part in rollouts]
            for half in (0, 1):
                optimiser.descend(partial(_critic_loss, critic, *(part[half::2] for part in steps)))
            target.network.move_towards(critic.network, _TARGET_RATE)
            after_round(done, steps[1].mean())
        return actor.network

    def _starts(self, last: Rollouts | None, gamma: float) -> Tensor:
        """Logged states, or the ends of the last round's rollouts."""
        batches, episodic = self._batches, round(_EPISODIC * _ROLLOUTS)
        better = round(_BETTER * (_ROLLOUTS - episodic))
        sources = (self._firsts, episodic), (self._start.rows, better), (None, _ROLLOUTS - episodic - better)
        starts = batches.states(np.concatenate([batches.draw(*source) for source in sources]))
        if last is None:
            return starts
        chances = np.where(np.arange(_ROLLOUTS) < episodic, gamma ** (2 * ROLLOUT_STEPS), _CONTINUED)
        continued = (
            batches.scaling.tensor(batches.rng.random(_ROLLOUTS)) < batches.scaling.tensor(chances) * last.alive[-1]
        )
        return torch.where(continued[:, None], last.states[-1], starts)


def _critic_loss(values: Values, states: Tensor, returns: Tensor, alive: Tensor) -> Tensor:
    return (values.errors(states, returns).square() * alive).mean()
