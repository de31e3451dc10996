"""Named arrays with episodes back to back: a dict, an `.npz` file, or a folder of those."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from offline_lowrank.data.checks.findings import Finding, at_rows
from offline_lowrank.data.checks.repairs import repaired
from offline_lowrank.data.formats.numpy_files import open_npz
from offline_lowrank.data.limits import check_size
from offline_lowrank.data.origin import Origin
from offline_lowrank.data.sources import dummy_rows, endings, layouts
from offline_lowrank.data.sources.arguments import side_by_side, transition_arguments
from offline_lowrank.data.sources.folders import data_files, formats_in
from offline_lowrank.data.sources.names import ALIASES, ENDINGS, hinted_roles, listed, names_a_vector, part_of, plain
from offline_lowrank.data.sources.protocol import Source
from offline_lowrank.data.sources.roles import (
    DECLARATIONS,
    Assigned,
    Roles,
    about_costs,
    assign,
    given_roles,
    minimises,
    only,
    overlooked,
    remaining,
    with_observation,
)
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError

_PAST_SUCCESS = "The trajectories go on after the task is done, so their sums of rewards are not returns."


class NamedArrays(Source):
    has_columns = True

    def recognises(self, given: Any) -> bool:
        return isinstance(given, Mapping)

    def read(self, given: Mapping[str, Any], roles: Roles) -> Transitions:
        return read_mapping(given, Origin(), roles)


class NpzFile(Source):
    has_columns = True

    def recognises(self, given: Any) -> bool:
        return isinstance(given, Path) and formats_in(given) == {"npz"}

    def read(self, given: Path, roles: Roles) -> Transitions:
        if not given.is_dir():
            with open_npz(given) as arrays:
                return read_mapping(arrays, Origin(given.name, "npz"), roles)
        parts, size = {}, 0
        for file in data_files(given):
            with open_npz(file) as arrays:
                parts[file.name] = {key: arrays[key] for key in used_keys(list(arrays), roles)}
            check_size(size := size + sum(array.nbytes for array in parts[file.name].values()), given)
        return read_mapping(joined_parts(parts, roles), Origin(given.name, "npz"), roles)


def read_mapping(arrays: Mapping[str, Any], origin: Origin, roles: Roles | None = None) -> Transitions:
    """Arrays whose keys are named as a table's columns may be. Other keys are not touched."""
    given = [key for key in arrays if isinstance(key, str)]
    assigned = _assigned(given, roles)
    values, names = {}, {}
    for role, keys in assigned.items():
        if role in ALIASES and len(keys) == 1:
            values[role] = arrays[keys[0]]
        elif role in ALIASES:
            values[role] = side_by_side(keys, [arrays[key] for key in keys], role)
            if role != "next_observation" and values[role].shape[1:] == (len(keys),):
                names[f"{role}_names"] = keys
    unused = remaining(given, assigned)
    values = layouts.one_row_a_step(values, {key: arrays[key] for key in unused if key in layouts.KEYS})
    ends = values.pop("trajectory_end", None)
    found = overlooked([key for key in unused if ends is None or key != "masks"], assigned | values)
    found += about_costs(assigned)
    if ends is not None and len(rows := np.flatnonzero(np.ravel(values["terminal"] & ~ends))):
        message = "The masks say that the task is done at {rows}, where the logged trajectory goes on."
        found.append(at_rows("success_masks", rows, message, "Each ends an episode, so no value is carried past it."))
        origin = replace(origin, why_no_returns=_PAST_SUCCESS)
    if _are_rows(values):
        marks = {plain(key): key for key in given if plain(key) in dummy_rows.MARKS}
        values, more = _as_steps(values, assigned, marks, arrays)
        found += more
        values |= {"reward": -np.asarray(values["cost"], float)} if minimises(assigned) else {}
    origin = replace(origin, findings=(*origin.findings, *found))
    return repaired(transition_arguments(values) | names, origin, jumps=ends is None)


def used_keys(keys: Sequence[str], roles: Roles | None) -> list[str]:
    """The keys that have a role, or that mark a layout."""
    unused = remaining(keys, _assigned(keys, roles) | {"ignore": []})
    return [key for key in keys if key not in unused or plain(key) in dummy_rows.MARKS]


def joined_parts(parts: Mapping[str, Mapping[str, Any]], roles: Roles | None) -> dict[str, Any]:
    """Named parts back to back. Each is an episode, unless ids or flags inside them make them shards."""
    first = next(iter(parts.values()))
    assigned = _assigned(list(first), roles)
    for name, part in parts.items():
        if part.keys() != first.keys() or any(np.shape(part[key])[1:] != np.shape(first[key])[1:] for key in first):
            raise InputError(f"The arrays of {name} have other names or shapes than those of {next(iter(parts))}.")
    joined = {key: np.concatenate([np.atleast_1d(part[key]) for part in parts.values()]) for key in first}
    flags = [np.ravel(part[key]) for part in parts.values() for role in ENDINGS for key in assigned.get(role, ())]
    if "episode" in assigned or any(own[1:-1].any() for own in flags):
        return joined
    lengths = [np.size(part[assigned["reward"][0]]) for part in parts.values()]
    return joined | {"episode": np.repeat(np.arange(len(parts)), lengths)}


def _assigned(keys: Sequence[str], roles: Roles | None) -> Assigned:
    assigned = with_observation(keys, assign(keys, roles))
    if others := [name for name in (*DECLARATIONS, "rows") if name in assigned]:
        raise InputError(f"--column {others[0]}= is for tables. An array's type says whether it is discrete.")
    observed = assigned["observation"]
    unused = [key for key in remaining(keys, assigned) if key not in layouts.KEYS and not hinted_roles(key)]
    certain = names_a_vector(observed) or not part_of(observed[0], "observation") or "next_observation" in assigned
    if unused and not certain and "observation" not in given_roles(roles):
        raise InputError(
            f"The observation could be {listed(observed)} alone, or take in {listed(unused)} too. Name its arrays "
            "with --column observation=NAME,NAME."
        )
    return assigned


def _are_rows(values: Mapping[str, Any]) -> bool:
    """Whether each role has as many rows of numbers. `Transitions` refuses anything else, with the cause."""
    try:
        arrays = {role: np.asarray(each) for role, each in values.items()}
    except ValueError:
        return False
    rewards = arrays["reward"]
    return 0 < rewards.size == (rewards.shape or (0,))[0] and all(
        each.shape[:1] == rewards.shape[:1] and (each.dtype.kind in "biuf" or role in ("episode", "step"))
        for role, each in arrays.items()
        if role not in ("action_prob", "action_log_prob")
    )


def _as_steps(
    values: dict[str, Any], assigned: Assigned, marks: Mapping[str, str], arrays: Mapping[str, Any]
) -> tuple[dict[str, Any], list[Finding]]:
    values, found = endings.with_episode_ids(values), []
    actions, count = np.asarray(values["action"]), len(values["reward"])
    if steps := dummy_rows.steps_among(values, lambda: actions, marks, only(assigned, "layout")):
        discounts = arrays[marks["discount"]] if "discount" in marks else ()
        values = {role: each for role, each in values.items() if np.shape(each)[:1] == (count,)}
        values, found = steps.of(values, discounts if np.size(discounts) == count else None), [steps.finding]
    values, more = endings.with_endings(values, only(assigned, "ends"))
    return values, found + more
