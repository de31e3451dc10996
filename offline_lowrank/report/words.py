"""A result in plain words, for the report and the terminal alike."""

import math
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

Fields: TypeAlias = Mapping[str, Any]

_MATCH = 0.02  # an exact gap under this share of the spread of returns counts as a match
_DEFAULTS = {
    "algorithm": "rep-lcb",
    "model": "auto",
    "alpha": "auto",
    "penalty": "both",
    "effort": "default",
    "device": "cpu",
}


def number(value: float | None) -> str:
    """Three significant figures, or more where a whole number has them."""
    if value is None:
        return "n/a"
    if value == 0:
        return "0"
    if not 1e-3 <= abs(value) < 1e7:
        return f"{value:.2g}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def interval(fields: Fields, name: str) -> str:
    """Empty where there is none, or the value is exact."""
    ends = fields.get(f"{name}_interval")
    source = fields.get("suboptimality_source" if "suboptimality" in name else "value_source")
    return f"{number(ends[0])} to {number(ends[1])}" if ends and source != "exact" else ""


def with_interval(fields: Fields, name: str) -> str:
    return number(fields[name]) + (f" ({ends})" if (ends := interval(fields, name)) else "")


def condition(row: Fields, name: str = "condition_number") -> str:
    return "n/a" if name not in row else "∞" if row[name] is None else number(row[name])


def covered(row: Fields) -> str:
    return {True: "yes", False: "no", None: "unknown"}[row["covered"]]


def standing(row: Fields, result: Fields) -> str:
    """How the learned policy does against one comparator, as a verb."""
    gap, ends = row["suboptimality"], row["suboptimality_interval"]
    returns = [other["mean_return"] for other in (result, *result["comparators"]) if other["mean_return"] is not None]
    if gap is None:
        return "cannot be compared with"
    if ends is None:
        return "averages more than" if gap < 0 else "averages less than" if gap > 0 else "matches"
    if max(map(abs, ends)) <= _MATCH * (max(returns) - min(returns)):
        return "matches"
    return "beats" if ends[1] < 0 else "falls short of" if ends[0] > 0 else "cannot be told apart from"


def headline(result: Fields) -> str:
    if result["mean_return"] is None:
        return "A policy was learned, but it has no score."
    return f"The learned policy {standing(result['comparators'][0], result)} the policy that logged the data."


def verdict(result: Fields) -> list[str]:
    """The sentences under the headline."""
    rows = result["comparators"]
    sentences = [_return_sentence(result)]
    inside = [row for row in rows if row["covered"]]
    sentences.append(f"The data covers {_names(inside)}." if inside else "The data covers none of the comparators.")
    if result["mean_return"] is not None and inside:
        groups: dict[str, list[Fields]] = {}
        for row in inside:
            groups.setdefault(standing(row, result), []).append(row)
        clauses = "; it ".join(f"{verb} {_names(group)}" for verb, group in groups.items())
        sentences[-1] += f" The learned policy {clauses}."
    if outside := [row for row in rows if row["covered"] is False]:
        sentences.append(f"It does not cover {_names(outside)}, so no offline method is sure to do as well.")
    if unknown := [row for row in rows if row["covered"] is None]:
        sentences.append(f"Whether it covers {_names(unknown)} is unknown without an environment.")
    if variants := result["penalty_variants"]:
        parts = " and ".join(f"{number(variant['mean_return'])} with {variant['name']}" for variant in variants)
        sentences.append(f"The same learner returns {parts}.")
    return sentences


def notes(result: Fields) -> list[str]:
    """The notes, and then each finding with its remedy."""
    return [*result["notes"], *(f"{found['message']} {found['remedy']}" for found in result["findings"])]


def description(summary: Fields) -> dict[str, str]:
    """The labelled lines of an inspection."""
    lengths, env, references = summary["episode_length"], summary["environment"], summary["references"]
    lines = {
        "Dataset": f"{summary['name']} ({summary['format']})",
        "Steps": f"{summary['transitions']:,}, of which {summary['known_successors']:,} have a known successor",
        "Episodes": f"{summary['episodes']:,} of {lengths['min']:,} to {lengths['max']:,} steps; "
        f"{summary['terminals']:,} terminate and {summary['timeouts']:,} time out",
    }
    for part in ("observation", "action"):
        columns = f", from {', '.join(names)}" if (names := summary[f"{part}_names"]) else ""
        lines[f"{part.title()}s"] = summary[f"{part}_space"] + columns
    mean, least, most = (number(summary[f"{key}_return"]) for key in ("mean", "min", "max"))
    lines["Returns"] = summary.get("mean_return_reason") or f"mean {mean}, from {least} to {most}"
    limit = f", for at most {env['step_limit']:,} steps" if env and env["step_limit"] else ""
    lines["Environment"] = env["id"] + limit if env else summary["environment_reason"]
    lines["References"] = (
        f"{number(references['random'])} scores 0 and {number(references['expert'])} scores 100 "
        f"(from {references['source']})"
        if references
        else summary["references_reason"]
    )
    return lines


def command(result: Fields) -> str:
    """The command line that repeats the run. Objects passed from Python appear as placeholders."""
    inputs, config = result["inputs"], result["config"]
    options = [("env", inputs["env"]), ("env-kwargs", inputs["env_kwargs"])]
    options += [("column", f"{role}={','.join(names)}") for role, names in inputs["columns"].items()]
    options += [("compare", given or "COMPARATOR") for given in inputs["compare"]]
    options += [(name, config[name]) for name, default in _DEFAULTS.items() if config[name] != default]
    options += [("gamma", config["gamma"]), ("episodes", inputs["episodes"])]
    options += [("threshold", result["coverage"]["threshold"]), ("seed", config["seed"])]
    flags = [part for name, value in options if value is not None for part in (f"--{name}", str(value))]
    flags += ["--references", *map(str, inputs["references"])] if inputs["references"] else []
    return shlex.join(["offline-lowrank", "run", inputs["dataset"] or "DATASET", *flags])


def _return_sentence(result: Fields) -> str:
    if result["mean_return"] is None:
        return f"{result['mean_return_reason']} If you have a matching environment, give it with --env."
    how = "exact" if result["value_source"] == "exact" else f"measured over {len(result['returns'])} episodes"
    if ends := interval(result, "mean_return"):
        how += f", {result['interval_level']:.0%} interval {ends}"
    sentence = f"Its mean return is {number(result['mean_return'])} ({how})."
    if result["normalized_score"] is None:
        return f"{sentence} It has no 0 to 100 score. {result['normalized_score_reason']}"
    references = result["references"]
    return (
        f"{sentence} That scores {number(result['normalized_score'])}, where {number(references['random'])} "
        f"scores 0 and {number(references['expert'])} scores 100 (from {references['source']})."
    )


def _names(rows: Sequence[Fields]) -> str:
    *others, last = (f"“{row['name']}”" for row in rows)
    return f"{', '.join(others)} and {last}" if others else last
