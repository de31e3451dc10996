"""Logs in which an episode of n steps has n + 1 rows, so that one row's action and reward are dummies.

In RLDS's layout that is the last row, which holds only the final observation. In Dreamer's and ExORL's it is the
first, and every other row's action and reward led to its observation.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array, last_rows
from offline_lowrank.data.checks.findings import Finding, at_rows
from offline_lowrank.data.sources.endings import flags_of
from offline_lowrank.data.sources.names import FLAGS
from offline_lowrank.errors import InputError

MARKS = ("is_first", "is_last", "is_terminal", "discount")
"""The columns that those layouts have."""


@dataclass(frozen=True, eq=False)
class Steps:
    """Each step's row for its observation, and for its action and reward. `last` marks each episode's last row."""

    observed: Array
    acted: Array
    last: Array
    finding: Finding

    def of(self, values: dict[str, Any], discounts: Any = None) -> dict[str, Any]:
        """Arrays by role with one row a step. `discounts` of 0 are terminals where the log has no flags."""
        now, known = self.observed, ~self.last[self.observed]
        following = now + known
        steps = {
            role: np.asarray(each)[now if role in ("observation", "next_known", "allowed") else self.acted]
            for role, each in values.items()
            if role not in ("episode_start", "episode_end")
        }
        steps["episode"] = (np.cumsum(self.last) - self.last)[now]
        ends = last_rows(steps["episode"])
        if discounts is not None and not values.keys() & {"terminal", "done"}:
            values = values | {"terminal": np.ravel(discounts) == 0}
        for role in values.keys() & set(FLAGS):
            steps[role] = (flags := flags_of(values, role))[self.acted] | (flags[following] & ends)
        if "terminal" in steps and "done" not in steps:
            steps["timeout"] = flags_of(steps, "timeout") | (ends & known & ~steps["terminal"])
        if "next_observation" not in steps:
            steps["next_observation"] = np.asarray(values["observation"])[following]
            steps["next_known"] = known & steps.get("next_known", True)
        return steps


def steps_among(
    values: dict[str, Any], actions: Callable[[], Array], marks: Collection[str], stated: str | None
) -> Steps | None:
    """The steps among rows that include dummies, or None where each row is a step.

    `values` are arrays by role, and `actions` gives the actions as numbers. In both, a blank is NaN. `marks` are those
    of `MARKS` that the log has, and `stated` is the user's word for the layout.
    """
    rewards = np.asarray(values["reward"], float).reshape(len(values["reward"]), -1)
    marked = "next_observation" not in values and bool(set(marks) - {"is_terminal"})
    if stated == "steps" or not (stated or marked or np.isnan(rewards).any()):
        return None
    outcomes = np.column_stack([np.reshape(actions(), (len(rewards), -1)), rewards])
    blank, idle = np.isnan(outcomes).all(axis=1), ~np.nan_to_num(outcomes).any(axis=1)
    last = _last_rows(values, blank)
    first = np.roll(last, 1)
    closing = flags_of(values, "episode_end") if "episode_end" in values else last
    layout = stated
    if not layout and (blank & last).any() and (blank[last].all() or not blank[first].all()):
        layout, closing = "rlds", blank & last
    elif not layout and (marked or blank[first].all()):
        layout = _by_dummies(idle[first], idle[closing], marks)
    if layout is None:
        return None
    if layout == "dreamer":
        now, dummies = np.flatnonzero(~last), np.flatnonzero(first)
        message = "Episodes open with a dummy action at {rows}, so each row's action and reward led to its observation."
        remedy = "They are paired with the row before."
    else:
        now, dummies = np.flatnonzero(~closing), np.flatnonzero(closing)
        message, remedy = "Episodes close with only an observation at {rows}.", "It is the last step's successor."
    if not len(now):
        raise InputError("The dataset is empty: no row has both an observation and the action that followed it.")
    remedy += " If each row is a step of its own, give --column layout=steps."
    return Steps(now, now + (layout == "dreamer"), last, at_rows("dummy_rows", dummies, message, remedy, repaired=True))


def _last_rows(values: dict[str, Any], blank: Array) -> Array:
    """A mask of each episode's last row.

    Without ids, an ending's flag may be on the last step or on the blank row after it.
    """
    if "episode" in values:
        return last_rows(np.ravel(values["episode"]))
    flagged = flags_of(values, *FLAGS)
    last = (flagged & ~np.append(blank[1:], False)) | (blank & (flagged | np.roll(flagged, 1)))
    last[-1] = True
    return last


def _by_dummies(opening: Array, closing: Array, marks: Collection[str]) -> str | None:
    """The layout, given which of the episodes' first rows, and which of their last, have a zero action and reward."""
    opens, closes = opening.all(), len(closing) > 0 and closing.all()
    if opens and not closes and set(marks) - {"is_first"}:
        return "dreamer"
    if closes and not opens and "is_last" in marks:
        return "rlds"
    if not (opens or "is_last" in marks or (closes and "is_terminal" in marks)):
        return None
    raise InputError(
        "The rows do not show which observation each action belongs to. Give --column layout=rlds if an episode's last "
        "row holds only its final observation, layout=dreamer if a row's action and reward led to its observation, or "
        "layout=steps if each row is a step."
    )
