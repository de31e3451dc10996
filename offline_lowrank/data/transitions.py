"""The container that every reader fills and every learner reads."""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Literal, cast, overload

import numpy as np
from numpy.typing import ArrayLike

from offline_lowrank.arrays import Array, blocks
from offline_lowrank.data.checks.arrays import checked_columns, checked_flags, checked_names, column_labels, one_a_step
from offline_lowrank.data.checks.precision import check_kept_apart
from offline_lowrank.data.masks import MASK, StateMasks, checked_mask, observed_mask
from offline_lowrank.data.normalisers import Normaliser, bounds_normaliser, standardiser
from offline_lowrank.data.origin import Origin
from offline_lowrank.data.sampling import Sampler
from offline_lowrank.errors import InputError
from offline_lowrank.registry import check_choice
from offline_lowrank.spaces.box import Box
from offline_lowrank.spaces.discrete import Discrete
from offline_lowrank.spaces.parsing import infer_space
from offline_lowrank.spaces.protocol import Space

COLUMNS = (
    "observations",
    "actions",
    "rewards",
    "next_observations",
    "terminals",
    "timeouts",
    "episode_ids",
    "next_known",
)
EXTRAS = ("action_log_probs", MASK, "costs")
"""The columns that a dataset may lack."""


class Transitions:
    """Logged steps, one a row, with each episode's rows together and in order.

    An episode ends at a terminal, at a timeout, or where `episode_ids` changes. Without `next_observations`,
    a row's successor is the next row of its episode. Where `next_known` is false, `next_observations` repeats
    the observation and no transition model is fitted to it. The arrays passed in are never changed.

    `action_mask` (rows, actions) says which discrete actions each row allowed. `costs` are what a budget caps.
    """

    observations: Array
    actions: Array
    rewards: Array
    next_observations: Array
    terminals: Array
    timeouts: Array
    episode_ids: Array
    next_known: Array
    action_log_probs: Array | None
    action_mask: Array | None
    costs: Array | None
    _state_masks: StateMasks | None = None

    def __init__(
        self,
        observations: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike,
        next_observations: ArrayLike | None = None,
        terminals: ArrayLike | None = None,
        timeouts: ArrayLike | None = None,
        episode_ids: ArrayLike | None = None,
        next_known: ArrayLike | None = None,
        *,
        action_log_probs: ArrayLike | None = None,
        action_mask: ArrayLike | None = None,
        costs: ArrayLike | None = None,
        observation_names: Sequence[str] | None = None,
        action_names: Sequence[str] | None = None,
        _spaces: Sequence[Space] = (),
    ) -> None:
        observation_names = column_labels(observations) if observation_names is None else observation_names
        action_names = column_labels(actions) if action_names is None else action_names
        if (labels := column_labels(observations)) and sorted(labels) == sorted(column_labels(next_observations) or ()):
            next_observations = cast(Any, next_observations)[labels]
        given = (observations, actions, rewards, next_observations, terminals, timeouts, episode_ids, next_known)
        extras = (action_log_probs, action_mask, costs)
        columns = checked_columns(dict(zip(COLUMNS + EXTRAS, given + extras, strict=True)))
        self.rewards = one_a_step(columns, "rewards").astype(np.float64, copy=False)
        self.terminals = checked_flags(columns, "terminals", default=False)
        self.timeouts = checked_flags(columns, "timeouts", default=False)
        self.action_log_probs = one_a_step(columns, "action_log_probs") if action_log_probs is not None else None
        self.costs = one_a_step(columns, "costs").astype(np.float64, copy=False) if costs is not None else None
        self.action_mask = columns.get(MASK)

        last = self.terminals | self.timeouts
        if episode_ids is not None:
            ids = one_a_step(columns, "episode_ids")
            changes = ids[1:] != ids[:-1]
            if changes.sum() + 1 != len(np.unique(ids[np.append(True, changes)])):
                raise InputError("The rows of an episode must be together: sort them by episode, then by step.")
            last[:-1] |= changes
        last[-1] = True
        self.episode_ids = np.cumsum(last)
        self.episode_ids -= last

        self.observations, self.actions = columns["observations"], columns["actions"]
        self.next_known = checked_flags(columns, "next_known", default=True)
        if next_observations is None:
            self.next_known = self.next_known & ~last
            self.next_observations = np.roll(self.observations, -1, axis=0)
        else:
            self.next_observations = columns["next_observations"]
            if self.next_observations.shape != self.observations.shape:
                raise InputError(
                    f"next_observations has shape {self.next_observations.shape} "
                    f"but observations has {self.observations.shape}."
                )
        unknown = np.flatnonzero(~self.next_known)
        if not np.array_equal(self.next_observations[unknown], self.observations[unknown]):
            if next_observations is not None:
                self.next_observations = self.next_observations.astype(
                    np.result_type(self.next_observations, self.observations)
                )
            self.next_observations[unknown] = self.observations[unknown]

        self.origin = Origin()
        self.spaces_declared = bool(_spaces)
        self.observation_names = checked_names(observation_names, self.observations, "observation_names")
        self.action_names = checked_names(action_names, self.actions, "action_names")
        self._set_spaces(*_spaces or (infer_space(self.observations, self.next_observations), self._inferred_actions()))

    def __len__(self) -> int:
        return len(self.rewards)

    @overload
    def __getitem__(self, rows: int) -> dict[str, Any]: ...

    @overload
    def __getitem__(self, rows: slice | Sequence[int] | Array) -> "Transitions": ...

    def __getitem__(self, rows: Any) -> Any:
        """One row as a dict, which a `DataLoader` collates, or the rows of a slice, a list or a mask as a dataset.

        That is a copy, in which an episode also ends where the rows skip.
        """
        if isinstance(rows, Integral):
            return {name: column[int(rows)].copy() for name, column in self._columns().items()}
        if isinstance(rows, str | tuple) or (chosen := np.arange(len(self))[rows]).ndim != 1:
            raise InputError(f"Index the rows by a number, a slice, a list or a mask, not {rows!r}.")
        if not len(chosen):
            raise InputError("That selects no rows, and a dataset cannot be empty.")
        part = copy.copy(self)
        vars(part).update({name: column[chosen] for name, column in self._columns().items()})
        part.episode_ids = np.cumsum(np.append(False, (np.diff(chosen) != 1) | (np.diff(part.episode_ids) != 0)))
        part.origin = replace(self.origin, name=f"part of {self.origin.name.removeprefix('part of ')}", findings=())
        return part

    def __repr__(self) -> str:
        return f"Transitions({self.origin.name!r}, {len(self)} steps, {self.episodes} episodes)"

    @property
    def episodes(self) -> int:
        return int(self.episode_ids[-1]) + 1

    def episode_starts(self) -> Array:
        """The first row of each episode."""
        return np.searchsorted(self.episode_ids, np.arange(self.episodes))

    def episode_lengths(self) -> Array:
        return np.bincount(self.episode_ids)

    def steps(self) -> Array:
        """Each row's position in its episode, from 0."""
        return np.arange(len(self)) - self.episode_starts()[self.episode_ids]

    def returns(self, gamma: float = 1.0, step_limit: int | None = None) -> Array:
        """Each episode's Σ γᵗ rₜ over its first `step_limit` steps."""
        steps = self.steps()
        counted = steps < (step_limit or len(self))
        return np.bincount(self.episode_ids, weights=self.rewards * gamma**steps * counted)

    def episode(self, index: int) -> "Transitions":
        return self[self.episode_ids == range(self.episodes)[index]]

    def split(self, share: float = 0.1, seed: int = 0) -> tuple["Transitions", "Transitions"]:
        """The other episodes, and a random `share` of them. Each part has at least one."""
        if not (isinstance(share, Real) and 0 < share < 1):
            raise InputError(f"share must be a number between 0 and 1, not {share!r}.")
        if self.episodes < 2:
            raise InputError("One episode cannot be split by episode. Slice its rows instead.")
        count = min(max(round(share * self.episodes), 1), self.episodes - 1)
        held_out = (np.random.default_rng(seed).permutation(self.episodes) < count)[self.episode_ids]
        return self[~held_out], self[held_out]

    def sampler(self, seed: int = 0, *, gamma: float = 0.99, device: Any = None) -> Sampler:
        """Random batches and windows, as NumPy arrays or, with a `device` such as "cpu", torch tensors there."""
        return Sampler(self, seed, gamma, device)

    def action_bounds(self) -> tuple[Array, Array]:
        """Each column's lowest and highest value: those that are declared, or else those that were logged."""
        if not isinstance(space := self.action_space, Box):
            raise InputError(f"Only continuous actions have bounds, and these are {space}.")
        bounds = space.codec(self.actions).tensors()
        return bounds["low"], bounds["high"]

    def normaliser(self, of: Literal["observations", "actions", "rewards"] = "observations") -> Normaliser:
        """A map of observations or rewards to mean 0 and deviation 1, or of actions from their bounds to -1 and 1."""
        check_choice("What is normalised", of, ("observations", "actions", "rewards"))
        if of == "actions":
            return bounds_normaliser(*self.action_bounds())
        if of == "observations" and self.observation_space.count:
            raise InputError(f"The observations are {self.observation_space}, which are labels and have no scale.")
        return standardiser(getattr(self, of))

    def _columns(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in COLUMNS} | extra_columns(self)

    def _inferred_actions(self) -> Space:
        """A mask also has flags for the last actions, which may never have been taken."""
        space, mask = infer_space(self.actions), self.action_mask
        return Discrete(mask[0].size) if mask is not None and 0 < space.count < mask[0].size else space

    def _set_spaces(self, observation_space: Space, action_space: Space) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        if any(observation_space.real_parts(self.observations, "")):
            check_kept_apart((self.observations, self.next_observations), "observations", self.observation_names)
        if any(action_space.real_parts(self.actions, "")):
            check_kept_apart((self.actions,), "actions", self.action_names)
        spaces = {"observations": observation_space, "next_observations": observation_space, "actions": action_space}
        for name, space in spaces.items():
            try:
                setattr(self, name, space.flatten(getattr(self, name)))
            except InputError as error:
                raise InputError(f"{name}: {error}.") from None
        if self.action_mask is None and action_space.count:
            self.action_mask = observed_mask(observation_space, self.observations)
        if self.action_mask is not None:
            if not action_space.count:
                raise InputError(
                    f"An {MASK} is for one discrete action, and the actions are {action_space}. "
                    "Store them as integers, or leave the mask out with --column ignore=NAME."
                )
            self.action_mask = checked_mask(self.action_mask, len(self), action_space.count)


def extra_columns(data: Transitions) -> dict[str, Array]:
    """The optional columns that the data has."""
    return {name: values for name in EXTRAS if (values := getattr(data, name)) is not None}


def with_rewards(data: Transitions, rewards: Array) -> Transitions:
    """The same rows with other rewards, and no costs."""
    changed = copy.copy(data)
    changed.rewards, changed.costs = rewards, None
    return changed


def with_spaces(data: Transitions, observation_space: Space, action_space: Space) -> Transitions:
    """The same rows under declared spaces."""
    declared = copy.copy(data)
    declared._set_spaces(observation_space, action_space)
    declared.spaces_declared = True
    return declared


def some_rows(data: Transitions, rows: Array) -> Transitions:
    """These rows, in this order. An episode also ends where they skip."""
    columns: dict[str, Any] = {name: values[rows] for name, values in data._columns().items()}
    columns["episode_ids"] = np.cumsum(
        (np.diff(rows, prepend=0) != 1) | (np.diff(columns["episode_ids"], prepend=0) != 0)
    )
    part = Transitions(**columns, _spaces=(data.observation_space, data.action_space))
    part._state_masks = data._state_masks
    return part


def joined(parts: Sequence[Transitions]) -> Transitions:
    """The datasets one after another, under the first's spaces."""
    names = [*COLUMNS, *(name for name in (MASK, "costs") if all(getattr(part, name) is not None for part in parts))]
    columns: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    offsets = np.cumsum([0, *(part.episodes for part in parts[:-1])])
    columns["episode_ids"] += np.repeat(offsets, [len(part) for part in parts])
    return Transitions(**columns, _spaces=(parts[0].observation_space, parts[0].action_space))


def column_names(data: Transitions, role: str) -> list[str]:
    """The names of the "observation" or "action" vector's columns: the data's own, or their places in its space."""
    names, space = getattr(data, f"{role}_names"), getattr(data, f"{role}_space")
    return space.column_names(names[0] if names else role) if space.count or not names else list(names)


def constant_columns(data: Transitions) -> Array:
    """A mask over the columns of vector observations."""
    first, same = data.observations[0], np.ones(data.observations.shape[1], bool)
    for rows in (slice(1024), slice(None)):  # a first look spares most columns the whole pass
        columns = np.flatnonzero(same)
        for block in blocks(len(data.observations[rows])):
            same[columns] &= (data.observations[block, columns] == first[columns]).all(axis=0)
    return same


def fingerprint(data: Transitions) -> str:
    """SHA-256 of the rows, whatever file held them."""
    digest = hashlib.sha256()
    for name in COLUMNS if data.action_mask is None else (*COLUMNS, MASK):
        digest.update(np.ascontiguousarray(getattr(data, name)).data)
    return digest.hexdigest()
