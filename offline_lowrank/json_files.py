"""Our own JSON files: strict, versioned, and refused with the cause when they are malformed."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from offline_lowrank.errors import InputError
from offline_lowrank.parsing import parse_json


def json_bytes(document: Mapping[str, Any]) -> bytes:
    """Strict JSON: NaN and infinity raise instead of being written."""
    return (json.dumps(document, indent=1, allow_nan=False) + "\n").encode()


def read_json(path: Path) -> dict[str, Any]:
    """The JSON object in a file."""
    try:
        document = parse_json(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if not isinstance(document, dict):
        raise InputError(f"{path} does not hold a JSON object.")
    return document


def read_versioned(path: Path, version: int) -> dict[str, Any]:
    """One of our own JSON files, refused unless its `format_version` is `version` or an earlier one."""
    document = read_json(path)
    check_version(document, version, path)
    return document


def check_version(document: Mapping[str, Any], version: int, path: Path) -> None:
    if (found := document.get("format_version")) not in range(1, version + 1):
        raise InputError(
            f"{path} has format_version {found!r} and this release reads up to {version}. "
            "If a later release wrote it, upgrade offline-lowrank."
        )


@contextmanager
def malformed(what: object) -> Iterator[None]:
    """Turn the errors from a parsed document's missing or mistyped fields into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"{what} has a missing or malformed field: {error}.") from error
