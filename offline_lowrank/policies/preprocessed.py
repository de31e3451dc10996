"""A learned policy over states, behind the preprocessor that makes them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.masks import MASK, needed_mask, observed_mask
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.policies.inputs import flat_observations
from offline_lowrank.policies.learned import LearnedPolicy, NetworkPolicy, TablePolicy
from offline_lowrank.policies.onnx_import import MEMORY, NEXT_MEMORY
from offline_lowrank.policies.preprocessing import Preprocessor, saved_preprocessor
from offline_lowrank.policies.protocol import MaskedPolicy, Policy
from offline_lowrank.policies.relu import ReluPolicy
from offline_lowrank.policies.route_following import FollowingPolicy
from offline_lowrank.policies.rules import BarredPolicy, RulesPolicy
from offline_lowrank.policies.tabu import LENGTH, onnx_tabu_choices, tabu_choices
from offline_lowrank.spaces.discrete import Discrete
from offline_lowrank.spaces.factored import within
from offline_lowrank.spaces.protocol import ONNX_FLOAT, OnnxGraph, Space
from offline_lowrank.spaces.stacked import stacked

KINDS: dict[str, type[LearnedPolicy]] = {
    each.kind: each for each in (TablePolicy, NetworkPolicy, FollowingPolicy, ReluPolicy, RulesPolicy, BarredPolicy)
}
"""Those that are saved as their tensors alone."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PreprocessedPolicy(LearnedPolicy, MaskedPolicy):
    """An `inner` policy on states, which takes raw observations through its `preprocessor`.

    With a history or a tabu list, it remembers what it was given, and assumes that its own actions were taken.

    A batch with another number of rows than the last starts new episodes, as `reset` does.
    With masks, it takes the allowed action that has the highest score.
    """

    kind = "preprocessed"
    format_version = 2
    preprocessor: Preprocessor
    inner: LearnedPolicy
    _past: list[Any] = field(default_factory=list, init=False)  # vectors with choices, newest first, or the tabu list

    @property
    def has_memory(self) -> bool:  # type: ignore[override]
        return self.preprocessor.history > 1 or self.preprocessor.tabu

    @property
    def takes_mask(self) -> bool:
        return self.preprocessor.mask_code is not None

    @property
    def stored_version(self) -> int:
        return 3 if self.takes_mask else max(super().stored_version, self.inner.format_version)

    @property
    def memory_width(self) -> int:
        """A graph's memory is a 1 once the episode has begun, and then each earlier observation with its action."""
        steps = self.preprocessor
        if steps.tabu:
            return 2 * LENGTH * steps.choice_space.width
        return self.has_memory * (1 + (steps.history - 1) * (steps.step_space.width + steps.choice_space.width))

    def reset(self) -> None:
        self._past.clear()

    def __call__(self, observations: Any, action_mask: Any = None) -> Any:
        if action_mask is not None and not self.takes_mask:
            raise InputError(f"The policy was learned without an {MASK}, and takes none.")
        choices, self._past[:] = self._chosen(observations, self._mask if action_mask is None else action_mask)
        actions = self.preprocessor.actions(choices)
        return self.action_space.unflatten(actions) if self.action_space.has_parts else actions

    def probabilities(self, observations: Any) -> Array | None:
        """The probabilities for the next step, which it does not take."""
        space = self.action_space
        return space.vectors(self._chosen(observations, self._mask)[0]).astype(float) if space.count else None

    def adapted(self, data: Transitions) -> Policy:
        if self.action_space.has_parts and str(self.action_space) != str(data.action_space):
            raise InputError(f"it maps {self.observation_space} to {self.action_space}")
        return super().adapted(data)

    def fields(self) -> dict[str, Any]:
        fields = {"inner_kind": self.inner.kind} | self.preprocessor.fields()
        return fields | ({"tabu": True} if self.preprocessor.tabu else {})

    def onnx(self, graph: OnnxGraph, observations: str) -> str:
        steps = self.preprocessor
        states = observations
        if steps.changes_observations:
            states = self.observation_space.onnx_vectors(graph, observations)
            states = steps.embedding.onnx(graph, states) if steps.embedding else states
        if steps.mask_code is not None and steps.mask_code.size:
            codes = graph("MatMul", graph("Cast", MASK, to=ONNX_FLOAT), steps.mask_code)
            states = graph("Concat", states, codes, axis=1)
        if steps.tabu:
            inner, space = self.inner, steps.choice_space
            assert isinstance(inner, NetworkPolicy) and isinstance(space, Discrete)
            choices = space.onnx_at(graph, onnx_tabu_choices(graph, inner.onnx_outputs(graph, states), space.width))
        else:
            choices = (self._onnx_remembering if self.has_memory else self._onnx_choices)(graph, states)
        return choices if steps.combinations is None else graph("Gather", steps.combinations, choices)

    def choices(self, states: Array, mask: Array | None) -> Array:
        """The inner policy's, for the models' states and their masks."""
        if mask is None:
            return self.inner(states)
        return self.action_space.at(np.where(mask, self.inner.scores(states), -np.inf).argmax(axis=1))

    def _onnx_choices(self, graph: OnnxGraph, states: str) -> str:
        if not self.takes_mask:
            return self.inner.onnx(graph, states)
        scores = graph("Where", MASK, self.inner.onnx_scores(graph, states), np.array(-np.inf, np.float32))
        return self.action_space.codec().onnx(graph, scores)

    def _chosen(self, observations: Any, given: Any) -> tuple[Array, list[Any]]:
        """The choices, and what it would then remember."""
        steps, mask = self.preprocessor, None
        space = self.observation_space.compact if steps.embedding else self.observation_space
        flat = flat_observations(observations, space, self.observation_names)
        if self.takes_mask:
            mask = needed_mask(
                observed_mask(space, flat) if given is None else given, len(flat), self.action_space.count
            )
        now = steps.coded(steps.embedded(flat), mask)
        if not self.has_memory:
            return self.choices(now, mask), []
        if steps.tabu:
            assert isinstance(self.inner, NetworkPolicy)
            goes_on = self._past and len(self._past[0]) == len(flat)
            memory = self._past[0] if goes_on else np.zeros((len(flat), self.memory_width), np.float32)
            indices, memory = tabu_choices(self.inner.outputs(now), memory)
            return steps.choice_space.at(indices), [memory]
        now, past = steps.step_space.vectors(now).copy(), self._past
        if not past or len(past[0][0]) != len(now):
            past = [(now, np.zeros((len(now), steps.choice_space.width), np.float32))] * (steps.history - 1)
        earlier, taken = zip(*past, strict=True)
        choices = self.choices(stacked([now, *earlier], taken), mask)
        return choices, [(now, steps.choice_space.vectors(choices).copy()), *past[:-1]]

    def _onnx_remembering(self, graph: OnnxGraph, now: str) -> str:
        steps = self.preprocessor
        sizes = np.array([1, *[steps.step_space.width, steps.choice_space.width] * (steps.history - 1)])
        ends = np.cumsum(sizes)[:, None]
        begun, *past = (
            graph("Slice", MEMORY, end - size, end, np.array([1])) for end, size in zip(ends, sizes, strict=True)
        )
        past[::2] = [graph("Where", graph("Greater", begun, np.zeros((), np.float32)), each, now) for each in past[::2]]
        changes = [graph("Sub", newer, older) for newer, older in pairwise([now, *past[::2]])]
        choices = self._onnx_choices(graph, graph("Concat", now, *changes, *past[1::2], axis=1))
        ones, taken = graph("Max", begun, np.ones((), np.float32)), steps.choice_space.onnx_vectors(graph, choices)
        graph.name(graph("Concat", ones, now, taken, *past[:-2], axis=1), NEXT_MEMORY)
        return choices


def preprocessed(inner: LearnedPolicy, preprocessor: Preprocessor) -> LearnedPolicy:
    """A policy that was learned from preprocessed data, as one for the task's own spaces."""
    spaces = preprocessor.observation_space.whole, preprocessor.action_space
    if not (preprocessor.changes_anything or spaces[1].has_parts or preprocessor.mask_code is not None):
        return inner
    if not isinstance(inner, NetworkPolicy) or "actions" in inner.tensors:  # it has no scores for the other actions
        preprocessor = replace(preprocessor, tabu=False)
    tensors = {f"inner.{name}": values for name, values in inner.tensors.items()} | preprocessor.tensors()
    return PreprocessedPolicy(*spaces, tensors, preprocessor=preprocessor, inner=inner)


def saved_preprocessed(
    spaces: tuple[Space, Space], tensors: Mapping[str, Array], names: tuple[str, ...] | None, fields: Mapping[str, Any]
) -> LearnedPolicy:
    steps = saved_preprocessor(spaces, tensors, fields)
    inner = KINDS[fields["inner_kind"]](steps.state_space, steps.choice_space, within(tensors, "inner."))
    return replace(preprocessed(inner, steps), observation_names=names)
