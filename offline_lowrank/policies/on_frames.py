"""A rule that is written against a table's names."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from offline_lowrank.arrays import Array, draw
from offline_lowrank.data.schema import Column, Schema
from offline_lowrank.data.sources.tables import columns
from offline_lowrank.data.sources.tables.allowed import allowed_cells, in_order_of, mask_of
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.policies.learned import LearnedPolicy
from offline_lowrank.policies.protocol import MaskedPolicy, Policy


def on_frames(function: Callable[[pd.DataFrame], Any]) -> Policy:
    """Make a policy of a function of a DataFrame, which has the log's features under their own names and labels.

    It returns a label or a number for each row, or the log's action columns as a DataFrame or a dict. For one
    discrete action it may instead return probabilities, as a DataFrame or a dict with a column for each label.
    """
    if not callable(function):
        raise InputError(f"on_frames takes a function, not a {type(function).__name__}.")
    return FrameRule(function)


class FrameRule(Policy):
    """A function of a DataFrame as a policy. Until it is adapted to a dataset, it is the function itself."""

    def __init__(self, function: Callable[[pd.DataFrame], Any]) -> None:
        self._function = function

    def __call__(self, observations: Any) -> Any:
        return self._function(observations)

    def adapted(self, data: Transitions) -> Policy:
        return _Adapted(self._function, data)


class _Adapted(MaskedPolicy):
    def __init__(self, function: Callable[[pd.DataFrame], Any], data: Transitions) -> None:
        self._function, self._schema, self._rng = function, _schema_of(data), np.random.default_rng(0)
        self._observed, self._space = data.observation_space, data.action_space

    def __call__(self, observations: Any) -> Array:
        actions, chances = self._answer(observations)
        return actions if chances is None else self._space.at(draw(chances, self._rng))

    def probabilities(self, observations: Any) -> Array | None:
        return self._answer(observations)[1] if self._space.count else None

    def _answer(self, observations: Any) -> tuple[Array, Array | None]:

        frame = pd.DataFrame(self._schema.feature_cells(self._observed.flatten(observations))).infer_objects()
        if self._mask is not None and (allowed := self._schema.allowed):
            frame[allowed.name] = allowed_cells(allowed, self._mask)
        answer, names = self._function(frame), [column.name for column in self._schema.actions]
        if np.isscalar(answer) or isinstance(answer, dict):
            table = pd.DataFrame(answer if isinstance(answer, dict) else {names[0]: answer}, index=frame.index)
        elif isinstance(answer, pd.DataFrame | pd.Series):
            table = pd.DataFrame(answer.to_frame(names[0]) if isinstance(answer, pd.Series) else answer)
            table = table.sort_index() if table.index.sort_values().equals(frame.index) else table
        elif np.ndim(answer) == 1 or self._schema.actions[0].shape:
            table = pd.DataFrame({names[0]: list(answer)})
        else:
            table = pd.DataFrame(answer, columns=names if np.shape(answer)[1:] == (len(names),) else None)
        if set(names) <= set(table.columns):
            return self._space.flatten(_encoded(self._schema, table)), None
        if not self._space.count or isinstance(answer, np.ndarray | list):
            raise InputError(f"it must give the columns {', '.join(names)}, or probabilities under the actions' labels")
        places = self._space.index(self._space.flatten(_encoded(self._schema, pd.DataFrame({names[0]: table.columns}))))
        chances = table.to_numpy(float) @ np.eye(self._space.count)[places]
        if not ((chances >= 0).all() and np.allclose(chances.sum(axis=1), 1, atol=0.011)):
            raise InputError("its probabilities must be at least 0, and sum to 1 in each row")
        return np.zeros(0), chances / chances.sum(axis=1, keepdims=True)


def by_names(policy: Policy, data: Transitions) -> Policy:
    """A policy from another table, whose levels or indicators are not the data's, as one for this data."""
    if not isinstance(policy, LearnedPolicy) or policy.has_memory or (theirs := policy.schema) is None:
        raise InputError("it was learned from a table with other columns or labels")

    def rule(frame: pd.DataFrame) -> dict[str, Any]:

        batch = columns.feature_batch(_reads(theirs.features, frame), slice(None))
        ours, mask = _schema_of(data).allowed, None
        if theirs.allowed and ours:
            mask = in_order_of(theirs.allowed, ours, mask_of(ours, frame[ours.name]))
        actions = policy.within(mask)(batch)
        return theirs.action_cells(policy.action_space.flatten(actions), policy.action_space)

    return _Adapted(rule, data)


def under_schema(logs: Transitions, data: Transitions) -> Transitions:
    """A second table's rows with the levels and the indicators of the data's table."""

    theirs, ours = _schema_of(logs), _schema_of(data)

    def observations(flat: Array) -> Array:
        reads = _reads(ours.features, pd.DataFrame(theirs.feature_cells(flat)))
        return data.observation_space.flatten(columns.feature_batch(reads, slice(None)))

    changed, actions = copy.copy(logs), pd.DataFrame(theirs.action_cells(logs.actions, logs.action_space))
    changed.observations, changed.next_observations = map(observations, (logs.observations, logs.next_observations))
    changed.actions = data.action_space.flatten(_encoded(ours, actions))
    if logs.action_mask is not None and theirs.allowed and ours.allowed:
        changed.action_mask = in_order_of(ours.allowed, theirs.allowed, logs.action_mask)
    for name in ("observation_space", "action_space", "observation_names", "action_names"):
        setattr(changed, name, getattr(data, name))
    return changed


def _encoded(schema: Schema, table: pd.DataFrame) -> Array:

    return columns.action_batch(_reads(schema.actions, table))


def _reads(wanted: tuple[Column, ...], table: pd.DataFrame) -> list[columns.Read]:

    if missing := [column.name for column in wanted if column.name not in table]:
        raise InputError(f"it has no column {missing[0]}")
    reads = [columns.read_as(column, table[column.name]) for column in wanted]
    for read in reads:
        if (wrong := columns.unreadable_rows(read)).any():
            value = table[read.column.name].iloc[wrong.argmax()]
            raise InputError(f"its {read.column.name} is {str(value)[:40]!r}, which the data's never is")
    return reads


def _schema_of(data: Transitions) -> Schema:
    """The data's schema, which for data that is not a table is made from its columns' names."""
    if data.origin.schema:
        return data.origin.schema
    if not (data.observation_names and data.action_names):
        raise InputError("it takes named columns, and the data's have no names")
    features = tuple(Column(name) for name in data.observation_names)
    actions = tuple(Column(name, "whole" if data.action_space.count else "number") for name in data.action_names)
    return Schema(features, actions, {})
