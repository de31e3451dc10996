"""How well least squares and the simulator predict episodes that neither was fitted to.

Both predict r + γV(s′), where V is the logging policy's value. By the simulation lemma, an episode's discounted sum of
the errors in that is the error in its predicted return.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from offline_lowrank.arrays import Array, at_most
from offline_lowrank.data.split import held_out_rows
from offline_lowrank.ope.fitted_q.linear import SHORT_HORIZON, ridge_inverse
from offline_lowrank.ope.least_squares import basis
from offline_lowrank.ope.logs import Logs, whole_episodes

if TYPE_CHECKING:
    from offline_lowrank.models.simulator import LearnedSimulator

_FITTED_ROWS, _CHECKED_ROWS = 12_000, 20_000
_CLEARLY = 0.8  # of the error of least squares, whose interval is the better founded
_DISAGREEMENT = 0.5  # of a member's error: two members lie at least so far apart in a task without chance


class HeldOut(NamedTuple):
    """The errors at some `rows`, of least squares and of the simulator's first `member`, which held those rows out.

    `own_share` is how much of the member's error is its own and not the task's chance, which all members would share.
    """

    rows: Array
    least_squares: Array
    member: Array
    own_share: float


def with_best_estimator(logs: Logs) -> Logs:
    """Over a long horizon the errors of linear features compound, so the ensemble is chosen if it predicts better."""
    if logs.horizon <= SHORT_HORIZON or logs.data.observation_space.count or not (found := logs.once(held_out)):
        return logs
    if np.abs(found.member).mean() >= _CLEARLY * np.abs(found.least_squares).mean():
        return logs
    (chosen := replace(logs, by_ensemble=True)).keep(held_out, logs.once(held_out))
    chosen.keep(simulator, logs.once(simulator))
    return chosen


def held_out(logs: Logs) -> HeldOut | None:
    """None where too few successors are known. V is fitted by LSTD, on the features of one fixed action."""
    data, features, rng = logs.data, logs.once(basis), np.random.default_rng(0)
    kept, last = held_out_rows(data, logs.context.seed), data.steps() == logs.horizon - 1
    known = (data.next_known | data.terminals) & (data.steps() < logs.horizon - 1)
    if not ((known & kept).any() and (known & ~kept).any()):
        return None
    fitted = at_most(np.flatnonzero((known | last) & ~kept), _FITTED_ROWS, rng)
    rows = whole_episodes(data, np.flatnonzero(known & kept), _CHECKED_ROWS)

    def of_states(observations: Array) -> Array:
        return features.of_pairs(observations, data.actions[np.zeros(len(observations), int)]).astype(float)

    now, onward = of_states(data.observations[fitted]), of_states(data.next_observations[fitted])
    onward *= logs.gamma * ~(data.terminals | last)[fitted, None]
    slopes = np.linalg.solve(now.T @ (now - onward) + np.eye(now.shape[1]), now.T @ data.rewards[fitted])

    def backed_up(rewards: Array, chances: Array, successors: Array) -> Array:
        return rewards + logs.gamma * chances * (of_states(successors) @ slopes)

    pairs = features(data, fitted).astype(float) * known[fitted, None]
    linear = features(data, rows) @ (ridge_inverse(pairs) @ (pairs.T @ (data.rewards[fitted] + onward @ slopes)))
    first, second = (backed_up(*_predicted(logs.once(simulator), rows, member)) for member in range(2))
    true = backed_up(data.rewards[rows], ~data.terminals[rows], data.next_observations[rows])
    own = min(np.abs(first - second).mean() / (_DISAGREEMENT * np.abs(true - first).mean() or 1), 1)
    return HeldOut(rows, true - linear, true - first, float(own))


def _predicted(model: "LearnedSimulator", rows: Array, member: int) -> tuple[Array, Array, Array]:
    """One of the first two members' rewards, chances of going on, and successors."""
    batches, shares = model.outcomes.batches, model.scaling.tensor(np.eye(2)[member, :, None, None])
    step = model.step(batches.states(rows), batches.actions(rows), 0, shares=shares)
    rewards = step.rewards.cpu().double().numpy() * model.scaling.reward_unit
    return rewards, 1 - step.terminations.cpu().numpy(), model.outcomes.observations(step.successors)


def simulator(logs: Logs) -> "LearnedSimulator":
    from offline_lowrank.models.rollout_simulator import simulator_of  # imports torch

    return simulator_of(logs.model, logs.data, logs.context)
