"""The planner for differentiable models, and its choice of how far to leave the data."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.context import Context
from offline_lowrank.data.split import held_out_rows, independent_samples
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.diagnostics import persistent_error, reward_error
from offline_lowrank.models.gaussian_model import GaussianModel
from offline_lowrank.nn.batches import CHECK_ROWS, Batches
from offline_lowrank.nn.mlp import MLP
from offline_lowrank.nn.trainer import Trainer
from offline_lowrank.planning.actors import Constraint
from offline_lowrank.planning.cloning import clone
from offline_lowrank.planning.penalised_model import PenalisedModel
from offline_lowrank.planning.penalty import Penalty
from offline_lowrank.planning.policy_iteration import PolicyIteration, fit_proposal
from offline_lowrank.planning.protocol import Planner
from offline_lowrank.planning.validation import Validation
from offline_lowrank.policies.learned import LearnedPolicy, actor_policy
from offline_lowrank.settings import Share, Weight

_NO_GAIN = "No plan gained on the better logged behaviour by enough to be told from the model's errors."
_TIED = "The rewards are constant and no episode terminates, so every policy is worth the same."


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

    def cautious_plan(
        self, model: GaussianModel, penalty: Penalty, data: Transitions, gamma: float, context: Context
    ) -> tuple[LearnedPolicy, str | None]:
        if self._too_few(data):
            batches = Batches(data, context)  # so that the clone is the one of `bc`
            why = f"With {data.episodes:,} episodes in so many dimensions, a plan would exploit the model's errors."
            return actor_policy(clone(batches, Trainer(data, context)), batches.scaling, data), why
        if (share := _persistent_error(model, data, context)) > self.most_persistent_error:
            proposal = fit_proposal(batches := Batches(data, context), Trainer(data, context), penalty.scale, gamma)
            return actor_policy(proposal.network, batches.scaling, data), (
                f"On held-out episodes the model's errors persist from step to step, and are {share:.0%} of the "
                "variance of a step. That shows hidden state or too little data, and a plan would exploit it."
            )
        return self._planned(model, penalty, data, gamma, context, share)

    def _too_few(self, data: Transitions) -> bool:
        """Fewer episodes than columns that vary, and few rows too. Then no episode can be spared from cloning."""
        rows = slice(None, None, 1 + len(data) // CHECK_ROWS)
        parts = data.observation_space.vectors(data.observations[rows]), data.action_space.vectors(data.actions[rows])
        columns = np.count_nonzero(np.ptp(np.hstack(parts), axis=0))
        return bool(independent_samples(data) < columns and len(data) < self.rows_a_column * columns)

    def plan(
        self, model: GaussianModel, penalty: Penalty, data: Transitions, gamma: float, context: Context
    ) -> LearnedPolicy:
        return self._planned(model, penalty, data, gamma, context, _persistent_error(model, data, context))[0]

    def _planned(
        self,
        model: GaussianModel,
        penalty: Penalty,
        data: Transitions,
        gamma: float,
        context: Context,
        persistent: float,
    ) -> tuple[LearnedPolicy, str | None]:
        """Start from the better logged behaviour and its values, and improve both in the penalised model."""
        batches, trainer = Batches(data, context, model.scaling, stream=1), Trainer(data, context)
        if not (np.ptp(data.rewards) or data.terminals.any()):
            return actor_policy(clone(batches, trainer), model.scaling, data), _TIED
        penalised = PenalisedModel(model, penalty, gamma, batches, context.settings)
        proposal = fit_proposal(batches, trainer, penalty.scale, gamma)
        iteration, usual = (
            PolicyIteration(self, penalised, proposal, trainer, context.report),
            self._usual(penalty, data),
        )
        actor = iteration.improved(usual if penalty.support else None)
        unit = (float(data.rewards.std()) / model.scaling.reward_unit or 1.0) / (1 - gamma)
        if penalty.support and actor.has_radius:
            cloned = proposal.network.copy(model.scaling.action_width)
            # With errors that persist, the model is not fit to judge actors that are far from the data.
            rungs = self.relaxations if penalty.alpha and persistent <= self.relaxed_persistent_error else 0
            best = self._furthest(cloned, actor.network, iteration, rungs, Validation(penalised, context), unit)
            return actor_policy(best, model.scaling, data), _NO_GAIN if best is cloned else None
        # The usual temperature keeps the logged habit wherever another action gains little, however surely.
        error = max(penalty.model_error, penalty.reward_error, self.least_temperature_share)
        if penalty.support and error < 2 * self.least_model_error:
            cooler = iteration.improved(usual._replace(temperature_share=error))
            if penalised.value(cooler.act) - penalised.value(actor.act) > self.clear_gain * unit * error:
                actor = cooler
        return actor_policy(actor.network, model.scaling, data), None

    def _furthest(
        self, proposal: MLP, actor: MLP, iteration: PolicyIteration, rungs: int, validation: Validation, unit: float
    ) -> MLP:
        """Each actor goes on from the one before under a weaker constraint, and must beat the best so far."""
        confirmed = validation.confirms(proposal, actor, validation.gain(proposal, actor), self.sure_gain * unit)
        best = actor if confirmed else proposal
        for rung in range(rungs):
            constraint = Constraint(self.relaxed_radius * 2**rung, self.relaxed_multiplier / 4**rung)
            actor = iteration.improved(constraint, go_on=True).network
            if (gain := validation.gain(best, actor)) > self.clear_gain * unit:
                if not validation.confirms(best, actor, gain):
                    break
                if validation.worth_the_risk(proposal, actor):
                    best = actor
        return best

    def _usual(self, penalty: Penalty, data: Transitions) -> Constraint:
        """Less data and a less exact model each call for a tighter constraint."""
        scarcity = float(np.clip(math.sqrt(self.little_data / len(data)), *self.scarcity))
        multiplier = scarcity * max(penalty.model_error, self.least_model_error)
        return Constraint(self.radius, min(multiplier, self.max_least_multiplier))


def _persistent_error(model: GaussianModel, data: Transitions, context: Context) -> float:
    return persistent_error(model, data, held_out_rows(data, context.seed))
