"""From names to classes: the registries of our own, and what a user typed as `module:name`."""

from collections.abc import Iterable, Iterator
from importlib import import_module
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar

from offline_lowrank.errors import InputError

T = TypeVar("T")


class Registry(Generic[T]):
    """Classes by name. Each is `module:Class` within `package`, and is imported on use, since torch loads slowly."""

    def __init__(self, package: str, entries: dict[str, str]) -> None:
        self._package, self._entries = package, entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __getitem__(self, name: str) -> type[T]:
        module, attribute = self._entries[name].split(":")
        return getattr(import_module(f"{self._package}.{module}"), attribute)

    def classes(self) -> Iterator[type[T]]:
        return (self[name] for name in self)


def check_choice(option: str, given: object, allowed: Iterable[str]) -> None:
    if given not in (names := list(allowed)):
        raise InputError(f"{option} must be one of {', '.join(names)}, not {given!r}.")


def imported(text: str, noun: str) -> Any:
    """The object at `module:name`. It is only for what a user typed, and never for what a file names."""
    try:
        return resolve_name(text)
    except Exception as error:  # importing a user's module may raise anything
        raise InputError(f"Cannot import the {noun} {text}: {error}.") from error
