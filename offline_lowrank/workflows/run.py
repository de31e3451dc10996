"""Learning a policy, and comparing it with those that the data covers."""

import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from offline_lowrank.algorithms.calibration import calibrate
from offline_lowrank.algorithms.preprocessing import Preprocessed, preprocess
from offline_lowrank.algorithms.protocol import Config, Fit
from offline_lowrank.algorithms.representation import represent
from offline_lowrank.data.transitions import fingerprint
from offline_lowrank.ope.combined import why_doubted
from offline_lowrank.ope.policy_on_states import OnStates
from offline_lowrank.ope.row_gains import fitted_gains
from offline_lowrank.planning.penalty import Penalty
from offline_lowrank.planning.registry import planner_for
from offline_lowrank.policies.learned import LearnedPolicy
from offline_lowrank.policies.learned_from import LearnedFrom, remember
from offline_lowrank.policies.logged_support import logged_support
from offline_lowrank.policies.preprocessed import preprocessed
from offline_lowrank.policies.protocol import Policy
from offline_lowrank.policies.table_use import TableUse
from offline_lowrank.results.budget import CostBudget
from offline_lowrank.results.fitting import PenaltyUsed, PenaltyVariant
from offline_lowrank.results.kinds import RunCoverage, RunFields
from offline_lowrank.results.record import fields_of
from offline_lowrank.unknown import Unknown, known
from offline_lowrank.workflows.advice import advice
from offline_lowrank.workflows.assessor import Assessor
from offline_lowrank.workflows.budget import within_budget
from offline_lowrank.workflows.cross_fitting import cross_fitted
from offline_lowrank.workflows.frontier import frontier
from offline_lowrank.workflows.improvement import improvement_of_run
from offline_lowrank.workflows.shared_fields import assessed, learned
from offline_lowrank.workflows.task import Task
from offline_lowrank.workflows.threads import one_blas_thread


class Outcome(NamedTuple):
    """A run's `result`, `policy` and any `rules`. Its `assessor` holds the preprocessed data and the representation."""

    result: RunFields
    policy: Policy
    rules: LearnedPolicy | None
    assessor: Assessor


@one_blas_thread()
def learn_and_assess(task: Task, config: Config) -> Outcome:
    states = preprocess(task.data, config)
    fit, seconds, config, budget = learn_within_budget(states, task, config)
    # Where the learner fitted no representation, one is fitted for coverage alone, and its time does not count.
    assessor = Assessor(task, states, fit.representation or represent(states.data, config), config)
    ours = assessor.assess("the learned policy", fit.policy)
    cross_fit = None if assessor.knows_values else cross_fitted(assessor, config)
    if isinstance(cross_fit, Unknown):
        ours = replace(ours, why_no_value=f"{task.why_no_value} {cross_fit.reason}")
    elif cross_fit:
        judged = assessor.on_states(fit.policy), assessor.unsupported(ours)
        ours = replace(ours, value=cross_fit.value(*judged), cost=cross_fit.cost(*judged))
    own, comparators = (
        learned(fit, ours, assessor.recorder, config),
        assessor.comparators(assessor.recorder.value_of(ours)),
    )
    coverage = assessor.recorder.policy_coverage(ours)
    variants = tuple(_penalty_variants(assessor, config)) if assessor.exact and fit.penalty else ()
    points, best = frontier(assessor, fit, ours, comparators, config)
    policy = with_table(fit.policy, task)
    advised, rules = advice(policy, ours, assessor, cross_fit)
    policy.reset()
    shared = assessed(assessor, config)
    result = RunFields(
        **fields_of(
            shared,
            own,
            improvement_of_run(comparators[0], ours.value, bool(budget)),
            fit_seconds=seconds,
            coverage=RunCoverage(**fields_of(shared.coverage, learned_policy=coverage)),
        ),
        comparators=comparators,
        penalty=_penalty_used(fit.penalty) if fit.penalty else None,
        penalty_variants=variants,
        frontier=points,
        best_covered=best,
        advice=advised,
        budget=budget,
    )
    if isinstance(policy, LearnedPolicy):
        remember(policy, LearnedFrom(result.dataset.fingerprint, result.to_json()))
    if rules:
        remember(rules, LearnedFrom(result.dataset.fingerprint))
    return Outcome(result, policy, rules, assessor)


@one_blas_thread()
def learn_alone(task: Task, config: Config) -> Policy:
    """The policy that `learn_and_assess` gives, with nothing evaluated."""
    fit, _, _, budget = learn_within_budget(preprocess(task.data, config), task, config)
    if budget and not budget.met:
        warnings.warn("No plan was found that is safely within the budget. This is the cheapest.", stacklevel=2)
    (policy := with_table(fit.policy, task)).reset()
    if isinstance(policy, LearnedPolicy):
        remember(policy, LearnedFrom(fingerprint(task.data)))
    return policy


def learn_within_budget(
    states: Preprocessed, task: Task, config: Config
) -> tuple[Fit, float, Config, CostBudget | None]:
    """What `learn` gives, the config for refits, with any price that a budget calls for, and how that was found."""
    started, config = time.perf_counter(), replace(config, learner=config.learner.for_data(states.data, config))
    if config.budget is None:
        fit, budget = _fitted(states, task.gamma, config), None
    else:
        fit_at = partial(_fitted, states, task.gamma)
        fit, config, budget = within_budget(fit_at, OnStates(states), states.data, task, config)
    return fit, _seconds(started, fit, states, config), config, budget


def learn(states: Preprocessed, gamma: float, config: Config) -> tuple[Fit, float]:
    """The fit, and its seconds."""
    started = time.perf_counter()
    fit = _fitted(states, gamma, replace(config, learner=config.learner.for_data(states.data, config)))
    return fit, _seconds(started, fit, states, config)


def _fitted(states: Preprocessed, gamma: float, config: Config) -> Fit:
    takes_states, names = config.learner.takes_states, states.logged.observation_names
    fit = config.learner.fit(config.priced(states.data if takes_states else states.logged), gamma, config)
    if isinstance(policy := fit.policy, LearnedPolicy):
        policy = preprocessed(policy, states.preprocessor) if takes_states else policy
        fit = replace(fit, policy=replace(policy, observation_names=names))
    return fit


def _seconds(started: float, fit: Fit, states: Preprocessed, config: Config) -> float:
    """A reused representation counts at the time that it first took."""
    reused = fit.representation.seconds if fit.representation and fit.representation.reused else 0
    return time.perf_counter() - started + states.seconds * config.learner.takes_states + reused


def with_table(policy: Policy, task: Task) -> Policy:
    """The policy with its table's columns, if it was learned from one, so that it can act on such rows."""
    if not isinstance(policy, LearnedPolicy) or (schema := (data := task.data).origin.schema) is None:
        return policy
    gains = None if why_doubted(data) else fitted_gains(data, schema, task.horizon.steps)
    return replace(policy, table=TableUse(schema, logged_support(data), gains))


def _penalty_used(penalty: Penalty) -> PenaltyUsed:
    names = ("alpha", "ridge", "allowance", "support", "proportional")
    return PenaltyUsed(**{name: getattr(penalty, name) for name in names}, value_range=penalty.scale.range)


def _penalty_variants(assessor: Assessor, config: Config) -> Iterator[PenaltyVariant]:
    """The exact return of the same model planned with less pessimism, where planning is quick."""
    model, moment, task = assessor.representation.selection.model, assessor.representation.moment(), assessor.task
    variants = {
        "the elliptical term alone": replace(config, penalty="elliptical"),
        "no penalty": replace(config, alpha=0),
    }
    for name, variant in variants.items() if (planner := planner_for(model, config.settings)).exact else ():
        policy = planner.plan(
            model, calibrate(model, moment, task.data, task.gamma, variant), task.data, task.gamma, config
        )
        returns = assessor.recorder.returns(assessor.assess(name, policy))
        yield PenaltyVariant(name=name, mean_return=known(returns.mean_return))
