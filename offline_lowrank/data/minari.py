"""Minari's HDF5 layout, from version 0.5 on: `data/metadata.json` beside one group an episode."""

import json
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.hdf5 import member, open_hdf5, read_array
from offline_lowrank.data.origin import EnvSpec, Origin, References
from offline_lowrank.data.spaces import Composite, Space, parse_space
from offline_lowrank.data.transitions import Transitions, with_spaces
from offline_lowrank.errors import InputError
from offline_lowrank.files import read_json

_PASSIVE_WRAPPERS = {"TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "RecordVideo"}


def read_minari(folder: Path) -> Transitions:
    """The dataset whose `data` folder this is."""
    path = folder / "metadata.json"
    if not path.exists():
        raise InputError(f"{folder} has no metadata.json. Datasets from Minari 0.4 or earlier are not supported.")
    metadata = read_json(path)
    if (stored_as := metadata.get("data_format", "hdf5")) != "hdf5":
        raise InputError(f"{folder} is stored as {stored_as}; of Minari's formats only hdf5 is supported.")
    try:
        spaces = [parse_space(json.loads(metadata[key])) for key in ("observation_space", "action_space")]
        origin = _origin(metadata, folder)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} has a missing or malformed field: {error}.") from error

    with open_hdf5(folder / "main_data.hdf5") as file:
        numbers = sorted(int(name[8:]) for name in file if re.fullmatch(r"episode_\d+", name))
        episodes = [_read_episode(member(file, f"episode_{number}"), *spaces) for number in numbers]
    if not episodes:
        raise InputError(f"The dataset in {folder} is empty.")
    ids = np.repeat(np.arange(len(episodes)), [len(episode[2]) for episode in episodes])
    observations, actions, rewards, successors, terminals, timeouts = map(np.concatenate, zip(*episodes, strict=True))
    data = with_spaces(Transitions(observations, actions, rewards, successors, terminals, timeouts, ids), *spaces)
    data.origin = origin
    return data


def _read_episode(group: Any, observation_space: Space, action_space: Space) -> tuple[Array, ...]:
    rewards, terminals, timeouts = (
        np.ravel(read_array(group, key)) for key in ("rewards", "terminations", "truncations")
    )
    try:
        observations = observation_space.flatten(_read_nested(group, "observations", observation_space))
        actions = action_space.flatten(_read_nested(group, "actions", action_space))
    except InputError as error:
        raise InputError(f"{group.name[1:]} does not match the declared spaces: {str(error).rstrip('.')}.") from None
    if {len(observations) - 1, len(actions), len(terminals), len(timeouts)} != {len(rewards)}:
        raise InputError(
            f"{group.name[1:]} has unequal lengths: {len(observations)} observations (one more than the steps is "
            f"right), {len(actions)} actions, {len(rewards)} rewards, {len(terminals)} and {len(timeouts)} flags."
        )
    # One group is one episode, even where the task kept going after a flag.
    last = np.arange(len(rewards)) == len(rewards) - 1
    return observations[:-1], actions, rewards, observations[1:], terminals * last, timeouts * last


def _read_nested(group: Any, key: str, space: Space) -> Any:
    if not isinstance(space, Composite) or not hasattr(node := member(group, key), "keys"):
        return read_array(group, key)
    names = space.keys or [f"_index_{index}" for index in range(len(space.parts))]
    parts = tuple(_read_nested(node, name, part) for name, part in zip(names, space.parts, strict=True))
    return dict(zip(names, parts, strict=True)) if space.keys else parts


def _origin(metadata: dict[str, Any], folder: Path) -> Origin:
    origin = Origin(str(metadata.get("dataset_id", folder.absolute().parent.name)), "minari")
    if text := metadata.get("eval_env_spec") or metadata.get("env_spec"):
        spec = json.loads(text)
        wrappers = {str(wrapper["name"]) for wrapper in spec.get("additional_wrappers") or []} - _PASSIVE_WRAPPERS
        if wrappers:
            why = f"The dataset's environment needs the wrappers {', '.join(sorted(wrappers))}, which are not loaded."
            origin = replace(origin, why_no_env=why)
        else:
            limit = int(spec.get("max_episode_steps") or 0)
            env = EnvSpec(str(spec["id"]), dict(spec.get("kwargs") or {}), limit if limit > 0 else None)
            origin = replace(origin, env=env)
    random, expert = metadata.get("ref_min_score"), metadata.get("ref_max_score")
    if random is None or expert is None:
        return origin
    if not 0 < expert - random < math.inf:
        return replace(origin, why_no_references="The dataset's expert reference is not above its random one.")
    limit_used = origin.env.step_limit if origin.env else None
    return replace(origin, references=References(float(random), float(expert), "the dataset's metadata", limit_used))
