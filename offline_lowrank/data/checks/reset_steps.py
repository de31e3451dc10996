"""Gymnasium's vector environments spend the step after an ending on the reset: they ignore its action and pay 0."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array, at_most
from offline_lowrank.data.checks.continuity import Continuity
from offline_lowrank.data.transitions import COLUMNS, Transitions, extra_columns

_LEAST_ENDINGS = 3
_FITTED_ROWS, _FITTED_COLUMNS = 20_000, 64


def reset_steps(data: Transitions, follows: Array | None, id_changes: Array) -> Array:
    """The rows that only reset: each comes after an ending, starts from its final observation and pays 0.

    A true first step that pays 0 has that form too, where successors are missing or were made by shifting the rows.
    So either the observations must show the new start coming one row late, or the rewards must single these rows out.
    `follows` marks the rows whose stored successor is the next row, if any are stored, and `id_changes` the rows after
    which the episode id changes.
    """
    flagged, none = data.terminals | data.timeouts, np.zeros(0, int)
    rows = np.flatnonzero(flagged[:-1] & ~flagged[1:]) + 1
    if id_changes[rows - 1].sum() <= len(rows) / 2:  # the ids are of streams, and each begins with a true step
        rows = rows[~id_changes[rows - 1]]
    if follows is not None:
        rows = rows[follows[rows - 1]]
    unpaid = data.rewards[rows] == 0
    if not len(rows) or len(rows) < (flagged & ~id_changes)[:-1].sum() / 2 or unpaid.mean() < 0.9:
        return none
    singled_out = unpaid.all() and _chance_of_zeros(data, rows) < (1e-4 if follows is None else 1e-2)
    rows = rows[unpaid]
    if len(rows) < _LEAST_ENDINGS and not singled_out:
        return none
    if data.observations.ndim == 1 and len(found := _in_finite_states(data, rows)):
        return found
    late, prompt = _where_starts_come(data, rows, flagged | id_changes)
    return rows if late or (singled_out and not prompt) else none


def _chance_of_zeros(data: Transitions, rows: Array) -> float:
    """The chance that so many true steps all pay 0. It is 1 if the log's first step does, as every first step may."""
    others = np.delete(data.rewards, rows)
    return 1.0 if others[0] == 0 else float(((np.sum(others == 0) + 1) / (len(others) + 1)) ** len(rows))


def _where_starts_come(data: Transitions, rows: Array, ends: Array) -> tuple[bool, bool]:
    """Whether the observations show new starts after these rows, and whether they show them at these rows."""
    ends, rows = ends.copy(), rows[rows < len(data) - 1]
    ends[rows] = True
    ordinary = at_most(np.flatnonzero(~ends[:-1]), _FITTED_ROWS, np.random.default_rng(0))
    if len(ordinary) < _LEAST_ENDINGS or not len(rows):
        return False, False
    observations = data.observations
    if observations.ndim == 1:
        pairs = np.unique(observations, return_inverse=True)[1]
        pairs = pairs[:-1] * len(data) + pairs[1:]
        after, at = (np.mean(~np.isin(pairs[some], pairs[ordinary])) for some in (rows, rows - 1))
        margin = 3 * np.sqrt((after * (1 - after) + at * (1 - at) + 0.25) / len(rows))  # of the shares of unseen steps
        return bool(after > max(0.6, at + margin)), bool(at > max(0.6, after + margin))
    if observations.dtype.kind == "f" and (observations[rows] == observations[rows - 1]).all(axis=1).mean() > 0.5:
        return False, True  # a repeated observation marks a waypoint
    sizes = Continuity(observations, ends).sizes
    errors = _prediction_errors(data, ordinary, rows, rows - 1)
    usual, after, at = np.quantile(errors[0], 0.9), np.median(errors[1]), np.median(errors[2])
    jumps = np.median(sizes[rows]) > max(1.5, 2 * np.median(sizes[rows - 1]))
    return bool(jumps or after > 2 * max(usual, at)), bool(at > 2 * max(usual, after))


def _prediction_errors(data: Transitions, fitted: Array, *others: Array) -> list[Array]:
    """How far the next row lies from a linear prediction, for the rows that it is `fitted` to and for the `others`.

    This sees a reset that is no larger than an ordinary step, since it goes where no step would.
    """
    spread = data.observations[fitted[:: 1 + len(fitted) // 500]].std(axis=0)
    columns = np.argsort(-spread)[:_FITTED_COLUMNS]

    def pairs(rows: Array) -> tuple[Array, Array]:
        before, after = (data.observations[np.ix_(some, columns)].astype(float) for some in (rows, rows + 1))
        return np.column_stack([before, data.actions[rows], np.ones(len(rows))]), after

    inputs, targets = pairs(fitted)
    weights = np.linalg.lstsq(inputs, targets, rcond=None)[0]
    scale = (targets - inputs @ weights).std(axis=0) + 1e-3 * targets.std(axis=0) + 1e-12
    residuals = ((after - before @ weights) / scale for before, after in map(pairs, (fitted, *others)))
    return [np.linalg.norm(each, axis=1) for each in residuals]


def _in_finite_states(data: Transitions, rows: Array) -> Array:
    """The rows, if those after a terminal hold states that no other row has, and episodes start after them."""
    states = data.observations
    foreign = ~np.isin(states[rows], np.delete(states, rows)) & (states[rows] != states[0])
    ended = data.terminals[rows - 1]
    if ended.any() and foreign[ended].mean() > 0.8 and states[0] in states[rows[:-1] + 1]:
        return rows[foreign | ~ended]
    return rows[:0]


def without_reset_steps(columns: Mapping[str, Any], data: Transitions, rows: Array) -> dict[str, Any]:
    """The arguments of `Transitions` without those rows, whose observations become the endings' successors."""
    kept = {name: getattr(data, name) for name in COLUMNS} | extra_columns(data)
    kept["next_observations"], kept["next_known"] = data.next_observations.copy(), data.next_known.copy()
    kept["next_observations"][rows - 1], kept["next_known"][rows - 1] = data.observations[rows], True
    kept = {name: np.delete(values, rows, axis=0) for name, values in kept.items()}
    return {**columns, **kept, "_spaces": (data.observation_space, data.action_space)}
