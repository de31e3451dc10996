"""An evaluation of several policies, in words."""

import math

from offline_lowrank.report import lacks
from offline_lowrank.report.assumptions import ab_test, conditional
from offline_lowrank.report.phrases import listed
from offline_lowrank.results.kinds import EvaluationFields
from offline_lowrank.results.policies import EvaluatedPolicy
from offline_lowrank.unknown import Unknown


def headline(result: EvaluationFields) -> str:
    """A recommendation carries the condition of the frailest verdict that it rests on."""
    if result.keep_logging_policy:
        claim, rows = "keeping the logging policy", [row for row in result.policies if row.covered]
    elif result.recommended:
        claim, rows = f"“{result.recommended}”", [row for row in result.policies if row.name == result.recommended]
    else:
        return "The data cannot decide."
    frailest = min(rows or result.policies, key=lambda row: row.confounding_to_overturn or math.inf)
    return conditional(f"the data recommends {claim}", frailest)


def choice(result: EvaluationFields) -> list[str]:
    """Why that is, and the best guess where the data cannot back a recommendation."""
    why = result.recommended_reason.removeprefix("The data cannot decide. ")
    why += f" The contenders are {listed(result.contenders)}." if len(result.contenders) > 1 else ""
    if not (row := next((row for row in result.policies if row.name == result.picked), None)):
        return [why]
    doubt = "" if row.covered else " It is not known to be covered, so that is an extrapolation."
    guess = f"If you must choose one of these, the best guess is “{row.name}”. {result.picked_reason}{doubt}"
    return [why, *[guess] * (row.name != result.recommended), *ab_test(row, f"“{row.name}”")]


def ranked(result: EvaluationFields) -> list[EvaluatedPolicy]:
    """The policies by their estimates, with all the covered ones first."""
    return sorted(result.policies, key=lambda row: (not row.covered, row.place))


def estimators(result: EvaluationFields) -> dict[str, str]:
    """The estimators, with their labels."""
    words = {key: key.capitalize().split("_") for key in result.policies[0].estimates.estimators()}
    return {key: " ".join("Q" if word == "q" else word for word in own) for key, own in words.items()}


def on_verdicts(result: EvaluationFields) -> list[str]:
    """Footnotes on why some verdicts are unknown, and on how the improvements were estimated."""
    rows, groups = ranked(result), dict[str, list[str]]()
    for row in rows:
        if row.improvement_verdict_reason:
            groups.setdefault(row.improvement_verdict_reason, []).append(row.name)
    return [
        *lacks.why_unknown((row.name, row) for row in rows),
        *(f"The improvement is unknown for {listed(group)}. {why}" for why, group in groups.items()),
        *dict.fromkeys(row.improvement_method for row in rows if row.improvement_method),
    ]


def why_no_estimates(result: EvaluationFields) -> list[str]:
    """Footnotes on the estimates and the intervals that are missing."""
    reasons = [
        f"{label}: {value.reason}"
        for label, suffix in (("n/a", ""), ("No interval", "_interval"))
        for row in result.policies
        for key in estimators(result)
        if isinstance(value := getattr(row.estimates, key + suffix), Unknown)
    ]
    return list(dict.fromkeys(reasons))
