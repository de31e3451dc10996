"""Every option, by the keyword that it has in Python, and the parsing of its text."""

from collections.abc import Callable
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

from offline_lowrank.errors import InputError
from offline_lowrank.files import default_cache_folder
from offline_lowrank.parsing import parse_json


class Spec(NamedTuple):
    """An option's type and default. `parse` turns what Typer gives into what the public function takes."""

    kind: Any
    default: Any
    parse: Callable[[Any], Any]


def argument(kind: Any, metavar: str, text: str, default: Any = Parameter.empty) -> Spec:
    return Spec(Annotated[kind, Argument(metavar=metavar, help=text)], default, lambda given: given)


def option(
    kind: Any, metavar: str | None, text: str, default: Any = None, parse: Any = lambda given: given, flag: str = ""
) -> Spec:
    return Spec(Annotated[kind, Option(*filter(None, [flag]), metavar=metavar, help=text)], default, parse)


def switch(flag: str, text: str) -> Spec:
    return option(bool, None, text, False, flag=flag)


def several(kind: Any, flag: str, metavar: str, text: str, default: Any = None) -> Spec:
    return option(list[kind] | None, metavar, f"{text} Repeatable.", default, lambda given: given or [], flag)


def _json(flag: str, text: str, example: str) -> Spec:
    def parse(given: str | None) -> dict[str, Any] | None:
        if not isinstance(parsed := parse_json("{}" if given is None else given, flag), dict):
            raise InputError(f"{flag} must be a JSON object, such as '{example}'.")
        return parsed or None

    return option(str | None, "JSON", text, parse=parse)


def _number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _count_or_word(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _cache(text: str | None) -> Path | None:
    if text is None:
        return default_cache_folder()
    return None if text == "none" else Path(text)


OPTIONS = {
    "dataset": argument(str, "DATASET", "A path, an id of Minari, D4RL or OGBench, or a built-in name."),
    "datasets": argument(list[str], "DATASET...", "Paths or ids."),
    "columns": several(
        str,
        "--column",
        "ROLE=NAME,...",
        "Which columns of a table hold what, as in observation=x,y, or a file of such roles.",
    ),
    "download": switch("--download", "Fetch an id that is not in its library's cache."),
    "env": option(str | None, "ID", "Gymnasium id or module:Id. Default: the dataset's."),
    "env_kwargs": _json("--env-kwargs", "Arguments for the environment.", '{"is_slippery": false}'),
    "offline": switch("--offline", "Use no environment, not even the dataset's."),
    "references": option(tuple[float, float] | None, "RANDOM EXPERT", "The returns that score 0 and 100."),
    "compare": several(str, "--compare", "X", "A policy file, folder or module:callable, or a dataset."),
    "policies": several(
        str, "--policy", "P", "A policy file, folder or module:callable, or a folder of policies.", Parameter.empty
    ),
    "deterministic": switch("--deterministic", "Take a policy file's likeliest action, not a sample."),
    "algorithm": option(str, "NAME", "rep-lcb; a baseline such as bc, bc-top10 or iql; or module:function.", "rep-lcb"),
    "model": option(
        str, "NAME", "auto; a class such as tabular, latent, linear or gaussian; or module:object.", "auto"
    ),
    "alpha": option(str, "A", "Penalty weight: auto, theory or a number; 0 for none.", "auto", _number_or_word),
    "penalty": option(str, "TERMS", "both, elliptical or support.", "both"),
    "history": option(str, "K", "Observations in a state, or auto. 1 is the newest alone.", "auto", _count_or_word),
    "gamma": option(float | None, "G", "Discount. Default: from the episode lengths."),
    "effort": option(str, "LEVEL", "quick, default or thorough.", "default"),
    "seconds": option(float | None, "S", "Train iql, td3-bc, rebrac or your learner for this long."),
    "budget": option(float | None, "B", "Keep the mean cost of an episode within this. Needs a cost column."),
    "episodes": option(int, "N", "Episodes to run each policy for.", 20),
    "threshold": option(float, "K", "Covered means a condition number at most K times the floor.", 10.0),
    "seed": option(int, "N", "The same seed gives the same result.", 0),
    "device": option(str, "NAME", "cpu, cuda or cuda:N.", "cpu"),
    "settings": _json("--settings", "Changes to tuned constants, by group.", '{"iql": {"expectile": 0.9}}'),
    "cache": option(
        str | None, "DIR", "Where fits are kept, or none. Default: your user's cache folder.", None, _cache
    ),
    "out": option(Path, "DIR", "Where the files go."),
    "as_json": switch("--json", "Print JSON."),
    "to": option(str | None, "FORMAT", "minari, d4rl or parquet. Default: by --out."),
    "suite": argument(str, "SUITE", "A TOML file, or quick, exact, replicas, core or a family such as d4rl-antmaze."),
    "data": several(Path, "--data", "DIR", "A folder of the suite's datasets."),
    "force": switch("--force", "Run every cell again, current or not."),
    "workers": option(int | None, "N", "Cells at a time, one core each. Default: the cores, up to 8."),
    "scheduler": option(str | None, "ADDRESS", "Run on this dask.distributed scheduler."),
    "results": argument(list[Path], "DIR...", "Folders of results, and CSV files of scores."),
    "tensorboard": option(Path | None, "DIR", "Also write the learning curves here, for TensorBoard."),
    "folder": argument(Path, "DIR", "A folder that run wrote."),
    "text": argument(str, "[TEXT]", "Only this family, or ids that contain this.", ""),
    "local": switch("--local", "Only those on this machine."),
    "weights": option(
        list[float] | None, "W", "Each policy's share of the episodes.", None, lambda given: given or None, "--weight"
    ),
    "epsilon": option(float, "E", "The chance of a uniform action instead.", 0.0),
    "uniform_at": option(int | None, "STEP", "A step, from 0, with a uniform action."),
    "batch": option(int | None, "N", "Episodes between refits; 1 is the paper's. Default: a 40th of the budget."),
}
