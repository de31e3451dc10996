"""The features that least squares fits Q on: φ̂, beside curves in each column of the state for each action."""

from functools import reduce

import numpy as np
from sklearn.decomposition import PCA

from offline_lowrank.arrays import Array, at_most, blocks, standardisation
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.protocol import Model
from offline_lowrank.policies.protocol import Policy, act, action_probabilities

MANY_ACTIONS = 32
"""Beyond this count, a mean over actions is taken from draws, and Q has few features for each action."""

_SAMPLE_ROWS = 10_000
_COLUMNS = 32  # beyond which a state is reduced to its principal components
_LEVELS = 24  # up to which a column's values have a feature each
_KNOTS = (0.15, 0.3, 0.5, 0.7, 0.85)
_CROSSED = 300  # the most products of the state's features with the action's
_LEARNED = 128
_CONSTANT = 100.0  # so large that the ridge leaves it free
_ACTION_DRAWS, _SAMPLED_ACTIONS = 16, 4
_PAST_STEPS = 8
# The sizes of the kinds of feature, against a standardised column. The ridge shrinks the smaller ones more.
_CURVE_SIZE, _LEARNED_SIZE, _CROSSED_SIZE, _PAST_SIZE = 1.0, 3.0, 0.5, 0.25


class Basis:
    """The features of a row and an action. φ̂ alone predicts one step, and Q needs more, such as a reward at the end."""

    def __init__(self, data: Transitions, model: Model | None) -> None:
        self._data, self._model = data, model if model and model.dynamics not in ("table", "graph") else None
        rows = at_most(np.arange(len(data)), _SAMPLE_ROWS, np.random.default_rng(0))
        observations, actions = data.observations[rows], data.actions[rows]
        vectors = data.observation_space.vectors(observations)
        self._states, self._actions = standardisation(vectors), standardisation(data.action_space.vectors(actions))
        self._axes = _principal_axes((vectors - self._states[0]) * self._states[1], _COLUMNS)
        self._knots = [(at, _knots(column)) for at, column in enumerate(self._columns(observations).T)]
        if self._model:
            learned = self._model.features(observations, actions).astype(float)
            axes = _principal_axes(learned - learned.mean(axis=0), _LEARNED)
            spread = np.sqrt((learned @ axes).var(axis=0).sum()) or 1.0
            self._learned = learned.mean(axis=0), axes * _LEARNED_SIZE / spread

    def __call__(self, data: Transitions, rows: Array, actions: Array | None = None) -> Array:
        """The features of these rows, with their own actions or others: (rows, d)."""
        actions = data.actions[rows] if actions is None else actions
        return np.hstack([self.of_pairs(data.observations[rows], actions), self._past(data, rows, 1)])

    def expected(self, policy: Policy, data: Transitions, rows: Array, successors: bool) -> Array:
        """The mean over the policy's actions, at these rows' observations or at their successors."""
        space, observations = data.action_space, (data.next_observations if successors else data.observations)[rows]
        if 0 < space.count <= MANY_ACTIONS:
            chances = action_probabilities(policy, observations, space, _ACTION_DRAWS)[0]
            mean: Array = np.zeros((len(rows), self.of_pairs(observations[:1], data.actions[:1]).shape[1]), np.float32)
            for index in np.flatnonzero(chances.any(axis=0)):
                own = np.flatnonzero(chances[:, index])
                mean[own] += chances[own, index, None] * self.of_pairs(
                    observations[own], space.at(np.full(len(own), index))
                )
        else:
            draws = [act(policy, observations, space) for _ in range(_SAMPLED_ACTIONS)]
            draws = draws[:1] if np.array_equal(draws[0], draws[1]) else draws
            mean = reduce(np.add, (self.of_pairs(observations, space.clipped(each)) for each in draws)) / len(draws)
        return np.hstack([mean, self._past(data, rows, 0 if successors else 1)])

    def _past(self, data: Transitions, rows: Array, lag: int) -> Array:
        """The sum of the episode's last few actions, from `lag` rows back. Their effects may not all be observed."""
        if data.action_space.count > MANY_ACTIONS:  # each is too rare to show such an effect
            return np.zeros((len(rows), 0), np.float32)
        total = np.zeros((len(rows), data.action_space.width), np.float32)
        for earlier in rows - np.arange(lag, lag + _PAST_STEPS)[:, None]:
            own = (earlier >= 0) & (data.episode_ids[earlier.clip(min=0)] == data.episode_ids[rows])
            total += own[:, None] * (data.action_space.vectors(data.actions[earlier.clip(min=0)]) - self._actions[0])
        return total * self._actions[1] * _PAST_SIZE

    def of_pairs(self, observations: Array, actions: Array) -> Array:
        return np.concatenate(
            [self._features(observations[rows], actions[rows]) for rows in blocks(len(actions), 2048)]
        )

    def _columns(self, observations: Array) -> Array:
        vectors = self._data.observation_space.vectors(observations)
        return ((vectors - self._states[0]) * self._states[1]).astype(float) @ self._axes

    def _features(self, observations: Array, actions: Array) -> Array:
        columns, space = self._columns(observations).clip(-6, 6), self._data.action_space
        curves = [_CURVE_SIZE * _tents(columns[:, at], knots) for at, knots in self._knots if len(knots) > 2]
        state = np.hstack([np.full((len(columns), 1), 2.0), columns, *curves], dtype=np.float32)
        action = space.vectors(actions).astype(np.float32)
        if not space.count:
            action = (action - self._actions[0]) * self._actions[1]
            action = np.hstack([action, np.square(action) / 2]) / 2
        crossed = _CROSSED_SIZE * action[:, :, None] * state[:, None, : max(_CROSSED // action.shape[1], 1)]
        parts = [np.full((len(state), 1), _CONSTANT), state[:, 1:], crossed.reshape(len(state), -1)]
        if self._model:
            parts.append((self._model.features(observations, actions) - self._learned[0]) @ self._learned[1])
        return np.hstack(parts, dtype=np.float32)


def _principal_axes(centred: Array, count: int) -> Array:
    """The leading principal axes, of shape (columns, at most `count`). Fewer columns are kept as they are."""
    if centred.shape[1] <= count:
        return np.eye(centred.shape[1])
    with np.errstate(invalid="ignore"):  # constant columns have no shares of variance
        return PCA(min(count, len(centred)), svd_solver="covariance_eigh").fit(centred.astype(float)).components_.T


def _knots(column: Array) -> Array:
    levels = np.unique(column)
    return levels if len(levels) <= _LEVELS else np.unique(np.quantile(column, [0.01, *_KNOTS, 0.99]))


def _tents(column: Array, knots: Array) -> Array:
    """Linear splines, each of which is 1 at its knot and falls to 0 at the next ones: (rows, knots)."""
    places = np.arange(len(knots))
    return (1 - np.abs(np.interp(column, knots, places)[:, None] - places)).clip(min=0)
