"""How well the data covers a policy, and what it lacks."""

from typing import Literal, TypeAlias

from offline_lowrank.data.schema import Label
from offline_lowrank.results.record import Interval, Record
from offline_lowrank.results.tables import Condition
from offline_lowrank.unknown import Unknown

Test: TypeAlias = Literal[
    "condition_number", "error_ratio", "unsupported_mass", "unlogged_action_mass", "unlogged_routes"
]


class FailedTest(Record):
    """A test of coverage, with the policy's `value`, which is None if infinite, and the `limit` that it is over."""

    test: Test
    value: float | None
    limit: float


class UnusualColumn(Record):
    """A column's value at a step, beside the range of all but 2% of the logged ones."""

    column: str
    value: float
    usual: Interval


class Step(Record):
    """One of a policy's steps, in the models' states and actions. `step` is its place in the episode."""

    step: int
    observation: int | tuple[int | float, ...]
    action: int | tuple[int | float, ...]
    unusual_columns: tuple[UnusualColumn, ...] | None = None


class StepExample(Step):
    """A step that the policy relies on `ratio` times more than the data does. None is for one never logged."""

    ratio: float | None


class GroupExample(Record):
    """An example from a table: `where` a group of rows is, the action being taken, and the `logged_rows` with both."""

    ratio: float | None
    step: int
    where: tuple[Condition, ...]
    taking: tuple[Condition, ...]
    logged_rows: int


class StepToLog(Record):
    """How many `rows` to log at one observation and action. For a table, it stands for the group under `where`."""

    rows: int
    step: int
    observation: tuple[Label, ...]
    action: tuple[Label, ...]
    unusual_columns: tuple[UnusualColumn, ...] | None = None
    where: tuple[Condition, ...] | None = None


class Collect(Record):
    """What would cover a policy: `episodes` of its own, or else `rows` shared among chosen `steps`."""

    episodes: int
    episode_length: float
    rows: int
    steps: tuple[StepToLog, ...]
    observation_columns: tuple[str, ...]
    action_columns: tuple[str, ...]


class ShareAtStep(Record):
    """The share of a policy's live steps that are outside the data, over a stretch that starts at `step`."""

    step: int
    share: float


class AtRidge(Record):
    """Ĉ under one regulariser."""

    ridge: float
    condition_number: float


class Verdict(Record):
    """Whether the data covers a policy, with the two figures that mostly decide it."""

    condition_number: float | Unknown
    """Ĉ, the estimated relative condition number. It is unknown only where it is infinite."""
    covered: bool | Unknown
    unsupported_mass: float
    """The share of the policy's discounted steps that are outside the data."""


class ShiftDetails(Record):
    """Where and when a policy goes beyond the data, and how firm its Ĉ is."""

    unsupported_by_step: tuple[ShareAtStep, ...]
    leaves_data_at_step: int | None
    """The first step at which a quarter of the policy is outside the data."""
    least_covered: tuple[StepExample | GroupExample, ...]
    condition_number_interval: Interval | Unknown
    error_ratio: float | Unknown | None = None
    """An estimate of how many times larger the model's squared error is along the policy than on held-out data."""
    measured_error_ratio: float | Unknown | None = None
    """The same, from the real successors of the policy's steps."""
    average_condition_number: float | None = None
    condition_number_by_ridge: tuple[AtRidge, ...] | None = None


class PolicyCoverage(ShiftDetails, Verdict):
    """All that is measured of one policy's coverage."""

    exact_condition_number: float | Unknown | None = None
    """Under the true features of a known MDP."""
    occupancy_source: str
    failed_tests: tuple[FailedTest, ...] | None = None
    """The logging policy, which sets the limits, has None."""
    collect: Collect | None = None
    """Only for a policy that is not covered."""


class Floor(Record):
    """The coverage of the data's own episodes, each held out in turn."""

    condition_number: float | Unknown
    unsupported_mass: float
    condition_number_interval: Interval | None


class DataCoverage(Record):
    """The rule for being covered, and what the data itself is like."""

    threshold: float
    """A covered policy's Ĉ is at most this many times the floor's."""
    mass_margin: float
    """Its unsupported mass is at most this much above the floor's."""
    ridge: float
    interval_level: float
    floor: Floor
    omega: float | None
    """One over the logging policy's lowest probability of a logged action."""
    spectrum: tuple[float, ...]
    rank: int | None = None
    """The number of features that Ĉ is measured in."""
    limit: float | None = None
    """The highest Ĉ that is covered. It is below the threshold's by a margin for the number of episodes."""
    learned_policy: PolicyCoverage | None = None

    @property
    def condition_limit(self) -> float:
        """The `limit` or, in a result that has none, the threshold as a Ĉ."""
        return self.limit or self.threshold * (self.floor.condition_number or 1)

    @property
    def mass_limit(self) -> float:
        """The most unsupported mass that a covered policy has."""
        return self.floor.unsupported_mass + self.mass_margin
