"""How varied a dataset's states and actions are, and how much of its actions is chance."""

import numpy as np
from scipy.stats import entropy
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV

from offline_lowrank.arrays import Array, at_most, standardisation
from offline_lowrank.data.split import cross_fitting_folds
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.spaces.protocol import Space

_ROWS, _COLUMNS = 10_000, 512
_TREES, _LEAF_ROWS, _TRIED_COLUMNS = 30, 5, 16


def effective_rank(flat: Array, space: Space) -> float:
    """exp of the entropy of the spectrum (Roy and Vetterli 2007), and 0 if nothing varies.

    The spectrum is that of the columns' correlations or, for a finite space, the shares of its values.
    """
    if space.count:
        return float(np.exp(entropy(np.unique(flat, return_counts=True)[1])))
    values = _standardised(flat[_sample(len(flat), _ROWS)], space)
    return float(np.exp(entropy(np.linalg.eigvalsh(values.T @ values).clip(min=0)))) if values.any() else 0.0


def unexplained_share(data: Transitions) -> float | None:
    """The share of the actions' variance that the observation does not predict, or None if they never vary.

    A linear fit and a forest on its residuals are judged on a quarter of the episodes that they were not fitted to.
    They miss some of the pattern, so this errs on the high side.
    """
    rows, space = _sample(len(data), _ROWS), data.action_space
    states = _standardised(data.observations[rows], data.observation_space)
    actions = space.vectors(data.actions[rows]) if space.count else _standardised(data.actions[rows], space)
    judged = cross_fitting_folds(data)[rows] % 4 == 0
    if not judged.any() or (~judged).sum() < 2 or not (variance := actions[judged].var(axis=0).sum()):
        return None
    line = RidgeCV(np.logspace(-3, 4, 8)).fit(states[~judged], actions[~judged])
    errors = actions - line.predict(states).reshape(actions.shape)
    tried = min(states.shape[1], _TRIED_COLUMNS)
    forest = ExtraTreesRegressor(_TREES, min_samples_leaf=_LEAF_ROWS, max_features=tried, random_state=0)
    forest.fit(states[~judged], errors[~judged].squeeze())
    left = errors[judged] - forest.predict(states[judged]).reshape(judged.sum(), -1)
    return min(float(min(np.square(each).mean(axis=0).sum() for each in (left, errors[judged])) / variance), 1.0)


def measured_columns(space: Space) -> int:
    """The most that `effective_rank` can be."""
    return space.count or min(space.width, _COLUMNS)


def _standardised(flat: Array, space: Space) -> Array:
    """A flat batch as standardised vectors. Of a wide space, such as images, a sample of the columns is kept."""
    columns = _sample(space.width, _COLUMNS)
    values = np.concatenate([space.vectors(part)[:, columns] for part in np.array_split(flat, len(flat) // 256 + 1)])
    mean, gain = standardisation(values)
    return (values.astype(float) - mean) * gain


def _sample(count: int, most: int) -> Array:
    return at_most(np.arange(count), most, np.random.default_rng(0))
