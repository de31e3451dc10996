"""A role for each of a table's columns, or the reason why it has none."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from offline_lowrank.arrays import Array
from offline_lowrank.data.checks.findings import Finding
from offline_lowrank.data.sources.endings import flags_of
from offline_lowrank.data.sources.names import ENDINGS, FLAGS, is_usual, plain
from offline_lowrank.data.sources.roles import KINDS, Assigned, Roles, assign, given_roles, only, overlooked, remaining
from offline_lowrank.data.sources.tables import features, order
from offline_lowrank.data.sources.tables.cells import Cells
from offline_lowrank.data.sources.tables.frames import FILE, Sheet, as_frame, check_named_once, check_no_totals
from offline_lowrank.data.sources.tables.numbers import Notation, decimal_mark, numbers, numbers_if_any
from offline_lowrank.data.sources.tables.times import holds_times
from offline_lowrank.errors import InputError

_FILES_AS_EPISODES = Finding(
    "files_as_episodes",
    "Each of the folder's files is taken as one episode.",
    "If they are shards, give --column episode=NAME, rows=series or rows=decisions.",
)


@dataclass(frozen=True, eq=False)
class Assignment:
    """A table's cells with its columns' `roles`. `episodes` numbers the ids of the episode column, if there is one.

    `defaulted` says that the observation is the columns that remained.
    """

    frame: pd.DataFrame
    roles: Assigned
    left_out: dict[str, str]
    notation: Notation
    episodes: Array | None
    defaulted: bool
    findings: list[Finding]

    @property
    def usual(self) -> bool:
        """Whether the observation is named as RL tools name it, so that the rows are steps in their order."""
        return not self.defaulted and _are_usual(self.roles["observation"])

    def cells(self, role: str) -> "Cells | None":
        """The cells of a role that has one column, if the table has that role."""
        return self.frame[self.roles[role][0]] if role in self.roles else None

    def kinds(self, name: str) -> list[str]:
        """The kinds that the user declared for a column."""
        return [kind for kind in KINDS if name in self.roles.get(kind, ())]


def assignment(sheet: Sheet, given: Roles | None) -> Assignment:
    whole = as_frame(sheet.frame).dropna(how="all")
    if whole.empty:
        raise InputError("The dataset is empty.")
    frame, stated, findings = whole.loc[:, ~whole.columns.duplicated()], given_roles(given), []
    roles = assign(list(frame.columns), given)
    no_numbers = _columns_of(roles, ("episode", "step", "allowed", "ignore", "categorical"))
    mark = sheet.decimal_mark or decimal_mark(frame[name] for name in frame.columns if name not in no_numbers)
    notation = Notation(mark, roles)
    check_no_totals(frame, roles["reward"][0], notation)
    if sheet.of_folder and remaining([FILE], roles):
        if _are_shards(frame, roles, notation):
            frame = frame.drop(columns=FILE)
        else:
            roles, findings = roles | {"episode": [FILE]}, [_FILES_AS_EPISODES]

    names, roles = list(frame.columns), features.with_named_observation(frame, roles, stated, notation)
    episodes = order.episode_numbers(frame[roles["episode"][0]]) if "episode" in roles else None
    if "step" not in stated and "order" not in roles and only(roles, "rows") != "decisions":
        step = _step(frame, roles, episodes, notation)
        roles = {role: own for role, own in roles.items() if role != "step"} | ({"step": [step]} if step else {})
    findings += overlooked([name for name in remaining(names, roles) if name not in no_numbers], roles)

    if defaulted := "observation" not in roles:
        owners = implied_episodes(frame, roles, notation) if episodes is None else episodes
        roles, left_out = features.with_the_rest(frame, roles, owners, notation)
        if left_out := {name: why for name, why in left_out.items() if name or why != features.EMPTY}:
            message = f"These columns are not features: {features.left_out_text(left_out)}."
            remedy = "To choose the features yourself, give --column observation=NAME,NAME."
            findings.append(Finding("columns_left_out", message, remedy))
    else:
        left_out = {name: "not in the observation" for name in remaining(names, roles) if name}
    check_named_once(whole, set(names) - {*remaining(names, roles), *roles.get("ignore", ())})
    return Assignment(frame, roles, left_out, notation, episodes, defaulted, findings)


def implied_episodes(frame: pd.DataFrame, roles: Assigned, notation: Notation) -> Array | None:
    """Each row's episode in the order written, where steps that start again or flags divide the rows."""
    if "step" in roles:
        with suppress(InputError):  # which is raised again when the rows are ordered
            episodes = order.in_order(len(frame), None, frame[roles["step"][0]], notation).episodes
            if episodes is not None and episodes.any():
                return episodes
    flags = {role: numbers(frame[roles[role][0]], notation, blanks=False) for role in ENDINGS if role in roles}
    if not flags:
        return None
    flags["reward"] = np.zeros(len(frame))
    return np.cumsum(np.append(False, flags_of(flags, *FLAGS, "episode_end")[:-1]) | flags_of(flags, "episode_start"))


def _are_shards(frame: pd.DataFrame, roles: Assigned, notation: Notation) -> bool:
    """Whether a folder's rows say where episodes end, so that its files do not."""
    if roles.keys() & {"episode", "rows"} or ("step" in roles and frame.duplicated([FILE, *roles["step"]]).any()):
        return True
    inner = (frame[FILE].eq(frame[FILE].shift(1)) & frame[FILE].eq(frame[FILE].shift(-2))).to_numpy()
    return any(numbers(frame[name], notation, blanks=False)[inner].any() for name in _columns_of(roles, ENDINGS))


def _step(frame: pd.DataFrame, roles: Assigned, episodes: Array | None, notation: Notation) -> str | None:
    """The column that orders the rows, if any does, for a table whose step the user did not name."""
    declared = _columns_of(roles, KINDS)
    times = [
        name for name in remaining(list(frame.columns), roles) if name not in declared and holds_times(frame[name])
    ]
    usual = None if only(roles, "step") in declared else only(roles, "step")
    if "observation" in roles and _are_usual(roles["observation"]):  # whose times are only the wall clock's
        times = [] if usual else [name for name in times if not order.never_falls(frame[name], episodes, notation)]
    elif usual and plain(usual) == "t" and not order.never_falls(frame[usual], episodes, notation):
        values = numbers_if_any(frame[usual], notation)
        if values is not None and (values % 1 > 0).any():
            raise InputError(
                f"The column {usual} may be the step, or a measurement. Give --column step={usual} to order the rows "
                f"by it, or --column continuous={usual}."
            )
    return order.step_among(frame, times, usual, episodes, notation)


def _are_usual(names: Sequence[str]) -> bool:
    return all(is_usual(name, "observation") for name in names)


def _columns_of(roles: Assigned, wanted: Iterable[str]) -> set[str]:
    return {name for role in wanted for name in roles.get(role, ())}
