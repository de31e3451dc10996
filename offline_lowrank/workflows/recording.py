"""From estimates and occupancies to the parts of a result."""

import math
from dataclasses import dataclass, field
from typing import get_args
from weakref import WeakKeyDictionary

from offline_lowrank.concentrability.collection import remedy
from offline_lowrank.concentrability.occupancy import Occupancy
from offline_lowrank.concentrability.shift import Shift
from offline_lowrank.concentrability.verdict import Coverage
from offline_lowrank.data.split import MIN_EPISODES
from offline_lowrank.ope.assessment import Assessment, Value
from offline_lowrank.results.coverage import Floor, PolicyCoverage, Verdict
from offline_lowrank.results.policies import Comparator
from offline_lowrank.results.record import Interval
from offline_lowrank.results.values import Returns, Source, Suboptimality
from offline_lowrank.statistics import Estimate
from offline_lowrank.unknown import Unknown, known
from offline_lowrank.workflows.data_terms import DataTerms
from offline_lowrank.workflows.task import Task

_FEW_EPISODES = "The data has under ten episodes."


@dataclass(frozen=True)
class ValueRecorder:
    """Records a task's values, each with its interval or the reason that it has none."""

    task: Task

    @property
    def gives_intervals(self) -> bool:
        return self.task.data.episodes >= MIN_EPISODES

    def value_of(self, assessment: Assessment) -> Value | Unknown:
        """A policy's value, or why it has none."""
        return assessment.value or Unknown(assessment.why_no_value or self.task.why_no_value)

    def returns(self, assessment: Assessment) -> Returns:
        value = self.value_of(assessment)
        mean, ends = self.with_interval(undiscounted_of(value))
        discounted, discounted_ends = self.with_interval(discounted_of(value))
        estimator, references = value.estimator if value else None, self.task.references
        score: float | Unknown = Unknown(self.task.why_no_references)
        score_ends: Interval | Unknown | None = None
        rate, rate_ends = self._success_rate(value)
        if estimator:
            score = Unknown(f"{self.task.why_no_value} An estimate is no score.")
        elif isinstance(mean, Unknown):
            score = mean
        elif references:
            score = references.score(mean)
            score_ends = (references.score(ends[0]), references.score(ends[1])) if ends else ends
        elif self.task.scored_by_success and not isinstance(rate, Unknown):
            score, score_ends = 100 * rate, (100 * rate_ends[0], 100 * rate_ends[1]) if rate_ends else rate_ends
        cost = assessment.cost
        if cost is None and self.task.data.costs is not None:
            cost = value if isinstance(value, Unknown) else Unknown("The episodes that give its return have no costs.")
        mean_cost, cost_ends = (None, None) if cost is None else self.with_interval(cost)
        return Returns(
            mean_cost=mean_cost,
            mean_cost_interval=cost_ends,
            mean_return=mean,
            mean_return_interval=ends,
            discounted_return=discounted,
            discounted_return_interval=discounted_ends,
            value_source=value.source if value and not isinstance(discounted, Unknown) else None,
            estimator=estimator,
            normalized_score=score,
            normalized_score_interval=score_ends,
            success_rate=rate,
            success_rate_interval=rate_ends,
            success_criterion=value.successes.criterion if value and value.successes else None,
        )

    def _success_rate(self, value: Value | Unknown) -> tuple[float | Unknown, Interval | Unknown | None]:
        if not value or value.source != "rollout":
            return Unknown("Only episodes that are run in an environment show success."), None
        if not value.successes:
            return Unknown("The environment reported no success or failure."), None
        return value.successes.rate, value.successes.interval() if self.gives_intervals else Unknown(_FEW_EPISODES)

    def suboptimality(self, assessment: Assessment, ours: Value | Unknown) -> Suboptimality:
        """A policy's value less `ours`, which is the learned policy's."""
        theirs = ours if isinstance(ours, Unknown) else self.value_of(assessment)
        gap, ends = self.with_interval(difference(undiscounted_of(theirs), undiscounted_of(ours)))
        discounted = self.with_interval(difference(discounted_of(theirs), discounted_of(ours)))
        sources = [ours.source, theirs.source] if ours and theirs and theirs.discounted else []
        return Suboptimality(
            suboptimality=gap,
            suboptimality_interval=ends,
            discounted_suboptimality=discounted[0],
            discounted_suboptimality_interval=discounted[1],
            suboptimality_source=max(sources, key=get_args(Source).index) if sources else None,
        )

    def with_interval(
        self, estimate: Estimate | Unknown, why_no_interval: str | None = None
    ) -> tuple[float | Unknown, Interval | Unknown | None]:
        """An estimate as a result holds it."""
        if isinstance(estimate, Unknown):
            return estimate, None
        why = why_no_interval or estimate.why_no_interval
        why = why if self.gives_intervals else _FEW_EPISODES
        ends = None if why else estimate.interval()
        return estimate.mean, ends or Unknown(why or "There is no sample of two or more episodes.")


@dataclass(frozen=True)
class Recorder(ValueRecorder):
    """Records a task's values, and each policy's coverage."""

    coverage: Coverage
    terms: DataTerms
    _judged: WeakKeyDictionary[Occupancy, tuple[Shift, bool | Unknown]] = field(default_factory=WeakKeyDictionary)

    def floor(self) -> Floor:
        floor = self.coverage.floor
        return Floor(
            condition_number=_finite(floor.condition_number),
            unsupported_mass=floor.unsupported_mass.mean,
            condition_number_interval=known(floor.details.condition_number_interval),
        )

    def judged(self, assessment: Assessment, is_floor: bool = False) -> tuple[Shift, bool | Unknown]:
        """How far a policy goes beyond the data, and whether it is covered. `is_floor` is for the logging policy."""
        if (occupancy := assessment.occupancy) not in self._judged:
            shift = self.coverage.floor if is_floor else self.coverage.distribution.shift(occupancy)
            verdict = self.coverage.verdict(shift, occupancy.route == "learned model", assessment.control)
            self._judged[occupancy] = shift, verdict
        return self._judged[occupancy]

    def verdict(self, assessment: Assessment, is_floor: bool = False) -> Verdict:
        shift, covered = self.judged(assessment, is_floor)
        number = _finite(shift.condition_number)
        return Verdict(condition_number=number, covered=covered, unsupported_mass=shift.unsupported_mass.mean)

    def policy_coverage(self, assessment: Assessment, is_floor: bool = False) -> PolicyCoverage:
        (shift, covered), exact = self.judged(assessment, is_floor), assessment.exact_condition_number
        examples = self.terms.examples(shift.details.least_covered)
        lacking = covered is False and not is_floor
        return PolicyCoverage(
            **dict(self.verdict(assessment, is_floor)),
            **dict(shift.details.replace(least_covered=examples)),
            exact_condition_number=None if exact is None else _finite(exact),
            occupancy_source="held-out data" if is_floor else assessment.occupancy.route,
            failed_tests=None if is_floor else () if covered else tuple(self.coverage.failed_tests(shift)),
            collect=self.terms.collect(remedy(self.coverage, shift, assessment.occupancy)) if lacking else None,
        )

    def comparator(self, name: str, theirs: Assessment, ours: Value | Unknown, is_floor: bool = False) -> Comparator:
        """A policy's coverage and value, and its gap to `ours`, which is the learned policy's value."""
        coverage, gap = self.policy_coverage(theirs, is_floor), self.suboptimality(theirs, ours)
        return Comparator(name=name, **dict(coverage), **dict(self.returns(theirs)), **dict(gap))


def undiscounted_of(value: Value | Unknown) -> Estimate | Unknown:
    return value if isinstance(value, Unknown) else value.undiscounted


def discounted_of(value: Value | Unknown) -> Estimate | Unknown:
    return value if isinstance(value, Unknown) else value.discounted


def difference(first: Estimate | Unknown, second: Estimate | Unknown) -> Estimate | Unknown:
    return first if isinstance(first, Unknown) else second if isinstance(second, Unknown) else first - second


def _finite(number: float) -> float | Unknown:
    if math.isfinite(number):
        return number
    return Unknown("Infinite: the policy reaches a direction that the data never does.")
