"""The estimate that verdicts rest on: one estimator's, chosen by what the data can check, with all its known errors."""

from dataclasses import replace

import numpy as np

from offline_lowrank.arrays import Array, blocks
from offline_lowrank.data.horizon import discounted_steps
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.ope.assessment import Value
from offline_lowrank.ope.doubly_robust import doubly_robust
from offline_lowrank.ope.ensemble import by_ensemble, ensemble_residuals
from offline_lowrank.ope.fitted_q.features import MANY_ACTIONS
from offline_lowrank.ope.importance_sampling import importance_weights
from offline_lowrank.ope.least_squares import residuals, weighted_least_squares
from offline_lowrank.ope.logs import Logs, Target
from offline_lowrank.ope.paired import Paired
from offline_lowrank.ope.propensities import are_logged, are_wrong
from offline_lowrank.ope.stabilised_weights import LEAST_EPISODES, confounding
from offline_lowrank.policies.protocol import action_probabilities
from offline_lowrank.unknown import Unknown

_WIDER = 1.25  # what doubly robust may cost in width, for assuming less
_DISAGREEMENT = 2.5  # standard errors
_MOST_UNSUPPORTED = 0.25
_LEAST_OWN_ROWS = 10
_FEW_OWN_ROWS = "The log too seldom takes the policy's own actions to check the estimate on them."
_EXTRAPOLATED = "The policy is not covered, so the data does not bound its estimate's error."
_DOUBTS = {
    "giveaway_column": "A feature gives away the action or the outcome, which would flatter any estimate.",
    "rows_out_of_order": "The rows may be out of order, which would mislead any estimate.",
}


def combined(target: Target, unsupported: float) -> Value:
    """A policy's estimated value. `unsupported` is its share of steps outside the data, beyond the logging policy's."""
    if why := target.why_barred:
        return Value("estimated", Unknown(why), Unknown(why))
    logs, hidden = target.logs, target.logs.once(confounding)
    saw_more = bool(hidden and hidden.saw_more)
    if logs.by_ensemble and not saw_more:
        name, found = "ensemble", [by_ensemble(target, gamma) for gamma in (1.0, logs.gamma)]
    else:
        name = "weighted_least_squares" if hidden else "least_squares"
        found = [
            _bounded(weighted_least_squares(target, gamma), target, gamma, unsupported) for gamma in (1.0, logs.gamma)
        ]
        if logs.data.action_space.count > MANY_ACTIONS:
            found = _checked_on_own_actions(found, target)
        if _prefers_doubly_robust(target, found[0], saw_more):
            name, found = "doubly_robust", [target.once(doubly_robust, gamma) for gamma in (1.0, logs.gamma)]
        found = [_allowing_for_copies(each, logs, gamma) for each, gamma in zip(found, (1.0, logs.gamma), strict=True)]
    if why := why_doubted(logs.data):
        found = [each if isinstance(each, Unknown) else replace(each, why_no_interval=why) for each in found]
    return Value("estimated", found[0], found[1], estimator=name)


def with_residuals(target: Target, unsupported: float) -> Value:
    """The combined estimate, with what tells how firm a verdict is and how large a test of it must be."""
    if isinstance((value := combined(target, unsupported)).undiscounted, Unknown):
        return value
    return replace(value, residuals=(ensemble_residuals if value.estimator == "ensemble" else residuals)(target))


def why_doubted(data: Transitions) -> str | None:
    if are_wrong(data):
        return "The logged probabilities do not match how often the actions were taken. Check that column."
    return next((_DOUBTS[each.kind] for each in data.origin.findings if each.kind in _DOUBTS), None)


def _bounded(value: Paired | Unknown, target: Target, gamma: float, unsupported: float) -> Paired | Unknown:
    """The estimate, widened so that its steps outside the data may earn like any logged episode."""
    if isinstance(value, Unknown):
        return value
    if unsupported > _MOST_UNSUPPORTED:
        value = replace(value, why_no_interval=_EXTRAPOLATED)
    returns = np.append(target.data.returns(gamma, target.logs.horizon), value.mean)
    below, above = unsupported * (value.mean - returns.min()), unsupported * (returns.max() - value.mean)
    return value.widened(below=max(below - value.below, 0), above=max(above - value.above, 0))


def _checked_on_own_actions(found: list[Paired | Unknown], target: Target) -> list[Paired | Unknown]:
    """The estimates, corrected by Q's mean error on the rows where the log did what the policy would.

    Over many actions Q has few features for each, so it can miss which states an action suits.
    """
    if not (errors := target.once(residuals)):
        return found
    data, logs, space = target.data, target.logs, target.data.action_space

    def agreement(rows: Array) -> Array:
        chances = action_probabilities(target.policy, data.observations[rows], space, 1)[0]
        return chances[np.arange(len(rows)), space.index(data.actions[rows])]

    own = np.concatenate([agreement(errors.rows[part]) for part in blocks(len(errors.rows), 2048)])
    own = own * (errors.weights != 0)
    if own.sum() ** 2 <= _LEAST_OWN_ROWS * (own @ own):
        return [each and replace(each, why_no_interval=_FEW_OWN_ROWS) for each in found]
    missed, own = errors.values * errors.weights.sum(), own / own.sum()
    bias = float(own @ missed)
    variance = float(np.square(own * (missed - bias)).sum())
    # Those rows are a sample of the policy's steps only roughly, so the interval still holds the uncorrected estimate.
    shifts = bias * np.array([1, discounted_steps(logs.gamma, logs.horizon) / logs.horizon])
    return [
        each and replace(each, mean=each.mean + shift).widened(variance, below=max(shift, 0), above=max(-shift, 0))
        for each, shift in zip(found, shifts.tolist(), strict=True)
    ]


def _allowing_for_copies(value: Paired | Unknown, logs: Logs, gamma: float) -> Paired | Unknown:
    """The estimate, widened so that copies of an episode are no more evidence than one."""
    repeats, logged = float(np.square(np.bincount(logs.originals)).sum()) / logs.data.episodes, logs.returns(gamma)
    if isinstance(value, Unknown) or repeats == 1:
        return value
    variances = (each.variance or 0 for each in (value, value if isinstance(logged, Unknown) else value - logged))
    return value.widened((repeats - 1) * max(variances))


def _prefers_doubly_robust(target: Target, fitted: Paired | Unknown, saw_more: bool) -> bool:
    """Whether to use the doubly robust estimate. It assumes less, so it wins unless it is clearly wider and agrees.

    If the logging policy `saw_more` than the states, they are known to be incomplete, and it wins at any width.
    """
    data = target.data
    if (
        isinstance(fitted, Unknown)
        or not are_logged(data)
        or any(each.kind == "missing_steps" for each in data.origin.findings)
    ):
        return False
    weights = target.once(importance_weights, 1.0)
    if isinstance(weights, Unknown) or weights.least_followed < LEAST_EPISODES or not weights.average_one:
        return False
    if isinstance(robust := target.once(doubly_robust, 1.0), Unknown):
        return False
    ours, theirs, gap = robust.interval(), fitted.interval(), robust - fitted
    if ours is None or theirs is None or saw_more:
        return ours is not None
    return bool(np.ptp(ours) <= _WIDER * np.ptp(theirs) or gap.mean**2 > _DISAGREEMENT**2 * (gap.variance or 0))
