"""Whether the data covers a policy: its estimated condition number against that of held-out data."""

from dataclasses import dataclass

import numpy as np

from offline_lowrank.arrays import Array, blocks
from offline_lowrank.data.spaces import Discrete
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.evaluate.condition import relative_condition_number
from offline_lowrank.models.finite import FiniteModel
from offline_lowrank.models.moments import feature_moment
from offline_lowrank.models.protocol import Model
from offline_lowrank.planning.penalty import elliptical_width

THRESHOLD = 10.0
MASS_MARGIN = 0.05
RIDGE = 1e-6  # of the mean eigenvalue
_SUPPORT_QUANTILE = 0.99
_SUPPORT_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Occupancy:
    """Weighted (observation, action) pairs that stand for d^π, and the route by which they were found."""

    observations: Array
    actions: Array
    weights: Array
    route: str


def logged_occupancy(data: Transitions, rows: Array, gamma: float, route: str) -> Occupancy:
    """Live steps weighted by γᵗ. A run of rows that starts inside an episode counts t from its own start."""
    steps = data.steps()[rows]
    first = (steps == 0) | (np.diff(rows, prepend=-2) != 1)
    position = np.arange(len(rows))
    steps = position - np.maximum.accumulate(position * first)
    return Occupancy(data.observations[rows], data.actions[rows], gamma ** steps.astype(float), route)


@dataclass(frozen=True)
class Reach:
    """How far an occupancy goes beyond the data."""

    condition_number: float
    unsupported_mass: float


class Coverage:
    """ρ is all the rows. The floor is the held-out rows' reach against the other rows."""

    def __init__(
        self, model: Model, moment: Array, data: Transitions, held_out: Array, gamma: float, threshold: float
    ) -> None:
        self.model, self.threshold = model, threshold
        own = logged_occupancy(data, np.flatnonzero(held_out), gamma, "held-out episodes")
        rest = moment - feature_moment(model, own.observations, own.actions)
        self.floor = _Reference(model, rest, data, np.flatnonzero(~held_out)).reach(own)
        self._reference = _Reference(model, moment, data, np.arange(len(data)))

    def reach(self, occupancy: Occupancy) -> Reach:
        return self._reference.reach(occupancy)

    def covers(self, reach: Reach) -> bool:
        return (
            reach.condition_number <= self.threshold * self.floor.condition_number
            and reach.condition_number < np.inf
            and reach.unsupported_mass <= self.floor.unsupported_mass + MASS_MARGIN
        )


class _Reference:
    """Some rows as ρ. Their support is their cells or, for neural features, their actions at all but the top 1% of
    their widths."""

    def __init__(self, model: Model, moment: Array, data: Transitions, rows: Array) -> None:
        self.model, self.moment = model, moment / len(rows)
        if isinstance(model, FiniteModel):
            self.cells = np.unique(model.cells.find(data.observations[rows], data.actions[rows]))
        else:
            self.actions = np.unique(data.actions[rows]) if isinstance(data.action_space, Discrete) else None
            rows = rows if len(rows) <= _SUPPORT_ROWS else np.random.default_rng(0).choice(rows, _SUPPORT_ROWS)
            self.widest = np.quantile(self._widths(data.observations[rows], data.actions[rows]), _SUPPORT_QUANTILE)

    def reach(self, occupancy: Occupancy) -> Reach:
        observations, actions = occupancy.observations, occupancy.actions
        weights = counted = occupancy.weights / occupancy.weights.sum()
        if isinstance(self.model, FiniteModel):
            outside = ~np.isin(self.model.cells.find(observations, actions), self.cells)
            counted = weights * ~outside
        else:
            outside = self._widths(observations, actions) > self.widest
            if self.actions is not None:
                outside |= ~np.isin(actions, self.actions)
        mass = min(float(weights @ outside), 1.0)
        if not counted.any():
            return Reach(np.inf, mass)
        target = feature_moment(self.model, observations, actions, counted / counted.sum())
        return Reach(relative_condition_number(target, self.moment, RIDGE), mass)

    def _widths(self, observations: Array, actions: Array) -> Array:
        covariance = self.moment + RIDGE * np.diag(self.moment).mean() * np.eye(len(self.moment))
        parts = (self.model.features(observations[block], actions[block]) for block in blocks(len(actions)))
        return np.concatenate([elliptical_width(features, covariance) for features in parts])
