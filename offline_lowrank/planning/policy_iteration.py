"""Improving an actor and its values on short rollouts in the penalised model."""

import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from offline_lowrank.arrays import Array
from offline_lowrank.context import Reporter
from offline_lowrank.nn.batches import Batches
from offline_lowrank.nn.mlp import MLP
from offline_lowrank.nn.reporting import Reports
from offline_lowrank.nn.soap import Soap
from offline_lowrank.nn.trainer import Trainer
from offline_lowrank.planning.actors import ACTORS, Actor, Constraint
from offline_lowrank.planning.cloning import better_rows, clone
from offline_lowrank.planning.penalised_model import PenalisedModel, Rollouts
from offline_lowrank.planning.penalty import ValueScale
from offline_lowrank.planning.values import Values, fit_logged_values
from offline_lowrank.policies.learned import actor_policy

if TYPE_CHECKING:
    from offline_lowrank.planning.actor_critic import ActorCritic

_CLONING_EFFORT = 0.6  # a rougher clone of an expert falls over, and no plan that stays near it does better


class Proposal(NamedTuple):
    """A clone of the better logged behaviour, its values, and the rows that it was fitted to."""

    network: MLP
    values: Values
    rows: Array


def fit_proposal(batches: Batches, trainer: Trainer, scale: ValueScale, gamma: float) -> Proposal:
    lowest, highest = (bound / batches.scaling.reward_unit for bound in (scale.lowest, scale.lowest + scale.range))
    values = fit_logged_values(batches, trainer, gamma, lowest, highest)
    rows = better_rows(batches, trainer, values, gamma)
    return Proposal(clone(batches, trainer.at_least(_CLONING_EFFORT), rows), values, rows)


class PolicyIteration:
    """It keeps the last actor and its values, so that the next can go on from them."""

    def __init__(
        self, settings: "ActorCritic", model: PenalisedModel, proposal: Proposal, trainer: Trainer, report: Reporter
    ) -> None:
        self._settings, self._model, self._proposal, self._trainer = settings, model, proposal, trainer
        self._last, self._report, self._step = (proposal.network, proposal.values), report, 0
        self._firsts = model.batches.data.episode_starts()

    def improved(self, constraint: Constraint | None, go_on: bool = False) -> Actor:
        """Each round rolls the actor out, moves it towards higher returns, and fits V to the returns it got."""
        settings, model, trainer, batches = self._settings, self._model, self._trainer, self._model.batches
        start, values = self._last if go_on else self._proposal[:2]
        rounds = math.ceil((settings.relaxed_share if go_on else 1) * trainer.steps(settings.rounds, settings.epochs))
        warm_up = 0 if go_on else rounds // 16  # V first learns the proposal's penalised value
        kind, stage = ACTORS[batches.scaling.codec.head], "Planning further from the data" if self._step else "Planning"
        actor = kind(model, self._proposal.network, start, constraint, rounds - warm_up, trainer.settings)
        critic, target = (replace(values, network=values.network.copy()) for _ in range(2))
        optimiser = Soap(critic.network, settings.critic_learning_rate, int(2.2 * rounds))
        reports = Reports(self._report, lambda: actor_policy(actor.network, batches.scaling, batches.data))
        rollouts: Rollouts | None = None
        for done in range(1, rounds + 1):
            starts = self._starts(rollouts)
            rollouts = actor.improve(starts, target) if done > warm_up else model.roll_out(starts, actor.choose, target)
            steps = [part.detach().flatten(0, 1) for part in rollouts]
            for half in (0, 1):
                optimiser.descend(partial(_critic_loss, critic, *(part[half::2] for part in steps)))
            target.network.move_towards(critic.network, settings.target_rate)
            reports.after(self._step + done, done / rounds, {"penalised_return": steps[1].mean()})
            trainer.progress(stage, done, rounds)
        self._last, self._step = (actor.network, target), self._step + rounds
        return actor

    def _starts(self, last: Rollouts | None) -> Tensor:
        """Logged states, or the ends of the last round's rollouts."""
        settings, model, batches, count = self._settings, self._model, self._model.batches, self._settings.rollouts
        episodic = round(settings.episodic_share * count)
        better = round(settings.better_share * (count - episodic))
        sources = (self._firsts, episodic), (self._proposal.rows, better), (None, count - episodic - better)
        starts = batches.states(np.concatenate([batches.draw(*source) for source in sources]))
        if last is None:
            return starts
        whole = model.gamma ** (2 * model.settings.length)
        chances = batches.scaling.tensor(np.where(np.arange(count) < episodic, whole, settings.continued_share))
        continued = batches.scaling.tensor(batches.rng.random(count)) < chances * last.alive[-1]
        return torch.where(continued[:, None], last.states[-1], starts)


def _critic_loss(values: Values, states: Tensor, returns: Tensor, alive: Tensor) -> Tensor:
    return (values.errors(states, returns).square() * alive).mean()
