"""The planner for the learned simulator: candidates from a clone of the log to a bold plan, with their lower bounds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from torch import Tensor

from offline_lowrank.arrays import Array
from offline_lowrank.context import Context
from offline_lowrank.data.transitions import Transitions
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

_CLONES = _STEERED, _BEST, _WHOLE = "steered clone", "clone of the best part", "clone of the whole log"
# Each plan, with the weight of its support term.
_PLANS = {"close plan": 0.6, "timid plan": 0.15, "bold plan": 0.03, "boldest plan": 0.003}
_CLOSE, *_BOLD = _PLANS
_BOLD_PENALTY = 0.5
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
        return actor_policy(stages.bold(stages.start(context), context)[_BOLD[-1]], model.scaling, data)

    def candidates(
        self, model: LearnedSimulator, penalty: Penalty, data: Transitions, gamma: float, context: Context
    ) -> list[Candidate]:
        if not penalty.support:
            return []
        stages = _Stages(model, penalty, data, gamma, self.rounds)
        start, whole = side_by_side((stages.start, stages.clone), context)
        assert isinstance(start, Start) and isinstance(whole, MLP)
        near, bold = side_by_side((partial(stages.near, start), partial(stages.bold, start)), context)
        networks = {_BEST: start.clone, _WHOLE: whole} | near | bold
        names = [name for name in (*_CLONES, *_PLANS) if name in networks]
        actors = [networks[name].copy(model.scaling.action_width) for name in names]
        gains, bounds = lower_bounds(actors, networks[names[0]], model, _JUDGED_ROWS * self.rounds, context)
        return [
            Candidate(name, actor_policy(actor, model.scaling, data), name in _PLANS, gain, bound)
            for name, actor, gain, bound in zip(names, actors, gains, bounds, strict=True)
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

    def near(self, start: Start, context: Context) -> dict[str, MLP]:
        """The steered clone, where the actions are continuous, and a plan that stays close to it."""
        found = {}
        if self.model.scaling.codec.head == "laplace":
            updates = _STEERING_UPDATES * self.rounds
            start = start._replace(clone=steered(start.clone, start.rows, self.model, self.gamma, updates, context))
            found[_STEERED] = start.clone
        return found | {_CLOSE: self.plans(start, [_PLANS[_CLOSE]], False, context)[0]}

    def bold(self, start: Start, context: Context) -> dict[str, MLP]:
        """Each goes on from the one before it, and the first from the plain clone, in case steering does harm."""
        ladder = [_PLANS[name] * self.penalty.support for name in _BOLD]
        return dict(zip(_BOLD, self.plans(start, ladder, True, context), strict=True))

    def plans(self, start: Start, ladder: Sequence[float], bold: bool, context: Context) -> list[MLP]:
        """The `bold` ones pay less of a penalty that was set from the data, and make the fit's learning curve."""
        share = _BOLD_PENALTY if bold and self.penalty.proportional else 1
        penalty = replace(self.penalty, alpha=share * self.penalty.alpha)
        batches = Batches(self.data, context, self.model.scaling, 2 + bold)
        iteration, first = PolicyIteration(batches, start), Trainer(self.data, context).budget(self.rounds)
        rounds = [math.ceil(first * (_LATER if at else 1)) for at in range(len(ladder))]
        reports = Reports(context.report, lambda: actor_policy(iteration.actor, batches.scaling, self.data))
        simulator, actors, total = PenalisedSimulator(self.model, penalty, self.gamma), list[MLP](), sum(rounds)

        def after_round(done: int, mean_return: Tensor) -> None:
            done += sum(rounds[: len(actors)])
            if bold:
                reports.after(done, done / total, {"penalised_return": mean_return})
            context.progress("Planning", done, total)

        for support, count in zip(ladder, rounds, strict=True):
            actors.append(iteration.improved(simulator, support, count, after_round))
        return actors
