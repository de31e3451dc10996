"""A result's main table, short enough for a terminal."""

import math

from offline_lowrank.report import card
from offline_lowrank.report.evaluation import ranked
from offline_lowrank.report.formatting import number, percent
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
from offline_lowrank.results.policies import Comparator, EvaluatedPolicy

_POINTS = 8


def short_table(result: Reported) -> list[list[str]]:
    """Its lines, headings first."""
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
        last, cells = "Suboptimality", [with_interval(row, "suboptimality") for row in result.comparators]
    else:
        last, cells = "Unsupported", [percent(row.unsupported_mass) for row in result.comparators]
    lines = [[*_start(row), number(row.mean_return), cell] for row, cell in zip(result.comparators, cells, strict=True)]
    return [["Policy", "Ĉ", "Covered", "Return", last], *lines]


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


def _start(row: Comparator | EvaluatedPolicy) -> list[str]:
    return [row.name, ratio(row.condition_number), covered(row)]
