"""Intervals for means and for differences of means."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from offline_lowrank.arrays import Array

LEVEL = 0.95
POWER = 0.8


@dataclass(frozen=True)
class Estimate:
    """A mean, its squared standard error and that error's degrees of freedom. Without a variance it has no interval.

    `why_no_interval` is set where the variance is known to leave out most of the error.
    """

    mean: float
    variance: float | None
    freedom: float = np.inf
    why_no_interval: str | None = None

    def interval(self, level: float = LEVEL) -> tuple[float, float] | None:
        """Student's interval."""
        if self.variance is None:
            return None
        half = float(stdtrit(self.freedom, (1 + level) / 2) * np.sqrt(self.variance))
        return self.mean - half, self.mean + half

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The difference of independent estimates, with Welch's degrees of freedom."""
        if self.variance is None or other.variance is None:
            return Estimate(self.mean - other.mean, None)
        variance = self.variance + other.variance
        share = self.variance**2 / self.freedom + other.variance**2 / other.freedom
        return Estimate(self.mean - other.mean, variance, variance**2 / share if share else np.inf)


def weighted_mean(values: Array, weights: Array, episodes: Array | None) -> Estimate:
    """The weighted mean, with its error over the `episodes` that the rows are in. Without those it is exact."""
    mean = float(np.average(values, weights=weights))
    influence = 0 if episodes is None else np.bincount(episodes, weights * (values - mean)) / weights.sum()
    return Estimate(mean, float(np.sum(np.square(influence))))


def share_interval(count: float, trials: int) -> tuple[float, float]:
    """Clopper and Pearson's interval for a chance, which keeps its level where none or all of the trials count."""
    others, tail = trials - count, (1 - LEVEL) / 2
    low = float(betaincinv(count, others + 1, tail)) if count > 0 else 0.0
    return low, float(betaincinv(count + 1, others, 1 - tail)) if others > 0 else 1.0


def episodes_to_confirm(gain: float, variance: float) -> int:
    """The episodes in each arm of a two-sided t-test at `LEVEL` with `POWER`. `variance` sums both arms'."""
    critical = ndtri((1 + LEVEL) / 2)
    return max(math.ceil((critical + ndtri(POWER)) ** 2 * variance / gain**2 + critical**2 / 4), 2)


def sample_mean(samples: Array) -> Estimate:
    if len(samples) < 2:
        return Estimate(float(samples.mean()), None)
    return Estimate(float(samples.mean()), float(samples.var(ddof=1)) / len(samples), len(samples) - 1)
