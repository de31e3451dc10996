"""The keywords that the public functions share. Each is a field of `Options`, which has its default."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, Literal, ParamSpec, TypedDict, TypeVar, get_args

from offline_lowrank.api.argument_types import Changes, Location, ModelChoice
from offline_lowrank.api.options import Options
from offline_lowrank.context import Progress
from offline_lowrank.data.sources.roles import Columns

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


class RepresentKeywords(TypedDict, total=False):
    columns: Columns | None
    download: bool
    model: ModelChoice
    history: int | Literal["auto"]
    effort: str
    seed: int
    device: str
    settings: Changes | None
    cache: Location | None
    progress: Progress


class _TaskKeywords(RepresentKeywords, total=False):
    env: str | None
    env_kwargs: Mapping[str, Any] | None
    gamma: float | None


class FitKeywords(_TaskKeywords, total=False):
    algorithm: str | Callable[..., Any]
    alpha: float | Literal["auto", "theory"]
    penalty: str
    seconds: float | None
    budget: float | None


class RunKeywords(FitKeywords, total=False):
    references: tuple[float, float] | None
    deterministic: bool
    episodes: int
    threshold: float


class CardKeywords(_TaskKeywords, total=False):
    offline: bool
    episodes: int
    threshold: float


class CoverageKeywords(CardKeywords, total=False):
    deterministic: bool


def shared_keywords(**defaults: Any) -> Callable[[Callable[Arguments, Returned]], Callable[Arguments, Returned]]:
    """Decorates a function that ends in `**keywords: Unpack[...]`, whose `defaults` may differ from `Options`'.

    Its signature then lists each keyword with its default, for `help` and for completion, and it refuses any other.
    """

    def decorate(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
        *own, keywords = (signature := inspect.signature(function)).parameters.values()
        values = vars(Options()) | defaults
        shared = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=values[name], annotation=kind)
            for name, kind in get_args(keywords.annotation)[0].__annotations__.items()
        ]
        signature = signature.replace(parameters=[*own, *shared])

        @wraps(function)
        def checked(*arguments: Any, **given: Any) -> Returned:
            signature.bind(*arguments, **given)
            return function(*arguments, **defaults | given)

        vars(checked)["__signature__"] = signature
        return checked

    return decorate
