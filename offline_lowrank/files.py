"""Writes that replace a set of files as a whole."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from offline_lowrank.errors import InputError
from offline_lowrank.json_files import json_bytes, malformed, read_json

if sys.platform != "win32":
    import fcntl

_STAGING = ".offline-lowrank-writing-"
_JOURNAL = ".offline-lowrank-replacing"
"""A staging folder has this name while files change places. If it is found later, the change is undone."""


def default_cache_folder() -> Path:
    """Where the command keeps fits, by the operating system's convention."""
    return user_cache_path("offline-lowrank", appauthor=False)


def check_writable(folder: Path) -> None:
    """Raise unless files can be written to `folder`, without creating it."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}.") from error


def write_files(
    folder: Path, files: Mapping[str, bytes], *, remove: Iterable[str] = (), mode: int | None = None
) -> None:
    """Write `files` in `folder` and delete those in `remove`: all of it or, after an error or an interrupt, none.

    Old and new files never lie side by side, even after a kill. That can leave some missing, and the next
    `write_files` or `whole_files` on the folder brings the old ones back. A file gets the permissions `mode`, or else
    keeps those that it had.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder) as exclusive:
            _roll_back(folder)
            for abandoned in folder.glob(f"{_STAGING}*") if exclusive else ():
                shutil.rmtree(abandoned, ignore_errors=True)
            staging = Path(tempfile.mkdtemp(dir=folder, prefix=_STAGING))
            try:
                for name, content in files.items():
                    _stage(content, staging / "new" / name, folder / name, mode)
                _swap(folder, staging, list(files), [name for name in remove if os.path.lexists(folder / name)])
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}.") from error


@contextmanager
def whole_files(folder: Path) -> Iterator[None]:
    """Undo any write to the folder that was killed, and hold off other writes while its files are read.

    The files may be part of a set that was written to the folder above.
    """
    try:
        for each in (folder.parent, folder):
            if os.path.isdir(each / _JOURNAL):
                with _locked(each):
                    _roll_back(each)
    except OSError as error:
        if each == folder:
            raise InputError(f"A write to {folder} was cut short, and cannot be undone: {error.strerror}.") from error
    with _locked(folder):
        yield


@contextmanager
def _locked(folder: Path) -> Iterator[bool]:
    """Lock a folder against other processes, and yield whether that worked. Windows and some network shares cannot."""
    with ExitStack() as stack:
        exclusive = False
        if sys.platform != "win32":
            with suppress(OSError, ValueError):
                stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                exclusive = True
        yield exclusive


def _stage(content: bytes, staged: Path, target: Path, mode: int | None) -> None:
    for path in (staged, target):
        path.parent.mkdir(parents=True, exist_ok=True)
    if target.is_dir():
        raise InputError(f"{target} is a folder. Move it, or write somewhere else.")
    _write_durably(staged, content)
    if mode is not None:
        staged.chmod(mode)
    elif target.exists():
        _copy_permissions(target, staged)


def _write_durably(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _copy_permissions(earlier: Path, staged: Path) -> None:
    """Copy the mode, the access control list and, as far as this user may set them, the group and the owner."""
    shutil.copystat(earlier, staged)
    os.utime(staged)
    if sys.platform != "win32":
        status = earlier.stat()
        with suppress(OSError):
            os.chown(staged, -1, status.st_gid)
            os.chown(staged, status.st_uid, -1)
        if staged.stat().st_gid != status.st_gid:  # what one group was allowed is not for another
            staged.chmod(status.st_mode & 0o707)


def _swap(folder: Path, staging: Path, names: list[str], removed: list[str]) -> None:
    """Move all the old files out, and then all the new ones in."""
    if len(names) == 1 and not removed:
        os.replace(staging / "new" / names[0], folder / names[0])
        return
    journal = folder / _JOURNAL
    _write_durably(staging / "names.json", json_bytes({"written": names, "removed": removed}))
    try:
        os.replace(staging, journal)
        for name in reversed([*removed, *names]):
            if os.path.lexists(folder / name):
                (journal / "old" / name).parent.mkdir(parents=True, exist_ok=True)
                os.replace(folder / name, journal / "old" / name)
        for name in names:
            os.replace(journal / "new" / name, folder / name)
        os.replace(journal, staging)
    except BaseException:
        _roll_back(folder)
        raise


def _roll_back(folder: Path) -> None:
    """Undo a `_swap` that did not finish. It can itself be cut short at any point, and run again."""
    if not os.path.isdir(journal := folder / _JOURNAL):
        return
    with malformed(journal):
        record = read_json(journal / "names.json")
        written, names = record["written"], [*record["removed"], *record["written"]]
        places = [(base / name).parent for base in (folder, journal / "new", journal / "old") for name in names]
    if not all(place.resolve().is_relative_to(folder.resolve()) for place in places):
        raise InputError(f"{journal} names files outside its folder. Move what you need out of it, and remove it.")
    for name in written:
        if os.path.isfile(folder / name) and not os.path.lexists(journal / "new" / name):
            os.replace(folder / name, journal / "new" / name)
    for name in names:
        if os.path.lexists(journal / "old" / name) and not os.path.lexists(folder / name):
            os.replace(journal / "old" / name, folder / name)
    with tempfile.TemporaryDirectory(dir=folder, prefix=_STAGING) as discarded:
        os.replace(journal, Path(discarded, _JOURNAL))
