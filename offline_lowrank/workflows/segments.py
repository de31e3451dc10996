"""A policy's estimated gain in each segment of the episodes, by their first rows."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain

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
    judged: Estimate | Unknown,
    own: Callable[[], Estimate | Unknown],
    today: Estimate | Unknown,
    data: Transitions,
    schema: Schema,
) -> tuple[Segment, ...] | Unknown:
    """Those of the few columns over which the gain differs most clearly.

    The saved policy's `own` return says how the gain varies, but its rows flatter it. So the gains are moved to average
    to that of the refits, as other rows `judged` them, and each interval holds both estimates' intervals. Its level
    allows for the choice of columns, by the rule of Benjamini and Yekutieli (2005).
    """
    if isinstance(refitted := _by_episode(judged, today), Unknown):
        return refitted
    if isinstance(saved := _by_episode(own(), today), Unknown):
        return saved
    if not (columns := list(partitions(schema, data.observations[data.episode_starts()], _LEAST_EPISODES))):
        return Unknown(f"No column splits the episodes into segments of {_LEAST_EPISODES} or more.")
    shown = sorted(columns, key=lambda parts: _chance_if_alike([_within(saved, part[1]) for part in parts]))[:_COLUMNS]
    level, found = 1 - (1 - LEVEL) * len(shown) / len(columns), []
    for condition, members in chain(*shown):
        both = _within(saved, members), _within(refitted, members)
        gain = both[0].mean + refitted.mean - saved.mean
        ends = [gain, *(end for each in both for end in each.interval(level) or ())]
        found.append(Segment(where=(condition,), share=members.mean(), gain=gain, gain_interval=(min(ends), max(ends))))
    return tuple(found)


def _by_episode(ours: Estimate | Unknown, today: Estimate | Unknown) -> Paired | Unknown:
    """The gain, if each episode has its own estimate of it."""
    if isinstance(gain := difference(ours, today), Unknown):
        return gain
    if gain.interval() is None:
        return Unknown("The gain as a whole has no interval.")
    by_episode = isinstance(ours, Paired) and ours.influence is not None and ours.influence.any()
    if by_episode and isinstance(gain, Paired) and gain.influence is not None:
        return gain
    return Unknown("Only an estimate from the log can be split among its episodes.")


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
