"""From a task's own observations and actions to the states and actions that the models work on."""

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from offline_lowrank.arrays import Array, blocks
from offline_lowrank.data.checks.continuity import chained
from offline_lowrank.data.history import states_at
from offline_lowrank.data.transitions import Transitions, column_names
from offline_lowrank.policies.embedding import Embedding
from offline_lowrank.spaces.box import Box
from offline_lowrank.spaces.discrete import Discrete
from offline_lowrank.spaces.protocol import Space
from offline_lowrank.spaces.stacked import Stacked, stacked_space


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """Three steps, each of which may be left out.

    An `embedding` makes vectors of images, grids and text. A `history` above 1 stacks that many observations.
    `combinations` lists every action of a few discrete choices, which the models know by its place in the list.
    With `tabu`, a policy avoids what it has already done at the same observation.
    """

    observation_space: Space
    action_space: Space
    embedding: Embedding | None = None
    history: int = 1
    combinations: Array | None = None
    tabu: bool = False

    @property
    def changes_observations(self) -> bool:
        return self.embedding is not None or self.history > 1

    @property
    def changes_anything(self) -> bool:
        return self.changes_observations or self.combinations is not None

    @cached_property
    def step_space(self) -> Space:
        """Of one observation, as it is stacked."""
        return Box((len(self.embedding.column_names()),)) if self.embedding else self.observation_space

    @cached_property
    def state_space(self) -> Space:
        return self.stack if self.history > 1 else self.step_space

    @cached_property
    def stack(self) -> Stacked:
        return stacked_space(self.step_space.width, self.choice_space.width, self.history)

    @cached_property
    def choice_space(self) -> Space:
        """Of the actions, as the models know them."""
        return self.action_space if self.combinations is None else Discrete(len(self.combinations))

    def embedded(self, observations: Array) -> Array:
        """A flat batch of `step_space`."""
        return self.embedding(observations) if self.embedding else observations

    def choices(self, actions: Array) -> Array:
        """A flat batch of `choice_space`."""
        if (listed := self.combinations) is None:
            return actions
        closeness = (2 * actions[rows] @ listed.T - np.square(listed).sum(axis=1) for rows in blocks(len(actions)))
        return np.concatenate([part.argmax(axis=1) for part in closeness])

    def actions(self, choices: Array) -> Array:
        return choices if self.combinations is None else self.combinations[choices]

    def __call__(self, data: Transitions) -> Transitions:
        return self.with_history(self.with_choices(self.with_embedding(data)))

    def with_embedding(self, data: Transitions) -> Transitions:
        if not self.embedding:
            return data
        observations = self.embedded(data.observations)
        successors, apart = np.roll(observations, -1, axis=0), ~chained(data.next_observations, data.observations)
        for rows in (np.flatnonzero(apart)[block] for block in blocks(apart.sum(), 1024)):
            successors[rows] = self.embedded(data.next_observations[rows])
        return _with_observations(data, self.step_space, observations, successors, self.embedding.column_names())

    def with_choices(self, data: Transitions) -> Transitions:
        if self.combinations is not None:
            data = copy.copy(data)
            data.actions, data.action_space, data.action_names = self.choices(data.actions), self.choice_space, None
        return data

    def with_history(self, data: Transitions) -> Transitions:
        """Of data that has been through the other two steps."""
        if self.history == 1:
            return data
        parts = (states_at(data, np.arange(rows.start, rows.stop), self.history) for rows in blocks(len(data), 2**17))
        states, successors = map(np.concatenate, zip(*parts, strict=True))
        names = self.stack.names(column_names(data, "observation"), column_names(data, "action"))
        return _with_observations(data, self.state_space, states, successors, names)


def _with_observations(
    data: Transitions, space: Space, observations: Array, successors: Array, names: list[str]
) -> Transitions:
    changed = copy.copy(data)
    changed.observation_space, changed.observation_names = space, tuple(names)
    changed.observations, changed.next_observations = observations, successors
    return changed
