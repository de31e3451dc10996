"""Estimating what one action earns over the logging policy's usual one, where that policy then goes on.

Its value V(s, t) is fitted by LSTD(λ) (Boyan 2002). The λ-weighted temporal differences that follow a row then have the
mean A(s, a) (Schulman et al., arXiv 1506.02438), and are regressed on the row's features and action.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import sparse
from sklearn.linear_model import RidgeCV

from offline_lowrank.arrays import Array, standardisation
from offline_lowrank.data.allowed_actions import usable_mask
from offline_lowrank.data.schema import Schema
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.data.trees import round_cuts
from offline_lowrank.ope.propensities import are_logged
from offline_lowrank.policies.gains import Gains, feature_values, finite_actions, places

_ROWS = 40_000
_LAMBDA, _TRACE_STEPS = 0.6, 10
_KNOTS, _LEAST_KNOTS, _PAIRS, _ROWS_A_PAIR = 60, 4, 80, 100
_STEP_KNOTS, _END_KNOTS, _END_FEATURES = 12, 7, 16
_DRAWS = 24
_CONSTANT = 10.0  # so large that a ridge leaves it nearly free
_RIDGES = np.logspace(-1, 7, 17)
_MOST_PRODUCTS = 600  # of features and an action's terms


def fitted_gains(whole: Transitions, schema: Schema, horizon: int) -> Gains:
    """The undiscounted gains over the rest of an episode, averaged over the steps at which such rows were logged."""
    order = np.random.default_rng(0).permutation(whole.episodes)
    lengths = np.minimum(whole.episode_lengths()[order], horizon)
    chosen = np.isin(whole.episode_ids, order[lengths.cumsum() - lengths < _ROWS])
    data, space = whole[chosen & (whole.steps() < min(horizon, _ROWS))], whole.action_space
    values = feature_values(data.observations, schema, usable_mask(data))
    gains = Gains(*_ramps(values), *[np.zeros(0)] * 3)
    features = gains.features(values)
    rows, advantages = _advantages(data, features, horizon)
    features, actions, logged = features[rows], data.actions[rows], are_logged(data)
    log_weights = -np.asarray(data.action_log_probs, float)[rows] if logged else np.zeros(len(rows))
    if (listed := finite_actions(space)) is not None:
        taken = places(actions, listed, space)
        weights = np.zeros((1 + _DRAWS, features.shape[1], len(listed)), np.float32)
        for place in np.flatnonzero(np.bincount(taken) > 1):
            own = taken == place
            weights[..., place] = _regression(features[own], advantages[own], log_weights[own])
        return replace(gains, weights=weights)
    vectors = space.vectors(actions).astype(float)
    usual = np.linalg.solve(features.T @ features + np.eye(features.shape[1]), features.T @ vectors)
    gains = replace(gains, usual=usual, spread=np.square(vectors - features @ usual).mean(axis=0) + 1e-12)
    terms = gains.terms(features, vectors)
    log_weights -= logged * terms[:, vectors.shape[1] :].sum(axis=1)  # towards a normal about the usual action
    kept = max(_MOST_PRODUCTS // terms.shape[1], 1)
    products = (features[:, :kept, None] * terms[:, None]).reshape(len(rows), -1)
    weights = np.zeros((1 + _DRAWS, features.shape[1], terms.shape[1]), np.float32)
    weights[:, :kept] = _regression(products, advantages, log_weights).reshape(1 + _DRAWS, -1, terms.shape[1])
    return replace(gains, weights=weights)


def _ramps(values: Array) -> tuple[Array, ...]:
    """The directions, offsets and ceilings of a constant, of each column, of its stretches, and of random pairs.

    A ridge on ramps that level off does not overshoot beside a sharp change, as one on hinges does.
    """
    (mean, gain), rng = standardisation(values), np.random.default_rng(0)
    varying, axes = np.flatnonzero(gain), np.diag(gain).astype(float)
    found = [(0 * mean, -_CONSTANT, np.inf)]
    found += [(axes[at], gain[at] * np.floor(values[:, at].min()), np.inf) for at in varying]
    for at in varying:
        cuts = round_cuts(values[:, at], max(_KNOTS // len(varying), _LEAST_KNOTS))
        ends = np.unique([values[:, at].min(), *cuts, values[:, at].max()]) if len(cuts) > 1 else ()
        found += [(axes[at] / gain[at] / (high - low), low / (high - low), 1) for low, high in pairwise(ends)]
    for _ in range(min(_PAIRS, len(values) // _ROWS_A_PAIR) if len(varying) > 1 else 0):
        direction = rng.choice([-0.7, 0.7], 2) @ axes[rng.choice(varying, 2, replace=False)]
        found.append((direction, direction @ mean + rng.normal(0, 0.5), 1))
    directions, offsets, ceilings = map(np.array, zip(*found, strict=True))
    return directions.T, offsets, ceilings


def _tents(values: Array, count: int) -> Array:
    """Linear splines with evenly spaced knots: (rows, count)."""
    knots = np.linspace(0, values.max() or 1, count)
    return np.maximum(1 - np.abs(values[:, None] - knots) / knots[1], 0)


def _advantages(data: Transitions, features: Array, horizon: int) -> tuple[Array, Array]:
    """The rows whose sequel is known, and a noisy A(s, a) for each."""
    steps, count = data.steps(), len(data)
    last = data.terminals | (steps == horizon - 1)
    goes_on = ~last & data.next_known & np.append(np.diff(data.episode_ids) == 0, False)
    known = last | goes_on
    if horizon > 1:  # what a state is worth changes fastest near the horizon
        late = features[:, :_END_FEATURES, None] * _tents(np.log(horizon - steps), min(horizon, _END_KNOTS))[:, None]
        tents = _CONSTANT * _tents(steps, min(horizon, _STEP_KNOTS))
        features = np.hstack([features, features * (0.5 - steps[:, None] / horizon), tents, late.reshape(count, -1)])
    following = sparse.diags_array(goes_on[:-1].astype(float), offsets=1, shape=(count, count)).tocsr()
    ahead = term = sparse.diags_array(known.astype(float)).tocsr()
    for _ in range(_TRACE_STEPS):
        ahead = ahead + (term := _LAMBDA * following @ term)
    changes, rewards = ahead @ (features - following @ features), ahead @ data.rewards
    weights = np.linalg.lstsq(features.T @ changes + np.eye(features.shape[1]), features.T @ rewards)[0]
    return np.flatnonzero(known), (rewards - changes @ weights)[known]


def _regression(design: Array, targets: Array, log_weights: Array) -> Array:
    """Ridge coefficients, which shrink to 0 where the rows left out show no pattern, and then draws of their error.

    Weights of one over the logged probabilities undo whatever the logging policy saw and the log lacks.
    """
    if len(targets) < 2:
        return np.zeros((1 + _DRAWS, design.shape[1]))
    weights = np.exp(log_weights - log_weights.max())
    fit = RidgeCV(_RIDGES, fit_intercept=False).fit(design, targets, weights := weights / weights.mean())
    # From the posterior, with the ridge capped, since finding no pattern does not show that there is none.
    precision = (design.T * weights) @ design + min(fit.alpha_, len(targets)) * np.eye(design.shape[1])
    normals = np.random.default_rng(0).normal(size=(design.shape[1], _DRAWS))
    draws = np.linalg.solve(np.linalg.cholesky(precision).T, normals).T
    return np.vstack([fit.coef_, draws * np.sqrt(-fit.best_score_ * np.square(weights).mean())])
