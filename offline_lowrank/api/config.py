"""From the options of a fit to a checked `Config`."""

import math
import re
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from offline_lowrank.algorithms.protocol import Config
from offline_lowrank.algorithms.registry import LEARNERS, learner_of
from offline_lowrank.api import names
from offline_lowrank.api.argument_types import Changes, ModelChoice
from offline_lowrank.api.options import Options
from offline_lowrank.context import EFFORTS, Reporter
from offline_lowrank.data.history import MAX_HISTORY
from offline_lowrank.errors import InputError
from offline_lowrank.models.registry import MODEL_CLASSES, model_family
from offline_lowrank.planning.registry import PLANNERS
from offline_lowrank.registry import Registry, check_choice
from offline_lowrank.settings import Settings, check_name, checked_changes

_PENALTIES = ("both", "elliptical", "support")

SHARED_SETTINGS = Registry[Any](
    "offline_lowrank",
    {
        "outliers": "data.checks.outliers:OutlierSettings",
        "coverage": "concentrability.settings:CoverageSettings",
        "embedding": "models.embedding_fit:EmbeddingSettings",
        "training": "nn.trainer:TrainingSettings",
        "cloning": "planning.cloning:CloningSettings",
        "values": "planning.values:ValueSettings",
    },
)
"""The groups of settings that are not themselves a learner, a model class or a planner."""


def configure(model: ModelChoice = "auto", effort: str = "default", **options: Any) -> Config:
    """The checked options of a fit, from keywords that are fields of `Options`."""
    return config_of(Options(model=model, effort=effort, **options))


def config_of(options: Options) -> Config:
    """The checked options of a fit. Raises `InputError` for one that cannot be used."""
    settings = Settings(_checked_changes(options.settings or {}))
    learner, family = learner_of(options.algorithm, settings), model_family(options.model, settings)
    _check(options)
    return Config(  # NumPy's scalars pass the checks, but cannot be written as JSON
        seed=int(options.seed),
        effort=options.effort,
        device=options.device,
        settings=settings,
        progress=options.progress,
        report=Reporter(names.folder(options.checkpoints)),
        learner=learner,
        model=family,
        alpha=options.alpha if isinstance(options.alpha, str) else float(options.alpha),
        penalty=options.penalty,
        history=options.history if options.history == "auto" else int(options.history),
        cache=names.folder(options.cache),
        seconds=None if options.seconds is None else float(options.seconds),
        budget=None if options.budget is None else float(options.budget),
    )


def _check(options: Options) -> None:
    alpha, seed, history, seconds = options.alpha, options.seed, options.history, options.seconds
    check_choice("penalty", options.penalty, _PENALTIES)
    check_choice("effort", options.effort, EFFORTS)
    if alpha not in ("auto", "theory") and not (isinstance(alpha, Real) and 0 <= alpha < math.inf):
        raise InputError(f"alpha must be auto, theory or a finite number from 0 up, not {alpha!r}.")
    if not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"seed must be a whole number from 0 up, not {seed!r}.")
    if history != "auto" and (
        isinstance(history, bool) or not (isinstance(history, Integral) and 1 <= history <= MAX_HISTORY)
    ):
        raise InputError(
            f"history must be auto, or the number of observations in a state, 1 to {MAX_HISTORY}, not {history!r}."
        )
    if seconds is not None and (
        isinstance(seconds, bool) or not (isinstance(seconds, Real) and 0 < seconds < math.inf)
    ):
        raise InputError(f"seconds must be a finite number above 0, not {seconds!r}.")
    if (budget := options.budget) is not None and (
        isinstance(budget, bool) or not (isinstance(budget, Real) and math.isfinite(budget))
    ):
        raise InputError(f"budget must be a finite number, not {budget!r}.")
    if options.device != "cpu":
        _check_device(options.device)


def settings_groups() -> dict[str, Any]:
    """Every group's dataclass, by its name. This imports torch."""
    registries: list[Registry[Any]] = [LEARNERS, MODEL_CLASSES, PLANNERS, SHARED_SETTINGS]
    kinds: list[Any] = [kind for registry in registries for kind in registry.classes()]
    return {kind.name: kind for kind in kinds if hasattr(kind, "__dataclass_fields__")}


def _checked_changes(given: Changes) -> Changes:
    if not isinstance(given, Mapping):
        raise InputError(f"settings must map the names of groups to their changes, not be a {type(given).__name__}.")
    groups = settings_groups() if given else {}
    for name in given:
        check_name("A group of settings", name, groups)
    return {name: checked_changes(groups[name], _given(groups[name], changes)) for name, changes in given.items()}


def _given(group: Any, changes: Any) -> Any:
    """The changes without nulls. A result records a setting that has no default as null, which may be given back."""
    if not isinstance(changes, Mapping):
        return changes
    return {
        key: value for key, value in changes.items() if value is not None or getattr(group, str(key), 0) is not None
    }


def _check_device(device: str) -> None:
    if not re.fullmatch(r"cuda(:\d+)?", str(device)):
        raise InputError(f"device must be cpu, cuda or cuda:N, not {device!r}.")
    import torch

    if int(device[5:] or 0) >= (count := torch.cuda.device_count()):
        raise InputError(f"device {device} is not available: torch sees {count} CUDA devices.")
