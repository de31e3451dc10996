"""Importing what a user typed as `module:name`, and never what a file names."""

from pkgutil import resolve_name
from typing import Any

from offline_lowrank.errors import InputError


def imported(text: str, noun: str) -> Any:
    try:
        return resolve_name(text)
    except Exception as error:  # importing a user's module may raise anything
        raise InputError(f"Cannot import the {noun} {text}: {error}.") from error
