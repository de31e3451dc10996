"""A policy that is a few readable rules."""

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
        inside = (values[:, None] > tensors["above"]) & (values[:, None] <= tensors["up_to"])
        return tensors["bases"][inside.all(axis=2).argmax(axis=1)] + values @ tensors["slopes"]

    def onnx_outputs(self, graph: OnnxGraph, observations: str) -> str:
        tensors, second = self.tensors, np.array([1])
        if self._is_one_number:
            values = graph("Cast", graph("Unsqueeze", observations, second), to=ONNX_FLOAT)
        else:
            values = graph("Gather", self.onnx_inputs(graph, observations), np.arange(len(tensors["slopes"])), axis=1)
        each = graph("Unsqueeze", values, second)
        inside = graph("And", graph("Greater", each, tensors["above"]), graph("LessOrEqual", each, tensors["up_to"]))
        regions = graph("ReduceMin", graph("Cast", inside, to=ONNX_FLOAT), axes=[2], keepdims=0)
        return graph("Add", graph("MatMul", regions, tensors["bases"]), graph("MatMul", values, tensors["slopes"]))

    @property
    def _is_one_number(self) -> bool:
        return bool(self.observation_space.count) and len(self.tensors["slopes"]) == 1
