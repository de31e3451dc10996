"""Other tools' ways to lay out arrays, each turned into one row a step with episodes back to back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.sources.names import ENDINGS
from offline_lowrank.errors import InputError

KEYS = ("indices", "masks", "valids", "pos", "full")
"""The keys that describe a layout, and have no role."""


def one_row_a_step(values: dict[str, Any], arrays: Mapping[str, Any]) -> dict[str, Any]:
    """The arrays by role, with one row a step. `arrays` are the source's others that describe its layout."""
    try:
        rewards = np.asarray(values["reward"])
        observations = len(values["observation"])
    except (TypeError, ValueError):
        return values  # which `Transitions` refuses, with the cause
    if rewards.ndim == 0 or rewards.dtype.kind not in "biuf":
        return values
    if "masks" in arrays and np.shape(arrays["masks"]) == rewards.shape and np.isin(arrays["masks"], (0, 1)).all():
        values = _with_masks(values, arrays)
    elif "pos" in arrays and "full" in arrays:
        values = _filled_part(values, int(np.ravel(arrays["pos"])[0]), bool(np.ravel(arrays["full"])[0]))
    if rewards.ndim > 1 and rewards.shape[1] > 1 and np.shape(values["observation"])[1:2] == rewards.shape[1:2]:
        return _streams(values)
    return _final_observations(values, arrays) if observations > len(rewards) else values


def _with_masks(values: dict[str, Any], arrays: Mapping[str, Any]) -> dict[str, Any]:
    """OGBench: `terminals` ends a trajectory, `masks` is 0 where the task is done, and `valids` is 0 on the row that
    only holds a trajectory's final observation.
    """
    success = np.asarray(arrays["masks"]) == 0
    ends = np.any([np.asarray(values[role]) != 0 for role in ("terminal", "done", "timeout") if role in values], axis=0)
    if np.shape(ends) not in ((), success.shape):
        return values
    values = {role: each for role, each in values.items() if role != "done"}
    values |= {"terminal": success, "timeout": ends & ~success, "trajectory_end": ends | np.zeros_like(success)}
    if "valids" in arrays and "next_observation" not in values and np.shape(arrays["valids"]) == success.shape:
        values["next_observation"] = np.roll(values["observation"], -1, axis=0)
        values = {role: np.asarray(each)[np.ravel(arrays["valids"]) != 0] for role, each in values.items()}
    return values


def _filled_part(values: dict[str, Any], position: int, full: bool) -> dict[str, Any]:
    """A ring buffer, oldest row first."""
    return {role: np.roll(each, -position, axis=0) if full else each[:position] for role, each in values.items()}


def _streams(values: dict[str, Any]) -> dict[str, Any]:
    """Arrays shaped (time, env, …) or, where observations change far less along the second axis, (env, time, …)."""
    values = {role: np.asarray(each) for role, each in values.items()}
    shape, observations = values["reward"].shape[:2], values["observation"]
    if len(observations) == shape[0] + 1 and "next_observation" not in values:
        values["observation"], values["next_observation"] = observations[:-1], observations[1:]
    if wrong := [role for role, each in values.items() if each.shape[:2] != shape or each.dtype.kind not in "biuf"]:
        raise InputError(
            f"The rewards have shape {shape}, as for (time, env), but the {wrong[0]}s are not numbers that begin with "
            f"that shape: they have {values[wrong[0]].shape}."
        )
    sample = values["observation"][:200, :200].astype(np.float32)
    if shape[0] > 1 and np.abs(np.diff(sample, axis=1)).mean() < 0.5 * np.abs(np.diff(sample, axis=0)).mean():
        values = {role: each.swapaxes(0, 1) for role, each in values.items()}
    written = np.any([each.reshape(len(each), -1).any(axis=1) for each in values.values()], axis=0)
    steps, envs = len(np.trim_zeros(written, "b")), values["reward"].shape[1]  # a buffer starts as zeros
    values = {role: each[:steps].swapaxes(0, 1).reshape(steps * envs, *each.shape[2:]) for role, each in values.items()}
    firsts = np.arange(steps * envs) % max(steps, 1) == 0
    if "episode" in values:
        firsts[1:] |= np.diff(np.ravel(values["episode"])) != 0
    return values | {"episode": np.cumsum(firsts)}


def _final_observations(values: dict[str, Any], arrays: Mapping[str, Any]) -> dict[str, Any]:
    """The steps of a log whose episodes also hold their final observation.

    Each episode has one more observation than steps. A flag may then be given once an episode.
    """
    count, observations = len(values["reward"]), np.asarray(values["observation"])
    last = _last_rows(values, arrays, count)
    if len(observations) != count + last.sum() or "next_observation" in values:
        return values
    episodes = np.cumsum(last) - last
    rows, values = np.arange(count) + episodes, dict(values)
    if np.shape(values.get("allowed", ()))[:1] == observations.shape[:1]:
        values["allowed"] = np.asarray(values["allowed"])[rows]
    for role in ENDINGS:
        if role in values and np.size(values[role]) == last.sum() != count:
            values[role] = last & (np.ravel(values[role])[episodes] != 0)
    if "terminal" in values and not values.keys() & {"timeout", "done"} and np.size(values["terminal"]) == count:
        values["timeout"] = last & (np.ravel(values["terminal"]) == 0)
    return values | {"observation": observations[rows], "next_observation": observations[rows + 1], "episode": episodes}


def _last_rows(values: dict[str, Any], arrays: Mapping[str, Any], count: int) -> Array:
    last = np.arange(count) == count - 1
    if "indices" in arrays and (splits := np.ravel(arrays["indices"])).dtype.kind in "iu":
        return last | np.isin(np.arange(1, count + 1), splits)
    for role in (*ENDINGS, "episode"):
        if role in values and len(given := np.ravel(values[role])) == count:
            if role == "episode":
                last[:-1] |= given[1:] != given[:-1]
            else:
                last |= np.roll(given != 0, -1 if role == "episode_start" else 0)
    return last
