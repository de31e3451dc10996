"""Steps of a policy, from the models' states and actions to the data's own columns and labels."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from offline_lowrank.algorithms.preprocessing import Preprocessed
from offline_lowrank.arrays import Array
from offline_lowrank.concentrability.collection import Remedy
from offline_lowrank.data.schema import Label
from offline_lowrank.data.transitions import column_names
from offline_lowrank.results.coverage import Collect, GroupExample, Step, StepExample, StepToLog
from offline_lowrank.results.tables import Table
from offline_lowrank.workflows.row_groups import RowGroups


class DataTerms:
    """Puts steps into the data's own columns and labels.

    Of a history, a step keeps the newest observation. In a table, it becomes the group of rows that it is in.
    """

    def __init__(self, states: Preprocessed) -> None:
        self._states, self._steps, self._schema = states, states.preprocessor, states.logged.origin.schema

    def table(self) -> Table | None:
        """The data's columns, if it is a table."""
        if self._schema is None:
            return None
        steps, labels = self._steps, {}
        if count := steps.choice_space.count:
            choices = steps.choice_space.at(np.arange(count))
            cells = self._schema.action_cells(steps.actions(choices), steps.action_space)
            for at, choice in enumerate(choices):
                labels[str(choice)] = ", ".join(f"{name} = {own[at]}" for name, own in cells.items())
        return Table(**self._schema.fields(), action_labels=labels)

    def examples(self, examples: Sequence[StepExample | GroupExample]) -> list[StepExample | GroupExample]:
        """The examples to show. In a table they become groups of rows, one for each group and action."""
        if self._groups is None:
            return list(examples)
        found: dict[object, StepExample | GroupExample] = {}
        for each in examples:
            if isinstance(each, StepExample):
                where, taking, rows = key = self._groups.example(*self._in_table(each))
                group = GroupExample(ratio=each.ratio, step=each.step, where=where, taking=taking, logged_rows=rows)
                found.setdefault(key, group)
        return list(found.values())

    def collect(self, remedy: Remedy) -> Collect:
        if groups := self._groups:
            steps, (observed, acted) = self._grouped(remedy.steps, groups), groups.column_names()
        else:
            steps, (observed, acted) = [self._as_logged(*each) for each in remedy.steps], self._column_names()
        return Collect(
            episodes=remedy.episodes,
            episode_length=remedy.length,
            rows=sum(step.rows for step in steps),
            steps=tuple(steps),
            observation_columns=observed,
            action_columns=acted,
        )

    @cached_property
    def _groups(self) -> RowGroups | None:
        return RowGroups(self._states.logged, self._schema) if self._schema else None

    def _grouped(self, steps: Sequence[tuple[int, Step]], groups: RowGroups) -> list[StepToLog]:
        """Steps in one group with one action are merged."""
        merged: dict[object, StepToLog] = {}
        for rows, step in steps:
            where, observation, action = key = groups.step(*self._in_table(step))
            first = merged.get(key) or StepToLog(
                rows=0, step=step.step, observation=observation, action=action, where=where
            )
            merged[key] = first.replace(rows=first.rows + rows)
        return sorted(merged.values(), key=lambda step: -step.rows)

    def _as_logged(self, rows: int, step: Step) -> StepToLog:
        observation, action = map(_cells, self._pair(step))
        return StepToLog(
            rows=rows, step=step.step, observation=observation, action=action, unusual_columns=step.unusual_columns
        )

    def _column_names(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """A learned encoder has no inverse, so its features stand for the observation."""
        data, embedding = self._states.logged, self._steps.embedding
        observed, acted = (
            column_names(data, part) if values.ndim > 1 else (names or [part])[:1]
            for part, values, names in (
                ("observation", data.observations, data.observation_names),
                ("action", data.actions, data.action_names),
            )
        )
        return tuple(embedding.column_names() if embedding else observed), tuple(acted)

    def _in_table(self, step: Step) -> tuple[Array | None, Array]:
        observation, action = self._pair(step)
        return None if self._steps.embedding else observation, action

    def _pair(self, step: Step) -> tuple[Array, Array]:
        steps, observations = self._steps, np.array([step.observation], self._states.data.observations.dtype)
        return steps.newest(observations)[0], steps.actions(np.array([step.action]))[0]


def _cells(values: Array) -> tuple[Label, ...]:
    """The values as cells, without the digits that float32 makes up."""
    return tuple(float(f"{cell:.7g}") if isinstance(cell, float) else cell for cell in values.ravel().tolist())
