"""How many observations a state needs: more than one only where they clearly predict held-out successors better."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from offline_lowrank.arrays import Array, at_most, standardised
from offline_lowrank.context import Context
from offline_lowrank.data.history import states_at
from offline_lowrank.data.split import held_out_rows
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.spaces.stacked import stacked_space

_LEAST_ROWS = 100  # on each side of the split
_MOST_COLUMNS = 1024
_NEGLIGIBLE = 0.02  # of a column's variance
_LENGTHS = (2, 4)
_LEAST_GAIN = 0.1
_MOST_LEFT, _SUGGESTED_LEFT = 0.2, 0.5  # of the error, for a history to be taken and to be suggested
_ROWS, _WIDTH, _STEPS = 20_000, 64, 400


class HistoryChoice(NamedTuple):
    """The history that is `taken`, and any longer one that predicts better but not clearly enough: `suggested`."""

    taken: int = 1
    suggested: int | None = None


def chosen_history(data: Transitions, context: Context) -> HistoryChoice:
    rng = np.random.default_rng([context.seed, 4])
    usable, held_out = data.next_known & ~data.terminals & (data.steps() > 0), held_out_rows(data, context.seed)
    fitted, checked = (at_most(np.flatnonzero(usable & side), _ROWS, rng) for side in (~held_out, held_out))
    finite = data.observation_space.count and data.action_space.count
    too_wide = data.observation_space.width * _LENGTHS[-1] > _MOST_COLUMNS
    if min(len(fitted), len(checked)) < _LEAST_ROWS or (too_wide and not finite):
        return HistoryChoice()
    error: Callable[[int], float] = partial(_counted_loss, data, fitted, checked)
    if not finite:
        # Least squares is quick, and rules most data out. It also gains from a history that only makes up for its
        # being linear, so a network has the last word.
        problem = _Regression(data, fitted, checked, _LENGTHS[-1])
        if _shortest(problem.linear_error, _SUGGESTED_LEFT) == 1:
            return HistoryChoice()
        error = partial(problem.network_error, context)
    error = cache(error)
    taken, suggested = (_shortest(error, left) for left in (_MOST_LEFT, _SUGGESTED_LEFT))
    return HistoryChoice(taken, suggested if suggested > taken else None)


def _shortest(error: Callable[[int], float], left: float) -> int:
    """A longer history must cut the error by `_LEAST_GAIN`, and to the share `left` of what it was."""
    best, least = 1, error(1)
    for length in _LENGTHS:
        if least > _LEAST_GAIN and (own := error(length)) <= min(least - _LEAST_GAIN, left * least):
            best, least = length, own
    return best


def _counted_loss(data: Transitions, fitted: Array, checked: Array, history: int) -> float:
    """The held-out loss of counts, in nats a step. A history's counts fall back on those of the one a step shorter."""
    rows, steps = np.append(fitted, checked), data.steps()
    outcomes = np.unique(data.next_observations[rows], return_inverse=True)[1]
    contexts, chances = np.zeros(len(rows), int), np.full(len(checked), 1 / (outcomes.max() + 1))

    def refined(codes: Array, values: Array) -> Array:
        values = np.unique(values, return_inverse=True)[1]
        return np.unique(codes * (values.max() + 1) + values, return_inverse=True)[1]

    def counts(codes: Array) -> Array:
        return np.bincount(codes[: len(fitted)], minlength=codes.max() + 1)[codes[len(fitted) :]]

    for lag in range(history):
        earlier = rows - np.minimum(lag, steps[rows])
        contexts = refined(refined(contexts, data.observations[earlier]), data.actions[earlier])
        chances = (counts(refined(contexts, outcomes)) + chances) / (counts(contexts) + 1)
    return float(-np.log(chances).mean())


class _Regression:
    """From a state and an action to the change in the observation. An error is the share of variance left,
    as a geometric mean over the columns, so that a few which nothing predicts do not hide the gain on the rest.
    """

    def __init__(self, data: Transitions, fitted: Array, checked: Array, longest: int) -> None:
        rows, width = np.append(fitted, checked), data.observation_space.width
        states, successors = states_at(data, rows, longest)
        self._data, self._split = data, len(fitted)
        self._columns = stacked_space(width, data.action_space.width, longest).shorter_columns
        self._states, self._actions, changes = (
            standardised(part)
            for part in (
                states,
                data.action_space.vectors(data.actions[rows]),
                successors[:, :width] - states[:, :width],
            )
        )
        self._changes = changes[:, changes.any(axis=0)]

    def linear_error(self, history: int) -> float:
        inputs = np.column_stack([self._inputs(history), np.ones(len(self._changes))])
        fitted = inputs[: self._split]
        weights = np.linalg.solve(fitted.T @ fitted + np.eye(inputs.shape[1]), fitted.T @ self._changes[: self._split])
        return self._left(inputs[self._split :] @ weights)

    def network_error(self, context: Context, history: int) -> float:
        from offline_lowrank.nn.batches import Batches
        from offline_lowrank.nn.trainer import Trainer

        batches = Batches(self._data, context, stream=4)
        inputs, changes = batches.scaling.tensor(self._inputs(history)), batches.scaling.tensor(self._changes)
        network = batches.network(inputs.shape[1], _WIDTH, _WIDTH, changes.shape[1])

        def error() -> float:
            return self._left(network(inputs[self._split :]).cpu().numpy())

        Trainer(self._data, context).minimise(
            f"Trying a history of {history}",
            network,
            lambda: (network(inputs[some := batches.indices(self._split)]) - changes[some]).square().mean(),
            _STEPS,
            error,
        )
        return error()

    def _inputs(self, history: int) -> Array:
        return np.hstack([self._states[:, self._columns(history)], self._actions])

    def _left(self, predicted: Array) -> float:
        changes = self._changes[self._split :]
        shares = np.square(predicted - changes).sum(axis=0) / np.square(changes).sum(axis=0).clip(min=1e-9)
        return float(np.exp(np.log(shares.clip(max=1) + _NEGLIGIBLE).mean())) if len(shares) else 0.0
