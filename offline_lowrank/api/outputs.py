"""Writing to a user's folder, where only files that this package wrote are replaced."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from offline_lowrank.data.formats.hdf5 import Group, open_hdf5
from offline_lowrank.data.sources import d4rl
from offline_lowrank.errors import InputError
from offline_lowrank.files import check_writable, whole_files, write_files
from offline_lowrank.policies.store import MANIFEST, WEIGHTS

REPORT = ("report.html", "result.json")
POLICY = (MANIFEST, WEIGHTS)
RULES = tuple(f"rules/{name}" for name in POLICY)
EXPLORATION = (*REPORT, *POLICY, *(f"mixture/{name}" for name in POLICY), "data.hdf5")
CARD = (*REPORT, "card.md", "card.csv", "card.tex")
EXPORT = "policy.onnx"
LEADERBOARD = tuple(f"leaderboard.{suffix}" for suffix in ("html", "md", "tex", "csv"))

_COMMANDS = {
    "run": "run",
    "score": "run",
    "coverage": "coverage",
    "evaluation": "evaluate",
    "matrix": "matrix",
    "card": "card",
    "exploration": "explore",
}
"""The command that writes each kind of result."""

_OPENING_LENGTH = 2**14
# How our files begin, in every release. One that was cut short is still recognised, and can be written again.
_OPENINGS = {
    ".json": r'\{\s*"format_version": ?\d+,\s*"kind": ?'
    rf'("(?P<kind>{"|".join(_COMMANDS)}|failure|plan)"|"\w+",\s*"observation_space")',
    ".html": r"<!doctype html>.*<title>[^<]* · offline-lowrank</title>",
    ".md": r"# Leaderboard\s+## Overall\s+The interquartile mean of the last policies'",
    ".tex": r"\\documentclass.*\\section\*\{Overall\}\s+The interquartile mean of the last policies'",
    ".csv": r"dataset,algorithm,rank,scale,value,low,high,seeds,failed,missing,condition_number,",
    ".onnx": r"\x08.\x12\x0foffline-lowrank",  # the IR version, then the producer's name
    "card.md": r"# Dataset card\s+Made by `offline-lowrank card`",
    "card.tex": r"% A dataset card from offline-lowrank",
    "card.csv": r"dataset,transitions,episodes,mean_return,mean_return_low,",
}


def check_outputs(folder: Path | None, names: Iterable[str]) -> None:
    """Raise unless the named files can be written to `folder` with no loss of anyone else's."""
    if folder is None:
        return
    check_writable(folder)
    with whole_files(folder):
        for path in (folder / name for name in names):
            _check_replaceable(path)


def check_result(folder: Path | None, kind: str, names: Iterable[str] = REPORT) -> None:
    """Raise as `check_outputs` does, and also if `folder` holds another command's result."""
    check_outputs(folder, names)
    if folder is None or not (path := folder / "result.json").is_file() or not (opening := _opening(path)):
        return
    if (earlier := _COMMANDS.get(opening["kind"])) not in (None, _COMMANDS[kind]):
        raise InputError(
            f"{folder} holds a result of {earlier}, which {_COMMANDS[kind]} does not replace. Choose another folder."
        )


def write_outputs(folder: Path, files: Mapping[str, bytes]) -> None:
    check_outputs(folder, files)
    write_files(folder, files)


def write_result(folder: Path, kind: str, files: Mapping[str, bytes], remove: Sequence[str] = ()) -> None:
    """Replace a result as a whole. An earlier policy's exports and rules go too, or they would pass for new."""
    check_result(folder, kind, [*files, *remove])
    derived = (EXPORT, f"rules/{EXPORT}", *RULES) if kind in ("run", "score", "exploration") else ()
    stale = [name for name in derived if name not in files and _is_replaceable(folder / name)]
    write_files(folder, files, remove=[*remove, *stale])


def _check_replaceable(path: Path) -> None:
    if os.path.lexists(path.parent) and not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: {path.parent} is not a folder. Move it, or choose another folder.")
    if os.path.lexists(path) and not _is_replaceable(path):
        raise InputError(
            f"{path} was not written by offline-lowrank, and is not replaced. Move it, or choose another folder."
        )


def _is_replaceable(path: Path) -> bool:
    """Whether a file is empty, or can be read and is one that this package wrote."""
    try:
        return path.is_file() and (path.stat().st_size == 0 or _is_ours(path))
    except (OSError, InputError):
        return False


def _is_ours(path: Path) -> bool:
    if path.suffix == ".hdf5":
        with open_hdf5(path) as stored:
            return d4rl.MANIFEST in Group(stored["/"].id)
    if path.name == WEIGHTS:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest().encode() in path.with_name(MANIFEST).read_bytes()
    return _opening(path) is not None


def _opening(path: Path) -> re.Match[str] | None:
    pattern = _OPENINGS.get(path.name) or _OPENINGS[path.suffix]
    with path.open("rb") as file:
        return re.match(pattern, file.read(_OPENING_LENGTH).decode(errors="replace"), re.DOTALL)
