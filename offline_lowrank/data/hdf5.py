"""Reading HDF5 files, with errors that name the file and the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from offline_lowrank.arrays import Array
from offline_lowrank.errors import InputError

MAX_ARRAY_BYTES = 16 * 2**30


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    """An open file. Damage found while it is read becomes an `InputError` too."""
    try:
        if not path.is_file():
            raise InputError(f"{path} does not exist.")
        if not h5py.is_hdf5(path):
            raise InputError(f"{path} is not an HDF5 file. If it was downloaded, fetch it again.")
        with h5py.File(path, "r") as file:
            yield file
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: permission denied.") from error
    except (OSError, KeyError, RuntimeError) as error:
        cause = "truncated" if "truncated" in str(error) else f"damaged ({' '.join(str(error).split())})"
        raise InputError(f"{path} is {cause}. Download or copy it again.") from error


def member(group: Any, key: str) -> Any:
    """A group's array or subgroup, provided that it is stored in the file itself."""
    where = f"{group.name}/{key}".lstrip("/")
    link = group.get(key, getlink=True)
    if link is None:
        raise InputError(f"{group.file.filename} has no '{where}'.")
    if not isinstance(link, h5py.HardLink):
        raise InputError(f"'{where}' in {group.file.filename} is a link; links are not followed.")
    return group[key]


def read_array(group: Any, key: str) -> Array:
    """A whole numeric array, refused before it is read if it is too large or kept in another file."""
    node = member(group, key)
    if not isinstance(node, h5py.Dataset) or node.shape is None or node.dtype.kind not in "biuf":
        problem = "is not an array of numbers"
    elif node.nbytes > MAX_ARRAY_BYTES:
        problem = f"declares {node.nbytes / 2**30:.0f} GiB; the limit is {MAX_ARRAY_BYTES // 2**30} GiB an array"
    elif node.is_virtual or node.external:
        problem = "keeps its values in another file"
    else:
        return node[()]
    raise InputError(f"'{node.name.lstrip('/')}' in {group.file.filename} {problem}.")
