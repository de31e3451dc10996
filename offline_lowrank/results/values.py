"""A policy's returns, and how they compare with another policy's."""

from typing import Literal, TypeAlias

from pydantic import ConfigDict, Field

from offline_lowrank.results.record import Interval, Record
from offline_lowrank.unknown import Unknown

Source: TypeAlias = Literal["exact", "rollout", "logged", "estimated"]
"""Where a value came from. A difference takes the later of its two sources."""

ROUNDING = 1e-6
"""The share of the logging policy's return below which an improvement counts as none."""


class Returns(Record):
    """A policy's mean returns over the horizon. An interval is None where its value is unknown."""

    mean_return: float | Unknown
    mean_return_interval: Interval | Unknown | None
    discounted_return: float | Unknown
    discounted_return_interval: Interval | Unknown | None
    value_source: Source | None
    estimator: str | None = None
    """The one that gave the returns, if their source is `estimated`."""
    normalized_score: float | Unknown
    """From 0 for the random reference to 100 for the expert, or OGBench's percent of successes. Estimates have none."""
    normalized_score_interval: Interval | Unknown | None = None
    mean_cost: float | Unknown | None = None
    """An episode's undiscounted cost, where the data or the environment has costs."""
    mean_cost_interval: Interval | Unknown | None = None
    success_rate: float | Unknown | None = None
    """The share of its episodes in the environment that succeed, where that reports success."""
    success_rate_interval: Interval | Unknown | None = None
    success_criterion: str | None = None
    """When an episode counts as a success."""


class Suboptimality(Record):
    """A policy's returns less the learned policy's."""

    suboptimality: float | Unknown
    suboptimality_interval: Interval | Unknown | None
    discounted_suboptimality: float | Unknown
    discounted_suboptimality_interval: Interval | Unknown | None
    suboptimality_source: Source | None


class StrongestFeature(Record):
    """The logged feature that sways the logged actions most, and the factor by which it typically moves their odds."""

    name: str
    odds_factor: float


class Improvement(Record):
    """A policy's undiscounted return less the logging policy's."""

    improvement: float | Unknown
    improvement_interval: Interval | Unknown | None
    improvement_source: Source | None
    improvement_verdict: Literal["better", "worse", "unknown"]
    """It is `better` or `worse` only if the interval excludes 0."""
    improvement_verdict_reason: str | None = None
    improvement_method: str | None = None
    """How an estimate was made, and what it assumes."""
    confounding_to_overturn: float | Unknown
    """The least factor on the odds of the logged actions, from something unlogged, that takes the interval to 0."""
    strongest_feature: StrongestFeature | None = None
    """A scale for `confounding_to_overturn`, where that is known."""
    test_episodes: int | Unknown
    """For each arm of an A/B test that would confirm the estimate with 80% power at the 5% level."""


class Estimates(Record):
    """A policy's discounted return by each estimator, as `<estimator>` and `<estimator>_interval`."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float | Interval | Unknown | None] = Field(init=False)

    combined: float | Unknown
    """The estimate that verdicts rest on."""
    combined_interval: Interval | Unknown | None

    def estimators(self) -> list[str]:
        """Their names, in order."""
        return [name for name, _ in self if not name.endswith("_interval")]


class Accuracy(Record):
    """An estimator against the true returns of some `policies`."""

    policies: int
    mean_absolute_error: float
    rank_correlation: float | None
    """With the true discounted returns. It is None where either side is constant."""
    return_rank_correlation: float | None
    """With the true undiscounted returns."""
    regret: float
    """The undiscounted return that its first choice loses."""


def judged_improvement(
    gain: float | Unknown, ends: Interval | Unknown | None, source: Source | None, logged: float, method: str | None
) -> Improvement:
    """A gain over the `logged` return, with the verdict that its interval gives."""
    least = ROUNDING * abs(logged)
    reasons = [each.reason for each in (gain, ends) if isinstance(each, Unknown)]
    clear = ends and (ends[0] > least or ends[1] < -least)
    why = gain if isinstance(gain, Unknown) else Unknown("The improvement is not an estimate from the log.")
    return Improvement(
        improvement=gain,
        improvement_interval=ends,
        improvement_source=None if isinstance(gain, Unknown) else source,
        improvement_verdict="unknown" if not (ends and clear) else "better" if ends[0] > least else "worse",
        improvement_verdict_reason=None if clear else (*reasons, "The interval includes no change.")[0],
        improvement_method=None if isinstance(gain, Unknown) else method,
        confounding_to_overturn=why,
        test_episodes=why,
    )


def improvement_over(logging: Suboptimality, logged: float, method: str | None) -> Improvement:
    """The learned policy's improvement, which is the `logging` policy's suboptimality with the sign turned."""
    gap, ends = logging.suboptimality, logging.suboptimality_interval
    gain = gap if isinstance(gap, Unknown) else 0 - gap
    turned = (0 - ends[1], 0 - ends[0]) if ends else ends
    return judged_improvement(gain, turned, logging.suboptimality_source, logged, method)
