"""The planner for the learned simulator: candidates from a clone of the log to a bold plan, with their lower bounds."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from torch import Tensor

from offline_lowrank.arrays import Array
from offline_lowrank.context import Context
from offline_lowrank.data.transitions import Transitions, with_rewards
from offline_lowrank.models.simulator import LearnedSimulator
from offline_lowrank.nn.batches import Batches
from offline_lowrank.nn.mlp import MLP
from offline_lowrank.nn.parallel import side_by_side
from offline_lowrank.nn.reporting import Reports
from offline_lowrank.nn.trainer import Trainer
from offline_lowrank.planning.acceptance import lower_bounds
from offline_lowrank.planning.cloning import better_rows, clone
from offline_lowrank.planning.penalised_simulator import PenalisedSimulator
from offline_lowrank.planning.penalty import Penalty
from offline_lowrank.planning.policy_iteration import PolicyIteration, Start
from offline_lowrank.planning.protocol import Candidate, Planner
from offline_lowrank.planning.steering import steered
from offline_lowrank.planning.values import fit_logged_values
from offline_lowrank.policies.learned import LearnedPolicy, actor_policy
from offline_lowrank.settings import Weight

_STEADIED, _STEERED, _CLOSE = "steadied clone", "steered clone", "close plan"
_BEST, _WHOLE = "clone of the best part", "clone of the whole log"
# Each plan, with the weight of its support term.
_PLANS = {"timid plan": 0.15, "bold plan": 0.03, "boldest plan": 0.003}
_STEADYING_SUPPORT = 0.6
_PLANS_PENALTY = 0.5
_LATER = 0.5  # of the rounds, for a plan that goes on from another
_STEERING_UPDATES, _JUDGED_ROWS = 2, 48  # for each round of a plan
_FEW_ROWS = 50_000  # beyond so many, the penalty shrinks as 1/√n, as a width does


@dataclass(frozen=True)
class ActorCritic(Planner[LearnedSimulator]):
    name = "actor-critic"
    rounds: int = 330
    penalty_rewards: Weight = 6.0

    def calibrated(
        self, model: LearnedSimulator, penalty: Penalty, moment: Array, data: Transitions, gamma: float
    ) -> Penalty:
        """b̂ is 0 up to the data's own uncertainty, and grows by `penalty_rewards` mean rewards for each time that."""
        allowance = float(np.sqrt(np.trace(np.linalg.solve(penalty.covariance, moment)) / len(data)))
        share = min(math.sqrt(_FEW_ROWS / len(data)), 1)
        rewards = share * self.penalty_rewards * float(np.abs(data.rewards).mean())
        return replace(penalty, alpha=rewards / allowance / penalty.scale.range, allowance=allowance, proportional=True)

    def plan(
        self, model: LearnedSimulator, penalty: Penalty, data: Transitions, gamma: float, context: Context
    ) -> LearnedPolicy:
        stages = _Stages(model, penalty, data, gamma, self.rounds)
        return actor_policy([*stages.plans(stages.start(context), context).values()][-1], model.scaling, data)

    def candidates(
        self, model: LearnedSimulator, penalty: Penalty, data: Transitions, gamma: float, context: Context
    ) -> list[Candidate]:
        if not penalty.support:
            return []
        stages = _Stages(model, penalty, data, gamma, self.rounds)
        start, whole = side_by_side((stages.start, stages.clone), context)
        assert isinstance(start, Start) and isinstance(whole, MLP)
        steering, plans = side_by_side((partial(stages.steered, start), partial(stages.plans, start)), context)
        clones = steering | {_BEST: start.clone, _WHOLE: whole}
        actors = {name: each.copy(model.scaling.action_width) for name, each in (clones | plans).items()}
        planned = [name in plans for name in actors]
        judged = lower_bounds([*actors.values()], planned, start.clone, model, _JUDGED_ROWS * self.rounds, context)
        return [
            Candidate(name, actor_policy(actor, model.scaling, data), name in plans, gain, bound)
            for (name, actor), gain, bound in zip(actors.items(), *judged, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class _Stages:
    """The stages of a fit. Each has random numbers of its own, so that any two can run side by side."""

    model: LearnedSimulator
    penalty: Penalty
    data: Transitions
    gamma: float
    rounds: int

    def clone(self, context: Context) -> MLP:
        """The very one that `bc` learns."""
        return clone(Batches(self.data, context), Trainer(self.data, context))

    def start(self, context: Context) -> Start:
        """A clone of the better logged behaviour, and its values."""
        batches, trainer = Batches(self.data, context, self.model.scaling, 1), Trainer(self.data, context)
        lowest, span = (
            each / batches.scaling.reward_unit for each in (self.penalty.scale.lowest, self.penalty.scale.range)
        )
        values = fit_logged_values(batches, trainer, self.gamma, lowest, lowest + span)
        rows = better_rows(batches, values, self.gamma)
        return Start(clone(batches, trainer, rows), values, rows)

    def steered(self, start: Start, context: Context) -> dict[str, MLP]:
        """Where actions are continuous, the clone learns to track logged episodes, and then to avoid what ends them."""
        if self.model.scaling.codec.head != "laplace":
            return {}
        tracker = steered(start.clone, start.rows, self.model, self.gamma, _STEERING_UPDATES * self.rounds, context)
        return {_STEADIED: _halfway(self._steady_plan(tracker, start, context), tracker), _STEERED: tracker}

    def _steady_plan(self, tracker: MLP, start: Start, context: Context) -> MLP:
        """Every step that goes on pays the same, so the plan does not go where the simulator overrates the reward."""
        data, scaling, rounds = self.data, self.model.scaling, self._rounds(context)
        paid = data.rewards[start.rows[~data.terminals[start.rows]]]
        reward = float(paid.mean()) if len(paid) else 0.0
        batches = Batches(with_rewards(data, np.where(data.terminals, data.rewards, reward)), context, scaling, 2)
        limits = start.values.lowest, start.values.highest
        values = fit_logged_values(batches, Trainer(data, context), self.gamma, *limits)
        simulator = PenalisedSimulator(self.model, self.penalty, self.gamma, reward / scaling.reward_unit)
        return PolicyIteration(batches, Start(tracker, values, start.rows)).improved(
            simulator, _STEADYING_SUPPORT, rounds, lambda done, _: context.progress("Planning", done, rounds)
        )

    def plans(self, start: Start, context: Context) -> dict[str, MLP]:
        """Each goes on from the one before, and the first from the plain clone, in case steering does harm.

        They pay less of a penalty that was set from the data, and make the fit's learning curve.
        """
        penalty = replace(self.penalty, alpha=self.penalty.alpha * (_PLANS_PENALTY if self.penalty.proportional else 1))
        iteration = PolicyIteration(batches := Batches(self.data, context, self.model.scaling, 3), start)
        rounds = [math.ceil(self._rounds(context) * (_LATER if at else 1)) for at in range(len(_PLANS))]
        reports = Reports(context.report, lambda: actor_policy(iteration.actor, batches.scaling, self.data))
        simulator, actors, total = PenalisedSimulator(self.model, penalty, self.gamma), dict[str, MLP](), sum(rounds)

        def after_round(done: int, mean_return: Tensor) -> None:
            done += sum(rounds[: len(actors)])
            reports.after(done, done / total, {"penalised_return": mean_return})
            context.progress("Planning", done, total)

        for (name, support), count in zip(_PLANS.items(), rounds, strict=True):
            actors[name] = iteration.improved(simulator, support * self.penalty.support, count, after_round)
        return {_CLOSE: _halfway(next(iter(actors.values())), start.clone)} | actors

    def _rounds(self, context: Context) -> int:
        return Trainer(self.data, context).budget(self.rounds)


def _halfway(plan: MLP, clone: MLP) -> MLP:
    """The mean of their weights. A plan's gain levels off with its distance, while the harm of its errors grows."""
    (mean := plan.copy()).move_towards(clone.copy(len(plan.weights()[-1][1])), 0.5)
    return mean
