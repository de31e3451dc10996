"""Datasets that are already in memory. Other libraries' objects are known by their attributes, without importing."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from offline_lowrank.data.catalogue import entries
from offline_lowrank.data.flat import read_mapping
from offline_lowrank.data.minari.reader import read_minari
from offline_lowrank.data.origin import Origin, References
from offline_lowrank.data.roles import Roles
from offline_lowrank.data.transitions import Transitions, some_rows
from offline_lowrank.errors import InputError


def read_object(source: Any, roles: Roles | None) -> Transitions:
    if isinstance(source, Mapping):
        return read_mapping(source, Origin(), roles)
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        from offline_lowrank.data.tables import read_table

        return read_table(source, Origin("DataFrame", "table"), roles)
    if hasattr(source, "iterate_episodes") and hasattr(source, "spec"):
        return _minari_object(source)
    if hasattr(source, "get_dataset"):
        return read_mapping(source.get_dataset(), _d4rl_origin(source))
    raise InputError(
        "A dataset is a path, an id, a dict of arrays, a DataFrame, a Minari dataset or a d4rl environment, "
        f"not a {type(source).__name__}."
    )


def _minari_object(dataset: Any) -> Transitions:
    """From its files, which are read faster and whole. A filtered or split dataset keeps its own episodes."""
    data = read_minari(Path(dataset.spec.data_path))
    episodes = np.asarray(dataset.episode_indices)
    if np.array_equal(episodes, np.arange(data.episodes)):
        return data
    starts, lengths = data.episode_starts()[episodes], data.episode_lengths()[episodes]
    rows = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
    chosen = some_rows(data, rows)
    chosen.origin = replace(data.origin, findings=tuple(found for found in data.origin.findings if not found.rows))
    return chosen


def _d4rl_origin(env: Any) -> Origin:
    name = str(getattr(getattr(env, "spec", None), "id", "d4rl environment"))
    if name in entries():
        return entries()[name].origin()
    random, expert = getattr(env, "ref_min_score", None), getattr(env, "ref_max_score", None)
    if random is None or expert is None or not random < expert:
        return Origin(name, "d4rl")
    return Origin(name, "d4rl", references=References(float(random), float(expert), "the d4rl environment"))
