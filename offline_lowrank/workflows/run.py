"""Learning a policy, and comparing it with those that the data covers."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from offline_lowrank.algorithms.calibration import calibrate
from offline_lowrank.algorithms.preprocessing import Preprocessed, preprocess
from offline_lowrank.algorithms.protocol import Config, Fit
from offline_lowrank.algorithms.representation import represent
from offline_lowrank.planning.penalty import Penalty
from offline_lowrank.planning.registry import planner_for
from offline_lowrank.policies.learned import LearnedPolicy
from offline_lowrank.policies.origin import remember_run
from offline_lowrank.policies.preprocessed import preprocessed
from offline_lowrank.policies.protocol import Policy
from offline_lowrank.policies.table_use import table_use
from offline_lowrank.workflows.advice import advice
from offline_lowrank.workflows.assessor import Assessor
from offline_lowrank.workflows.cross_fitting import cross_fitted
from offline_lowrank.workflows.frontier import frontier
from offline_lowrank.workflows.improvement import improvement_of_run
from offline_lowrank.workflows.summary import summary
from offline_lowrank.workflows.task import Task
from offline_lowrank.workflows.threads import one_blas_thread


@one_blas_thread()
def learn_and_assess(
    task: Task, config: Config, keep: Callable[[Assessor], None] = lambda assessor: None
) -> tuple[dict[str, Any], Policy]:
    """`keep` is given the assessor, which holds the preprocessed data and the representation."""
    states = preprocess(task.data, config)
    fit, seconds = learn(states, task.gamma, config)
    # Where the learner fitted no representation, one is fitted for coverage alone, and its time does not count.
    assessor = Assessor(task, states, fit.representation or represent(states.data, config), config)
    keep(assessor)
    ours = assessor.assess("the learned policy", fit.policy)
    if not assessor.knows_values:
        ours = cross_fitted(fit.policy, ours, assessor, config)
    value = ours.value or ours.why_no_value or task.why_no_value
    own = {
        "algorithm": config.learner.name,
        "fit_seconds": seconds,
        **assessor.recorder.value(ours),
        "returns": ours.value.returns.tolist() if ours.value and ours.value.returns is not None else None,
        "comparators": assessor.comparators(value),
        "coverage": {"learned_policy": assessor.recorder.shift(ours)},
        "plan": fit.plan,
        "penalty": fit.penalty and _fields(fit.penalty),
        "penalty_variants": list(_penalty_variants(assessor, config)) if assessor.exact and fit.penalty else [],
    }
    own |= frontier(assessor, fit, value, own, config)
    policy = with_table(fit.policy, task)
    own |= improvement_of_run(own) | advice(policy, states)
    policy.reset()
    result = summary("run", assessor, config, own)
    if isinstance(policy, LearnedPolicy):
        remember_run(policy, result)
    return result, policy


def learn(states: Preprocessed, gamma: float, config: Config) -> tuple[Fit, float]:
    """The fit, and its seconds. A reused representation counts at the time that it first took."""
    takes_states, names = config.learner.takes_states, states.logged.observation_names
    started = time.perf_counter()
    fit = config.learner.fit(states.data if takes_states else states.logged, gamma, config)
    seconds = time.perf_counter() - started + states.seconds * takes_states
    if fit.representation and fit.representation.reused:
        seconds += fit.representation.seconds
    if isinstance(policy := fit.policy, LearnedPolicy):
        policy = preprocessed(policy, states.preprocessor) if takes_states else policy
        fit = replace(fit, policy=replace(policy, observation_names=names))
    return fit, seconds


def with_table(policy: Policy, task: Task) -> Policy:
    """A policy that was learned from a table then acts on rows of such a table."""
    return replace(policy, table=table_use(task.data)) if isinstance(policy, LearnedPolicy) else policy


def _fields(penalty: Penalty) -> dict[str, Any]:
    names = ("alpha", "ridge", "allowance", "support", "proportional")
    return {name: getattr(penalty, name) for name in names} | {"value_range": penalty.scale.range}


def _penalty_variants(assessor: Assessor, config: Config) -> Iterator[dict[str, Any]]:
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
        yield {"name": name, "mean_return": assessor.recorder.value(assessor.assess(name, policy))["mean_return"]}
