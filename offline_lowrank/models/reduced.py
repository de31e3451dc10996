"""The smallest representation that explains the data, in which coverage is measured.

Hundreds of spare features would only show how well a network can tell two policies apart.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy.linalg import eigh

from offline_lowrank.arrays import CACHED_ROWS, Array, at_most, blocks
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.linear import Features, default_features, leading_axes
from offline_lowrank.models.protocol import Model

_MOST_LINEAR, _MOST_CURVED = 256, 64
_ROWS = 30_000
_STANDARD_ERRORS = 2.0  # within which a smaller rank is as good as the likeliest
_LEAST_GAIN = 0.05  # in nats a step. A weaker direction is mostly the networks' own error, which grows off the data.
_RIDGE = 1e-4


class Ensemble(Protocol):
    """Members whose `predictions` (members, rows, columns) are of the scaled successors, or `targets`."""

    def predictions(self, observations: Array, actions: Array) -> Array: ...

    def targets(self, observations: Array, successors: Array) -> Array: ...


def linear_features(data: Transitions) -> Features:
    return default_features(data, _MOST_LINEAR)


def representations(simulator: Ensemble, data: Transitions, held_out: Array) -> list[Model]:
    """Those that explain the successors, of which the first is the smallest.

    Linear features always do, with enough curves beside them. Where a continuous action only adds to a curved function
    of the state, that function can take the state's place, and then fewer do.
    """
    linear, space = linear_features(data), data.action_space
    plain = Reduced(simulator, data, held_out, linear)
    if space.count or not plain.further or data.observation_space.width > _MOST_CURVED:
        return [plain]
    vectors = space.vectors(data.actions)
    usual = data.actions[np.square(vectors - vectors.mean(axis=0)).sum(axis=1).argmin()]

    def of_actions(observations: Array, actions: Array) -> Array:
        return linear(observations, actions)[:, np.r_[0, -space.width : 0]]

    states = Reduced(simulator, data, held_out, of_actions, lambda actions: np.full_like(actions, usual))
    curved = Reduced(simulator, data, held_out, states.features)
    return [curved, plain] if curved.rank < plain.rank else [plain]


class Reduced(Model):
    """Some `base` features, and as few directions of what they miss of a simulator as explain the held-out successors.

    The simulator is asked about the actions that `asked` makes of the real ones. Its errors are its first member's.
    """

    dynamics = "linear"

    def __init__(
        self,
        simulator: Ensemble,
        data: Transitions,
        held_out: Array,
        base: Features,
        asked: Callable[[Array], Array] = np.asarray,
    ) -> None:
        self._simulator, self._base, self._asked, self._first = simulator, base, asked, data[:1]
        goes_on, rng = data.next_known & ~data.terminals, np.random.default_rng(0)
        fitted, checked = (at_most(np.flatnonzero(goes_on & part), _ROWS, rng) for part in (~held_out, held_out))
        self._weights, self._trend = np.zeros((2, 0, 0))
        if len(fitted) > 1 and len(checked) > 1:
            self._fit(data, np.append(fitted, checked), len(fitted))

    def _fit(self, data: Transitions, rows: Array, fitted: int) -> None:
        """The first `fitted` of the `rows` set the weights. The others were held out of the first member."""
        observations, actions = data.observations[rows], data.actions[rows]
        base, predictions = self._base(observations, actions), self._predictions(observations, actions)
        targets = self._simulator.targets(observations, data.next_observations[rows])
        parts = np.hstack([targets, predictions[0], predictions.mean(axis=0)])
        trends = np.linalg.lstsq(base[:fitted].astype(float), parts[:fitted], rcond=_RIDGE**1.5)[0]
        missed, first, mean = np.split(parts - base @ trends, 3, axis=1)
        axes = leading_axes(missed[:fitted], _MOST_CURVED)
        missed, first, mean = missed @ axes, first @ axes, mean @ axes
        slopes, variates = reduced_rank_regression(first[:fitted], missed[:fitted])
        rank = simplest_rank(missed[fitted:] @ variates, first[fitted:] @ slopes)
        slopes = reduced_rank_regression(mean[:fitted], missed[:fitted])[0][:, :rank]
        self._weights = axes @ slopes / (mean @ slopes).std(axis=0)
        self._trend = np.split(trends, 3, axis=1)[2] @ self._weights

    @property
    def further(self) -> int:
        """The number of features beyond the base."""
        return self._weights.shape[1]

    @property
    def rank(self) -> int:
        return self.features(self._first.observations, self._first.actions).shape[1]

    def features(self, observations: Array, actions: Array) -> Array:
        base = self._base(observations, actions)
        if not self.further:
            return base
        return np.hstack(
            [base, self._predictions(observations, actions).mean(axis=0) @ self._weights - base @ self._trend]
        )

    def _predictions(self, observations: Array, actions: Array) -> Array:
        parts, actions = blocks(len(actions), 2 * CACHED_ROWS), self._asked(actions)
        return np.hstack([self._simulator.predictions(observations[rows], actions[rows]) for rows in parts])

    def variances(self, observations: Array, actions: Array) -> Array:
        return self._predictions(observations, actions).var(axis=0, ddof=1).mean(axis=1)

    def squared_errors(self, observations: Array, actions: Array, successors: Array) -> Array:
        errors = self._predictions(observations, actions)[0] - self._simulator.targets(observations, successors)
        return np.square(errors).mean(axis=1)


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
