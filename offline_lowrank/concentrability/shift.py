"""The data as ρ, and how far an occupancy goes beyond it."""

from dataclasses import dataclass, replace

import numpy as np

from offline_lowrank.arrays import Array, at_most
from offline_lowrank.concentrability import condition, gaps
from offline_lowrank.concentrability.error_ratio import ErrorRatios
from offline_lowrank.concentrability.occupancy import Occupancy, logged_occupancy
from offline_lowrank.concentrability.places import logged_places
from offline_lowrank.concentrability.settings import RIDGE, RIDGE_ROWS
from offline_lowrank.concentrability.support import FiniteSupport, TreeSupport
from offline_lowrank.data.split import FOLDS, GROUPS, cross_fitting_folds, has_enough_episodes, resampling_groups
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.finite import FiniteModel
from offline_lowrank.models.representation import Representation
from offline_lowrank.results.coverage import AtRidge, ShiftDetails
from offline_lowrank.results.record import Interval
from offline_lowrank.statistics import Estimate, weighted_mean
from offline_lowrank.unknown import Unknown

_SHOWN_RIDGES = (1e-8, 1e-6, 1e-4, 1e-2)
_DATA_ROWS, _POLICY_ROWS = 200_000, 20_000
TOO_FEW_EPISODES = Unknown("There are too few episodes to resample.")


@dataclass(frozen=True)
class Shift:
    """How far an occupancy goes beyond the data, by each of the tests of coverage.

    `least_condition_number` allows for a sample's chance. The `error_ratio` is measured if it can be, and 1 if unknown.
    """

    condition_number: float
    least_condition_number: float
    error_ratio: Estimate
    unsupported_mass: Estimate
    unlogged_action_mass: float
    unlogged_routes: Estimate
    details: ShiftDetails


class DataDistribution:
    """All the rows as ρ, under the `reduced` features of a `model`. `rests` is their moment outside each fold."""

    def __init__(self, representation: Representation, data: Transitions, gamma: float) -> None:
        self.model, self.data, held_out = representation.selection.model, data, representation.held_out
        reduced, *larger = self.model.reduced(data, held_out)
        self.reduced = reduced
        self.folds, self.resampled = cross_fitting_folds(data), has_enough_episodes(data)
        rows, self._moments = np.arange(len(data)), representation.moments
        groups = resampling_groups(data) if self.resampled else self.folds
        if reduced is not self.model:
            rows = at_most(rows, _DATA_ROWS, np.random.default_rng(0))
        logged = data.observations[rows], data.actions[rows], groups[rows]
        if reduced is not self.model or not self.resampled:
            self._moments = reduced.grouped_moments(*logged)
        self._larger = [(each, each.grouped_moments(*logged)) for each in larger]
        self._sizes, self.moment = np.bincount(groups[rows]), self._moments.sum(axis=0) / len(rows)
        others = np.arange(len(self._sizes)) % FOLDS != np.unique(self.folds)[:, None]
        self.rests = np.stack([self._moments[kept].sum(axis=0) / self._sizes[kept].sum() for kept in others])
        self.ridge = max(RIDGE, RIDGE_ROWS / len(data) * (reduced is not self.model))

        self.finite = self.model if isinstance(self.model, FiniteModel) else None
        self.support = FiniteSupport(self.finite, data, self.folds) if self.finite else TreeSupport(data, self.folds)
        self.places = logged_places(data, self.folds, self.model)
        # Blocks of rows are held out of a few episodes, and the discount would leave only the first of them.
        own = logged_occupancy(data, np.flatnonzero(held_out), gamma if self.resampled else 1.0, "held-out data")
        self._errors = ErrorRatios(reduced, self.thinned(own))

    def spectrum(self) -> list[float]:
        """Up to 256 of the eigenvalues of Σ_ρ, falling, evenly spaced in rank and in units of their mean."""
        values = np.sort(self.moment if self.moment.ndim == 1 else np.linalg.eigvalsh(self.moment))[::-1].clip(min=0)
        return (values[np.linspace(0, len(values) - 1, min(len(values), 256)).astype(int)] / values.mean()).tolist()

    def thinned(self, occupancy: Occupancy) -> Occupancy:
        return occupancy if self.finite else occupancy.thinned(_POLICY_ROWS)

    def unlogged(self, observations: Array, actions: Array) -> Array:
        """The pairs that a finite model's table lacks."""
        return self.finite.pairs.find(observations, actions) < 0 if self.finite else np.zeros(len(actions), bool)

    def shift(self, occupancy: Occupancy, outside: Array | None = None) -> Shift:
        """`outside` marks the unsupported pairs, where the caller has judged them."""
        routes = self.places.share_of_routes(occupancy) if self.places else Estimate(0.0, 0.0)
        if outside is None:
            occupancy = self.thinned(occupancy)
            outside = self.support.outside(occupancy.observations, occupancy.actions)
        observations, actions, trusted = occupancy.observations, occupancy.actions, occupancy.trusted()
        unlogged, (estimated, measured) = self.unlogged(observations, actions), self._errors.along(trusted)
        lacking = gaps.unlogged(self.data, trusted, *((unlogged, gaps.EXAMPLES) if self.finite else (outside, 1)))
        outside = outside if occupancy.extrapolated is None else outside | occupancy.extrapolated
        mass = weighted_mean(outside, occupancy.weights, occupancy.episodes)
        barred = float(np.average(self.support.barred(observations, actions), weights=occupancy.weights))
        tests = measured or estimated or Estimate(1.0, 0.0), mass, barred, routes
        by_step, leaves_at = gaps.departure(occupancy, outside)
        details = ShiftDetails(
            unsupported_by_step=by_step,
            leaves_data_at_step=leaves_at,
            least_covered=tuple(lacking),
            condition_number_interval=Unknown("No step of the policy is in the data."),
            error_ratio=estimated if isinstance(estimated, Unknown) else estimated.mean,
            measured_error_ratio=measured if isinstance(measured, Unknown) else measured.mean,
        )
        counted = trusted.weights * ~(unlogged & (not self.finite or self.finite.all_features is None))  # φ is known
        if not counted.any():
            return Shift(np.inf, 1.0, *tests, details)

        groups = np.zeros(len(counted), int)
        if occupancy.episodes is not None:
            groups = np.unique(occupancy.episodes, return_inverse=True)[1] % GROUPS
        targets = self.reduced.grouped_moments(observations, actions, groups, counted)
        target, sizes = targets.sum(axis=0) / counted.sum(), np.bincount(groups, counted)
        ridges = sorted({*_SHOWN_RIDGES, self.ridge})
        numbers = {ridge: condition.relative_condition_number(target, self.moment, ridge) for ridge in ridges}
        number = least = numbers[self.ridge]
        ends: Interval | Unknown = TOO_FEW_EPISODES
        if self.resampled and (len(sizes) > 1 or occupancy.episodes is None):
            # The data cannot tell which of the representations that explain it is the true one, so it spans them all.
            others = [(each.grouped_moments(observations, actions, groups, counted), own) for each, own in self._larger]
            intervals = [
                condition.condition_interval(theirs[sizes > 0], sizes[sizes > 0], own, self._sizes, self.ridge)
                for theirs, own in [(targets, self._moments), *others]
            ]
            ends = min(low for low, _ in intervals), max(high for _, high in intervals)
            least = number if occupancy.episodes is None else ends[0]
        ratios, directions = condition.worst_directions(target, self.moment, self.ridge, gaps.EXAMPLES)
        projections = self.reduced.projections(observations, actions, directions)
        examples = gaps.along(self.data, replace(occupancy, weights=counted), ratios, projections)
        details = details.replace(
            least_covered=(*details.least_covered, *examples),
            condition_number_interval=ends,
            average_condition_number=condition.average_condition_number(target, self.moment, self.ridge),
            condition_number_by_ridge=[AtRidge(ridge=ridge, condition_number=each) for ridge, each in numbers.items()],
        )
        return Shift(number, least, *tests, details)
