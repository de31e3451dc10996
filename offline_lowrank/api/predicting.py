"""A saved policy's recommendations for a table."""

import os
import re
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from offline_lowrank.api import names
from offline_lowrank.api.argument_types import Location
from offline_lowrank.data.limits import within_memory
from offline_lowrank.data.sources.tables.files import read_sheet
from offline_lowrank.data.sources.tables.frames import as_frame
from offline_lowrank.errors import InputError
from offline_lowrank.files import write_files
from offline_lowrank.policies import store
from offline_lowrank.policies.learned import LearnedPolicy
from offline_lowrank.policies.prediction import GAIN, id_columns, matching_columns, predicted


def predict(
    run: Location,
    table: Location | Any,
    *,
    explore: float | None = None,
    seed: int | None = None,
    out: Location | None = None,
) -> pd.DataFrame:
    """The actions that the policy in the folder `run` recommends for each row of a table, or of its file.

    The result has one row for each of the table's, with its id columns, the log's action columns, `supported`, the
    `expected_gain` over today's practice with its error and, for a choice, the `runner_up`. With `explore`, the actions
    are drawn about the recommended ones, and `propensity` is the chance of each. Without a `seed`, each draw is new.
    `out` is a CSV file to write it to, which must not exist.
    """

    if (path := names.folder(out)) and path.suffix.lower() != ".csv":
        raise InputError(f"The file to write must end in .csv, and {path} does not.")
    if path and os.path.lexists(path):  # a CSV file has no place to say who wrote it
        raise InputError(f"{path} exists, and is not overwritten. Remove it or choose another name.")
    policy = store.read_policy(Path(run).expanduser())
    if not isinstance(policy, LearnedPolicy) or policy.table is None:
        raise InputError(f"The policy in {run} has no record of a table's columns. Learn it from a table.")
    schema = policy.table.schema
    mark: str | None = "."
    if (typed := names.typed(table)) is not None:
        features = [column.name for column in schema.features]
        with within_memory(typed):
            table, mark, _ = read_sheet(
                Path(typed).expanduser(), partial(matching_columns, wanted=features), blank_lines=True
            )
    result, frame = predicted(policy, table, mark, explore, seed), as_frame(table)
    for name in reversed([name for name in id_columns(schema, list(frame.columns)) if name not in result]):
        result.insert(0, name, frame[name].array)
    if path:
        text = result.rename(columns=_without_formula)
        if GAIN in text:  # an estimate has no more digits than these
            text[GAIN] = text[GAIN].map(lambda gain: float(f"{gain:.4g}"))
        for name in text.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz", "timedelta"]).columns:
            text[name] = text[name].astype(object).map(_without_formula, na_action="ignore")
        write_files(path.parent, {path.name: text.to_csv(index=False).encode()})
    return result


def _without_formula(cell: Any) -> Any:
    """A cell as text, after an apostrophe if a spreadsheet would run it as a formula."""
    is_formula = isinstance(cell, str) and re.match(r"[=+\-@\t\r]", cell) and not re.fullmatch(r"[-+][\d.]+%?", cell)
    return f"'{cell}" if is_formula else str(cell.tolist() if hasattr(cell, "tolist") else cell)
