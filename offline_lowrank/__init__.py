"""Offline RL with low-rank representations: a policy, which policies the data covers, and the gap to each.

The names here are the public interface. Everything in the subpackages may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from offline_lowrank.errors import InputError
from offline_lowrank.release import VERSION
from offline_lowrank.unknown import Unknown

if TYPE_CHECKING:
    from offline_lowrank.api.cards import card
    from offline_lowrank.api.comparing_policies import coverage, evaluate, matrix
    from offline_lowrank.api.data import convert, datasets, load
    from offline_lowrank.api.inspecting import inspect
    from offline_lowrank.api.learning import fit, run
    from offline_lowrank.api.online import collect, explore
    from offline_lowrank.api.predicting import predict
    from offline_lowrank.api.reports import (
        CardReport,
        CoverageReport,
        EvaluationReport,
        Exploration,
        MatrixReport,
        Report,
        Result,
        RunResult,
    )
    from offline_lowrank.api.representation import Representation
    from offline_lowrank.api.representation_fitting import load_representation, represent
    from offline_lowrank.api.saved_policies import export, load_policy
    from offline_lowrank.api.suites import bench, leaderboard
    from offline_lowrank.data.transitions import Transitions
    from offline_lowrank.envs.registered import register_envs
    from offline_lowrank.models.candidates import Candidates
    from offline_lowrank.models.linear import ModelClass
    from offline_lowrank.policies.on_frames import on_frames

__version__ = VERSION
__all__ = [
    "Candidates",
    "CardReport",
    "CoverageReport",
    "EvaluationReport",
    "Exploration",
    "InputError",
    "MatrixReport",
    "ModelClass",
    "Report",
    "Representation",
    "Result",
    "RunResult",
    "Transitions",
    "Unknown",
    "bench",
    "card",
    "collect",
    "convert",
    "coverage",
    "datasets",
    "evaluate",
    "explore",
    "export",
    "fit",
    "inspect",
    "leaderboard",
    "load",
    "load_policy",
    "load_representation",
    "matrix",
    "on_frames",
    "predict",
    "register_envs",
    "represent",
    "run",
]
_MODULES = {
    "api.cards": "card",
    "api.comparing_policies": "coverage evaluate matrix",
    "api.data": "convert datasets load",
    "api.inspecting": "inspect",
    "api.learning": "fit run",
    "api.online": "collect explore",
    "api.predicting": "predict",
    "api.representation": "Representation",
    "api.representation_fitting": "load_representation represent",
    "api.reports": "CardReport CoverageReport EvaluationReport Exploration MatrixReport Report Result RunResult",
    "api.saved_policies": "export load_policy",
    "api.suites": "bench leaderboard",
    "data.transitions": "Transitions",
    "envs.registered": "register_envs",
    "models.candidates": "Candidates",
    "models.linear": "ModelClass",
    "policies.on_frames": "on_frames",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `offline-lowrank --help` does not wait for NumPy.
    for module, names in _MODULES.items():
        if name in names.split():
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
