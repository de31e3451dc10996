"""How strong a hidden confounder would have to be to overturn a verdict, and how strong the logged features are.

The model is Tan's marginal sensitivity model with a new confounder at each step (Kallus and Zhou, arXiv 2002.04518):
something unrecorded multiplies or divides the odds of each logged action by at most a factor Λ.
"""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression

from offline_lowrank.arrays import Array, at_most, standardisation
from offline_lowrank.data.allowed_actions import usable_mask
from offline_lowrank.data.transitions import Transitions, column_names
from offline_lowrank.ope.logs import Logs, Residuals
from offline_lowrank.results.values import StrongestFeature
from offline_lowrank.unknown import Unknown

_MOST_FACTOR = 100
_ROWS, _CELLS, _COLUMNS = 10_000, 2_000_000, 128
_CLUSTERS = 4  # of continuous actions
_KNOTS = np.linspace(-3, 3, 5)  # in standard deviations
_MASK_SIZE = 10.0  # so large that the ridge gives a mask the credit, and not the features that it follows


def bias(factor: float, weights: Array, residuals: Array) -> float:
    """The most by which a confounder of this `factor` can have raised Σ weights · residuals.

    It is (Λ − 1/Λ) times the residuals' pinball loss at the level 1/(1 + Λ) (Dorn, Guo and Kallus, arXiv 2112.11449).
    One quantile serves all the rows, which can only raise the bound.
    """
    level = 1 / (1 + factor)
    gaps = residuals - np.quantile(residuals, level, weights=weights + 1e-12, method="inverted_cdf")
    return (factor - 1 / factor) * float(weights @ (gaps * (level - (gaps < 0))))


def factor_to_overturn(margin: float, residuals: Residuals) -> float | Unknown:
    """The least Λ whose bias reaches the `margin` from 0 to an interval.

    An action's outcomes are in doubt only for the share of its state's rows that took another action.
    Least squares gives some rows negative weights, and leaving those out can only raise the bound.
    """
    weights = residuals.weights.clip(min=0) * (1 - residuals.logs.once(ActionOdds).probabilities(residuals.rows))

    def left(factor: float) -> float:
        return abs(margin) - bias(factor, weights, np.sign(margin) * residuals.values)

    if left(_MOST_FACTOR) > 0:
        return Unknown(f"Outcomes vary so little that no factor of up to {_MOST_FACTOR} would overturn the verdict.")
    return float(brentq(left, 1, _MOST_FACTOR))


class ActionOdds:
    """A logistic model of the logged actions, with a curve in each column. Continuous actions are put in clusters."""

    def __init__(self, logs: Logs) -> None:
        self._data, space = (data := logs.data), data.action_space
        count = min(_ROWS, _CELLS // (space.count or _CLUSTERS))
        self._rows = rows = at_most(np.arange(len(data)), count, np.random.default_rng(0))
        if space.count:
            labels = space.index(data.actions[rows])
        else:
            mean, gain = standardisation(actions := space.vectors(data.actions[rows]))
            clusters = KMeans(min(_CLUSTERS, len(np.unique(actions, axis=0))), random_state=0)
            labels = clusters.fit_predict((actions - mean) * gain)
        self._labels, self._taken = np.unique(labels, return_inverse=True)
        if not data.observation_space.count:
            self._scaling = standardisation(self._columns(rows))
        inputs = self._inputs(rows)
        self._slopes, self._bases = np.zeros((inputs.shape[1], len(self._labels))), np.zeros(len(self._labels))
        if len(self._labels) > 1:  # of two actions, only the second has coefficients
            fit = LogisticRegression(tol=1e-3, max_iter=1000).fit(inputs, self._taken)
            self._slopes[:, -len(fit.coef_) :], self._bases[-len(fit.coef_) :] = fit.coef_.T, fit.intercept_

    def probabilities(self, rows: Array) -> Array:
        """Of the rows' own actions. A continuous one has 0."""
        if not (space := self._data.action_space).count:
            return np.zeros(len(rows))
        chances = softmax(self._inputs(rows) @ self._slopes + self._bases, axis=1)
        return (chances * (space.index(self._data.actions[rows])[:, None] == self._labels)).sum(axis=1)

    @cached_property
    def strongest(self) -> StrongestFeature:
        """The feature that moves the logged actions' odds most, by the root mean square of the factor's log."""
        curves, names = self._curves(self._rows), np.array(_feature_names(self._data)[:_COLUMNS])
        names = names.repeat(curves.shape[1] // len(names))
        logits = self._inputs(self._rows) @ self._slopes + self._bases
        taken, found = self._taken[:, None] == np.arange(len(self._labels)), []

        def log_odds(logits: Array) -> Array:
            chances = softmax(logits, axis=1)[taken].clip(1e-6, 1 - 1e-6)
            return np.log(chances / (1 - chances))

        for name in dict.fromkeys(names):
            part = curves[:, names == name] @ self._slopes[: len(names)][names == name]
            changes = log_odds(logits) - log_odds(logits - part + part.mean(axis=0))
            found.append(
                StrongestFeature(name=str(name), odds_factor=float(np.exp(np.sqrt(np.square(changes).mean()))))
            )
        return max(found, key=lambda feature: feature.odds_factor)

    def _columns(self, rows: Array) -> Array:
        return self._data.observation_space.vectors(self._data.observations[rows])[:, :_COLUMNS]

    def _inputs(self, rows: Array) -> Array:
        """The curves, and then any mask, so that a feature counts only for its sway among the allowed actions."""
        curves, mask = self._curves(rows), usable_mask(self._data)
        parts = [curves] if mask is None else [curves, _MASK_SIZE * mask[rows]]
        return sparse.hstack(parts, format="csc") if sparse.issparse(curves) else np.hstack(parts)

    def _curves(self, rows: Array) -> Array:
        if count := (space := self._data.observation_space).count:
            places = np.arange(len(rows)), space.index(self._data.observations[rows])
            return sparse.csc_array((np.ones(len(rows)), places), (len(rows), count))
        columns = ((self._columns(rows) - self._scaling[0]) * self._scaling[1]).clip(_KNOTS[0], _KNOTS[-1])
        return (1 - np.abs(columns[..., None] - _KNOTS) / np.diff(_KNOTS)[0]).clip(min=0).reshape(len(rows), -1)


def _feature_names(data: Transitions) -> list[str]:
    """For each column of a state, the table's column that it came from. A finite state is one feature."""
    features = data.origin.schema.features if data.origin.schema else ()
    if data.observation_space.count:
        return [" and ".join(column.name for column in features) or "the state"]
    whole = {name: column.name for column in features for name in column.names()}
    return [whole.get(name, name) for name in column_names(data, "observation")]
