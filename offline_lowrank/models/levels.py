"""Columns with few values, such as a flag, a price band or a clock, as categorical variables."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from offline_lowrank.arrays import Array, at_most
from offline_lowrank.data.transitions import Transitions

_SAMPLE_ROWS = 50_000
_MOST_LEVELS = 400
_ROWS_A_MOVE = 20


class Variable(NamedTuple):
    """Some `columns` of the observations' vectors, and the combinations of `values` (levels, columns) that they take.

    `moves` (levels, levels) counts how often each level followed each. A level never left has the counts of all.
    """

    columns: Array
    values: Array
    moves: Array


def categorical_variables(data: Transitions) -> list[Variable]:
    """The variables whose moves from level to level are so few that the log shows each many times.

    A finite observation is one variable as a whole.
    """
    space, rows = data.observation_space, np.flatnonzero(data.next_known & ~data.terminals)
    if not len(rows):
        return []
    if space.count:
        states, codes = np.unique(np.append(data.observations, data.next_observations[rows]), return_inverse=True)
        return [Variable(np.arange(space.width), space.vectors(states), _moves(codes[rows], codes[len(data) :]))]
    rows = at_most(rows, _SAMPLE_ROWS, np.random.default_rng(0))
    seen = np.vstack([space.vectors(part[rows]) for part in (data.observations, data.next_observations)])
    return [
        Variable(
            np.array(columns), seen[np.unique(codes, return_index=True)[1]][:, columns], _moves(*np.split(codes, 2))
        )
        for columns, codes in _joined(seen[:, : space.new_columns])
    ]


def _joined(seen: Array) -> Iterator[tuple[list[int], Array]]:
    """Each variable's columns and codes. `seen` holds the observations, and then their successors.

    Columns share a variable where some combinations of their values never occur, as an hour and its price.
    So variables that are drawn one by one do not make up a combination that the data rules out.
    """
    found = list[tuple[list[int], Array]]()
    for index, column in enumerate(seen.T):
        if len(np.unique(column[: 2 * _MOST_LEVELS])) > _MOST_LEVELS or not _are_few(codes := _codes(column)):
            continue
        columns, apart = [index], []
        for others, theirs in found:
            joint = _codes(codes * _MOST_LEVELS + theirs)
            if joint.max() + 1 < (codes.max() + 1) * (theirs.max() + 1) and _are_few(joint):
                columns, codes = others + columns, joint
            else:
                apart.append((others, theirs))
        found = [*apart, (columns, codes)]
    yield from found


def _are_few(codes: Array) -> bool:
    """A flag's four moves always are. A column that never moves, such as an episode's goal, is simply kept."""
    now, later = np.split(codes, 2)
    moves = len(np.unique(now * (codes.max() + 1) + later))
    return bool((now != later).any() and codes.max() < _MOST_LEVELS and moves <= max(len(now) / _ROWS_A_MOVE, 4))


def _codes(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1]


def _moves(now: Array, later: Array) -> Array:
    levels = int(max(now.max(), later.max())) + 1
    counts = np.bincount(now * levels + later, minlength=levels**2).reshape(levels, levels).astype(np.float32)
    counts[~counts.any(axis=1)] = counts.sum(axis=0)
    return counts
