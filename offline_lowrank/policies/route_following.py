"""A policy that follows planned routes to a goal."""

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.policies.learned import NetworkPolicy
from offline_lowrank.spaces.protocol import OnnxGraph

_LENGTH = 2.0  # of a heading, about that of a few standardised columns


def heading(offsets: Array, span: int) -> Array:
    """The direction of offsets (rows, features) in the slow features, which shortens within a fifth of a span."""
    return _LENGTH * offsets / np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), np.float32(span / 5))


class FollowingPolicy(NetworkPolicy):
    """A network that is also given the heading to a waypoint, which is looked up by its own latent and the goal's.

    `tensors` also holds the slow features' `features.<name>`, the latents' `centres`, `waypoints` and `span`.
    """

    kind = "following"
    format_version = 2

    def inputs(self, observations: Array) -> Array:
        tensors, centres = self.tensors, self.tensors["centres"]
        here, goals = (
            observations @ tensors[f"features.{part}weight"] + tensors[f"features.{part}bias"] for part in _PARTS
        )
        latents = ((points @ centres.T - self._halves).argmax(axis=1) for points in (here, goals))
        waypoints = tensors["waypoints"][*latents]
        targets = np.where(waypoints[:, None] < 0, goals, centres[waypoints])
        return np.hstack([super().inputs(observations), heading(targets - here, int(tensors["span"]))])

    def onnx_inputs(self, graph: OnnxGraph, observations: str) -> str:
        tensors, centres, column = self.tensors, self.tensors["centres"], np.array([1])
        flat = self.observation_space.onnx_vectors(graph, observations)
        here, goals = (
            graph("Gemm", flat, tensors[f"features.{part}weight"], tensors[f"features.{part}bias"]) for part in _PARTS
        )
        latents = (graph("ArgMax", graph("Gemm", points, centres.T, -self._halves), axis=1) for points in (here, goals))
        waypoints = graph("GatherND", tensors["waypoints"], graph("Concat", *latents, axis=1))
        direct = graph("Unsqueeze", graph("Less", waypoints, np.array(0)), column)
        offsets = graph("Sub", graph("Where", direct, goals, graph("Gather", centres, waypoints)), here)
        lengths = graph("Max", graph("ReduceL2", offsets, axes=[1]), np.array(tensors["span"] / 5, np.float32))
        headings = graph("Div", graph("Mul", offsets, np.array(_LENGTH, np.float32)), lengths)
        return graph("Concat", super().onnx_inputs(graph, observations), headings, axis=1)

    @property
    def _halves(self) -> Array:
        return np.square(self.tensors["centres"]).sum(axis=1) / 2


_PARTS = ("", "goal_")
