"""One safetensors file that holds arrays, and in its metadata the JSON fields that say what they mean."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from offline_lowrank.arrays import Array
from offline_lowrank.errors import InputError
from offline_lowrank.parsing import parse_json


def tensor_bytes(key: str, fields: Mapping[str, Any], tensors: Mapping[str, Array]) -> bytes:
    """The file's contents. The `key` in its metadata says what kind of file it is."""
    arrays = {name: np.array(values, order="C") for name, values in tensors.items()}
    return safetensors.numpy.save(arrays, {key: json.dumps({**fields, "sha256": _digest(arrays)})})


def read_fields(path: Path, key: str) -> dict[str, Any] | None:
    """The JSON fields under `key` in a file's metadata, or None if it has none."""
    try:
        with safetensors.safe_open(path, "np") as file:
            fields = parse_json(file.metadata()[key], path)
    except (InputError, OSError, KeyError, TypeError, safetensors.SafetensorError):
        return None
    return fields if isinstance(fields, dict) and "format_version" in fields else None


def read_tensors(path: Path, fields: Mapping[str, Any]) -> dict[str, Array]:
    """The arrays, checked against the digest in the file's `fields`."""
    try:
        if _digest(tensors := safetensors.numpy.load_file(path)) == fields["sha256"]:
            return tensors
    except (OSError, safetensors.SafetensorError):
        pass
    raise InputError(f"{path} is damaged.")


def _digest(tensors: Mapping[str, Array]) -> str:
    return hashlib.sha256(b"".join(tensors[name].tobytes() for name in sorted(tensors))).hexdigest()
