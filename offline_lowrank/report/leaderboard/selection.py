"""Choosing and ordering a leaderboard's algorithms and datasets."""

import re
from collections.abc import Mapping, Sequence

from offline_lowrank.errors import InputError
from offline_lowrank.report.leaderboard.spellings import folded


def selected(wanted: Sequence[str], groups: Mapping[str, str | None], noun: str) -> list[str]:
    """Those names among the keys of `groups` that are `wanted`, in its order, or all of them if it is empty.

    A word stands for the name that it is, or else for those that it spells, or else for a group's.
    """
    chosen = []
    for word in wanted:
        if not isinstance(word, str):
            raise InputError(f"Give each {noun} by its name, not as {word!r}.")
        spelled = [name for name in groups if folded(re.sub(r" \[[0-9a-f]{6}]$", "", name)) == folded(word)]
        members = [name for name, group in groups.items() if group and folded(group) == folded(word)]
        if not (found := [word] if word in groups else spelled or members):
            known = dict.fromkeys([*groups, *filter(None, groups.values())])
            raise InputError(f"No results are for the {noun} {word!r}. There are: {', '.join(known)}.")
        chosen += found
    return list(dict.fromkeys(chosen if wanted else groups))
