"""Policies whose outputs depend on the region that a row is in: readable rules, and a network with barred actions."""

from collections.abc import Mapping

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.policies.learned import NetworkPolicy
from offline_lowrank.spaces.protocol import ONNX_FLOAT, OnnxGraph


class RulesPolicy(NetworkPolicy):
    """A row is in the region whose columns it has `above` some bounds and `up_to` others: (regions, columns).

    Its outputs are that region's `bases`, plus its columns times `slopes`. They are scores for finite actions, and else
    the amounts. A finite observation is one column if there is just one, and else one-hot.
    """

    kind = "rules"
    format_version = 3

    def outputs(self, observations: Array) -> Array:
        tensors = self.tensors
        values = observations[:, None] if self._is_one_number else self.inputs(observations)
        values = values[:, : len(tensors["slopes"])].astype(np.float32)
        return region_bases(values, tensors) + values @ tensors["slopes"]

    def onnx_outputs(self, graph: OnnxGraph, observations: str) -> str:
        tensors = self.tensors
        if self._is_one_number:
            values = graph("Cast", graph("Unsqueeze", observations, np.array([1])), to=ONNX_FLOAT)
        else:
            values = graph("Gather", self.onnx_inputs(graph, observations), np.arange(len(tensors["slopes"])), axis=1)
        return graph("Add", _onnx_bases(graph, values, tensors), graph("MatMul", values, tensors["slopes"]))

    @property
    def _is_one_number(self) -> bool:
        return bool(self.observation_space.count) and len(self.tensors["slopes"]) == 1


class BarredPolicy(NetworkPolicy):
    """A network whose scores are lowered by the `bases` of every region of its inputs that holds the row."""

    kind = "barred"
    format_version = 3

    def outputs(self, observations: Array) -> Array:
        return super().outputs(observations) + region_bases(self.inputs(observations), self.tensors)

    def onnx_outputs(self, graph: OnnxGraph, observations: str) -> str:
        bases = _onnx_bases(graph, self.onnx_inputs(graph, observations), self.tensors)
        return graph("Add", super().onnx_outputs(graph, observations), bases)


def region_bases(values: Array, tensors: Mapping[str, Array]) -> Array:
    """Summed over the regions that hold each row."""
    total = np.zeros((len(values), tensors["bases"].shape[1]), np.float32)
    for above, up_to, base in zip(tensors["above"], tensors["up_to"], tensors["bases"], strict=True):
        inside = ((values > above) & (values <= up_to)).all(axis=1)
        total[np.ix_(inside, base != 0)] += base[base != 0]
    return total


def _onnx_bases(graph: OnnxGraph, values: str, tensors: Mapping[str, Array]) -> str:
    each = graph("Unsqueeze", values, np.array([1]))
    inside = graph("And", graph("Greater", each, tensors["above"]), graph("LessOrEqual", each, tensors["up_to"]))
    regions = graph("ReduceMin", graph("Cast", inside, to=ONNX_FLOAT), axes=[2], keepdims=0)
    return graph("MatMul", regions, tensors["bases"])
