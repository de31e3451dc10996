"""From a task's own observations and actions to the states and actions that the models work on."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from offline_lowrank.arrays import Array, blocks, standardisation
from offline_lowrank.data.allowed_actions import usable_mask
from offline_lowrank.data.checks.continuity import chained
from offline_lowrank.data.history import MAX_HISTORY, states_at
from offline_lowrank.data.masks import MASK, StateMasks, needed_mask
from offline_lowrank.data.transitions import Transitions, column_names
from offline_lowrank.errors import InputError
from offline_lowrank.policies.embedding import Embedding, saved_embedding
from offline_lowrank.spaces.box import Box
from offline_lowrank.spaces.discrete import Discrete
from offline_lowrank.spaces.factored import within
from offline_lowrank.spaces.protocol import Space
from offline_lowrank.spaces.stacked import Stacked, stacked_space


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """Four steps, each of which may be left out.

    An `embedding` makes vectors of images, grids and text. A `history` above 1 stacks that many observations.
    `combinations` lists every action of a few discrete choices, which the models know by its place in the list.
    `mask_code` maps a mask of the allowed actions to the columns that follow its observation, which may be none.
    With `tabu`, a policy avoids what it has already done at the same observation.
    """

    observation_space: Space
    action_space: Space
    embedding: Embedding | None = None
    history: int = 1
    combinations: Array | None = None
    tabu: bool = False
    mask_code: Array | None = None

    @property
    def changes_observations(self) -> bool:
        return self.step_space is not self.observation_space or self.history > 1

    @property
    def changes_anything(self) -> bool:
        return self.changes_observations or self.combinations is not None

    @cached_property
    def embedded_space(self) -> Space:
        return Box((len(self.embedding.column_names()),)) if self.embedding else self.observation_space

    @cached_property
    def step_space(self) -> Space:
        """The space of one observation with the code of its mask, as it is stacked."""
        code = self.mask_code
        return (
            Box((self.embedded_space.width + code.shape[1],)) if code is not None and code.size else self.embedded_space
        )

    @cached_property
    def state_space(self) -> Space:
        return self.stack if self.history > 1 else self.step_space

    @cached_property
    def stack(self) -> Stacked:
        return stacked_space(self.step_space.width, self.choice_space.width, self.history)

    @cached_property
    def choice_space(self) -> Space:
        """The space of the actions, as the models know them."""
        return self.action_space if self.combinations is None else Discrete(len(self.combinations))

    def fields(self) -> dict[str, Any]:
        """What a file says of it, beside its spaces and its tensors."""
        extractors = self.embedding and [extractor.kind for extractor in self.embedding.extractors]
        return {"history": self.history, "extractors": extractors}

    def tensors(self) -> dict[str, Array]:
        """What a file keeps of it."""
        own = {name: values for name in ("combinations", "mask_code") if (values := getattr(self, name)) is not None}
        return own | {
            f"embedding.{name}": values for name, values in (self.embedding.tensors() if self.embedding else {}).items()
        }

    def embedded(self, observations: Array) -> Array:
        """A flat batch of `embedded_space`."""
        return self.embedding(observations) if self.embedding else observations

    def coded(self, embedded: Array, mask: Array | None) -> Array:
        """A flat batch of `step_space`."""
        if self.mask_code is None or not self.mask_code.size:
            return embedded
        codes = needed_mask(mask, len(embedded), len(self.mask_code)) @ self.mask_code
        return np.hstack([self.embedded_space.vectors(embedded), codes], dtype=np.float32)

    def newest(self, states: Array) -> Array:
        """The newest observation in each state, as a flat batch of `embedded_space`."""
        space = self.embedded_space
        return space.from_vectors(states[:, : space.width]) if self.changes_observations else states

    def choices(self, actions: Array) -> Array:
        """A flat batch of `choice_space`."""
        if (listed := self.combinations) is None:
            return actions
        closeness = (2 * actions[rows] @ listed.T - np.square(listed).sum(axis=1) for rows in blocks(len(actions)))
        return np.concatenate([part.argmax(axis=1) for part in closeness])

    def actions(self, choices: Array) -> Array:
        return choices if self.combinations is None else self.combinations[choices]

    def __call__(self, data: Transitions) -> Transitions:
        return self.with_history(self.with_masks(self.with_choices(self.with_embedding(data))))

    def with_embedding(self, data: Transitions) -> Transitions:
        if not self.embedding:
            return data
        observations = self.embedded(data.observations)
        successors, apart = np.roll(observations, -1, axis=0), ~chained(data.next_observations, data.observations)
        for rows in (np.flatnonzero(apart)[block] for block in blocks(apart.sum(), 1024)):
            successors[rows] = self.embedded(data.next_observations[rows])
        return _with_observations(data, self.embedded_space, observations, successors, self.embedding.column_names())

    def with_choices(self, data: Transitions) -> Transitions:
        if self.combinations is not None:
            data = copy.copy(data)
            data.actions, data.action_space, data.action_names = self.choices(data.actions), self.choice_space, None
        return data

    def with_masks(self, data: Transitions) -> Transitions:
        """Embedded data with its masks' codes added. A successor that is no row has the mask of the nearest row."""
        if self.mask_code is None:
            return data
        if (masks := usable_mask(data)) is None:
            raise InputError(f"The data says which actions are allowed, and {data.origin.name} gives no {MASK}.")
        data, space = copy.copy(data), self.embedded_space
        if not self.mask_code.size and space.count:
            table = np.ones((space.count, masks.shape[1]), bool)
            table[space.index(data.observations)] = masks
            data._state_masks = StateMasks(table, space)
            return data
        codes, firsts = np.unique(masks @ self.mask_code, axis=0, return_index=True)
        data._state_masks = StateMasks(masks[firsts], space, codes)
        if not self.mask_code.size:
            return data
        following = np.arange(len(data)) + (data.next_known & (np.roll(data.steps(), -1) > 0))
        apart = data.next_known & ~data.terminals & ~chained(data.next_observations, data.observations)
        if apart.any():
            gain = standardisation(seen := space.vectors(data.observations))[1]
            following[apart] = KDTree(seen * gain).query(space.vectors(data.next_observations[apart]) * gain)[1]
        steps = self.coded(data.observations, masks), self.coded(data.next_observations, masks[following])
        names = [*column_names(data, "observation"), *_code_names(self.mask_code, data)]
        return _with_observations(data, self.step_space, *steps, names)

    def with_history(self, data: Transitions) -> Transitions:
        """The data with its observations stacked, once it has been through the other steps."""
        if self.history == 1:
            return data
        parts = (states_at(data, np.arange(rows.start, rows.stop), self.history) for rows in blocks(len(data), 2**17))
        states, successors = map(np.concatenate, zip(*parts, strict=True))
        names = self.stack.names(column_names(data, "observation"), column_names(data, "action"))
        return _with_observations(data, self.state_space, states, successors, names)


def saved_preprocessor(
    spaces: tuple[Space, Space], tensors: Mapping[str, Array], fields: Mapping[str, Any]
) -> Preprocessor:
    if not (isinstance(history := fields["history"], int) and 1 <= history <= MAX_HISTORY):
        raise ValueError(f"history {history!r}")
    kinds, tabu = fields["extractors"], fields.get("tabu") is True
    embedding = saved_embedding(spaces[0], kinds, within(tensors, "embedding.")) if kinds else None
    return Preprocessor(*spaces, embedding, history, tensors.get("combinations"), tabu, tensors.get("mask_code"))


def _code_names(code: Array, data: Transitions) -> list[str]:
    if not np.isin(code, (0, 1)).all():
        return [f"allowed actions[{index}]" for index in range(code.shape[1])]
    allowed = data.origin.schema and data.origin.schema.allowed
    labels = allowed.levels if allowed else [f"action {each}" for each in data.action_space.at(np.arange(len(code)))]
    return [f"{labels[index]} is allowed" for index in code.argmax(axis=0)]


def _with_observations(
    data: Transitions, space: Space, observations: Array, successors: Array, names: list[str]
) -> Transitions:
    changed = copy.copy(data)
    changed.observation_space, changed.observation_names = space, tuple(names)
    changed.observations, changed.next_observations = observations, successors
    return changed
