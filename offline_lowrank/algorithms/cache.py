"""Fitted representations on disk, one safetensors file each. One that cannot be used is simply fitted again.

A fit can reveal the rows that it was made from, so only its owner can read an entry.
"""

import hashlib
import json
import os
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from offline_lowrank import release
from offline_lowrank.algorithms.protocol import Config
from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import Transitions, fingerprint
from offline_lowrank.errors import InputError
from offline_lowrank.files import default_cache_folder, write_files
from offline_lowrank.models.protocol import ModelFamily
from offline_lowrank.models.selection import Selection
from offline_lowrank.tensor_files import read_fields, read_tensors, tensor_bytes

FORMAT_VERSION = 1
MAX_BYTES = 2**29

_KEY = "fields"
_ENTRY_NAME = re.compile(r"[0-9a-f]{32}\.safetensors")


def entry(data: Transitions, families: Sequence[ModelFamily], config: Config) -> Path | None:
    """A name that depends on everything that the fit does. None where there is no cache, or no way to save the fit."""
    if config.cache is None or not all(family.cached for family in families):
        return None
    spaces = [str(data.observation_space), str(data.action_space)]  # their layouts, without bounds
    spaces += [str(part.tolist()) for part in data.action_space.codec(data.actions).scaling()]
    groups = {"training", *(family.name for family in families)}
    changes = {group: values for group, values in config.settings.changes.items() if group in groups}
    options = [
        config.model_name,
        sorted(groups),
        config.effort,
        config.budget_share,
        config.seed,
        not all(family.trains_features for family in families),
    ]
    parts = [release.IMPORTED_DIGEST, release.versions(), config.device, fingerprint(data), spaces, options, changes]
    return config.cache / f"{hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]}.safetensors"


def write(path: Path, selection: Selection, moments: Array, seconds: float) -> None:
    model = selection.model
    fields = {"format_version": FORMAT_VERSION, "model": model.name, "rank": model.rank, "seconds": seconds}
    fields |= {"parameters": model.parameter_count, "candidates": selection.candidates, "fit": selection.held_out_fit}
    try:
        _store(path, tensor_bytes(_KEY, fields, model.arrays() | {"moments": moments}))
    except (InputError, OSError) as error:
        warnings.warn(f"The representation was not saved for reuse. {error}", stacklevel=2)


def read(
    path: Path, data: Transitions, families: Sequence[ModelFamily], config: Config
) -> tuple[Selection, Array, float] | None:
    """The selection, the moments and the seconds that `write` was given."""
    if (fields := read_fields(path, _KEY)) is None:
        return None
    try:
        tensors = read_tensors(path, fields)
        family = {family.name: family for family in families}[fields["model"]]
        moments = tensors.pop("moments")
        model = family.restore(tensors, fields["parameters"], data, config)
        with suppress(OSError):
            os.utime(path)  # the entries that were used longest ago are the first to go
        return Selection(model, fields["candidates"], fields["fit"]), moments, fields["seconds"]
    except (KeyError, TypeError, ValueError):
        return None


def _store(path: Path, content: bytes) -> None:
    """Write a private entry, after making room for it under `MAX_BYTES`."""
    if len(content) > MAX_BYTES:
        raise InputError(f"It is larger than the cache's limit of {MAX_BYTES >> 20} MiB.")
    folder = path.parent
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder == default_cache_folder():  # a folder that the user names may hold other things
        folder.chmod(0o700)
    _evict(folder, MAX_BYTES - len(content))
    write_files(folder, {path.name: content}, mode=0o600)


def _evict(folder: Path, room: int) -> None:
    """Keep the most recently used entries that fit in `room` bytes. Other files in the folder are left alone."""
    entries = {}
    for path in folder.iterdir():
        with suppress(OSError):  # another process may be evicting too
            if _ENTRY_NAME.fullmatch(path.name) and read_fields(path, _KEY):
                entries[path] = path.stat()
    for path in sorted(entries, key=lambda path: -entries[path].st_mtime_ns):
        with suppress(OSError):
            if (room := room - entries[path].st_size) < 0:
                path.unlink()
            else:
                path.chmod(0o600)
