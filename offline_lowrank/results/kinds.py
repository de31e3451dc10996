"""Each kind of `result.json`."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from offline_lowrank.data.checks.findings import Finding
from offline_lowrank.data.origin import References
from offline_lowrank.results.budget import CostBudget
from offline_lowrank.results.cards import Description
from offline_lowrank.results.cells import Cell, Curves, InSuite
from offline_lowrank.results.coverage import DataCoverage, PolicyCoverage, Verdict
from offline_lowrank.results.fitting import HeldOut, PenaltyUsed, PenaltyVariant, Plan
from offline_lowrank.results.policies import Comparator, EvaluatedPolicy, Frontier, FrontierPoint, LoggingPolicy
from offline_lowrank.results.provenance import (
    Dataset,
    Environment,
    ExplorationConfig,
    ExplorationInputs,
    Inputs,
    Provenance,
)
from offline_lowrank.results.record import Interval, Record
from offline_lowrank.results.tables import Advice, Table
from offline_lowrank.results.values import Accuracy, Improvement, Returns, Source
from offline_lowrank.unknown import Unknown

FORMAT_VERSION = 1


class Header(Record):
    """How every result begins."""

    format_version: int = FORMAT_VERSION
    kind: str


class OnDataset(Provenance):
    """What every result about one dataset has."""

    dataset: Dataset
    transitions: int
    episodes: int
    references: References | None
    """The returns that score 0 and 100."""
    environment: Environment | None
    inputs: Inputs


class Assessed(OnDataset):
    """What every result that measures coverage has."""

    table: Table | None = None
    model: str
    rank: int
    history: int
    """The number of observations in a state."""
    suggested_history: int | None
    learned_encoder: bool
    fit_seconds: float
    """A reused representation counts at the time that it first took."""
    representation_reused: bool
    horizon: int | Unknown
    """The number of steps that every value is for."""
    horizon_source: str | Unknown
    coverage: DataCoverage
    held_out: HeldOut
    notes: tuple[str, ...]
    findings: tuple[Finding, ...]


class Compared(Assessed):
    """A result with `comparators`: the default ones, of which the first is the logging policy, then those given."""

    comparators: tuple[Comparator, ...]

    @property
    def given(self) -> tuple[Comparator, ...]:
        """The comparators that the user named."""
        return self.comparators[len(self.comparators) - len(self.inputs.compare) :]


class Learned(Returns):
    """A learned policy's value. `returns` are those of its episodes in an environment."""

    algorithm: str
    returns: tuple[float, ...] | None
    plan: Plan | None


class CoverageFields(Compared, Header):
    """What `coverage` finds."""

    kind: Literal["coverage"] = "coverage"


class RunCoverage(DataCoverage):
    """The data's coverage, with that of the learned policy."""

    learned_policy: PolicyCoverage


class RunFields(InSuite, Compared, Improvement, Learned, Header):
    """What `run` finds."""

    kind: Literal["run"] = "run"
    coverage: RunCoverage
    penalty: PenaltyUsed | None
    penalty_variants: tuple[PenaltyVariant, ...]
    frontier: Frontier | Unknown
    best_covered: FrontierPoint | Unknown
    """Its suboptimality is a lower bound on the gap to the best covered policy of all."""
    advice: Advice | None = None
    """For a run on a table."""
    budget: CostBudget | None = None


class ScoreFields(InSuite, OnDataset, Learned, Header):
    """A suite's cell that only scores its policy."""

    kind: Literal["score"] = "score"
    fit_seconds: float
    budget: CostBudget | None = None


class EvaluationFields(Assessed, Header):
    """What `evaluate` finds."""

    kind: Literal["evaluation"] = "evaluation"
    policies: tuple[EvaluatedPolicy, ...]
    logging_policy: LoggingPolicy | Unknown
    estimator: str
    ranking: tuple[str, ...]
    recommended: str | None
    """The covered policy that the data shows to be the best, if any."""
    recommended_reason: str
    contenders: tuple[str, ...]
    keep_logging_policy: bool
    picked: str | None
    """The best guess, whether or not the data can decide."""
    picked_reason: str
    accuracy: Mapping[str, Accuracy]
    """Of each estimator, where the truth is known."""


class MatrixCell(Verdict):
    """One policy's coverage by one dataset."""

    dataset: str
    policy: str
    times_floor: float | None
    """Ĉ over the dataset's floor. It is None if either is infinite."""


class OnDatasets(Record):
    """The coverage of several policies by several datasets."""

    cells: tuple[MatrixCell, ...]
    datasets: Mapping[str, CoverageFields]


class MatrixFields(OnDatasets, Header):
    """What `matrix` finds."""

    kind: Literal["matrix"] = "matrix"


class CardFields(OnDatasets, Header):
    """What `card` finds. Its policies are those that logged the datasets."""

    kind: Literal["card"] = "card"
    descriptions: Mapping[str, Description]


class Round(Record):
    """The returns after one round of exploration, and what had been used by then."""

    episodes: int
    samples: int
    seconds: float
    last_return: float
    mixture_return: float


class ExplorationFields(Provenance, Header):
    """What `explore` finds. `episodes` counts every one that it used, and `mean_return` is the last policy's."""

    kind: Literal["exploration"] = "exploration"
    config: ExplorationConfig
    algorithm: str
    transitions: int
    episodes: int
    rounds: int
    model: str
    rank: int
    fit_seconds: float
    mean_return: float
    mean_return_interval: Interval | None
    mixture_return: float
    mixture_return_interval: Interval | None
    value_source: Source
    normalized_score: float | Unknown
    references: References | None
    curve: tuple[Round, ...]
    environment: Environment
    notes: tuple[str, ...]
    findings: tuple[Finding, ...]
    inputs: ExplorationInputs


class FailureFields(Header):
    """A suite's cell that raised an error."""

    kind: Literal["failure"] = "failure"
    error: str
    traceback: str | None = None
    curves: Curves | None = None
    cell: Cell


class SuitePlanFields(Header):
    """A suite's cells, and each dataset's family and origin."""

    kind: Literal["plan"] = "plan"
    datasets: Mapping[str, Mapping[str, str | bool]]
    cells: tuple[Cell, ...]


Reported: TypeAlias = RunFields | CoverageFields | EvaluationFields | MatrixFields | CardFields | ExplorationFields
"""The kinds that have a page."""

Stored: TypeAlias = Reported | ScoreFields | FailureFields | SuitePlanFields
