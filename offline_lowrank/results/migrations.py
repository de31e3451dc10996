"""From a `result.json` of an earlier release to today's format. Nothing else knows how those differed."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from offline_lowrank.results.values import Suboptimality, improvement_over

Document: TypeAlias = dict[str, Any]

_EARLIER = "The release that wrote this result did not record it."
_LUCKY = "These episodes were picked by their returns, luck included, so their mean is no policy's value."
_NEXT_STEPS = ("confounding_to_overturn", "test_episodes")
_GAPS = ("suboptimality", "discounted_suboptimality")


def migrated(stored: Mapping[str, Any]) -> Document:
    """The same result with every field that today's has. What was not recorded is unknown.

    It checks nothing, so a part that lacks what a migration needs is left as it is.
    """
    result, kind = dict(stored), stored["kind"]
    if kind in ("matrix", "card"):
        return result | {"datasets": {name: migrated(each) for name, each in result["datasets"].items()}}
    if kind == "plan":
        return _filled(result, {"datasets": {}})
    if kind == "failure":
        return result
    result = _filled(result, {"settings": {}}) | {"config": _filled(result["config"], {"history": 1})}
    if kind in ("run", "coverage", "evaluation"):
        result = _filled(result, {"history": 1, "suggested_history": None, "learned_encoder": False})
        result = _with_unknown(result, "horizon", "horizon_source")
    if "table" in result:
        result["table"] = _filled(result["table"], {"left_out": {}})
    if kind in ("run", "coverage"):
        result["comparators"] = [_without_lucky_value(_with_tests(row, result)) for row in result["comparators"]]
    return _run(result) if kind == "run" else _evaluation(result) if kind == "evaluation" else result


def _run(result: Document) -> Document:
    result = _with_unknown(_filled(result, {"plan": None}), "frontier", "best_covered")
    coverage, logging = result["coverage"], result["comparators"][0]
    result["coverage"] = coverage | {"learned_policy": _with_tests(coverage["learned_policy"], result)}
    result = _with_unknown(result, *_NEXT_STEPS)
    if "improvement_verdict" in result or "suboptimality_source" not in logging:
        return result
    return improvement_over(Suboptimality.from_json(logging), logging["mean_return"] or 0, None).to_json() | result


def _evaluation(result: Document) -> Document:
    nothing = ("estimator", "estimated_return_interval", "improvement_interval", "improvement_source")
    defaults = dict.fromkeys((*nothing, "improvement_bounds")) | {"fitted_on_this_data": False}
    policies = []
    for row in result["policies"]:
        if "improvement_verdict" not in row:
            row = row | {"improvement_verdict": "unknown", "improvement_verdict_reason": _EARLIER}
        row = _with_unknown(_filled(row, defaults), "estimated_return", "predicted_error", "improvement", *_NEXT_STEPS)
        policies.append(_with_tests(row, result))
    result = _filled(result, {"keep_logging_policy": False, "picked": None, "picked_reason": _EARLIER})
    return _with_unknown(result, "logging_policy") | {"policies": policies}


def _with_tests(row: Document, result: Document) -> Document:
    """The tests that a policy fails were once not listed. Its figures show two of them."""
    if "failed_tests" in row or row.get("occupancy_source") in (None, "held-out data"):
        return row
    coverage, floor = result["coverage"], result["coverage"]["floor"]
    limits = {
        "condition_number": min(coverage["threshold"] * (floor["condition_number"] or 1), result["transitions"]),
        "unsupported_mass": floor["unsupported_mass"] + coverage["mass_margin"],
    }
    over = {test: limit for test, limit in limits.items() if row[test] is None or row[test] > limit}
    return row | {"failed_tests": [{"test": test, "value": row[test], "limit": over[test]} for test in over]}


def _without_lucky_value(row: Document) -> Document:
    """The best tenth of the episodes was once given their mean as its value."""
    if row["name"] != "best tenth" or all(row.get(key) is None for key in ("mean_return", "suboptimality")):
        return row
    values = ("mean_return", "discounted_return", "normalized_score", *_GAPS)
    kept = {key: value for key, value in row.items() if not key.startswith(values)}
    unknown = {name + end: None for name in values for end in ("", "_interval")}
    reasons = {f"{name}_reason": _LUCKY for name in values}
    return kept | unknown | reasons | {"value_source": None, "suboptimality_source": None}


def _filled(fields: Document, defaults: Mapping[str, Any]) -> Document:
    return fields | {key: value for key, value in defaults.items() if key not in fields}


def _with_unknown(fields: Document, *names: str) -> Document:
    missing = [name for name in names if name not in fields]
    return fields | dict.fromkeys(missing) | {f"{name}_reason": _EARLIER for name in missing}
