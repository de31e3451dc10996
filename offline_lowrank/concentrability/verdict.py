"""Whether the data covers a policy: yes, no, or unknown with the reason."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

from offline_lowrank.concentrability.floor import floor_of
from offline_lowrank.concentrability.settings import (
    FEW_EPISODES,
    LEAST_ROWS,
    MANY_EPISODES,
    MASS_MARGIN,
    MOST_FLOOR_MASS,
    STANDARD_ERRORS,
    UNLOGGED_SHARE,
)
from offline_lowrank.concentrability.shift import DataDistribution, Shift
from offline_lowrank.data.split import independent_samples
from offline_lowrank.results.coverage import FailedTest, Test
from offline_lowrank.statistics import Estimate
from offline_lowrank.unknown import Unknown

Control: TypeAlias = Callable[[], Shift | None]
"""The shift of the logging policy by a route that may itself leave the data, or None if the policy is to blame."""


class Coverage:
    """A policy is covered if it passes the tests against the floor, and the data is large enough for a floor.

    It is not covered if it fails by more than the logging policy itself could, by chance or by a model's error. Both
    verdicts need a margin about the threshold, which is wider the fewer the episodes. So less data must show more.
    """

    def __init__(self, distribution: DataDistribution, gamma: float, horizon: int, threshold: float) -> None:
        self.distribution, self.threshold, data = distribution, threshold, distribution.data
        self.floor, self._departed_mass = floor_of(distribution, gamma, horizon)
        self._samples, self.gamma, self.horizon = independent_samples(data), gamma, horizon
        self._margin = 1 + FEW_EPISODES / self._samples
        self.error_limit = max(threshold / self._margin, 1)
        # Above the number of rows, Ĉ says that the policy relies on a direction with less than one row in it.
        self.condition_limit = min(self.error_limit * self.floor.condition_number, len(data))

    def failed_tests(self, shift: Shift) -> list[FailedTest]:
        """The tests of coverage that a policy fails."""
        tests: dict[Test, tuple[float, float]] = {
            "condition_number": (shift.condition_number, self.condition_limit),
            "error_ratio": (shift.error_ratio.mean, self.error_limit),
            "unsupported_mass": (shift.unsupported_mass.mean, self.floor.unsupported_mass.mean + MASS_MARGIN),
            "unlogged_action_mass": (shift.unlogged_action_mass, UNLOGGED_SHARE),
            "unlogged_routes": (shift.unlogged_routes.mean, MASS_MARGIN),
        }
        return [
            FailedTest(test=test, value=value if math.isfinite(value) else None, limit=limit)
            for test, (value, limit) in tests.items()
            if not value <= limit
        ]

    def why_too_small(self) -> str | None:
        rows, floor = len(self.distribution.data), self.floor
        if rows < LEAST_ROWS:
            cause = f"it has under {LEAST_ROWS} steps"
        elif floor.unsupported_mass.mean > MOST_FLOOR_MASS:
            cause = f"{floor.unsupported_mass.mean:.0%} of its own held-out steps are outside the rest"
        elif floor.condition_number > rows * min(max(self._samples / MANY_EPISODES, 0.1), 1):
            cause = f"its own held-out steps have a condition number of {floor.condition_number:.3g}"
        else:
            return None
        return f"The data is too small to judge: {cause}."

    def verdict(self, shift: Shift, modelled: bool = False, control: Control | None = None) -> bool | Unknown:
        """Whether a policy is covered. In a finite model's `modelled` occupancy, a step outside is never undone."""
        floor, too_small = self.floor, self.why_too_small()
        if not self.failed_tests(shift):
            return Unknown(too_small) if too_small else True
        if shift.unlogged_action_mass > UNLOGGED_SHARE + 10 / self._samples:
            return False
        if modelled and self.distribution.finite:
            floor = replace(floor, unsupported_mass=replace(floor.unsupported_mass, mean=self._departed_mass))
        own = control() if control else None
        if own and not too_small and self._passes_against(shift, own):
            return True
        if not self._fails_clearly(shift, floor):
            return Unknown(too_small or "It does not pass, but there are too few episodes to be sure that it fails.")
        if own and not self._fails_clearly(shift, own):
            return Unknown(
                "It fails in the learned model, but not clearly by more than a clone of the logging policy, which has "
                f"a Ĉ of {own.condition_number:.3g} there and {own.unsupported_mass.mean:.0%} unsupported."
            )
        return False

    def _passes_against(self, shift: Shift, own: Shift) -> bool:
        """A model carries even the logging policy out of the data now and then. A policy is forgiven as much."""
        forgiven = own.unsupported_mass.mean <= MOST_FLOOR_MASS / self._margin
        forgiven &= shift.unsupported_mass.mean <= own.unsupported_mass.mean + MASS_MARGIN / self._margin
        return forgiven and all(each.test == "unsupported_mass" for each in self.failed_tests(shift))

    def _fails_clearly(self, shift: Shift, own: Shift) -> bool:
        """What a share q of episodes do is missing from n of them with chance e⁻³ at q = 3/n, hence that term."""
        times = shift.least_condition_number / own.condition_number, _least(shift.error_ratio) / own.error_ratio.mean
        shares = shift.unsupported_mass - own.unsupported_mass, shift.unlogged_routes - own.unlogged_routes
        beyond = max(times) > self.threshold * self._margin and not self.why_too_small()
        return beyond or max(map(_least, shares)) > MASS_MARGIN + 3 / self._samples


def _least(estimate: Estimate) -> float:
    return estimate.mean - STANDARD_ERRORS * math.sqrt(estimate.variance or 0)
