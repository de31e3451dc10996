"""Policy iteration through a differentiable model, on short rollouts from logged states."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from offline_lowrank.arrays import Array
from offline_lowrank.context import Context
from offline_lowrank.data.split import held_out_rows, independent_samples
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.diagnostics import persistent_error, reward_error
from offline_lowrank.models.gaussian_model import GaussianModel
from offline_lowrank.nn.batches import CHECK_ROWS, Batches
from offline_lowrank.nn.mlp import MLP
from offline_lowrank.nn.soap import Soap
from offline_lowrank.nn.trainer import Trainer
from offline_lowrank.planning.actors import ACTORS, Actor, Constraint
from offline_lowrank.planning.cloning import better_rows, clone
from offline_lowrank.planning.penalised_model import PenalisedModel, Rollouts
from offline_lowrank.planning.penalty import Penalty
from offline_lowrank.planning.protocol import Planner
from offline_lowrank.planning.validation import Validation
from offline_lowrank.planning.values import Values, fit_logged_values
from offline_lowrank.policies.learned import LearnedPolicy, actor_policy
from offline_lowrank.settings import Share, Weight

_FURTHER = "Planning further from the data"


@dataclass(frozen=True)
class ActorCritic(Planner[GaussianModel]):
    name = "actor-critic"
    rounds: int = 500
    epochs: float = 2.0
    rollouts: int = 128
    continued_share: Share = 0.5  # of the rollouts, which go on from where the last round left them
    episodic_share: Share = 0.3  # which play whole episodes, since starts are few among the rows and easy to get wrong
    better_share: Share = 0.5  # of the others, which start from the rows that the proposal clones
    critic_learning_rate: float = 3e-3
    target_rate: Share = 0.3
    penalty_rewards: Weight = 1.5  # b̂ grows by so many mean rewards for each root-mean-square width
    small_error: float = 0.07  # of the deviation of a step
    radius: float = 0.5
    little_data: int = 200_000
    scarcity: tuple[float, float] = (0.4, 1.0)
    least_model_error: Weight = 0.25
    max_least_multiplier: float = 1.2
    relaxations: int = 2
    relaxed_share: Share = 0.6  # of the rounds
    relaxed_radius: float = 2.0
    relaxed_multiplier: float = 0.06
    rows_a_column: Weight = 200.0
    most_persistent_error: Share = 0.25
    relaxed_persistent_error: Share = 0.1
    least_temperature_share: Share = 0.025
    clear_gain: Weight = 0.025  # in standard deviations of the reward, a step
    sure_gain: Weight = 0.2  # likewise

    def calibrated(
        self, model: GaussianModel, penalty: Penalty, moment: Array, data: Transitions, gamma: float
    ) -> Penalty:
        """b̂ is 0 up to the data's root-mean-square width. A nearly exact model is charged in proportion less."""
        allowance = float(np.sqrt(np.trace(np.linalg.solve(penalty.covariance, moment)) / len(data)))
        alpha = self.penalty_rewards * float(np.abs(data.rewards).mean()) / allowance / penalty.scale.range
        error = model.relative_error / self.small_error
        errors: dict[str, Any] = {"model_error": error, "reward_error": reward_error(model, data) / self.small_error}
        return replace(penalty, alpha=alpha * min(error, 1.0), allowance=allowance, proportional=True, **errors)

    def why_not_plan(self, model: GaussianModel, data: Transitions, held_out: Array) -> str | None:
        if self._too_few(data):
            return f"With {data.episodes:,} episodes in so many dimensions, a plan would exploit the model's errors."
        if (share := persistent_error(model, data, held_out)) <= self.most_persistent_error:
            return None
        return (
            f"On held-out episodes the model's errors persist from step to step, and are {share:.0%} of the variance "
            "of a step. That shows hidden state or too little data, and a plan would exploit it."
        )

    def fallback(
        self, model: GaussianModel, penalty: Penalty, data: Transitions, gamma: float, context: Context
    ) -> LearnedPolicy:
        batches, trainer = Batches(data, context), Trainer(data, context)  # so that a plain clone is the one of `bc`
        actor = clone(batches, trainer) if self._too_few(data) else _proposal(batches, trainer, penalty, gamma)[0]
        return actor_policy(actor, batches.scaling, data)

    def _too_few(self, data: Transitions) -> bool:
        """Fewer episodes than columns that vary, and few rows too. Then no episode can be spared from cloning."""
        rows = slice(None, None, 1 + len(data) // CHECK_ROWS)
        parts = data.observation_space.vectors(data.observations[rows]), data.action_space.vectors(data.actions[rows])
        columns = np.count_nonzero(np.ptp(np.hstack(parts), axis=0))
        return bool(independent_samples(data) < columns and len(data) < self.rows_a_column * columns)

    def plan(
        self, model: GaussianModel, penalty: Penalty, data: Transitions, gamma: float, context: Context
    ) -> LearnedPolicy:
        batches, trainer = Batches(data, context, model.scaling, stream=1), Trainer(data, context)
        if np.ptp(data.rewards) or data.terminals.any():
            penalised = PenalisedModel(model, penalty, gamma, batches, context.settings)
            actor = self._actor(penalised, penalty, trainer, self._looser(model, penalty, batches, context), context)
        else:
            actor = clone(batches, trainer)  # every policy is worth the same, and this one stays in the data
        return actor_policy(actor, model.scaling, data)

    def _actor(
        self, model: PenalisedModel, penalty: Penalty, trainer: Trainer, looser: list[Constraint], context: Context
    ) -> MLP:
        """Start from the better logged behaviour and its values, and improve both in the penalised model."""
        batches, validation = model.batches, Validation(model, context)
        proposal, values, rows = _proposal(batches, trainer, penalty, model.gamma)
        improved = partial(self._improved, model, trainer, proposal, rows)
        actor, critic = improved(proposal, values, self._usual(penalty, batches.data) if penalty.support else None)
        unit = (float(batches.data.rewards.std()) / batches.scaling.reward_unit or 1.0) / (1 - model.gamma)
        if not (penalty.support and actor.has_radius):
            for constraint in looser:
                other = improved(proposal, values, constraint, 1.0, _FURTHER)[0]
                gain = model.value(other.act) - model.value(actor.act)
                actor = other if gain > self.clear_gain * unit * constraint.temperature_share else actor
            return actor.network

        # Each actor goes on from the one before, and has to beat the best so far.
        best = proposal.copy(batches.scaling.action_width)
        gain = validation.gain(best, actor.network)
        if gain > self.sure_gain * unit or validation.confirms(best, actor.network, gain):
            best = actor.network
        for constraint in looser:
            actor, critic = improved(actor.network, critic, constraint, self.relaxed_share, _FURTHER)
            if (gain := validation.gain(best, actor.network)) > self.clear_gain * unit:
                if not validation.confirms(best, actor.network, gain):
                    break
                best = actor.network
        return best

    def _usual(self, penalty: Penalty, data: Transitions) -> Constraint:
        """Less data and a less exact model each call for a tighter constraint."""
        scarcity = float(np.clip(math.sqrt(self.little_data / len(data)), *self.scarcity))
        multiplier = scarcity * max(penalty.model_error, self.least_model_error)
        return Constraint(self.radius, min(multiplier, self.max_least_multiplier))

    def _looser(self, model: GaussianModel, penalty: Penalty, batches: Batches, context: Context) -> list[Constraint]:
        """Ever weaker support terms, where they are worth a try."""
        data = batches.data
        if not penalty.support:
            return []
        if not ACTORS[batches.scaling.codec.head].has_radius:
            # The usual temperature keeps the logged habit wherever another action gains little, however surely.
            error = max(penalty.model_error, penalty.reward_error, self.least_temperature_share)
            usual = self._usual(penalty, data)
            return [usual._replace(temperature_share=error)] if error < 2 * self.least_model_error else []
        if (
            not penalty.alpha
            or persistent_error(model, data, held_out_rows(data, context.seed)) > self.relaxed_persistent_error
        ):
            return []  # the model is not fit to judge between two actors
        return [
            Constraint(self.relaxed_radius * 2**at, self.relaxed_multiplier / 4**at) for at in range(self.relaxations)
        ]

    def _improved(
        self,
        model: PenalisedModel,
        trainer: Trainer,
        proposal: MLP,
        rows: Array,
        start: MLP,
        values: Values,
        constraint: Constraint | None,
        share: float = 1.0,
        stage: str = "Planning",
    ) -> tuple[Actor, Values]:
        """Each round rolls the actor out, moves it towards higher returns, and fits V to the returns it got."""
        batches, tensor = model.batches, model.batches.scaling.tensor
        rounds = math.ceil(share * trainer.steps(self.rounds, self.epochs))
        warm_up = rounds // 16 if start is proposal else 0  # V first learns the proposal's penalised value
        actor = ACTORS[batches.scaling.codec.head](
            model, proposal, start, constraint, rounds - warm_up, trainer.settings
        )
        critic, target = (replace(values, network=values.network.copy()) for _ in range(2))
        optimiser = Soap(critic.network, self.critic_learning_rate, int(2.2 * rounds))
        rollouts: Rollouts | None = None
        firsts, episodic = batches.data.episode_starts(), round(self.episodic_share * self.rollouts)
        chances = np.where(
            np.arange(self.rollouts) < episodic, model.gamma ** (2 * model.settings.length), self.continued_share
        )
        for done in range(rounds):
            better = round(self.better_share * (self.rollouts - episodic))
            drawn = (
                batches.draw(firsts, episodic),
                batches.draw(rows, better),
                batches.draw(count=self.rollouts - episodic - better),
            )
            starts = batches.states(np.concatenate(drawn))
            if rollouts is not None:
                continued = tensor(batches.rng.random(self.rollouts)) < tensor(chances) * rollouts.alive[-1]
                starts = torch.where(continued[:, None], rollouts.states[-1], starts)
            rollouts = model.roll_out(starts, actor.choose, target) if done < warm_up else actor.improve(starts, target)
            steps = [part.detach().flatten(0, 1) for part in rollouts]
            for half in (0, 1):
                optimiser.descend(partial(_critic_loss, critic, *(part[half::2] for part in steps)))
            target.network.move_towards(critic.network, self.target_rate)
            trainer.progress(stage, done + 1, rounds)
        return actor, target


def _proposal(batches: Batches, trainer: Trainer, penalty: Penalty, gamma: float) -> tuple[MLP, Values, Array]:
    """A clone of the better logged behaviour, its values, and its rows."""
    scale = penalty.scale
    lowest, highest = (bound / batches.scaling.reward_unit for bound in (scale.lowest, scale.lowest + scale.range))
    values = fit_logged_values(batches, trainer, gamma, lowest, highest)
    rows = better_rows(batches, trainer, values, gamma)
    return clone(batches, trainer, rows), values, rows


def _critic_loss(values: Values, states: Tensor, returns: Tensor, alive: Tensor) -> Tensor:
    return (values.errors(states, returns).square() * alive).mean()
