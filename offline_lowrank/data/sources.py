"""From a path or an id to the reader that understands it."""

import difflib
import os
import re
from pathlib import Path

from offline_lowrank.data.catalogue import entries
from offline_lowrank.data.d3rlpy import read_d3rlpy
from offline_lowrank.data.d4rl import read_d4rl
from offline_lowrank.data.hdf5 import open_hdf5
from offline_lowrank.data.minari import read_minari
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError


def read(source: str | os.PathLike[str]) -> Transitions:
    """The dataset at a path, or under a D4RL or Minari id in that library's own cache."""
    path = locate(os.fspath(source))
    if path.is_dir():
        for folder in (path / "data", path):
            if (folder / "metadata.json").exists() or (folder / "main_data.hdf5").exists():
                return read_minari(folder)
        raise InputError(f"{path} is a folder, but not a Minari dataset: it has no data/metadata.json.")
    if path.name in ("main_data.hdf5", "metadata.json"):
        return read_minari(path.parent)
    with open_hdf5(path) as file:
        return read_d3rlpy(file) if "episode_terminals" in file else read_d4rl(file)


def locate(source: str) -> Path:
    """An existing path wins over an id."""
    if os.path.exists(typed := os.path.expanduser(source)):
        return Path(typed)
    if source in entries():
        path = _cache("D4RL_DATASET_DIR", "~/.d4rl/datasets") / entries()[source].file_name
        if path.exists():
            return path
        raise InputError(f"The D4RL dataset {source} is not at {path}. Download it there, or set D4RL_DATASET_DIR.")
    near = difflib.get_close_matches(source, entries(), n=2, cutoff=0.85)
    hint = f" Did you mean {' or '.join(near)}?" if near else ""
    if re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*-v\d+", source):
        root = _cache("MINARI_DATASETS_PATH", "~/.minari/datasets")
        if (root / source).exists():
            return root / source
        hint = hint or f" Fetch a Minari id with 'minari download {source}', or set MINARI_DATASETS_PATH."
        raise InputError(f"{source} does not exist as a path, as a D4RL id or under {root}.{hint}")
    raise InputError(f"{source or 'An empty path'} does not exist.{hint}")


def _cache(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser()
