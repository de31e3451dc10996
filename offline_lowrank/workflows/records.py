"""How values and coverage are recorded in a result."""

import math
from dataclasses import dataclass, field
from typing import Any, Self
from weakref import WeakKeyDictionary

from offline_lowrank.concentrability.collection import lacks
from offline_lowrank.concentrability.occupancy import Occupancy
from offline_lowrank.concentrability.shift import Shift
from offline_lowrank.concentrability.verdict import Coverage, Verdict
from offline_lowrank.data.origin import References
from offline_lowrank.data.split import MIN_EPISODES
from offline_lowrank.ope.assessment import Assessment, Value
from offline_lowrank.statistics import Estimate
from offline_lowrank.workflows.task import Task

_SOURCES = ("exact", "rollout", "logged", "estimated")  # a difference takes the later of its two sources


@dataclass(frozen=True)
class ValueRecorder:
    """Turns values into the fields of `result.json`. Whatever is null gets a `<field>_reason` beside it."""

    references: References | None
    why_no_references: str
    why_no_value: str
    intervals: bool

    @classmethod
    def of(cls, task: Task, *further: Any) -> Self:
        intervals = task.data.episodes >= MIN_EPISODES
        return cls(task.references, task.why_no_references, task.why_no_value, intervals, *further)

    def value(self, assessment: Assessment) -> dict[str, Any]:
        value, why = assessment.value, assessment.why_no_value or self.why_no_value
        fields = self.estimate("mean_return", value.undiscounted if value else why)
        fields |= self.estimate("discounted_return", value.discounted if value else why)
        fields["value_source"] = value.source if value and fields["discounted_return"] is not None else None
        if value and value.estimator:
            why = f"{self.why_no_value} An estimate is no score."
            return fields | {"estimator": value.estimator, "normalized_score": None, "normalized_score_reason": why}
        if fields["mean_return"] is None or self.references is None:
            why = fields.get("mean_return_reason", self.why_no_references)
            return fields | {"normalized_score": None, "normalized_score_reason": why}
        interval = fields["mean_return_interval"]
        return fields | {
            "normalized_score": self.references.score(fields["mean_return"]),
            "normalized_score_interval": interval and [self.references.score(end) for end in interval],
        }

    def estimate(self, field: str, estimate: Estimate | str, why_no_interval: str | None = None) -> dict[str, Any]:
        """A string says why there is no estimate."""
        if isinstance(estimate, str):
            return {field: None, f"{field}_reason": estimate, f"{field}_interval": None}
        why = why_no_interval or estimate.why_no_interval if self.intervals else "The data has under ten episodes."
        if not why and (interval := estimate.interval()):
            return {field: estimate.mean, f"{field}_interval": list(interval)}
        why = why or "There is no sample of two or more episodes."
        return {field: estimate.mean, f"{field}_interval": None, f"{field}_interval_reason": why}


@dataclass(frozen=True)
class Recorder(ValueRecorder):
    """It also records coverage."""

    coverage: Coverage
    _judged: WeakKeyDictionary[Occupancy, tuple[Shift, Verdict]] = field(default_factory=WeakKeyDictionary)

    def floor(self) -> dict[str, Any]:
        floor = self.coverage.floor
        fields = _finite("condition_number", floor.condition_number) | {"unsupported_mass": floor.unsupported_mass}
        return fields | {"condition_number_interval": floor.details["condition_number_interval"]}

    def judged(self, assessment: Assessment, is_floor: bool = False) -> tuple[Shift, Verdict]:
        if (occupancy := assessment.occupancy) not in self._judged:
            shift = self.coverage.floor if is_floor else self.coverage.distribution.shift(occupancy)
            verdict = self.coverage.verdict(shift, occupancy.route == "learned model", assessment.control)
            self._judged[occupancy] = shift, verdict
        return self._judged[occupancy]

    def shift(self, assessment: Assessment, is_floor: bool = False) -> dict[str, Any]:
        shift, verdict = self.judged(assessment, is_floor)
        fields = _finite("condition_number", shift.condition_number)
        fields |= {"covered": None, "covered_reason": verdict} if isinstance(verdict, str) else {"covered": verdict}
        fields["unsupported_mass"] = shift.unsupported_mass
        if assessment.exact_condition_number is not None:
            fields |= _finite("exact_condition_number", assessment.exact_condition_number)
        fields |= {} if is_floor else lacks(self.coverage, shift, assessment.occupancy, verdict)
        return (
            fields | {"occupancy_source": "held-out data" if is_floor else assessment.occupancy.route} | shift.details
        )

    def comparator(self, name: str, theirs: Assessment, ours: Value | str, is_floor: bool = False) -> dict[str, Any]:
        """`ours` is the learned policy's value, or why there is none."""
        fields = {"name": name} | self.shift(theirs, is_floor) | self.value(theirs)
        if isinstance(ours, str) or theirs.value is None:
            why = ours if isinstance(ours, str) else fields["mean_return_reason"]
            fields |= self.estimate("suboptimality", why) | self.estimate("discounted_suboptimality", why)
            return fields | {"suboptimality_source": None}
        fields |= self.estimate("suboptimality", difference(theirs.value.undiscounted, ours.undiscounted))
        fields |= self.estimate("discounted_suboptimality", difference(theirs.value.discounted, ours.discounted))
        source = max(theirs.value.source, ours.source, key=_SOURCES.index)
        return fields | {"suboptimality_source": fields["value_source"] and source}


def difference(first: Estimate | str, second: Estimate | str) -> Estimate | str:
    return first if isinstance(first, str) else second if isinstance(second, str) else first - second


def _finite(field: str, number: float) -> dict[str, Any]:
    if math.isfinite(number):
        return {field: number}
    return {field: None, f"{field}_reason": "Infinite: the policy reaches a direction that the data never does."}
