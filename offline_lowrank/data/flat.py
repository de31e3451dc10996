"""Named arrays with episodes back to back: a dict, an `.npz` file, or the arrays of a D4RL file."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from offline_lowrank.data.limits import check_size
from offline_lowrank.data.origin import Origin
from offline_lowrank.data.repairs import repaired
from offline_lowrank.data.roles import Roles, assign, transition_arguments
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError


def read_mapping(arrays: Mapping[str, Any], origin: Origin, roles: Roles | None = None) -> Transitions:
    """Arrays whose keys are named as a table's columns may be. Other keys are not touched."""
    assigned = assign([key for key in arrays if isinstance(key, str)], roles)
    values = {
        role: arrays[keys[0]] if len(keys) == 1 else _side_by_side([arrays[key] for key in keys], keys)
        for role, keys in assigned.items()
    }
    return repaired(transition_arguments(values), origin)


def read_npz(path: Path, roles: Roles | None) -> Transitions:
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(sum(entry.file_size for entry in archive.infolist()), path)
        with np.load(path, allow_pickle=False) as arrays:
            return read_mapping(arrays, Origin(path.name, "npz"), roles)
    except InputError:
        raise
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}. Save plain arrays of numbers with numpy.savez.") from error


def _side_by_side(parts: list[Any], keys: list[str]) -> Any:
    try:
        return np.column_stack(parts)
    except ValueError as error:
        raise InputError(f"The arrays {', '.join(keys)} have unequal lengths or shapes.") from error
