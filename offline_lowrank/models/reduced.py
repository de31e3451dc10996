"""The smallest representation that explains the data, in which coverage is measured.

Hundreds of spare features would only show how well a network can tell two policies apart.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy.linalg import eigh

from offline_lowrank.arrays import CACHED_ROWS, Array, at_most, blocks
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.linear import default_features, leading_axes
from offline_lowrank.models.protocol import Model

_MOST_LINEAR, _MOST_CURVED = 256, 64
_ROWS = 30_000
_STANDARD_ERRORS = 2.0  # within which a smaller rank is as good as the likeliest
_LEAST_GAIN = 0.01  # in nats a step
_RIDGE = 1e-4


class Ensemble(Protocol):
    """Members whose `predictions` (members, rows, columns) are of the `changes` of state (rows, columns)."""

    def predictions(self, observations: Array, actions: Array) -> Array: ...

    def changes(self, observations: Array, successors: Array) -> Array: ...


class Extended(Model):
    """Linear features, and beside them the few `further` ones that a model has learned."""

    dynamics = "linear"

    def __init__(self, data: Transitions, further: Callable[[Array, Array], Array]) -> None:
        self.linear, self._further, self._first = default_features(data, _MOST_LINEAR), further, data[:1]

    @property
    def rank(self) -> int:
        return self.features(self._first.observations, self._first.actions).shape[1]

    def features(self, observations: Array, actions: Array) -> Array:
        return np.hstack([self.linear(observations, actions), self._further(observations, actions)])


class Reduced(Extended):
    """Linear features, and as few directions of a simulator's curvature as explain the held-out successors.

    The curvature is what linear features miss of the members' mean prediction. Its errors are the first member's.
    """

    def __init__(self, simulator: Ensemble, data: Transitions, held_out: Array) -> None:
        super().__init__(data, self._curved)
        self._simulator, rng = simulator, np.random.default_rng(0)
        goes_on = data.next_known & ~data.terminals
        fitted, checked = (at_most(np.flatnonzero(goes_on & part), _ROWS, rng) for part in (~held_out, held_out))
        self._weights, self._trend = np.zeros((2, 0, 0))
        if len(fitted) > 1 and len(checked) > 1:
            self._fit(data, np.append(fitted, checked), len(fitted))

    def _fit(self, data: Transitions, rows: Array, fitted: int) -> None:
        """The first `fitted` of the `rows` set the weights. The others were held out of the first member."""
        observations, actions = data.observations[rows], data.actions[rows]
        linear, predictions = self.linear(observations, actions), self._predictions(observations, actions)
        changes = self._simulator.changes(observations, data.next_observations[rows])
        parts = np.hstack([changes, predictions[0], predictions.mean(axis=0)]).astype(float)
        trends = np.linalg.lstsq(linear[:fitted].astype(float), parts[:fitted], rcond=_RIDGE**1.5)[0]
        missed, first, mean = np.split(parts - linear @ trends, 3, axis=1)
        axes = leading_axes(missed[:fitted], _MOST_CURVED)
        missed, first, mean = missed @ axes, first @ axes, mean @ axes
        slopes, variates = reduced_rank_regression(first[:fitted], missed[:fitted])
        rank = simplest_rank(missed[fitted:] @ variates, first[fitted:] @ slopes)
        slopes = reduced_rank_regression(mean[:fitted], missed[:fitted])[0][:, :rank]
        self._weights = axes @ slopes / (mean @ slopes).std(axis=0)
        self._trend = np.split(trends, 3, axis=1)[2] @ self._weights

    def _curved(self, observations: Array, actions: Array) -> Array:
        if not self._weights.size:
            return np.zeros((len(actions), 0))
        mean = self._predictions(observations, actions).mean(axis=0)
        return mean @ self._weights - self.linear(observations, actions) @ self._trend

    def _predictions(self, observations: Array, actions: Array) -> Array:
        parts = blocks(len(actions), 2 * CACHED_ROWS)
        return np.hstack([self._simulator.predictions(observations[rows], actions[rows]) for rows in parts])

    def variances(self, observations: Array, actions: Array) -> Array:
        return self._predictions(observations, actions).var(axis=0, ddof=1, dtype=float).mean(axis=1)

    def squared_errors(self, observations: Array, actions: Array, successors: Array) -> Array:
        errors = self._predictions(observations, actions)[0] - self._simulator.changes(observations, successors)
        return np.square(errors, dtype=float).mean(axis=1)


def reduced_rank_regression(inputs: Array, targets: Array) -> tuple[Array, Array]:
    """Slopes and canonical variates, as columns, with inputs @ slopes ≈ targets @ variates and the best fit first.

    The first r of them make the likeliest Gaussian regression of rank r.
    """
    slopes = np.linalg.lstsq(inputs, targets, rcond=_RIDGE)[0]
    explained, total = (values.T @ values for values in (inputs @ slopes, targets))
    variates = eigh(explained, total + np.diag(_RIDGE * np.diag(total) + _RIDGE**3))[1][:, ::-1]
    return slopes @ variates, variates


def simplest_rank(targets: Array, predictions: Array) -> int:
    """The fewest leading columns to predict for a Gaussian likelihood as good as the best. Both: (rows, columns)."""
    before, after = (np.square(errors) + _RIDGE**4 for errors in (targets, targets - predictions))
    gains = (
        np.log(before.mean(axis=0) / after.mean(axis=0)) + before / before.mean(axis=0) - after / after.mean(axis=0)
    ) / 2
    likelihoods = np.pad(gains.cumsum(axis=1), ((0, 0), (1, 0)))
    losses = likelihoods[:, [likelihoods.mean(axis=0).argmax()]] - likelihoods
    allowed = np.maximum(_STANDARD_ERRORS * losses.std(axis=0) / len(losses) ** 0.5, _LEAST_GAIN)
    return int(np.argmax(losses.mean(axis=0) <= allowed))
