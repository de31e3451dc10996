"""Minari's datasets, from their folders or from Minari's objects."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from offline_lowrank.data.checks.findings import Finding
from offline_lowrank.data.checks.precision import is_large
from offline_lowrank.data.formats import manifest
from offline_lowrank.data.sources.minari.episodes import MiscountedError, check_precision, gathered
from offline_lowrank.data.sources.minari.in_arrow import ArrowStorage
from offline_lowrank.data.sources.minari.in_hdf5 import FILE, Hdf5Storage
from offline_lowrank.data.sources.minari.metadata import origin_of
from offline_lowrank.data.sources.protocol import Source
from offline_lowrank.data.sources.roles import Roles
from offline_lowrank.data.transitions import Transitions, some_rows
from offline_lowrank.errors import InputError
from offline_lowrank.json_files import malformed, read_json
from offline_lowrank.parsing import parse_json
from offline_lowrank.spaces.frames import MAX_SIDE
from offline_lowrank.spaces.parsing import parse_space

METADATA = "metadata.json"
_WHOLE_BYTES = 2**30
_SHRUNK = Finding(
    "shrunk_frames",
    f"The images would take over 1 GiB, and were shrunk on loading to at most {MAX_SIDE} pixels a side.",
    "The learners shrink them in the same way, so no result changes.",
)
_SPACES = ("observation", "action")


def is_minari(folder: Path) -> bool:
    return (folder / METADATA).exists() or (folder / FILE).exists()


def read_minari(folder: Path, whole_frames: bool = False) -> Transitions:
    """The dataset in a Minari folder.

    Before Minari 0.5, the metadata is in the HDF5 file's attributes.
    """
    described_in = folder / (METADATA if (folder / METADATA).exists() else FILE)
    metadata = read_json(described_in) if described_in.name == METADATA else {}
    form = metadata.get("data_format", "hdf5")
    if form not in ("hdf5", "arrow", "parquet"):
        raise InputError(f"{folder} is stored as {form}; Minari's formats are hdf5, arrow and parquet.")
    with ExitStack() as stack:
        storage = Hdf5Storage(folder, stack) if form == "hdf5" else ArrowStorage(folder, form)
        if isinstance(storage, Hdf5Storage) and not metadata:
            metadata = dict(storage.file.attrs)
        with malformed(described_in):
            origin = origin_of(metadata, folder.absolute().parent.name, described_in)
            stored = {
                key: parse_space(parse_json(metadata[f"{key}_space"], f"The {key}_space in {described_in}"))
                for key in _SPACES
                if metadata.get(f"{key}_space") is not None or form != "hdf5"
            }
        declared = len(stored) == len(_SPACES)
        if isinstance(storage, Hdf5Storage):
            stored |= {key: storage.inferred_space(f"{key}s") for key in _SPACES if key not in stored}
        spaces = [stored[key] for key in _SPACES]
        own = metadata.get(manifest.KEY)
        if (
            not whole_frames
            and spaces[0].compact is not spaces[0]
            and 2 * storage.steps() * spaces[0].row_bytes > _WHOLE_BYTES
        ):
            spaces[0] = spaces[0].compact
            origin = replace(origin, findings=(*origin.findings, _SHRUNK))
        try:  # counting takes a pass over the files, so the metadata's figure is tried first
            if not isinstance(steps := metadata.get("total_steps"), int) or steps < 1 or form != "hdf5":
                raise MiscountedError
            columns, findings = gathered(storage.episodes(spaces, bool(own), steps), steps, spaces, folder)
        except MiscountedError:
            steps = storage.steps()
            columns, findings = gathered(storage.episodes(spaces, bool(own), steps), steps, spaces, folder)
        if any(is_large(columns[key]) for key in ("observations", "next_observations", "actions")):
            check_precision(storage.episodes(spaces, False, steps), spaces)
    if own and metadata.get("total_steps") == len(columns["rewards"]):
        data = manifest.restored(columns, own, "minari", described_in, shrunk=_SHRUNK in origin.findings)
        data.origin = replace(data.origin, name=origin.name)
        return data
    data = Transitions(**columns, _spaces=spaces)  # type: ignore[arg-type]
    data.origin, data.spaces_declared = replace(origin, findings=(*origin.findings, *findings)), declared
    return data


class MinariFolder(Source):
    """The dataset's folder, its `data` folder, or one of the two files in that."""

    def recognises(self, given: Any) -> bool:
        return isinstance(given, Path) and (given.name in (FILE, METADATA) or given.is_dir())

    def read(self, given: Path, roles: Roles) -> Transitions:
        path = given if given.is_dir() else given.parent
        for folder in (path / "data", path):
            if is_minari(folder):
                return read_minari(folder, self.whole_frames)
        raise InputError(f"{path} is a folder, but not a Minari dataset: it has no data/{METADATA} or data/{FILE}.")


class MinariObject(Source):
    def recognises(self, given: Any) -> bool:
        return hasattr(given, "iterate_episodes") and hasattr(given, "spec")

    def read(self, given: Any, roles: Roles) -> Transitions:
        """From its files, which are read faster and whole. A filtered or split dataset keeps its own episodes."""
        data = read_minari(Path(given.spec.data_path), self.whole_frames)
        episodes = np.asarray(given.episode_indices)
        if np.array_equal(episodes, np.arange(data.episodes)):
            return data
        starts, lengths = data.episode_starts()[episodes], data.episode_lengths()[episodes]
        rows = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
        chosen = some_rows(data, rows)
        chosen.origin = replace(data.origin, findings=tuple(found for found in data.origin.findings if not found.rows))
        return chosen
