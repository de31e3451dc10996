"""The command line that repeats a result."""

import json
import shlex

from offline_lowrank.results.kinds import CoverageFields, EvaluationFields, ExplorationFields, RunFields

_DEFAULTS = {
    "algorithm": "rep-lcb",
    "model": "auto",
    "alpha": "auto",
    "penalty": "both",
    "history": "auto",
    "effort": "default",
    "seconds": None,
    "budget": None,
    "device": "cpu",
}


def command(result: RunFields | CoverageFields | EvaluationFields | ExplorationFields) -> str:
    """The command line that repeats the run. Objects passed from Python appear as placeholders."""
    config = result.config
    changes = None if config.settings is None else json.dumps(config.settings)
    options: list[tuple[str, object]]
    if isinstance(result, ExplorationFields):
        options = [(name, getattr(result.inputs, name)) for name in ("env_kwargs", "budget", "batch", "episodes")]
        options += [(name, getattr(config, name)) for name in ("epsilon", "model", "alpha", "gamma", "seed")]
        return shlex.join(["offline-lowrank", "explore", result.inputs.env, *_flags([*options, ("settings", changes)])])
    inputs, name = result.inputs, "evaluate" if result.kind == "evaluation" else result.kind
    options = [("env", inputs.env), ("env_kwargs", inputs.env_kwargs)]
    options += [("column", f"{role}={','.join(own)}") for role, own in inputs.columns.items()]
    options += [("policy" if name == "evaluate" else "compare", given or "POLICY") for given in inputs.compare]
    options += [(key, getattr(config, key)) for key, default in _DEFAULTS.items() if getattr(config, key) != default]
    options += [("settings", changes), ("gamma", config.gamma), ("episodes", inputs.episodes)]
    flags = _flags([*options, ("threshold", result.coverage.threshold), ("seed", config.seed)])
    flags += ["--references", *map(str, inputs.references)] if inputs.references else []
    flags += ["--offline"] * inputs.offline + ["--deterministic"] * inputs.deterministic
    return shlex.join(["offline-lowrank", name, inputs.dataset or "DATASET", *flags])


def _flags(options: list[tuple[str, object]]) -> list[str]:
    given = ((f"--{name.replace('_', '-')}", str(value)) for name, value in options if value is not None)
    return [part for pair in given for part in pair]
