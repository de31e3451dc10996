"""Keeping to a budget: the learner is fitted under several prices of the cost, and the lowest price that fits is kept.

This is the Lagrangian form of a constrained MDP, with off-policy estimates of the constraint (Le, Voloshin and Yue,
arXiv 1903.08738).
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from offline_lowrank.algorithms.protocol import Config, Fit
from offline_lowrank.context import Reporter
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.kernel import kernel_features
from offline_lowrank.ope.combined import combined
from offline_lowrank.ope.held_out import with_best_estimator
from offline_lowrank.ope.logs import Logs, Target, of_costs
from offline_lowrank.policies.protocol import Policy
from offline_lowrank.results.budget import CostBudget, PricedPlan
from offline_lowrank.unknown import Unknown
from offline_lowrank.workflows.recording import ValueRecorder
from offline_lowrank.workflows.task import Task

_HIGHEST = 0.98  # the cost's weight, where the reward's is the rest
_QUICK, _SLOW = (9, 6), (3, 2)  # evenly spaced weights, and halvings of the gap in which the budget lies
_MOST_MARGIN = 0.05  # of the estimate


class Trial(NamedTuple):
    fit: Fit
    config: Config
    plan: PricedPlan


def within_budget(
    learn: Callable[[Config], Fit], on_states: Callable[[Policy], Policy], data: Transitions, task: Task, config: Config
) -> tuple[Fit, Config, CostBudget]:
    """The fit to keep, the config with its price, and every plan tried. If none fits, the cheapest is kept.

    `data` is preprocessed, and `on_states` makes a fit's policy one for its states.
    """
    budget, recorder = config.budget, ValueRecorder(task)
    assert data.costs is not None and budget is not None
    # No φ̂ is fitted yet, and without some such features least squares would miss how the columns interact.
    features = None if data.observation_space.count else kernel_features(data, np.random.default_rng(0))
    quick, logs = config.learner.is_quick(data, config), Logs(data, features, task.gamma, task.horizon.steps, config)
    outcomes = [each if quick else with_best_estimator(each) for each in (logs, of_costs(logs))]
    unit = (data.rewards.std() or np.abs(data.rewards).mean() or 1) / (
        data.costs.std() or np.abs(data.costs).mean() or 1
    )
    trials: dict[float, Trial] = {}

    def fits(weight: float) -> bool:
        priced = replace(config, price=float(unit * weight / (1 - weight)), report=Reporter())
        policy = on_states((fit := learn(priced)).policy)
        (mean, ends), (cost, cost_ends) = (
            recorder.with_interval(combined(Target("a plan", policy, each), 0).undiscounted) for each in outcomes
        )
        plan = PricedPlan(
            price=priced.price,
            mean_return=mean,
            mean_return_interval=ends,
            mean_cost=cost,
            mean_cost_interval=cost_ends,
        )
        trials[weight] = Trial(fit, priced, plan)
        return _with_margin(plan) <= budget

    count, halvings = _QUICK if quick else _SLOW
    weights = np.linspace(0, _HIGHEST, 1 if np.array_equal(data.rewards, -data.costs) else count).tolist()
    fitting = [weight for weight in weights if fits(weight)]
    best = fitting[0] if fitting else min(trials, key=lambda weight: _with_margin(trials[weight].plan))
    if fitting and best:
        low = weights[weights.index(best) - 1]
        for _ in range(halvings):
            low, best = (low, middle) if fits(middle := (low + best) / 2) else (middle, best)
    fit, config, kept = trials[best]
    plans = tuple(trials[weight].plan for weight in sorted(trials))
    if config.price:  # whose model and penalty are for the priced reward
        fit = replace(fit, representation=None, penalty=None)
    return fit, config, CostBudget(limit=budget, price=kept.price, met=bool(fitting), plans=plans)


def _with_margin(plan: PricedPlan) -> float:
    """The estimated cost and about one standard error. A cap keeps a vague log from wasting most of the budget."""
    if isinstance(cost := plan.mean_cost, Unknown):
        return np.inf
    most, ends = _MOST_MARGIN * abs(cost), plan.mean_cost_interval
    return cost + (min((ends[1] - cost) / 2, most) if ends else most)
