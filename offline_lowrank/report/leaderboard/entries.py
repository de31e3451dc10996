"""A leaderboard's runs, and reading them from result files."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from offline_lowrank.benchmark.labels import BUILT_IN, family_of
from offline_lowrank.data.origin import References
from offline_lowrank.json_files import check_version, malformed, read_json
from offline_lowrank.report.leaderboard.budgets import Budget, budget_of
from offline_lowrank.results.kinds import FORMAT_VERSION
from offline_lowrank.results.migrations import migrated


@dataclass(frozen=True)
class Entry:
    """One run. `version` tells datasets of one name apart, by their rows and by how policies were scored.

    A `trial` of a sweep counts as its algorithm's run only if it is the `default`. An entry with a `count` is the
    mean of that many runs. `labels` are its dataset's family and origin, as far as its source gives them.
    Where each seed has a file of its own, the `version` is the environment's alone, and `seed_version` has the rest.
    """

    dataset: str
    algorithm: str
    seed: int
    source: Path | str
    status: str = "done"  # or failed, missing, or published by `source`
    version: str | None = None
    score: float | None = None
    mean_return: float | None = None
    seconds: float | None = None
    details: dict[str, Any] = field(default_factory=dict)
    references: References | None = None
    trial: str | None = None
    default: bool = True
    labels: dict[str, str] = field(default_factory=dict)
    std: float | None = None
    count: int | None = None
    seed_version: str | None = None
    budget: Budget = field(default_factory=Budget)


@dataclass(frozen=True)
class Gathered:
    """The runs and the published scores of all the sources. `merged` gives each name's other spellings."""

    runs: list[Entry]
    published: list[dict[str, Any]]
    merged: dict[str, list[str]]


def read_result(path: Path) -> list[Entry]:
    result = read_json(path)
    if result.get("kind") not in ("run", "score", "failure", "plan"):
        return []
    check_version(result, FORMAT_VERSION, path)
    with malformed(path):
        result = migrated(result)
        if result["kind"] == "plan":
            cells = (cell | result["datasets"].get(cell["dataset"], {}) for cell in result["cells"])
            return [
                Entry(*_place(cell), path, "missing", **_role(cell), budget=_planned_budget(cell)) for cell in cells
            ]
        if result["kind"] == "failure":
            failure = {"error": str(result["error"]), **_curves(result)}
            return [Entry(*_place(result["cell"]), path, "failed", details=failure, **_role(result["cell"]))]
        alone = {
            "dataset": result["dataset"]["name"],
            "algorithm": result["algorithm"],
            "seed": result["config"]["seed"],
        }
        env, scale = result["environment"] or {}, result["references"] or {}
        protocol = [env.get(key) for key in ("id", "kwargs", "step_limit")] + [
            f"{scale.get(end, 0):.5g}" for end in ("random", "expert")
        ]
        offline = bool(result.get("estimator"))  # an estimate from the data is no result
        details = _curves(result) | (_assessed(result, offline) if result["kind"] == "run" else {})
        if (estimate := finite(result.get("offline_estimate"))) is not None:
            details["offline_estimate"] = estimate, result["offline_estimate_interval"]
        if (rate := finite(result.get("success_rate"))) is not None:
            details["successes"] = rate, int(env["episodes"])
        for key, name in (("score", "normalized_score"), ("mean_return", "mean_return")):
            ends = result.get(f"{name}_interval") if result["value_source"] != "exact" else None
            details[f"{key}_interval"] = ends and [float(end) for end in ends]
        score, mean_return, seconds = (
            finite(result[key]) for key in ("normalized_score", "mean_return", "fit_seconds")
        )
        score, mean_return = (None, None) if offline else (score, mean_return)
        version = json.dumps([result["dataset"]["fingerprint"], protocol])
        references = References(float(scale["random"]), float(scale["expert"]), str(path)) if scale else None
        cell, data_format = result.get("cell", alone), result["dataset"].get("format")
        found = {"family": family_of(env.get("id") or cell["dataset"], data_format)}
        role = _role(found | ({"origin": BUILT_IN} if data_format == BUILT_IN else {}) | cell)
        role["budget"] = budget_of(result)
        if cell.get("per_seed"):
            version, role["seed_version"] = json.dumps(protocol[:3]), version
        return [Entry(*_place(cell), path, "done", version, score, mean_return, seconds, details, references, **role)]


def _assessed(result: dict[str, Any], offline: bool) -> dict[str, Any]:
    comparators = [
        {"name": str(row["name"]), **_coverage(row)}
        | {key: None if offline else finite(row.get(key)) for key in ("suboptimality", "mean_return")}
        for row in result["comparators"]
    ]
    return {"comparators": comparators, **_coverage(result["coverage"]["learned_policy"])}


def _role(cell: dict[str, Any]) -> dict[str, Any]:
    swept = {"trial": str(cell["trial"]), "default": bool(cell["default"])} if "trial" in cell else {}
    return swept | {"labels": {key: str(cell[key]) for key in ("family", "origin") if key in cell}}


def _planned_budget(cell: dict[str, Any]) -> Budget:
    return Budget(paper_updates=int(cell["paper_updates"]) if "paper_updates" in cell else None)


def _curves(result: dict[str, Any]) -> dict[str, Any]:
    curves = result.get("curves", {})
    keys = {"seconds": "seconds", "score": "normalized_score", "mean_return": "mean_return"}
    points = [
        {"step": int(point["step"])} | {key: finite(point[name]) for key, name in keys.items()}
        for point in curves.get("policies", ())
    ]
    losses = {
        name: [[int(step), finite(value)] for step, value in pairs] for name, pairs in curves.get("losses", {}).items()
    }
    return {"curve": points, "losses": {name: pairs for name, pairs in losses.items() if pairs}}


def _coverage(row: dict[str, Any]) -> dict[str, Any]:
    """A policy's Ĉ, and whether it is `covered`, which is null where the data was too small to judge."""
    covered = None if row["covered"] is None else bool(row["covered"])
    return {"covered": covered, "condition_number": finite(row["condition_number"])}


def _place(cell: dict[str, Any]) -> tuple[str, str, int]:
    return str(cell["dataset"]), str(cell["algorithm"]), int(cell["seed"])


def finite(value: Any) -> float | None:
    return None if value is None or not math.isfinite(value) else float(value)
