"""From a command's options to the public function with the same keywords, and from its result to the terminal."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from offline_lowrank.cli import options

# Options whose text needs parsing, or whose keyword has another name.
_PARSED: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "column": ("columns", options.roles),
    "env_kwargs": ("env_kwargs", options.env_kwargs),
    "alpha": ("alpha", options.alpha),
    "compare": ("compare", lambda given: given or []),
    "policy": ("policies", lambda given: given or []),
    "weight": ("weights", lambda given: given or None),
    "data": ("data", lambda given: given or []),
    "cache": ("cache", options.cache),
}


def call(function: Callable[..., Any], given: dict[str, Any]) -> Any:
    """`given` is a command's `locals()` on entry."""
    from offline_lowrank.cli.terminal import progress_bar

    keywords = {}
    for name, value in given.items():
        keyword, parse = _PARSED.get(name, (name, lambda value: value))
        keywords[keyword] = parse(value)
    options.allow_local_modules()
    with progress_bar() as progress:
        return function(**keywords, progress=progress)


def forward(function: Callable[..., Any], given: dict[str, Any]) -> None:
    """Call a function that returns a report, and print that."""
    from offline_lowrank.cli.terminal import print_result

    print_result(call(function, given).summary, Path(given["out"]))
