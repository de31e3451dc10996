"""Confounding that logged probabilities reveal, and the weights that undo it.

If the logging policy saw only the state, its probability of an action is a function of the state and that action.
What is left of it after a regression on those two is the trace of something that the log does not hold.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from offline_lowrank.arrays import Array, at_most, blocks
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.pairs import PairCounts
from offline_lowrank.models.tabular import is_finite
from offline_lowrank.ope.logs import Logs
from offline_lowrank.ope.paired import Paired, from_influence

SAW_MORE = "The features do not explain the logged probabilities, so the logging policy saw more than the log holds."
LEAST_EPISODES = 30
"""The effective number of episodes that weights must leave at every step, for an interval to rest on them."""

_UNEXPLAINED = 0.15  # the median size of ln(weight) above which the fit's own error is not the cause
_FITTED_ROWS, _COLUMNS, _ACTION_COLUMNS = 50_000, 256, 8
_LOG_BOUND = 30.0
_SIMULATED = ("d4rl", "minari", "collected", "explored", "built-in")


@dataclass(frozen=True, eq=False)
class Confounding:
    """`weights` are each row's product so far of p(a|s) / π_b(a), with a mean of 1 at every step.

    They are the stabilised weights of a marginal structural model: weighted by them, the log is that of a policy
    that saw the states alone. `effective_episodes` is their least (Σw)²/Σw², over the steps that many episodes reach.
    """

    weights: Array
    effective_episodes: float
    saw_more: bool

    def corrected(self, value: Paired, errors: Array, data: Transitions) -> Paired:
        """The estimate under the weights, to first order. `errors` are each row's part in its error.

        The correction's own size is added to that error, for the higher orders.
        """
        if value.influence is None or value.variance is None:
            return value
        changes = np.bincount(data.episode_ids, (self.weights - 1) * errors, data.episodes)
        change = float(changes.sum())
        further = max(value.variance - value.influence @ value.influence, 0) + change**2
        weighted = from_influence(value.mean + change, value.log, value.influence + changes - changes.mean(), further)
        why = value.why_no_interval
        if self.saw_more and self.effective_episodes < LEAST_EPISODES:
            why = f"{SAW_MORE} Too few episodes are left once they are weighted to undo that."
        return replace(weighted, why_no_interval=why, below=value.below, above=value.above)


def confounding(logs: Logs) -> Confounding | None:
    """None where no probabilities are logged. A row that lacks its own is taken to be explained.

    The densities of a simulator's continuous actions are not checked: trees cannot follow a network's, and the
    network saw the logged observations.
    """
    data = logs.data
    if data.action_log_probs is None or not (known := np.isfinite(data.action_log_probs)).any():
        return None
    if not data.action_space.count and data.origin.format in _SIMULATED:
        return None
    rows, steps, log_ratios = np.flatnonzero(known), data.steps(), np.zeros(len(data))
    inverses = np.exp(-data.action_log_probs[rows].astype(float).clip(-_LOG_BOUND, _LOG_BOUND))
    log_ratios[rows] = np.log(inverses / _expected(inverses, logs, rows))
    sums = np.cumsum(log_ratios)
    weights = np.exp((sums - (sums - log_ratios)[data.episode_starts()[data.episode_ids]]).clip(-300, 300))
    counts, totals = np.bincount(steps), np.bincount(steps, weights)
    effective = (totals**2 / np.bincount(steps, weights**2))[: logs.horizon]
    return Confounding(
        weights * (counts / totals)[steps],
        float(effective[counts[: logs.horizon] >= counts[0] / 4].min()),
        bool(np.median(np.abs(log_ratios[rows])) > _UNEXPLAINED),
    )


def _expected(inverses: Array, logs: Logs, rows: Array) -> Array:
    """E[1/π_b | s, a], which is 1/p(a|s): by counting over finite states, and else from the other episodes."""
    data = logs.data
    if np.ptp(inverses) <= 1e-6 * inverses.max():
        return inverses
    if is_finite(data):
        pair = PairCounts(data, rows).find(data.observations[rows], data.actions[rows])
        return (np.bincount(pair, inverses) / np.bincount(pair))[pair]
    first, expected = logs.folds(2)[rows] == 0, inverses.copy()
    for own in (first, ~first):
        others = at_most(np.flatnonzero(~own), _FITTED_ROWS, np.random.default_rng(0))
        if len(others) > 1 and own.any():
            expected[own] = _predicted(data, rows[others], inverses[others], rows[own])
    return expected


def _predicted(data: Transitions, fitted: Array, targets: Array, asked: Array) -> Array:
    """A continuous action's density depends on its distance from the usual one, so that is an input too."""

    def parts(rows: Array) -> tuple[Array, Array]:
        states = data.observation_space.vectors(data.observations[rows])[:, :_COLUMNS]
        return states, data.action_space.vectors(data.actions[rows])[:, :_COLUMNS]

    states, actions = parts(fitted)
    continuous = actions.T[: 0 if data.action_space.count else _ACTION_COLUMNS]
    usual = [_trees("squared_error").fit(states, column) for column in continuous]

    def inputs(rows: Array) -> Array:
        states, actions = parts(rows)
        distances = [np.abs(actions[:, at] - trees.predict(states)) for at, trees in enumerate(usual)]
        return np.column_stack([states, actions, *distances])

    trees = _trees("gamma").fit(inputs(fitted), targets)
    return np.concatenate([trees.predict(inputs(asked[block])) for block in blocks(len(asked))])


def _trees(loss: str) -> Any:
    return HistGradientBoostingRegressor(
        loss=loss, learning_rate=0.2, max_leaf_nodes=16, min_samples_leaf=10, early_stopping=False, random_state=0
    )
