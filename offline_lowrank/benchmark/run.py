"""One run, from a checked setting to a policy and the contents of `result.json`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from offline_lowrank.algorithms.calibration import calibrate, estimate_omega
from offline_lowrank.algorithms.config import Config
from offline_lowrank.algorithms.learners import learn
from offline_lowrank.algorithms.rep_lcb import Fit
from offline_lowrank.algorithms.steps import plan
from offline_lowrank.benchmark.setting import Setting
from offline_lowrank.data.checks import findings
from offline_lowrank.data.episodes import scored_episodes
from offline_lowrank.data.split import MIN_EPISODES
from offline_lowrank.data.transitions import Transitions, fingerprint
from offline_lowrank.evaluate.assessment import (
    Assessment,
    Assessor,
    ByKnownMDP,
    ByLogsAlone,
    ByRollouts,
    assess_episodes,
)
from offline_lowrank.evaluate.comparators import BEHAVIOUR, Recorder, default_comparators
from offline_lowrank.evaluate.coverage import MASS_MARGIN, RIDGE, Coverage
from offline_lowrank.evaluate.statistics import LEVEL
from offline_lowrank.policies.learned import LearnedPolicy
from offline_lowrank.policies.protocol import Policy
from offline_lowrank.progress import Progress

FORMAT_VERSION = 1
_PACKAGES = ("offline-lowrank", "numpy", "scipy", "torch", "gymnasium")


@dataclass(frozen=True)
class Protocol:
    """How a learned policy is evaluated."""

    episodes: int
    threshold: float
    comparators: Sequence[tuple[str, Policy | Transitions]]


def execute(
    setting: Setting, config: Config, protocol: Protocol, progress: Progress, cache: Path | None = None
) -> tuple[LearnedPolicy, dict[str, Any]]:
    """Fit, then evaluate. The fit sees the data and the config, and never the environment."""
    data, gamma = setting.data, config.gamma
    fit, fit_seconds = learn(data, config, progress, cache)
    selection, held_out = fit.representation.selection, fit.representation.held_out

    assessor: Assessor = ByLogsAlone(data, held_out, gamma)
    if setting.known:
        assessor = ByKnownMDP(setting.known.mdp, data, gamma)
    elif setting.simulator:
        assessor = ByRollouts(setting.simulator, gamma, protocol.episodes, config.seed, progress)
    coverage = Coverage(
        selection.model, fit.representation.moments.sum(axis=0), data, held_out, gamma, protocol.threshold
    )
    recorder = Recorder(
        coverage, setting.references, setting.why_no_references, setting.why_no_value, data.episodes >= MIN_EPISODES
    )

    ours = assessor.assess("the learned policy", fit.policy)
    comparators = [
        recorder.comparator(name, theirs, ours.value, is_floor=name == BEHAVIOUR)
        for name, theirs in default_comparators(data, assessor, setting.known, gamma, config.seed)
    ]
    comparators += [
        recorder.comparator(name, _assess(name, given, assessor, gamma), ours.value)
        for name, given in protocol.comparators
    ]
    return fit.policy, {
        "format_version": FORMAT_VERSION,
        "dataset": _dataset(data),
        "transitions": len(data),
        "episodes": data.episodes,
        "algorithm": config.algorithm,
        "model": selection.model.name,
        "rank": selection.model.rank,
        "fit_seconds": fit_seconds,
        "representation_reused": fit.representation.reused,
        **recorder.value(ours.value),
        "returns": ours.value.returns.tolist() if ours.value and ours.value.returns is not None else None,
        "references": asdict(setting.references) if setting.references else None,
        "environment": _environment(setting, protocol),
        "comparators": comparators,
        "coverage": {
            "threshold": protocol.threshold,
            "mass_margin": MASS_MARGIN,
            "ridge": RIDGE,
            "floor": {key: comparators[0][key] for key in ("condition_number", "unsupported_mass")},
            "omega": estimate_omega(data),
            "learned_policy": recorder.reach(ours),
        },
        "interval_level": LEVEL,
        "penalty": _penalty(fit),
        "penalty_variants": _penalty_variants(fit, data, config, assessor) if setting.known else [],
        "held_out": {"rows": int(held_out.sum()), "candidates": selection.candidates, **selection.held_out_fit},
        "config": asdict(config),
        "notes": list(setting.notes),
        "findings": [found.fields() for found in findings(data, assessor.step_limit)],
        "versions": {package: version(package) for package in _PACKAGES},
    }


def _assess(name: str, comparator: Policy | Transitions, assessor: Assessor, gamma: float) -> Assessment:
    if isinstance(comparator, Transitions):
        limit = assessor.step_limit
        return assess_episodes(comparator, scored_episodes(comparator, limit), gamma, limit)
    return assessor.assess(name, comparator)


def _dataset(data: Transitions) -> dict[str, Any]:
    returns, why_no_returns = data.returns()[scored_episodes(data)], data.origin.why_no_returns
    counts, edges = np.histogram(returns.astype(np.float32).astype(float), bins=min(30, max(5, len(returns) // 2)))
    return {
        "name": data.origin.name,
        "format": data.origin.format,
        "fingerprint": fingerprint(data),
        "observation_space": str(data.observation_space),
        "action_space": str(data.action_space),
        "mean_return": None if why_no_returns else float(returns.mean()),
        **({"mean_return_reason": why_no_returns} if why_no_returns else {}),
        "return_histogram": {"edges": edges.tolist(), "counts": counts.tolist()},
    }


def _environment(setting: Setting, protocol: Protocol) -> dict[str, Any] | None:
    if (simulator := setting.simulator) is None:
        return None
    kwargs = {key: repr(value) for key, value in simulator.spec.kwargs.items()}
    return {
        "id": simulator.spec.id,
        "kwargs": kwargs,
        "step_limit": simulator.step_limit,
        "episodes": protocol.episodes,
    }


def _penalty(fit: Fit) -> dict[str, Any] | None:
    if (penalty := fit.penalty) is None:
        return None
    return {
        "alpha": penalty.alpha,
        "ridge": penalty.ridge,
        "allowance": penalty.allowance,
        "support": penalty.support,
        "proportional": penalty.proportional,
        "value_range": penalty.scale.range,
    }


def _penalty_variants(fit: Fit, data: Transitions, config: Config, assessor: Assessor) -> list[dict[str, Any]]:
    """The exact return of the same model planned with less pessimism."""
    if fit.penalty is None or fit.policy.kind != "table":
        return []
    model, moment = fit.representation.selection.model, fit.representation.moments.sum(axis=0)
    variants = {
        "the elliptical term alone": replace(config, penalty="elliptical"),
        "no penalty": replace(config, alpha=0),
    }
    results = []
    for name, variant in variants.items():
        policy = plan(model, calibrate(model, moment, data, variant), data, config.gamma)
        value = assessor.assess(name, policy).value
        results.append({"name": name, "mean_return": value and value.undiscounted.mean})
    return results
