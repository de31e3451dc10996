"""The floor: how far the logging policy's own episodes go beyond the data, with each fold held out in turn."""

from dataclasses import replace

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.concentrability import condition
from offline_lowrank.concentrability.occupancy import Occupancy, logged_occupancy
from offline_lowrank.concentrability.shift import TOO_FEW_EPISODES, DataDistribution, Shift
from offline_lowrank.statistics import Estimate

_ROWS = 60_000
_POOL_ROWS = 2000


def floor_of(distribution: DataDistribution, gamma: float, horizon: int) -> tuple[Shift, float]:
    """The logging policy's shift, and its mass from each episode's first unsupported step on, as finite models count.

    Its Ĉ is the geometric mean of the folds'. A small log's folds are pooled, lest they inflate it.
    """
    data, finite, ridge = distribution.data, distribution.finite, distribution.ridge
    rows = np.flatnonzero(data.steps() < horizon)
    own = logged_occupancy(data, rows, gamma, "held-out data")
    if not finite:
        rows, own = rows[own.thinning(_ROWS)[0]], own.thinned(_ROWS)
    outside, folds = distribution.support.outside_other_folds(rows), distribution.folds[rows]
    shift = distribution.shift(replace(own, successors=None), outside)

    counted = own.weights * ~outside if finite else own.weights
    targets = distribution.reduced.grouped_moments(own.observations, own.actions, folds, counted)
    present = np.flatnonzero((sizes := np.bincount(folds, counted)) > 0)
    pools = present % np.clip(len(data) // _POOL_ROWS if distribution.resampled else 1, 1, len(sizes))
    moments = np.array([condition.whitened(targets[at], distribution.rests[at], ridge) for at in present])
    number = _pooled(moments, sizes[present], pools) if len(present) else np.inf
    ends = _interval(number, moments, sizes[present], pools) if distribution.resampled and len(present) > 1 else None
    errors = dict.fromkeys(("error_ratio", "measured_error_ratio"), shift.details.error_ratio and 1.0)  # by definition
    details = shift.details.replace(
        condition_number_interval=ends or TOO_FEW_EPISODES, condition_number_by_ridge=None, **errors
    )
    shift = replace(shift, condition_number=number, least_condition_number=number, error_ratio=Estimate(1.0, 0.0))
    return replace(shift, details=details), _mass_from_first(outside, own)


def _pooled(moments: Array, sizes: Array, pools: Array) -> float:
    """The geometric mean of each pool's top eigenvalue. `moments` are the folds' sums, whitened by the other folds."""
    logs, totals = [], []
    for pool in np.unique(pools):
        totals.append(sizes[pools == pool].sum())
        moment = moments[pools == pool].sum(axis=0) / totals[-1]
        logs.append(np.log(max(moment.max() if moment.ndim == 1 else np.linalg.eigvalsh(moment)[-1], 1)))
    return float(np.exp(np.average(logs, weights=totals)))


def _interval(number: float, moments: Array, sizes: Array, pools: Array) -> list[float]:
    """The floor's interval, by the jackknife over folds."""
    logs = np.log([_pooled(moments[kept], sizes[kept], pools[kept]) for kept in ~np.eye(len(sizes), dtype=bool)])
    ends = Estimate(np.log(number), (len(logs) - 1) * logs.var(), len(logs) - 1).interval(condition.INTERVAL_LEVEL)
    return np.exp(np.array(ends)).clip(min=1).tolist()


def _mass_from_first(marked: Array, own: Occupancy) -> float:
    """The share of the steps that come at or after a marked one of their episode."""
    assert own.episodes is not None
    latest = np.maximum.accumulate(np.where(marked, own.episodes, -1))
    return float(own.weights @ (latest == own.episodes) / own.weights.sum())
