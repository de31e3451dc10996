"""Offline RL with low-rank representations: a policy, which policies the data covers, and the gap to each.

The names here are the public interface. Everything in the subpackages may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from offline_lowrank.errors import InputError

if TYPE_CHECKING:
    from offline_lowrank.api import Result, convert, datasets, export, inspect, load, load_policy, run
    from offline_lowrank.data.transitions import Transitions

__all__ = [
    "InputError",
    "Result",
    "Transitions",
    "convert",
    "datasets",
    "export",
    "inspect",
    "load",
    "load_policy",
    "run",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `offline-lowrank --help` does not wait for NumPy.
    if name in __all__:
        return getattr(import_module("offline_lowrank.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
