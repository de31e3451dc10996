"""The command line that repeats a result."""

import json
import shlex

from offline_lowrank.report.formatting import Fields

_DEFAULTS = {
    "algorithm": "rep-lcb",
    "model": "auto",
    "alpha": "auto",
    "penalty": "both",
    "history": "auto",
    "effort": "default",
    "seconds": None,
    "device": "cpu",
}


def command(result: Fields) -> str:
    """The command line that repeats the run. Objects passed from Python appear as placeholders."""
    inputs, config = result["inputs"], result["config"]
    changes = json.dumps(config["settings"]) if "settings" in config else None
    if result["kind"] == "exploration":
        given = {key: inputs[key] for key in ("env_kwargs", "budget", "batch", "episodes")}
        given |= {key: config[key] for key in ("epsilon", "model", "alpha", "gamma", "seed")} | {"settings": changes}
        pairs = [(f"--{key.replace('_', '-')}", str(value)) for key, value in given.items() if value is not None]
        return shlex.join(["offline-lowrank", "explore", inputs["env"], *(part for pair in pairs for part in pair)])
    name = "evaluate" if result["kind"] == "evaluation" else result["kind"]
    options = [("env", inputs["env"]), ("env-kwargs", inputs["env_kwargs"])]
    options += [("column", f"{role}={','.join(own)}") for role, own in inputs["columns"].items()]
    options += [("policy" if name == "evaluate" else "compare", given or "POLICY") for given in inputs["compare"]]
    options += [(name, config[name]) for name, default in _DEFAULTS.items() if config.get(name, default) != default]
    options += [("settings", changes)]
    options += [("gamma", config["gamma"]), ("episodes", inputs["episodes"])]
    options += [("threshold", result["coverage"]["threshold"]), ("seed", config["seed"])]
    flags = [part for name, value in options if value is not None for part in (f"--{name}", str(value))]
    flags += ["--references", *map(str, inputs["references"])] if inputs["references"] else []
    flags += [f"--{switch}" for switch in ("offline", "deterministic") if inputs[switch]]
    return shlex.join(["offline-lowrank", name, inputs["dataset"] or "DATASET", *flags])
