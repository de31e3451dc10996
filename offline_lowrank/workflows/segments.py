"""A policy's estimated gain in each segment of the episodes, by their first rows."""

from dataclasses import replace

import numpy as np
from scipy.stats import chi2

from offline_lowrank.arrays import Array
from offline_lowrank.data.schema import Schema
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.ope.paired import Paired, from_influence
from offline_lowrank.results.tables import Segment
from offline_lowrank.statistics import LEVEL, Estimate
from offline_lowrank.unknown import Unknown
from offline_lowrank.workflows.recording import difference
from offline_lowrank.workflows.row_groups import partitions

_COLUMNS, _LEAST_EPISODES = 3, 40


def segments(
    ours: Estimate | Unknown, today: Estimate | Unknown, data: Transitions, schema: Schema
) -> tuple[Segment, ...] | Unknown:
    """Those of the few columns over which the gain differs most clearly.

    The intervals allow for that choice, by the rule of Benjamini and Yekutieli (2005) for selected parameters.
    """
    if isinstance(gain := difference(ours, today), Unknown):
        return gain
    if gain.interval() is None:
        return Unknown("The gain as a whole has no interval.")
    by_episode = isinstance(ours, Paired) and ours.influence is not None and ours.influence.any()
    if not (by_episode and isinstance(gain, Paired)) or gain.influence is None:
        return Unknown("Only an estimate by least squares or importance weights can be split among the episodes.")
    columns = [
        [(condition, own.mean(), _within(gain, own)) for condition, own in parts]
        for parts in partitions(schema, data.observations[data.episode_starts()], _LEAST_EPISODES)
    ]
    if not columns:
        return Unknown(f"No column splits the episodes into segments of {_LEAST_EPISODES} or more.")
    shown = sorted(columns, key=lambda parts: _chance_if_alike([part[2] for part in parts]))[:_COLUMNS]
    level = 1 - (1 - LEVEL) * len(shown) / len(columns)
    return tuple(
        Segment(where=(condition,), share=share, gain=own.mean, gain_interval=ends)
        for parts in shown
        for condition, share, own in parts
        if (ends := own.interval(level))
    )


def _within(gain: Paired, own: Array) -> Paired:
    """An episode's influence is its own estimate of the gain, less their mean, over their number."""
    assert gain.influence is not None
    parts, further = gain.influence[own] / own.mean(), (gain.variance or 0) - gain.influence @ gain.influence
    found = from_influence(gain.mean + parts.sum(), gain.log, parts - parts.mean(), max(further, 0))
    return replace(found, below=gain.below, above=gain.above)


def _chance_if_alike(gains: list[Paired]) -> float:
    """The logarithm of the p-value of Cochran's Q."""
    means = np.array([gain.mean for gain in gains])
    precisions = np.array(
        [1 / (np.square(gain.influence).sum() + 1e-30) for gain in gains if gain.influence is not None]
    )
    return float(chi2.logsf(precisions @ np.square(means - np.average(means, weights=precisions)), len(gains) - 1))
