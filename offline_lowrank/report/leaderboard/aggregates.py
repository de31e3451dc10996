"""Scores over several datasets and seeds, after Agarwal et al. (arXiv 2108.13264).

`scores` holds one array of runs for each dataset. Every dataset counts alike, however many runs it has.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.statistics import LEVEL, Estimate, sample_mean

_RESAMPLES = 2000
_TRIM = 0.25


def over_seeds(values: Array) -> dict[str, Any]:
    """On one dataset: the mean and, with two or more runs, the sample standard deviation and Student's interval."""
    interval = sample_mean(values).interval()
    return {
        "mean": float(values.mean()),
        "std": interval and float(values.std(ddof=1)),
        "interval": interval and [*interval],
    }


def interquartile_mean(scores: Sequence[Array]) -> float:
    """The mean of the middle half of the weight. A run that straddles a quartile counts in part.

    With equally many runs on each dataset and a multiple of four in all, this is SciPy's `trim_mean(runs, 0.25)`.
    """
    return float(_trimmed(np.concatenate(scores)[None], _weights(scores))[0])


def stratified_interval(scores: Sequence[Array]) -> tuple[float, float] | None:
    """The percentile bootstrap of the interquartile mean, resampling runs within each dataset.

    None if a dataset has one run, whose spread would count as zero.
    """
    if min(map(len, scores)) < 2:
        return None
    rng = np.random.default_rng(0)
    resampled = np.hstack([rng.choice(runs, (_RESAMPLES, len(runs))) for runs in scores])
    low, high = np.quantile(_trimmed(resampled, _weights(scores)), [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return float(low), float(high)


def mean_interval(scores: Sequence[Array]) -> tuple[float, float] | None:
    """Student's interval of the mean over datasets, with Welch's degrees of freedom. None if a dataset has one run."""
    total = Estimate(0.0, 0.0)
    for runs in scores:
        total -= sample_mean(-runs / len(scores))
    return total.interval()


def performance_profile(scores: Sequence[Array], thresholds: Array) -> Array:
    """The share of runs that score above each threshold."""
    return (np.concatenate(scores) > thresholds[:, None]) @ _weights(scores)


def improvement_chances(runs: Sequence[Array]) -> Array:
    """On one dataset, the chance that a run of algorithm i beats one of j, ties counting half. runs: by algorithm."""
    pooled, counts = np.concatenate(runs), np.array([len(each) for each in runs])
    beaten = [
        (each.searchsorted(pooled, "left") + each.searchsorted(pooled, "right")) / 2 for each in map(np.sort, runs)
    ]
    return np.add.reduceat(np.column_stack(beaten), counts.cumsum() - counts) / np.outer(counts, counts)


def _weights(scores: Sequence[Array]) -> Array:
    return np.concatenate([np.full(len(runs), 1 / len(runs) / len(scores)) for runs in scores])


def _trimmed(rows: Array, weights: Array) -> Array:
    order = rows.argsort(axis=1)
    kept = np.diff(weights[order].cumsum(axis=1).clip(_TRIM, 1 - _TRIM), axis=1, prepend=_TRIM)
    return (np.take_along_axis(rows, order, axis=1) * kept).sum(axis=1) / (1 - 2 * _TRIM)
