"""Table files, and folders of them."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from offline_lowrank.data.formats import manifest
from offline_lowrank.data.formats.arrow import open_parquet
from offline_lowrank.data.masks import MASK
from offline_lowrank.data.origin import Origin
from offline_lowrank.data.sources.folders import data_files, format_of
from offline_lowrank.data.sources.names import listed
from offline_lowrank.data.sources.roles import Roles, assign
from offline_lowrank.data.sources.tables.csv_files import Check, read_csv, reading_table
from offline_lowrank.data.sources.tables.frames import FILE, Sheet, as_frame, check_named_once
from offline_lowrank.data.sources.tables.json_lines import read_json_lines
from offline_lowrank.data.sources.tables.reader import read_table
from offline_lowrank.data.sources.tables.spreadsheets import read_workbook
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError


def read_table_file(path: Path, roles: Roles | None) -> Transitions:
    sheet, form = read_sheet(path, partial(assign, given=roles)), format_of(path) or "csv"
    if form == "parquet" and (own := (open_parquet(path).schema_arrow.metadata or {}).get(manifest.KEY.encode())):
        masks = {MASK: np.stack(sheet.frame.pop(MASK).to_list())} if MASK in sheet.frame else {}
        return manifest.restored(read_table(sheet, {"continuous": "actions"}).arguments | masks, own, form, path)
    table = read_table(sheet, roles)
    del sheet  # which is as large as the arrays that are still to be made
    return table.transitions(Origin(path.name, form))


def read_table_folder(folder: Path, roles: Roles | None) -> Transitions:
    files = data_files(folder)
    return read_table(_joined(folder, files, roles), roles).transitions(
        Origin(folder.name, format_of(files[0]) or "csv")
    )


def read_sheet(path: Path, check: Check, blank_lines: bool = False) -> Sheet:
    """A file's cells as they are written. `check` tells its header from any titles above it."""
    match format_of(path):
        case "parquet":
            with reading_table(path):
                return Sheet(as_frame(open_parquet(path).read()))
        case "jsonl":
            return read_json_lines(path)
        case "xlsx":
            return read_workbook(path, check)
    return read_csv(path, check, blank_lines)


def _joined(folder: Path, files: list[Path], roles: Roles | None) -> Sheet:
    """The files' rows in turn. A subfolder named as in `region=EU` adds that column, and `FILE` names the file."""
    frames: list[pd.DataFrame] = []
    marks, own_files = set(), False
    for path in files:
        place = path.relative_to(folder)
        added = dict(part.split("=", 1) for part in place.parent.parts if "=" in part) | {FILE: place.as_posix()}
        sheet = read_sheet(path, partial(_check_header, list(added), roles))
        frame = as_frame(sheet.frame).dropna(how="all")
        check_named_once(frame, list(frame.columns))
        own_files |= FILE in frame
        frame = frame.assign(**{name: value for name, value in added.items() if name not in frame})
        if frames and len(frame) and (differing := sorted(set(frame.columns) ^ set(frames[0].columns))):
            raise InputError(
                f"The files in {folder} must have the same columns, and {place} differs in {listed(differing)}."
            )
        frames += [frame] if len(frame) else []
        marks.add(sheet.decimal_mark)
    if not frames:
        raise InputError("The dataset is empty.")
    return Sheet(
        pd.concat(frames, ignore_index=True), marks.pop() if len(marks) == 1 else None, of_folder=not own_files
    )


def _check_header(added: list[str], roles: Roles | None, names: list[str]) -> None:
    assign(list(dict.fromkeys([*names, *added])), roles)
