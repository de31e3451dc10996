"""The best value found at each level of Ĉ, and the learned policy's gap to the best covered policy."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from offline_lowrank.algorithms.calibration import calibrate
from offline_lowrank.algorithms.protocol import Config, Fit
from offline_lowrank.concentrability.settings import CoverageSettings
from offline_lowrank.ope.assessment import Assessment
from offline_lowrank.planning.registry import planner_for
from offline_lowrank.results.coverage import FailedTest, Verdict
from offline_lowrank.results.policies import Comparator, Frontier, FrontierPoint
from offline_lowrank.results.record import fields_of
from offline_lowrank.results.values import Returns, Suboptimality
from offline_lowrank.unknown import Unknown, known
from offline_lowrank.workflows import search
from offline_lowrank.workflows.assessor import Assessor

LEARNED = "learned policy"
_TIE = 1e-7  # of the largest return: what a linear programme leaves to rounding
_SAME_EPISODES = "The policy was searched for on the episodes that its value is estimated from."


def frontier(
    assessor: Assessor,
    fit: Fit,
    ours: Assessment,
    comparators: Sequence[Comparator],
    config: Config,
) -> tuple[Frontier | Unknown, FrontierPoint | Unknown]:
    """The frontier and its best covered point. `ours` is the assessment of the fit's policy."""
    recorder, own, value = assessor.recorder, assessor.recorder.returns(ours), assessor.recorder.value_of(ours)
    for each in (own.mean_return, own.discounted_return):
        if isinstance(each, Unknown):
            return (why := Unknown(f"The learned policy has no return. {each.reason}")), why

    def point(
        fields: Mapping[str, Any], theirs: Assessment, returns: Returns, gap: Suboptimality
    ) -> FrontierPoint | None:
        failed = assessor.coverage.failed_tests(recorder.judged(theirs)[0])
        return _point(fields, recorder.verdict(theirs), failed, returns, gap)

    level = Suboptimality(
        suboptimality=0.0,
        suboptimality_interval=None,
        discounted_suboptimality=0.0,
        discounted_suboptimality_interval=None,
        suboptimality_source=own.value_source,
    )
    found = [point({"name": LEARNED, "role": "learned"}, ours, own, level)]
    found += [
        _point({"name": row.name, "role": "comparator"}, row, row.failed_tests or (), row, row) for row in comparators
    ]
    method, searched = _searched(assessor, fit, recorder.verdict(ours).covered is True, config)
    if searched and own.value_source == "estimated":  # so that the episodes flatter both sides of a gap alike
        value = assessor.assess(LEARNED, fit.policy).value or value
    for fields, theirs in searched:
        returns, gap = _from_gap(recorder.returns(theirs), recorder.suboptimality(theirs, value), own)
        found.append(point(fields | {"role": "searched"}, theirs, returns, gap))
    tie = _TIE * max(abs(each.mean_return) for each in found if each)
    points = _marked([each for each in found if each], tie)
    return Frontier(search=method, points=tuple(points)), _best_covered(points, tie)


def _searched(
    assessor: Assessor, fit: Fit, covered: bool, config: Config
) -> tuple[str | Unknown, list[tuple[dict[str, Any], Assessment]]]:
    """How policies were searched for, or why none were, and those found. `covered` is of the learned policy."""
    model, data, settings = (
        assessor.representation.selection.model,
        assessor.preprocessed.data,
        config.settings(CoverageSettings),
    )
    if not settings.frontier_effort:
        return Unknown("The setting coverage.frontier_effort is 0."), []
    if assessor.coverage.why_too_small():
        return Unknown("The data is too small to cover any policy."), []
    if fit.candidates:
        return "ladder", search.among(assessor, (each for at, each in enumerate(fit.candidates) if at != fit.chosen))
    if config.model and not config.model.plans(data):
        return Unknown(f"The planner of the {model.name} model needs discrete actions."), []
    usual = replace(config, alpha="auto", penalty="both")
    penalty = calibrate(model, assessor.representation.moment(), data, assessor.task.gamma, usual)
    if search.is_solvable(assessor):
        method = "known MDP" if assessor.exact else "learned model"
        return method, list(search.over_occupancies(assessor, penalty, settings.frontier_levels))
    rungs = settings.frontier_rungs - (config.effort == "quick" or not fit.penalty)
    if planner_for(model, config.settings).exact:  # its plans take next to no time
        rungs = max(rungs, settings.frontier_levels)
    if rungs < 1:
        cause = "The effort is quick" if fit.penalty else "The learned policy was not planned in the model"
        return Unknown(f"{cause}. To search anyway, set coverage.frontier_rungs to 2 or more."), []
    return "ladder", list(search.along_ladder(assessor, penalty, fit, rungs, covered, config))


def _from_gap(returns: Returns, gap: Suboptimality, own: Returns) -> tuple[Returns, Suboptimality]:
    """An estimated return is the learned policy's `own` plus the gap between them."""
    terms = known(own.mean_return), known(gap.suboptimality)
    discounted = known(own.discounted_return), known(gap.discounted_suboptimality)
    if gap.suboptimality_source != "estimated" or None in (*terms, *discounted):
        return returns, gap
    why = Unknown(_SAME_EPISODES)
    return (
        returns.replace(mean_return=sum(filter(None, terms)), discounted_return=sum(filter(None, discounted))),
        gap.replace(suboptimality_interval=why, discounted_suboptimality_interval=why),
    )


def _point(
    fields: Mapping[str, Any], verdict: Verdict, failed: Sequence[FailedTest], returns: Returns, gap: Suboptimality
) -> FrontierPoint | None:
    """None for a policy whose gap to the learned one is unknown."""
    if isinstance(gap.suboptimality, Unknown) or isinstance(gap.discounted_suboptimality, Unknown):
        return None
    kept = {
        name: value for name, value in fields_of(verdict, returns, gap).items() if name in FrontierPoint.model_fields
    }
    within = bool(verdict.covered) or all(
        test.test in ("condition_number", "error_ratio") and test.value for test in failed
    )
    return FrontierPoint(**kept | dict(fields), within_data=within, on_frontier=False)


def _marked(points: list[FrontierPoint], tie: float) -> list[FrontierPoint]:
    """By rising Ĉ. A policy is `on_frontier` if it stays in the data, and none that does so at a lower Ĉ is as good.

    That is by the discounted return, as in Theorem 6. Ĉ is discounted too, and hardly limits what late steps earn.
    """
    marked, best = [], -math.inf
    for point in sorted(points, key=lambda point: point.condition_number or math.inf):
        leads = point.within_data and point.discounted_suboptimality > best + tie
        best = point.discounted_suboptimality if leads else best
        marked.append(point.replace(on_frontier=leads))
    return marked


def _best_covered(points: list[FrontierPoint], tie: float) -> FrontierPoint | Unknown:
    """By the undiscounted return, as suboptimality is. A tie goes to the learned policy, and else to a comparator."""
    if not (covered := [point for point in points if point.covered]):
        return Unknown("No policy with a known return is known to be covered.")
    most = max(point.suboptimality for point in covered)
    tied = [point for point in covered if point.suboptimality >= most - tie]
    return min(tied, key=lambda point: ("learned", "comparator", "searched").index(point.role))
