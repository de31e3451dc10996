"""The two kinds of policy that we learn, and mixtures of them. Both are deterministic and act with NumPy alone."""

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.schema import Schema
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.policies.inputs import as_array, by_name, flat_batch, flat_observations
from offline_lowrank.policies.protocol import FunctionPolicy, Policy
from offline_lowrank.policies.table_use import TableUse
from offline_lowrank.spaces.protocol import Codec, OnnxGraph, Space

if TYPE_CHECKING:
    import pandas as pd

    from offline_lowrank.nn.mlp import MLP
    from offline_lowrank.nn.scaling import Scaling


@dataclass(frozen=True, eq=False)
class LearnedPolicy(Policy):
    kind: ClassVar[str]
    format_version: ClassVar[int] = 1
    """The first that has this kind. A policy is saved in that one, so that earlier releases open what they can."""
    observation_space: Space
    action_space: Space
    tensors: dict[str, Array]
    observation_names: tuple[str, ...] | None = None
    table: TableUse | None = field(default=None, kw_only=True)

    def predict(self, frame: Any, *, explore: float | None = None, seed: int | None = None) -> "pd.DataFrame":
        from offline_lowrank.policies.prediction import predicted

        return predicted(self, frame, explore=explore, seed=seed)

    @property
    def schema(self) -> Schema | None:
        return self.table.schema if self.table else None

    @property
    def stored_version(self) -> int:
        return max(self.format_version, self.schema.format_version if self.schema else 1)

    @abstractmethod
    def onnx(self, graph: OnnxGraph, observations: str) -> str:
        """Add the policy to a graph, and give the name of its actions."""

    @property
    def memory_width(self) -> int:
        """The width of the memory that its graph takes and gives, if it has one."""
        return 0

    @property
    def takes_mask(self) -> bool:
        """Whether it was learned with masks, and so needs one to act."""
        return False

    def fields(self) -> dict[str, Any]:
        """This kind's own entries for `policy.json`."""
        return {}

    def scores(self, observations: Array) -> Array:
        """For a flat batch and finite actions: (rows, actions), in its order of preference where it has one."""
        return self.action_space.vectors(self(observations))

    def onnx_scores(self, graph: OnnxGraph, observations: str) -> str:
        return self.action_space.onnx_vectors(graph, self.onnx(graph, observations))

    def probabilities(self, observations: Any) -> Array | None:
        return self.action_space.vectors(self(observations)).astype(float) if self.action_space.count else None

    def adapted(self, data: Transitions) -> Policy:
        if bool(self.action_space.count) != bool(data.action_space.count):
            raise InputError(f"it maps {self.observation_space} to {self.action_space}")
        if self.action_space.count and self.action_space != data.action_space:
            if self.takes_mask:
                raise InputError(f"it takes masks of the {self.action_space}")
            return FunctionPolicy(self.__call__)  # the columns of its probabilities stand for other actions
        return self


class TablePolicy(LearnedPolicy):
    """An action for each finite state.

    `tensors`: sorted `states`, the `actions` taken in them, and a `default` action for any other state.
    """

    kind = "table"

    def __call__(self, observations: Any) -> Array:
        names = self.observation_names
        observations = flat_batch(by_name(observations, names), self.observation_space, names)
        states = self.tensors["states"]
        index = np.searchsorted(states, observations).clip(max=len(states) - 1)
        return np.where(states[index] == observations, self.tensors["actions"][index], self.tensors["default"])

    def onnx(self, graph: OnnxGraph, observations: str) -> str:
        matches = graph("Equal", graph("Unsqueeze", observations, np.array([1])), self.tensors["states"])
        offsets = graph("Where", matches, self.tensors["actions"] - self.tensors["default"], np.array(0))
        return graph("Add", graph("ReduceSum", offsets, np.array([1]), keepdims=0), self.tensors["default"])


class NetworkPolicy(LearnedPolicy):
    """A perceptron with hard-swish activations, between the observation encoder and the action codec.

    `tensors` holds theirs, and `weight.<i>` (in, out) and `bias.<i>` for each layer. With `actions`, the outputs are
    scores for latents, and that holds each one's action.
    """

    kind = "network"

    @property
    def layers(self) -> list[tuple[Array, Array]]:
        count = sum(name.startswith("weight.") for name in self.tensors)
        return [(self.tensors[f"weight.{index}"], self.tensors[f"bias.{index}"]) for index in range(count)]

    def __call__(self, observations: Any) -> Array:
        space, names, tensors = self.observation_space, self.observation_names, self.tensors
        if not space.nested:  # last columns that were always zero may be left out
            unused = (tensors["mean"] == 0) & (tensors["gain"] == 0)
            observations = space.padded(as_array(by_name(observations, names)), unused)
        scores = self.outputs(flat_observations(observations, space, names))
        return tensors["actions"][scores.argmax(axis=1)] if "actions" in tensors else self._codec.act(scores)

    def scores(self, observations: Array) -> Array:
        return super().scores(observations) if "actions" in self.tensors else self.outputs(observations)

    def onnx_scores(self, graph: OnnxGraph, observations: str) -> str:
        return (super().onnx_scores if "actions" in self.tensors else self.onnx_outputs)(graph, observations)

    def outputs(self, observations: Array) -> Array:
        """The network's outputs, for a flat batch."""
        values = self.inputs(observations)
        for index, (weight, bias) in enumerate(self.layers):
            if index:
                values = values * np.clip(values / 6 + 0.5, 0, 1)
            values = values @ weight + bias
        return values

    def inputs(self, observations: Array) -> Array:
        """The network's inputs, for a flat batch."""
        return self.observation_space.saved_encoder(self.tensors)(observations)

    def onnx_inputs(self, graph: OnnxGraph, observations: str) -> str:
        return self.observation_space.saved_encoder(self.tensors).onnx(graph, observations)

    @cached_property
    def _codec(self) -> Codec:
        return self.action_space.saved_codec(self.tensors)

    def onnx_outputs(self, graph: OnnxGraph, observations: str) -> str:
        values = self.onnx_inputs(graph, observations)
        for index, (weight, bias) in enumerate(self.layers):
            values = graph("Gemm", graph("HardSwish", values) if index else values, weight, bias)
        return values

    def onnx(self, graph: OnnxGraph, observations: str) -> str:
        values = self.onnx_outputs(graph, observations)
        if "actions" in self.tensors:
            return graph("Gather", self.tensors["actions"], graph("ArgMax", values, axis=1, keepdims=0))
        return self._codec.onnx(graph, values)


def actor_policy(actor: "MLP", scaling: "Scaling", data: Transitions) -> NetworkPolicy:
    """A trained actor as a policy over raw observations and actions."""
    layers = [(weight.cpu().numpy(), bias.cpu().numpy()) for weight, bias in actor.copy(scaling.action_width).weights()]
    layers[-1] = scaling.codec.saved_layer(*layers[-1])
    tensors = scaling.encoder.tensors() | scaling.codec.tensors()
    for index, (weight, bias) in enumerate(layers):
        tensors |= {f"weight.{index}": np.ascontiguousarray(weight), f"bias.{index}": bias}
    return NetworkPolicy(data.observation_space, data.action_space, tensors)


class Mixture(Policy):
    """Follows one of its `members` for a whole episode. `reset` picks the next, and is to be called before each."""

    def __init__(self, members: list[LearnedPolicy], seed: int = 0) -> None:
        self._members, self._rng = members, np.random.default_rng(seed)
        self.observation_names = members[0].observation_names
        self.reset()

    @property
    def members(self) -> list[LearnedPolicy]:
        return self._members

    def reset(self) -> None:
        self._member = self._members[self._rng.integers(len(self._members))]

    def __call__(self, observations: Any, action_mask: Any = None) -> Array:
        return self._member.within(action_mask)(observations)

    def within(self, action_mask: Array | None) -> Policy:
        return self if action_mask is None else self._member.within(action_mask)

    def adapted(self, data: Transitions) -> Policy:
        self._member.adapted(data)
        return Mixture(self._members)
