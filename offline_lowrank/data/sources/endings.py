"""Where each episode of a log stops, and whether it ended there or was cut off. `values` are arrays by role."""

from typing import Any

import numpy as np

from offline_lowrank.arrays import Array, last_rows
from offline_lowrank.data.checks.findings import Finding, at_rows
from offline_lowrank.errors import InputError

_EVEN = 0.9  # the shortest episode's length over the longest's
_AT_LIMIT = 0.25  # the share of episodes at the longest length that shows it to be a limit
_LEAST_EPISODES = 3
_NEAR_THE_END = 0.9  # in usual strides


def flags_of(values: dict[str, Any], *roles: str) -> Array:
    """A mask of the rows that any of these roles flags."""
    flagged = np.zeros(len(values["reward"]), bool)
    for role in roles:
        if role in values and np.size(values[role]) == len(flagged):
            if (wrong := ~np.isin(own := np.ravel(values[role]), (0, 1))).any():
                found = f"row {wrong.argmax()} holds {own[wrong][0]}"
                raise InputError(f"The {role.replace('_', ' ')}s must be true or false, but {found}.")
            flagged |= own != 0
    return flagged


def with_episode_ids(values: dict[str, Any]) -> dict[str, Any]:
    """The values, with episode ids that also change where a row is marked as an episode's first or last."""
    if not any(np.size(values.get(role, ())) == len(values["reward"]) for role in ("episode_start", "episode_end")):
        return values
    last = flags_of(values, "episode_end") | np.roll(flags_of(values, "episode_start"), -1)
    last |= last_rows(np.ravel(values["episode"])) if "episode" in values else False
    return values | {"episode": np.cumsum(last) - last}


def with_endings(
    values: dict[str, Any], stated: str | None, steps: Array | None = None
) -> tuple[dict[str, Any], list[Finding]]:
    """The values, with flags that say how each episode stops where it has an id and the log's own flags do not.

    `stated` is the user's word for it. `steps` are the rows' step numbers or times.
    """
    if "episode" not in values:
        return values, []
    last = last_rows(np.ravel(values["episode"]))
    values, findings = _without_done_runs(values, last)
    flagged = bool(values.keys() & {"terminal", "done"})
    if flagged:
        _check_not_reversed(flags_of(values, "terminal", "done"), last)
    if stated:
        values = values | {stated: flags_of(values, stated) | (last & ~flags_of(values, "terminal", "timeout", "done"))}
        return {"timeout": np.zeros_like(last)} | values, findings
    if flagged:
        return values, findings
    if last.all() and len(last) > 1 and not values.keys() & {"next_observation", "timeout"}:
        message = "No row follows from another, so each is taken as one decision, an episode of one step."
        remedy = "If the rows do form series, name their id with --column episode=NAME."
        return values | {"terminal": last, "timeout": ~last}, [Finding("one_step_episodes", message, remedy)]
    ended, cut = np.zeros_like(last), flags_of(values, "timeout")
    ended[last] = _ended(last, steps)
    ended[-1] &= not cut.any()  # the log itself may stop in the middle of an episode
    if not (ended := ended & ~cut).any():
        return values, findings
    found = at_rows(
        "episodes_ended",
        np.flatnonzero(ended),
        "No column says which episodes ended, and their lengths differ, so those that stop at {rows} are taken to "
        "have ended there.",
        "Nothing more is earned after them. If they were only cut off, give --column ends=timeout.",
        repaired=True,
    )
    return values | {"terminal": ended, "timeout": cut | (last & ~ended)}, [*findings, found]


def _ended(last: Array, steps: Array | None) -> Array:
    """For each episode, whether it stops before a limit on its length, and before the log's last time."""
    ends = np.flatnonzero(last)
    starts, lengths = np.append(0, ends[:-1] + 1), np.diff(ends, prepend=-1)
    if _are_even(lengths):
        return np.zeros(len(ends), bool)
    longest = lengths == lengths.max()
    cut = longest & (longest.sum() >= max(_LEAST_EPISODES, _AT_LIMIT * len(ends)))
    if steps is not None:
        stride = np.median(np.diff(steps)[~last[:-1]])
        if _are_even(steps[ends] - steps[starts] + stride):  # so rows are missing, and no episode is shorter
            return np.zeros(len(ends), bool)
        if np.ptp(steps[starts]) > 0:  # the steps are a calendar that all episodes share
            cut |= steps.max() - steps[ends] < _NEAR_THE_END * stride
    return ~cut


def _are_even(lengths: Array) -> bool:
    """The last of several episodes may be short because the log stops."""
    return bool((lengths[:-1] if len(lengths) > 2 else lengths).min() >= _EVEN * lengths.max())


def _without_done_runs(values: dict[str, Any], last: Array) -> tuple[dict[str, Any], list[Finding]]:
    """LeRobot and robomimic flag several rows at an episode's end as done."""
    done, episodes = flags_of(values, "done"), np.cumsum(last) - last
    undone = np.cumsum(~done)
    early = done & ~last & (undone == undone[last][episodes])
    if not early.any() or values.keys() & {"terminal", "timeout"}:
        return values, []
    message = "The done flags at {rows} are followed by more of the same episode's rows, which are all done too."
    found = at_rows("terminal_run", np.flatnonzero(early), message, "Only the last row ends it.", repaired=True)
    return values | {"done": done & ~early}, [found]


def _check_not_reversed(ended: Array, last: Array) -> None:
    first = np.roll(last, 1)
    if (ended & ~last).sum() >= _LEAST_EPISODES and not (ended & ~first).any():
        raise InputError(
            "Episodes are flagged as ended only on their first rows, so the rows seem to be newest first. Sort them, "
            "or name the column that orders them with --column step=NAME."
        )
