"""The policy that the baselines learn."""

from typing import TYPE_CHECKING

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.policies.learned import NetworkPolicy
from offline_lowrank.spaces.protocol import Codec, OnnxGraph

if TYPE_CHECKING:
    from torch import nn

    from offline_lowrank.nn.scaling import Scaling


class ReluPolicy(NetworkPolicy):
    """A perceptron with ReLUs. An output that is `squashed` becomes `centre` + `radius` · tanh(output)."""

    kind = "relu"
    format_version = 2

    def outputs(self, observations: Array) -> Array:
        values, tensors = self.inputs(observations), self.tensors
        for index, (weight, bias) in enumerate(self.layers):
            values = (np.maximum(values, 0) if index else values) @ weight + bias
        return np.where(tensors["squashed"], tensors["centre"] + tensors["radius"] * np.tanh(values), values)

    def onnx_outputs(self, graph: OnnxGraph, observations: str) -> str:
        values, tensors = self.onnx_inputs(graph, observations), self.tensors
        for index, (weight, bias) in enumerate(self.layers):
            values = graph("Gemm", graph("Relu", values) if index else values, weight, bias)
        squashed = graph("Add", graph("Mul", graph("Tanh", values), tensors["radius"]), tensors["centre"])
        return graph("Where", tensors["squashed"], squashed, values)


def continuous_columns(codec: Codec) -> Array:
    """A mask over those of an encoded action."""
    return np.concatenate([np.full(at.stop - at.start, head != "categorical") for at, head in codec.factors()])


def relu_policy(actor: "nn.Sequential", scaling: "Scaling", data: Transitions) -> ReluPolicy:
    """A copy of the actor, which gives its outputs before tanh, as a policy over raw observations and actions."""
    codec, identity = scaling.codec, np.eye(scaling.action_width, dtype=np.float32)
    radii, centre = codec.saved_layer(identity, np.zeros(len(identity), np.float32))
    tensors = {"squashed": continuous_columns(codec), "centre": centre, "radius": radii.diagonal().copy()}
    parts = [part.detach().cpu().numpy().T.copy() for part in actor.parameters()]
    for index, (weight, bias) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
        tensors |= {f"weight.{index}": weight, f"bias.{index}": bias}
    return ReluPolicy(data.observation_space, data.action_space, tensors | scaling.encoder.tensors() | codec.tensors())
