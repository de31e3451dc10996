"""Least squares on features, and the marginal importance weights that it implies."""

from dataclasses import replace
from functools import partial

import numpy as np

from offline_lowrank.arrays import Array, blocks
from offline_lowrank.data.horizon import discounted_steps, steps_until
from offline_lowrank.models.tabular import is_finite
from offline_lowrank.ope.fitted_q.features import MANY_ACTIONS, Basis
from offline_lowrank.ope.fitted_q.linear import LinearBackups, Stage, stages
from offline_lowrank.ope.fitted_q.protocol import Backups, Solution
from offline_lowrank.ope.fitted_q.table import MOST_VALUES, Counts, TableBackups
from offline_lowrank.ope.logs import Logs, Residuals, Target, whole_episodes
from offline_lowrank.ope.paired import Paired
from offline_lowrank.ope.policy_in_model import FIT_S_ERROR
from offline_lowrank.ope.stabilised_weights import SAW_MORE, confounding
from offline_lowrank.policies.protocol import act, action_probabilities
from offline_lowrank.unknown import Unknown

_NEGLIGIBLE = 1e-6  # γᵗ
_MOST_STEPS = 5000
_ROWS, _ROWS_BESIDE_ENSEMBLE = 120_000, 4000
_RESIDUAL_ROWS = 30_000
_ACTION_DRAWS = 1000
_APPROXIMATION = 0.12  # of the change from the logging policy: the standard error of features that are not one-hot
_UNSTABLE = "Least squares diverges, since the policy leaves what the features can follow."


def least_squares(target: Target, gamma: float) -> Paired | Unknown:
    """A policy's return by least squares. Its error includes what that fit misses of the logging policy's return."""
    solution = Unknown(why) if (why := target.why_not_on_logs) else target.once(_solution, gamma)
    if isinstance(solution, Unknown):
        return solution
    logged, exact = target.logs.returns(gamma), is_finite(target.data)
    change = solution.value.mean - (0 if isinstance(logged, Unknown) else logged.mean)
    if target.logs.by_ensemble:
        return replace(solution.value, why_no_interval=FIT_S_ERROR)
    return solution.value.widened(target.logs.once(_misfit, gamma) + (0 if exact else _APPROXIMATION * change) ** 2)


def weighted_least_squares(target: Target, gamma: float) -> Paired | Unknown:
    """Least squares, with the rows weighted by any logged probabilities so that confounding is undone."""
    value, found = least_squares(target, gamma), target.logs.once(confounding)
    if isinstance(value, Unknown) or found is None:
        return value
    if target.logs.by_ensemble:
        return replace(value, why_no_interval=f"{SAW_MORE} Over episodes this long, weights cannot undo that.")
    solution = target.once(_solution, gamma)
    assert not isinstance(solution, Unknown)
    return found.corrected(value, solution.errors, target.data)


def marginal_weights(target: Target, gamma: float) -> Paired | Unknown:
    """Σ ω r, where ω is how much more the policy visits a row than the log does.

    With least squares' own ω this is least squares. Here no ω is negative, so the estimate is never beyond the
    logged rewards, and what that changes is added to the error.
    """
    if isinstance(value := least_squares(target, gamma), Unknown):
        return value
    solution = target.once(_solution, gamma)
    assert not isinstance(solution, Unknown)
    kept = solution.weights.clip(min=0)
    if not kept.any():
        return Unknown("The policy takes no logged action.")
    change = (kept * solution.weights.sum() / kept.sum() - solution.weights) @ target.data.rewards
    return replace(value, mean=value.mean + float(change)).widened(float(change) ** 2)


def residuals(target: Target) -> Residuals | None:
    """On a sample of the episodes. A return's variance is that of V at the start plus that of each step's change."""
    if isinstance(solution := target.once(_solution, 1.0), Unknown):
        return None
    data = target.data
    rows = whole_episodes(data, np.flatnonzero(data.steps() < target.logs.horizon), _RESIDUAL_ROWS)
    taken, values = values_at(target, target.once(backups), rows, 1.0)
    goes_on, steps = np.append(np.diff(data.episode_ids[rows]) == 0, False), data.steps()[rows]
    backed_up = data.rewards[rows] + goes_on * np.roll(values, -1)
    weights = solution.weights[rows] * (goes_on | data.terminals[rows] | (steps == target.logs.horizon - 1))
    if weights.sum() <= 0:
        return None
    weights *= solution.weights.sum() / weights.sum()
    variance = values[steps == 0].var() + max(weights @ np.square(backed_up - values), 0)
    return Residuals(target.logs, rows, weights, backed_up - taken, float(variance))


def values_at(target: Target, fitted: Backups, rows: Array, gamma: float) -> Array:
    """Q of the rows' own actions, and the policy's V at their observations: (2, rows)."""
    data, space, found = target.data, target.data.action_space, np.zeros((2, len(rows)))
    q = partial(fitted.action_values, data, gamma=gamma, steps=steps_to_sum(target.logs, gamma))
    for block in blocks(len(rows)):
        some, (taken, values) = rows[block], found[:, block]
        taken += q(some, data.actions[some])
        if not 0 < space.count <= MANY_ACTIONS:
            values += q(some, act(target.policy, data.observations[some], space))
            continue
        for index in np.flatnonzero((chances := target.probabilities[some]).any(axis=0)):
            own = chances[:, index] > 0
            values[own] += chances[own, index] * q(some[own], space.at(np.full(own.sum(), index)))
    return found


def backups(target: Target) -> Backups:
    logs, data = target.logs, target.data
    if not is_finite(data):
        return LinearBackups(data, logs.once(basis), logs.once(_stages), target.policy)
    counts = logs.once(_counts)
    return TableBackups(
        counts, action_probabilities(target.policy, counts.pairs.states, data.action_space, _ACTION_DRAWS)[0]
    )


def steps_to_sum(logs: Logs, gamma: float) -> int:
    return logs.horizon if gamma == 1 else min(logs.horizon, steps_until(_NEGLIGIBLE, gamma))


def _solution(target: Target, gamma: float) -> Solution | Unknown:
    return _solved(target.logs, target.once(backups), gamma)


def _solved(logs: Logs, fitted: Backups, gamma: float) -> Solution | Unknown:
    data, steps = logs.data, steps_to_sum(logs, gamma)
    if steps > _MOST_STEPS or (is_finite(data) and steps * len(logs.once(_counts).pairs.states) > MOST_VALUES):
        return Unknown(f"A horizon of {steps:,} steps is too long for least squares.")
    with np.errstate(all="ignore"):
        solution = fitted.solve(gamma, steps)
    ends = np.array([min(data.rewards.min(), 0), max(data.rewards.max(), 0)]) * discounted_steps(gamma, steps)
    possible = ends[0] - np.ptp(ends) / 2 <= solution.value.mean <= ends[1] + np.ptp(ends) / 2
    return solution if possible and np.isfinite(solution.value.variance or 0) else Unknown(_UNSTABLE)


def _misfit(logs: Logs, gamma: float) -> float:
    """The squared error for the logged actions, less what chance explains."""
    data, logged = logs.data, logs.returns(gamma)
    if not is_finite(data) and all(len(stage.steps) == 1 for stage in logs.once(_stages)):
        return 0.0  # a fit for each step gives that return back
    if isinstance(logged, Unknown) or isinstance(solution := _solved(logs, _of_logged_actions(logs), gamma), Unknown):
        return 0.0
    error = solution.value - logged
    return max(error.mean**2 - (error.variance or 0), 0) if data.episodes > 1 else 0.0


def _of_logged_actions(logs: Logs) -> Backups:
    if not is_finite(logs.data):
        return LinearBackups(logs.data, logs.once(basis), logs.once(_stages), None)
    table = (counts := logs.once(_counts)).pairs.table()
    return TableBackups(counts, table / table.sum(axis=1, keepdims=True).clip(min=1))


def _counts(logs: Logs) -> Counts:
    return Counts(logs.data)


def basis(logs: Logs) -> Basis:
    return Basis(logs.data, logs.model)


def _stages(logs: Logs) -> list[Stage]:
    return stages(logs.data, logs.once(basis), logs.horizon, _ROWS_BESIDE_ENSEMBLE if logs.by_ensemble else _ROWS)
