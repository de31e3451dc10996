"""A result's headline and the sentences under it, for the report and the terminal alike."""

import math
from collections.abc import Sequence

from offline_lowrank.report import advice, card, costs, evaluation, frontier, lacks
from offline_lowrank.report.assumptions import ab_test, conditional
from offline_lowrank.report.formatting import number
from offline_lowrank.report.phrases import interval, listed, success_rate, with_interval
from offline_lowrank.results.coverage import Verdict
from offline_lowrank.results.kinds import (
    Assessed,
    CardFields,
    Compared,
    CoverageFields,
    EvaluationFields,
    ExplorationFields,
    MatrixCell,
    MatrixFields,
    OnDatasets,
    Reported,
    RunFields,
)
from offline_lowrank.results.policies import Comparator
from offline_lowrank.unknown import Unknown

_MATCH = 0.02  # an exact gap under this share of the range of returns counts as a match


def headline(result: Reported) -> str:
    if isinstance(result, ExplorationFields):
        return f"After {result.episodes:,} episodes, the last policy returns {number(result.mean_return)}."
    if isinstance(result, EvaluationFields):
        return evaluation.headline(result)
    if isinstance(result, CardFields):
        return card.headline(result)
    if isinstance(result, MatrixFields):
        cells = result.cells
        return f"{_covered(cells)} of {len(cells)} pairs of a dataset and a policy are covered{_open(cells)}."
    if isinstance(result, CoverageFields):
        if len(rows := result.given or result.comparators) > 1:
            which = "policies that you gave" if result.given else "default comparators"
            return f"The data covers {_covered(rows)} of the {len(rows)} {which}{_open(rows)}."
        verb = "covers" if rows[0].covered else "does not cover"
        return f"The data {'cannot say whether it covers' if _open(rows) else verb} “{rows[0].name}”."
    return _against_the_log(result) + lacks.of_the_learned_policy(result) + costs.shortfall(result)


def verdict(result: Reported) -> list[str]:
    """The sentences under the headline."""
    if isinstance(result, ExplorationFields):
        mixture = with_interval(result, "mixture_return")
        return [_return_sentence(result), f"The mixture of the {result.rounds} rounds' policies returns {mixture}."]
    if isinstance(result, OnDatasets):
        return [
            f"On “{name}”: {why}"
            for name, found in result.datasets.items()
            for why in lacks.why_unknown((row.name, row) for row in found.given)
        ]
    if isinstance(result, EvaluationFields):
        return [*evaluation.choice(result), *_horizon(result)]
    if isinstance(result, CoverageFields):
        return [*_coverage(result), *_horizon(result)]
    parts = " and ".join(f"{number(each.mean_return)} with {each.name}" for each in result.penalty_variants)
    variants = [f"The same learner returns {parts}."] if parts else []
    return [*_learned_policy(result), *_coverage(result), *variants, *_horizon(result)]


def standing(row: Comparator, result: RunFields) -> str:
    """How the learned policy does against one comparator, as a verb."""
    gap, ends = row.suboptimality, row.suboptimality_interval
    if isinstance(gap, Unknown):
        return "cannot be compared with"
    if not ends and row.suboptimality_source == "estimated":
        return "cannot be told apart from"
    if not ends:
        return "averages more than" if gap < 0 else "averages less than" if gap > 0 else "matches"
    values = (result.mean_return, *(other.mean_return for other in result.comparators))
    returns = [value for value in values if not isinstance(value, Unknown)]
    if max(map(abs, ends)) <= _MATCH * (max(returns) - min(returns)):
        return "matches"
    return "beats" if ends[1] < 0 else "falls short of" if ends[0] > 0 else "cannot be told apart from"


def comparable_return(result: Assessed) -> float | None:
    """A learned policy's return, if whole logged episodes are of the task and the length that it was run for."""
    if not isinstance(result, RunFields):
        return None
    ours, logged, own = result.mean_return, result.dataset.mean_return, result.comparators[0]
    if isinstance(ours, Unknown) or isinstance(logged, Unknown) or isinstance(own.suboptimality, Unknown):
        return None
    return ours if own.value_source == "exact" or math.isclose(logged, own.mean_return or 0, rel_tol=0.05) else None


def by_policy(result: MatrixFields) -> dict[str, list[MatrixCell]]:
    """A matrix's cells."""
    cells: dict[str, list[MatrixCell]] = {}
    for cell in result.cells:
        cells.setdefault(cell.policy, []).append(cell)
    return cells


def _against_the_log(result: RunFields) -> str:
    if isinstance(result.mean_return, Unknown):
        return "A policy was learned, but it has no score."
    if result.value_source != "estimated":
        return f"The learned policy {standing(result.comparators[0], result)} the policy that logged the data."
    if result.improvement_verdict == "unknown":
        return "It is not known whether the learned policy beats the policy that logged the data."
    verb = "beats" if result.improvement_verdict == "better" else "falls short of"
    return conditional(f"by an offline estimate, the learned policy {verb} the policy that logged the data", result)


def _learned_policy(result: RunFields) -> list[str]:
    """Its gain, its return and its gap to the best covered policy. A report on a table has given the gain already."""
    estimated, sentences = result.value_source == "estimated", [_return_sentence(result)]
    if not isinstance(result.mean_return, Unknown):
        if isinstance(result.improvement, Unknown):
            sentences.append(result.improvement.reason)
        elif not result.advice:
            sentences = [*sentences, _estimated_gain(result)] if estimated else [*advice.gain(result), *sentences]
        sentences.append(frontier.gap(result))
    sentences += [] if result.advice else costs.sentences(result)
    if (own := result.coverage.learned_policy).covered is False:
        sentences.append(f"The learned policy is not covered: {lacks.why(own)}")
    return sentences


def _estimated_gain(result: RunFields) -> str:
    sure = f"95% interval {ends}" if (ends := interval(result, "improvement")) else "no interval"
    gain = f"Its improvement over the logging policy is estimated at {number(result.improvement)} ({sure})."
    reasons = filter(None, [result.improvement_verdict_reason, result.improvement_method])
    return " ".join([gain, *reasons, *ab_test(result)])


def _coverage(result: Compared) -> list[str]:
    """Which comparators are covered, and how a learned policy stands against those."""
    rows, sentences, groups = result.comparators, [], dict[str, list[str]]()
    named: list[tuple[str, Verdict]] = [(row.name, row) for row in rows]
    if isinstance(result, RunFields):
        named.append((frontier.LEARNED, result.coverage.learned_policy))
        for row in rows:
            if row.covered and not isinstance(row.suboptimality, Unknown):
                groups.setdefault(standing(row, result), []).append(row.name)
    if inside := [row.name for row in rows if row.covered]:
        clauses = "; it ".join(f"{verb} {listed(group)}" for verb, group in groups.items())
        sentences.append(f"The data covers {listed(inside)}." + f" The learned policy {clauses}." * bool(groups))
    if outside := [row.name for row in rows if row.covered is False]:
        sentences.append(f"The data does not cover {listed(outside)}, so no offline method is sure to do as well.")
    sentences += lacks.why_unknown(named)
    if any(row.occupancy_source == "learned model" for row in rows):
        sentences.append("With no environment, policies ran in the learned model, which cannot see outside the data.")
    return sentences


def _covered(rows: Sequence[Verdict]) -> int:
    return sum(row.covered is True for row in rows)


def _open(rows: Sequence[Verdict]) -> str:
    count = sum(isinstance(row.covered, Unknown) for row in rows)
    return f", and the verdict on {count} is unknown" if count else ""


def _horizon(result: Assessed) -> list[str]:
    if not (result.horizon and result.horizon_source):
        return []
    return [f"Every return is over at most {result.horizon:,} steps, {result.horizon_source}."]


def _success_sentence(result: RunFields) -> str:
    if not (rate := success_rate(result)):
        return ""
    return f" {result.success_criterion} Its success rate is {rate}."


def _return_sentence(result: RunFields | ExplorationFields) -> str:
    if isinstance(result.mean_return, Unknown):
        return f"{result.mean_return.reason} If you have a matching environment, give it with --env."
    how = str(result.value_source)
    if how == "rollout" and result.environment:
        how = f"measured over {result.environment.episodes} episodes"
    if ends := interval(result, "mean_return"):
        how += f", {result.interval_level:.0%} interval {ends}"
    sentence, score = f"Its mean return is {number(result.mean_return)} ({how}).", result.normalized_score
    sentence += _success_sentence(result) if isinstance(result, RunFields) else ""
    if isinstance(score, Unknown):
        return f"{sentence} It has no score from 0 to 100. {score.reason}"
    if not (references := result.references):
        return f"{sentence} That percentage is its score."
    return (
        f"{sentence} That scores {number(score)}, where {number(references.random)} "
        f"scores 0 and {number(references.expert)} scores 100 (from {references.source})."
    )
