"""The best value found at each level of Ĉ, and the learned policy's gap to the best covered policy."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from offline_lowrank.algorithms.calibration import calibrate
from offline_lowrank.algorithms.protocol import Config, Fit
from offline_lowrank.ope.assessment import Assessment, Value
from offline_lowrank.planning.registry import planner_for
from offline_lowrank.workflows import search
from offline_lowrank.workflows.assessor import Assessor

LEARNED = "learned policy"
_KEPT = (
    "condition_number",
    "covered",
    "unsupported_mass",
    "failed_tests",
    "mean_return",
    "discounted_return",
    "value_source",
)
_VALUES = ("mean_return", "discounted_return")
_GAPS = ("suboptimality", "discounted_suboptimality")
_TIE = 1e-7  # of the largest return: what a linear programme leaves to rounding
_SAME_EPISODES = "The policy was searched for on the episodes that its value is estimated from."


def frontier(assessor: Assessor, fit: Fit, ours: Value | str, own: Mapping[str, Any], config: Config) -> dict[str, Any]:
    """The fields of a run's result. `own` has the learned policy's value and coverage, and the comparators."""
    if isinstance(ours, str) or own["mean_return"] is None or own["discounted_return"] is None:
        why = f"The learned policy has no return. {own.get('mean_return_reason') or own['discounted_return_reason']}"
        return {"frontier": None, "frontier_reason": why, "best_covered": None, "best_covered_reason": why}
    level = {f"{gap}{part}": value for gap in _GAPS for part, value in (("", 0.0), ("_interval", None))}
    learned = {**own, **own["coverage"]["learned_policy"], **level, "suboptimality_source": own["value_source"]}
    method, found = _searched(assessor, fit, learned["covered"] is True, config)
    points = [_point({"name": LEARNED, "role": "learned"}, learned)]
    points += [_point({"name": row["name"], "role": "comparator"}, row) for row in own["comparators"]]
    if found and ours.source == "estimated":  # so that the episodes flatter both sides of a gap alike
        ours = assessor.assess(LEARNED, fit.policy).value or ours
    for fields, assessment in found:
        row = assessor.recorder.comparator(fields["name"], assessment, ours)
        points.append(_point(fields | {"role": "searched"}, _from_gap(row, own)))
    points = [point for point in points if all(point[gap] is not None for gap in _GAPS)]
    tie = _TIE * max(abs(point["mean_return"]) for point in points)
    return {"frontier": method | {"points": _marked(points, tie)}} | _best_covered(points, tie)


def _searched(
    assessor: Assessor, fit: Fit, covered: bool, config: Config
) -> tuple[dict[str, Any], list[tuple[dict[str, Any], Assessment]]]:
    """How policies were searched for, or why none were, and those found. `covered` is of the learned policy."""
    fitted, solvable = assessor.representation, search.is_solvable(assessor)
    settings = assessor.coverage.distribution.settings
    rungs = settings.frontier_rungs - (config.effort == "quick" or not fit.penalty)
    if planner_for(fitted.selection.model, config.settings).exact:  # its plans take next to no time
        rungs = max(rungs, settings.frontier_levels)
    cause = "The effort is quick" if fit.penalty else "The learned policy was not planned in the model"
    reasons = {
        "The setting coverage.frontier_effort is 0.": not settings.frontier_effort,
        "The data is too small to cover any policy.": assessor.coverage.why_too_small(),
        f"{cause}. To search anyway, set coverage.frontier_rungs to 2 or more.": not solvable and not rungs,
    }
    if why := next((why for why, holds in reasons.items() if holds), None):
        return {"search": None, "search_reason": why}, []
    usual = replace(config, alpha="auto", penalty="both")
    penalty = calibrate(fitted.selection.model, fitted.moment(), assessor.preprocessed.data, assessor.task.gamma, usual)
    if solvable:
        method = "known MDP" if assessor.exact else "learned model"
        return {"search": method}, list(search.over_occupancies(assessor, penalty))
    return {"search": "ladder"}, list(search.along_ladder(assessor, penalty, rungs, covered, config))


def _from_gap(row: dict[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """An estimated return is the learned policy's own plus the gap between them."""
    if row["suboptimality_source"] != "estimated" or any(row[gap] is None for gap in _GAPS):
        return row
    for gap in _GAPS:
        row = row | {f"{gap}_interval": None, f"{gap}_interval_reason": _SAME_EPISODES}
    return row | {value: own[value] + row[gap] for value, gap in zip(_VALUES, _GAPS, strict=True)}


def _point(fields: dict[str, Any], row: Mapping[str, Any]) -> dict[str, Any]:
    wanted = [*_KEPT, *(f"{name}_reason" for name in _KEPT)]
    return fields | {key: value for key, value in row.items() if key in wanted or key.startswith(_GAPS)}


def _marked(points: list[dict[str, Any]], tie: float) -> list[dict[str, Any]]:
    """By rising Ĉ. A policy is `on_frontier` if it stays in the data, and none that does so at a lower Ĉ is as good.

    That is by the discounted return, as in Theorem 6. Ĉ is discounted too, and hardly limits what late steps earn.
    """
    points, best = sorted(points, key=lambda point: point["condition_number"] or math.inf), -math.inf
    for point in points:
        failed = point.pop("failed_tests", ())
        point["within_data"] = all(test["test"] == "condition_number" and test["value"] for test in failed)
        point["on_frontier"] = point["within_data"] and point["discounted_suboptimality"] > best + tie
        best = point["discounted_suboptimality"] if point["on_frontier"] else best
    return points


def _best_covered(points: list[dict[str, Any]], tie: float) -> dict[str, Any]:
    """By the undiscounted return, as suboptimality is. A tie goes to the learned policy, and else to a comparator."""
    if not (covered := [point for point in points if point["covered"]]):
        return {"best_covered": None, "best_covered_reason": "No policy with a known return is known to be covered."}
    most = max(point["suboptimality"] for point in covered)
    return {"best_covered": next(point for point in covered if point["suboptimality"] >= most - tie)}
