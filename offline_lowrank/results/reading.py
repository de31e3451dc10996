"""Opening a stored result, whichever release wrote it."""

from collections.abc import Mapping
from pathlib import Path
from typing import get_args

from pydantic import ValidationError

from offline_lowrank.errors import InputError
from offline_lowrank.json_files import check_version, malformed, read_json
from offline_lowrank.results.kinds import FORMAT_VERSION, Stored
from offline_lowrank.results.migrations import migrated

_KINDS = {kind.model_fields["kind"].default: kind for kind in get_args(Stored)}


def read_result(path: Path) -> Stored:
    """The result in a file."""
    return parse_result(read_json(path), path)


def parse_result(document: Mapping[str, object], path: Path = Path("result.json")) -> Stored:
    """The result in the parsed JSON of the file at `path`. A field that is missing or malformed is named."""
    check_version(document, FORMAT_VERSION, path)
    with malformed(path):
        try:
            return _KINDS[document["kind"]].from_json(migrated(document))
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            raise InputError(f"{path} has a missing or malformed field: {field} ({first['msg']}).") from error
