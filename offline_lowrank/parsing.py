"""JSON and TOML text, under one limit on nesting."""

import json
import tomllib
from collections.abc import Callable
from typing import Any

from offline_lowrank.errors import InputError

MAX_DEPTH = 32


def parse_json(text: str | bytes, what: object) -> Any:
    """The value in JSON text. `what` names the text in a message."""
    document = _parsed(json.loads, text, what, "JSON")
    if isinstance(text, bytes) or text.count("[") + text.count("{") > MAX_DEPTH:  # spares most lines of a table
        check_nesting(document, what)
    return document


def parse_toml(text: str, what: object) -> dict[str, Any]:
    """The table in TOML text. `what` names the text in a message."""
    document = _parsed(tomllib.loads, text, what, "TOML")
    check_nesting(document, what)
    return document


def check_nesting(document: Any, what: object) -> None:
    """Raise if lists and dicts lie too deep inside one another. The outermost is at depth 1."""
    level, depth = [document], 0
    while containers := [item for item in level if isinstance(item, (dict, list))]:
        check_depth(depth := depth + 1, what)
        level = [inner for item in containers for inner in (item.values() if isinstance(item, dict) else item)]


def check_depth(depth: int, what: object) -> None:
    if depth > MAX_DEPTH:
        raise _too_deep(what)


def _parsed(loads: Callable[[Any], Any], text: str | bytes, what: object, form: str) -> Any:
    try:
        return loads(text)
    except RecursionError:
        raise _too_deep(what) from None
    except ValueError as error:
        raise InputError(f"{what} is not valid {form}: {error}.") from error


def _too_deep(what: object) -> InputError:
    return InputError(f"{what} is nested too deeply; the limit is {MAX_DEPTH} levels.")
