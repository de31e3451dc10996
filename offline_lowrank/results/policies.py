"""The policies that a result lists: comparators, the frontier's points and an evaluation's candidates."""

from typing import Literal

from offline_lowrank.results.coverage import PolicyCoverage, Verdict
from offline_lowrank.results.record import Interval, Record
from offline_lowrank.results.values import Estimates, Improvement, Returns, Source, Suboptimality
from offline_lowrank.unknown import Unknown


class Named(Record):
    """A policy, by the name that it was given."""

    name: str


class Comparator(Suboptimality, Returns, PolicyCoverage, Named):
    """A policy that the learned one is set beside."""


class LoggingPolicy(Returns, Named):
    """The logged episodes' own returns."""


class EvaluatedPolicy(Returns, PolicyCoverage, Improvement, Named):
    """A policy that `evaluate` was given. Its `mean_return` and `discounted_return` are the truth, if that is known."""

    estimates: Estimates
    estimator: str | None
    """The one that gave the combined estimate."""
    estimated_return: float | Unknown
    """The combined estimate without the discount."""
    estimated_return_interval: Interval | Unknown | None
    predicted_error: float | Unknown
    """The mean absolute error that is expected of the combined estimate."""
    improvement_bounds: Interval | None
    """Its improvement's interval, widened so that all the policies' hold together."""
    effective_episodes: float | None
    """What its importance weights leave of the logged episodes."""
    fitted_on_this_data: bool
    place: int
    """From 1, by the combined estimate."""


class FrontierPoint(Suboptimality, Verdict, Named):
    """A policy with a known return, which was searched for at a `level` of Ĉ or a `penalty_weight` if at all."""

    role: Literal["learned", "comparator", "searched"]
    level: float | None = None
    penalty_weight: float | None = None
    mean_return: float
    discounted_return: float
    value_source: Source | None
    suboptimality: float
    discounted_suboptimality: float
    within_data: bool
    """Whether it fails no test of coverage but those of a finite Ĉ and of the error ratio."""
    on_frontier: bool
    """Whether it is within the data, and better by the discounted return than all such policies of a lower Ĉ."""


class Frontier(Record):
    """The `points` by rising Ĉ. The `search` for them was in the `known MDP` or the `learned model`, or a `ladder`."""

    search: str | Unknown
    points: tuple[FrontierPoint, ...]
