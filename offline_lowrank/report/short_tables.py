"""A result's main table, short enough for a terminal."""

import math

from offline_lowrank.report import card
from offline_lowrank.report.evaluation import ranked
from offline_lowrank.report.formatting import number, percent
from offline_lowrank.report.frontier import LEARNED
from offline_lowrank.report.phrases import covered, ratio, with_interval
from offline_lowrank.report.words import by_policy
from offline_lowrank.results.kinds import (
    CardFields,
    EvaluationFields,
    ExplorationFields,
    MatrixFields,
    Reported,
    RunFields,
)
from offline_lowrank.results.policies import Comparator, EvaluatedPolicy, FrontierPoint
from offline_lowrank.unknown import Unknown

_POINTS = 8


def short_table(result: Reported) -> list[list[str]]:
    """The lines of a result's main table, headings first."""
    if isinstance(result, ExplorationFields):
        points = result.curve[:: -math.ceil(len(result.curve) / _POINTS)][::-1]
        lines = [[f"{at.episodes:,}", number(at.last_return), number(at.mixture_return)] for at in points]
        return [["Episodes", "Last policy", "Mixture"], *lines]
    if isinstance(result, CardFields):
        table = card.tables(result)[0]
        return [table.headings, *([cell.main for cell in row] for row in table.rows)]
    if isinstance(result, MatrixFields):
        lines = [
            [policy, *(f"{ratio(cell.times_floor)}× {covered(cell)}" for cell in cells)]
            for policy, cells in by_policy(result).items()
        ]
        return [["Ĉ over the floor; covered", *result.datasets], *lines]
    if isinstance(result, EvaluationFields):
        return _evaluation(result)
    if isinstance(result, RunFields):
        return _run(result)
    lines = [
        [*_start(row), number(row.mean_return), percent(row.unsupported_mass), _error_ratio(row)]
        for row in result.comparators
    ]
    heading = ["Policy", "Ĉ", "Covered", "Return", "Unsupported", "Error ratio"]
    return [heading, *lines] if result.comparators[0].error_ratio else [line[:-1] for line in (heading, *lines)]


def _run(result: RunFields) -> list[list[str]]:
    """The comparators, the learned policy, and the best covered one, which may be either."""
    own, best = result.coverage.learned_policy, result.best_covered
    lines = [_compared(row) for row in result.comparators]
    lines.append([LEARNED, ratio(own.condition_number), covered(own), number(result.mean_return), ""])
    if not isinstance(best, Unknown):
        lines.append([f"best covered: {best.name}", *_compared(best)[1:]])
    return [["Policy", "Ĉ", "Covered", "Return", "Suboptimality"], *lines]


def _compared(row: Comparator | FrontierPoint) -> list[str]:
    return [*_start(row), number(row.mean_return), with_interval(row, "suboptimality")]


def _error_ratio(row: Comparator) -> str:
    return number(row.error_ratio) + f" (measured {number(row.measured_error_ratio)})" * bool(row.measured_error_ratio)


def _evaluation(result: EvaluationFields) -> list[list[str]]:
    lines = [["Policy", "Ĉ", "Covered", "Discounted estimate", "Undiscounted improvement", "True, discounted"]]
    for row in ranked(result):
        gain = f"{with_interval(row, 'improvement')}: {row.improvement_verdict}"
        lines.append(
            [*_start(row), with_interval(row.estimates, result.estimator), gain, number(row.discounted_return)]
        )
    if result.logging_policy:
        lines.append(["the logging policy", "", "", with_interval(result.logging_policy, "discounted_return"), "", ""])
    return lines if result.accuracy else [line[:-1] for line in lines]


def _start(row: Comparator | EvaluatedPolicy | FrontierPoint) -> list[str]:
    return [row.name, ratio(row.condition_number), covered(row)]
