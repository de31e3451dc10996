"""CSV, JSON Lines and Parquet files as DataFrames."""

import csv
import itertools
import json
import re
from pathlib import Path

import pandas as pd

from offline_lowrank.data import manifest
from offline_lowrank.data.arrow import open_parquet
from offline_lowrank.data.limits import check_size
from offline_lowrank.data.origin import Origin
from offline_lowrank.data.roles import Roles, assign
from offline_lowrank.data.tables import arguments_of, read_table
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError

_SEPARATORS = ",;\t|"
_HEAD_LINES = 50


def read_table_file(path: Path, roles: Roles | None) -> Transitions:
    suffix, decimal_commas = path.suffix.lower(), False
    try:
        check_size(path.stat().st_size, path)
        if suffix == ".parquet":
            file = open_parquet(path)
            frame, form = file.read().to_pandas(), "parquet"
            if own := (file.schema_arrow.metadata or {}).get(manifest.KEY.encode()):
                return manifest.restored(arguments_of(frame, roles), own, form, path)
        elif suffix in (".jsonl", ".ndjson", ".json"):
            frame, form = _read_json_lines(path), "jsonl"
        else:
            (frame, decimal_commas), form = _read_csv(path, roles), "csv"
    except InputError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    except (OSError, ValueError, TypeError, csv.Error) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"Cannot read {path} as a table with one step a row: {cause}.") from error
    return read_table(frame, Origin(path.name, form), roles, decimal_commas)


def _read_json_lines(path: Path) -> pd.DataFrame:
    steps = []
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, start=1):
            try:
                steps += [dict(json.loads(line).items())] if line.strip() else []
            except (ValueError, AttributeError) as error:
                raise InputError(f"Line {number} of {path} is not one JSON object. Write one step a line.") from error
    return pd.DataFrame(steps)


def _read_csv(path: Path, roles: Roles | None) -> tuple[pd.DataFrame, bool]:
    """The table, and whether its numbers have decimal commas, which they can only between semicolons."""
    with path.open(encoding="utf-8-sig") as file:
        head = list(itertools.islice(file, _HEAD_LINES))
        line, separator, names = _header(head, roles)
        file.seek(0)
        body = itertools.islice(file, line + 1, None)
        commas = separator == ";" and any(re.search(r'(^|;)[ "]*[-+]?[\d.]*\d,\d', row) for row in body)
        file.seek(0)
        for _ in range(line + 1):
            file.readline()
        frame = pd.read_csv(
            file,
            sep=separator,
            header=None,
            names=range(len(names) + 1),  # room for a trailing separator
            decimal="," if commas else ".",
            skipinitialspace=True,
            dtype_backend="numpy_nullable",  # a blank row must not turn integers into floats
            low_memory=False,
        )
    if (extra := frame.iloc[:, -1].notna().to_numpy()).any() or not isinstance(frame.index, pd.RangeIndex):
        raise InputError(
            f"Row {extra.argmax()} of {path} has more fields than the header's {len(names)}. "
            "Quote any value that holds the separator."
        )
    return frame.iloc[:, :-1].set_axis(names, axis=1), commas


def _header(lines: list[str], roles: Roles | None) -> tuple[int, str, list[str]]:
    """The first line that names a step's columns, under whichever separator. Lines above it are titles."""
    cause = (
        "The table has no header line that names its columns." if "".join(lines).strip() else "The dataset is empty."
    )
    widest, problem = 0, InputError(cause)
    for (number, line), separator in itertools.product(enumerate(lines), _SEPARATORS):
        names = [name.strip() for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
        try:
            assign(names, roles)
        except InputError as error:
            if (width := sum(name[:1].isalpha() for name in names)) > widest:
                widest, problem = width, error
        else:
            return number, separator, names
    raise problem
