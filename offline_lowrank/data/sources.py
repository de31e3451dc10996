"""From a path to the reader that understands it."""

from pathlib import Path

from offline_lowrank.data.d3rlpy import is_d3rlpy, read_d3rlpy
from offline_lowrank.data.d4rl import read_d4rl
from offline_lowrank.data.flat import read_npz
from offline_lowrank.data.hdf5 import Group, open_hdf5
from offline_lowrank.data.minari.in_hdf5 import FILE
from offline_lowrank.data.minari.reader import METADATA, is_minari, read_minari
from offline_lowrank.data.roles import Roles
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError

_TABLES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", ".parquet")


def is_table(name: str) -> bool:
    """Whether a file of this name has columns that a user can name."""
    return name.lower().endswith((*_TABLES, ".npz"))


def read(path: Path, roles: Roles | None = None) -> Transitions:
    """A file that is no table and no `.npz` by its suffix is taken for HDF5."""
    if path.name in (FILE, METADATA):
        path = path.parent
    if path.suffix.lower() in _TABLES and path.is_file():
        from offline_lowrank.data.table_files import read_table_file  # pandas is slow to import

        return read_table_file(path, roles)
    if path.suffix.lower() == ".npz":
        return read_npz(path, roles)
    if roles:
        raise InputError(f"Columns can be named only for a table or an .npz file, and {path} is neither.")
    if path.is_dir():
        for folder in (path / "data", path):
            if is_minari(folder):
                return read_minari(folder)
        raise InputError(f"{path} is a folder, but not a Minari dataset: it has no data/{METADATA} or data/{FILE}.")
    with open_hdf5(path) as file:
        root = Group(file["/"].id)
        return read_d3rlpy(root, path) if is_d3rlpy(root) else read_d4rl(root, path)
