"""What it would take to cover a policy: the steps to log next, or else about how many of its own episodes."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.concentrability import condition, gaps
from offline_lowrank.concentrability.design import largest_ratio, optimal_design
from offline_lowrank.concentrability.occupancy import SPANS, Occupancy
from offline_lowrank.concentrability.places import LoggedPlaces
from offline_lowrank.concentrability.settings import MASS_MARGIN
from offline_lowrank.concentrability.shift import DataDistribution, Shift
from offline_lowrank.concentrability.verdict import Coverage
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.results.coverage import Step

_BUDGET = 0.1  # of the logged rows
_POINTS, _DIRECTIONS, _CANDIDATES, _SAMPLE = 40, 64, 1000, 8000
_SPARE = 1.5  # times the episodes that would just do, since the features and the floor move with the new rows
_DETAILED = 5  # of the steps, which also get their unusual columns


class _Pairs(NamedTuple):
    """A policy's distinct pairs: one `row` of its occupancy each, their shares of it, and their visits an episode."""

    rows: Array
    weights: Array
    visits: Array


class Remedy(NamedTuple):
    """A policy's own `episodes` to log, of some `length`, or else some of its `steps`, each with a number of rows."""

    episodes: int
    length: float
    steps: list[tuple[int, Step]]


def remedy(coverage: Coverage, shift: Shift, occupancy: Occupancy) -> Remedy:
    """What to collect for a policy that is not covered."""
    distribution, length = coverage.distribution, float(_visits(occupancy, coverage).sum())
    if distribution.places and shift.unlogged_routes.mean > MASS_MARGIN:
        occupancy = _off_the_routes(occupancy, distribution.places)
    occupancy = occupancy if distribution.finite else occupancy.trusted().thinned(_SAMPLE)
    pairs = _distinct(occupancy, _visits(occupancy, coverage), length, distribution)
    observations, actions = occupancy.observations[pairs.rows], occupancy.actions[pairs.rows]
    unlogged = distribution.unlogged(observations, actions)
    features, target = _coordinates(distribution, observations, actions, pairs.weights, unlogged)
    needs = [_episodes_to_lower(coverage, target, features, pairs.visits)]
    needs.append(_rows_to_dilute(shift.error_ratio.mean, coverage.error_limit, len(distribution.data)) / length)
    outside, failed = max(shift.unsupported_mass.mean, shift.unlogged_routes.mean), coverage.failed_tests(shift)
    if any(each.test not in ("condition_number", "error_ratio") or not each.value for each in failed):
        needs.append(_episodes_to_reach(pairs, unlogged, outside))
    steps = _steps(distribution.data, occupancy, pairs, features, target)
    return Remedy(_rounded_up(_SPARE * max(needs)), length, steps)


def _steps(
    data: Transitions, occupancy: Occupancy, pairs: _Pairs, features: Array, target: Array
) -> list[tuple[int, Step]]:
    """The design for a tenth more rows. Its candidates are drawn in proportion to what they add to Ĉ."""
    leverage = pairs.weights * (np.square(features) @ target)
    candidates = np.argsort(-leverage / np.random.default_rng(0).exponential(size=len(leverage)))[:_CANDIDATES]
    rows = optimal_design(features[candidates], target, math.ceil(_BUDGET * len(data)), _POINTS)
    order = np.argsort(-rows, kind="stable")[: max((rows > 0.5).sum(), 1)]
    return [
        (max(round(rows[at]), 1), gaps.described(data, occupancy, pairs.rows[candidates[at]], place < _DETAILED))
        for place, at in enumerate(order)
    ]


def _visits(occupancy: Occupancy, coverage: Coverage) -> Array:
    """How often one episode takes each row, without the discount. An exact occupancy pools its steps into spans."""
    steps = occupancy.steps.astype(float)
    if occupancy.episodes is None:
        steps = (steps + np.minimum(SPANS[np.searchsorted(SPANS, steps, side="right")], coverage.horizon) - 1) / 2
    episodes = 1 if occupancy.episodes is None else len(np.unique(occupancy.episodes))
    return occupancy.weights / np.maximum(coverage.gamma**steps, 1e-300) / episodes


def _off_the_routes(occupancy: Occupancy, places: LoggedPlaces) -> Occupancy:
    """Half of the weight goes to the unlogged places, however late a route comes to them."""
    unlogged = places.unlogged(occupancy.observations)
    return replace(occupancy, weights=occupancy.weights + unlogged * occupancy.weights.sum() / unlogged.sum())


def _distinct(occupancy: Occupancy, visits: Array, length: float, distribution: DataDistribution) -> _Pairs:
    """Observations that a finite model decodes to one latent are one state."""
    model, states = distribution.finite, occupancy.observations
    if model and model.pairs.codebook:
        states = model.pairs.index(states)
    _, rows, pair = np.unique(np.column_stack([states, occupancy.actions]), True, True, axis=0)
    weights, visits = (np.bincount(pair.ravel(), each / each.sum()) for each in (occupancy.weights, visits))
    return _Pairs(rows[weights > 0], weights[weights > 0], length * visits[weights > 0])


def _coordinates(
    distribution: DataDistribution, observations: Array, actions: Array, weights: Array, unlogged: Array
) -> tuple[Array, Array]:
    """The pairs' features along the policy's worst directions, as `design` takes them, and its moment along those.

    A finite pair that was never logged has a direction of its own, in which the data counts as a single row.
    """
    model, rows = distribution.reduced, len(distribution.data)
    moment = model.moment(observations, actions, weights)
    ratios, directions = condition.worst_directions(moment, distribution.moment, distribution.ridge, _DIRECTIONS)
    features, target = model.projections(observations, actions, directions) / rows**0.5, ratios.clip(min=0) / rows
    new = np.flatnonzero(unlogged)[np.argsort(-weights[unlogged], kind="stable")[:_POINTS]]
    return np.hstack([features, np.arange(len(weights))[:, None] == new]), np.append(target, weights[new])


def _episodes_to_lower(coverage: Coverage, target: Array, features: Array, visits: Array) -> float:
    """After so many episodes with these visits, Ĉ is within its limit. They also add to the rows that it divides by."""
    rows, limit, length = len(coverage.distribution.data), coverage.condition_limit, visits.sum()
    sizes, axes = np.linalg.eigh(features.T @ (visits[:, None] * features))
    tried = np.geomspace(1, 4 * max(rows / length, 1), 64)
    low, high = 0, len(tried) - 1
    while low < high:
        episodes = tried[middle := (low + high) // 2]
        enough = (rows + episodes * length) * largest_ratio(target, axes.T, episodes * sizes) <= limit
        low, high = (low, middle) if enough else (middle + 1, high)
    return float(tried[low])


def _rows_to_dilute(ratio: float, limit: float, rows: int) -> float:
    """New rows with a share p of the log bring a ratio of r down to 1 / (p + (1 − p) / r)."""
    share = min((1 / limit - 1 / ratio) / (1 - 1 / ratio), 0.8) if ratio > limit else 0
    return rows * share / (1 - share)


def _episodes_to_reach(pairs: _Pairs, unlogged: Array, outside: float) -> float:
    """The episodes that bring the share of a policy that is `outside` the data into it.

    An `unlogged` pair is still missing after n episodes with chance exp(−n · visits). Where pairs cannot be listed, a
    new episode goes beyond n earlier ones with chance about 1/n.
    """
    tried = np.geomspace(1, 1e7, 141)
    missing = np.exp(-tried[:, None] * pairs.visits[unlogged]) @ pairs.weights[unlogged]
    missing = missing if unlogged.any() else outside / tried
    return float(tried[np.argmax(missing <= max(MASS_MARGIN, missing[-1]))])


def _rounded_up(count: float) -> int:
    """To two significant figures."""
    unit = 10 ** max(int(math.log10(count)) - 1, 0)
    return math.ceil(count / unit) * unit
