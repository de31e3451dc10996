"""Whether a log holds rows like a new one, with the action in question. It keeps counts and ranges, and no rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array, at_most, standardisation
from offline_lowrank.data.schema import one_column_each
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.data.trees import Split, Tree, grown_tree
from offline_lowrank.spaces.protocol import Space

LEAST_ROWS = 10
_REGIONS, _REGION_ROWS = 64, 200
_SAMPLE_VALUES, _SAMPLE_ROWS = 2_000_000, 50_000
_MARGIN = 0.1  # of a column's logged range
_SPREAD_COLUMNS, _SPREAD_WEIGHT = 16, 0.3
_ACTION_BINS = 10


@dataclass(frozen=True, eq=False)
class LoggedSupport:
    """A `tree` cuts the rows into regions in which the logging policy acts alike. A finite state is its own region.

    `low` and `high` bound each region's observations, and `action_ends` are the least and the greatest action.
    `cells` are those that enough rows fall in: a region, then each discrete choice or tenth of an action's range.
    """

    tree: Tree
    low: Array
    high: Array
    action_ends: Array
    cells: frozenset[tuple[int, ...]]

    def supported(self, observations: Array, actions: Array, space: Space) -> Array:
        """Of flat batches. `space` is the actions'."""
        regions, inside = self._placed(observations)
        return inside & self._logged(regions, actions, space)

    def supported_actions(self, observations: Array, listed: Array, space: Space) -> Array:
        """For each row and each of the `listed` actions: (rows, actions)."""
        regions, inside = self._placed(observations)
        distinct, each = np.unique(regions, return_inverse=True)
        table = [self._logged(np.full(len(listed), region), listed, space) for region in distinct]
        return inside[:, None] & np.array(table)[each]

    def _placed(self, observations: Array) -> tuple[Array, Array]:
        """Each row's region, and whether it is within that region's bounds."""
        if observations.ndim == 1:
            return observations, np.ones(len(observations), bool)
        regions = self.tree.regions(observations)
        return regions, np.all((observations >= self.low[regions]) & (observations <= self.high[regions]), axis=1)

    def _logged(self, regions: Array, actions: Array, space: Space) -> Array:
        logged = np.ones(len(regions), bool)
        for cells in _cells(regions, actions, space, self.action_ends):
            distinct, each = np.unique(cells, axis=0, return_inverse=True)
            logged &= np.array([tuple(cell) in self.cells for cell in distinct.tolist()], bool)[each.ravel()]
        return logged

    def fields(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name).tolist() for name in ("low", "high", "action_ends")}
        return {"splits": list(map(list, self.tree.splits)), "cells": sorted(map(list, self.cells))} | arrays


def logged_support(data: Transitions) -> LoggedSupport:
    space, tree, regions = data.action_space, Tree(), data.observations
    low = high = np.zeros((0, 0), np.float32)
    if (observations := data.observations).ndim > 1:
        count = min(_SAMPLE_ROWS, max(1000, _SAMPLE_VALUES // observations.shape[1]))
        rows = at_most(np.arange(len(data)), count, np.random.default_rng(0))
        # Where the actions give no reason to split, the tree follows the observations, and its bounds grow tighter.
        spread = _SPREAD_WEIGHT * unit_variance(observations[rows, :_SPREAD_COLUMNS])
        targets = np.hstack([unit_variance(space.vectors(data.actions[rows])), spread])
        tree = grown_tree(observations[rows], targets, _REGIONS, _REGION_ROWS)
        regions, margin = tree.regions(observations), _MARGIN * np.ptp(observations, axis=0)
        parts = (observations[regions == region] for region in range(len(tree.splits) + 1))
        low, high = np.array([(part.min(axis=0) - margin, part.max(axis=0) + margin) for part in parts]).swapaxes(0, 1)
    values = one_column_each(data.actions, space).astype(float)
    ends, cells = np.array([values.min(axis=0), values.max(axis=0)]), set[tuple[int, ...]]()
    for own in _cells(regions, data.actions, space, ends):
        distinct, counts = np.unique(own, axis=0, return_counts=True)
        cells |= set(map(tuple, distinct[counts >= LEAST_ROWS].tolist()))
    return LoggedSupport(tree, low, high, ends, frozenset(cells))


def parse_support(fields: Mapping[str, Any]) -> LoggedSupport:
    tree = Tree([Split(int(region), int(column), float(cut)) for region, column, cut in fields["splits"]])
    low, high = (np.array(fields[name], np.float32) for name in ("low", "high"))
    if low.shape != high.shape or not all(
        len(low) == len(tree.splits) + 1 and 0 <= split.column < low.shape[-1] for split in tree.splits
    ):
        raise ValueError("the support's regions")
    return LoggedSupport(
        tree, low, high, np.array(fields["action_ends"], float), frozenset(map(tuple, fields["cells"]))
    )


def unit_variance(values: Array) -> Array:
    """Standardised columns, whose variances sum to at most 1."""
    mean, gain = standardisation(values)
    return (values - mean) * gain / np.sqrt(values.shape[1])


def _cells(regions: Array, actions: Array, space: Space, ends: Array) -> list[Array]:
    """The discrete choices count together, and each continuous column together with those."""
    values = one_column_each(actions, space).astype(float)
    discrete = np.concatenate([[bool(leaf.count)] * leaf.columns for _, leaf in space.leaves()])
    choices = np.column_stack([regions, values[:, discrete]]).astype(int)
    shares = (values - ends[0]) / np.where(ends[1] > ends[0], ends[1] - ends[0], 1)
    bins = np.floor(shares * _ACTION_BINS * (1 - 1e-4) + 1e-4).astype(int)
    reals = np.flatnonzero(~discrete)
    return [np.column_stack([choices, np.full(len(bins), at), bins[:, at]]) for at in reals] or [choices]
