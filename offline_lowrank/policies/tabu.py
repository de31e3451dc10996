"""A tabu list, which keeps a deterministic policy from going round in circles.

Its memory is (rows, `LENGTH` · 2 · actions): for each of the last steps, newest first, the network's scores and the
one-hot choice. Equal scores stand for an equal observation.
"""

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.policies.onnx_import import MEMORY, NEXT_MEMORY
from offline_lowrank.spaces.protocol import ONNX_FLOAT, OnnxGraph

LENGTH = 64
_SAME = np.array(1e-3, np.float32)  # well above the rounding that differs from one batch to another
_COST = np.array(1e3, np.float32)  # more than any two scores differ


def tabu_choices(scores: Array, memory: Array) -> tuple[Array, Array]:
    """The best of the actions that were taken least often at this observation, by index, and the next memory."""
    count = scores.shape[1]
    earlier, taken = np.split(memory.reshape(-1, LENGTH, 2 * count), 2, axis=2)
    same = np.abs(earlier - scores[:, None]).max(axis=2, keepdims=True) < _SAME
    choices = (scores - _COST * (same * taken).sum(axis=1)).argmax(axis=1)
    return choices, np.hstack([scores, np.eye(count)[choices], memory[:, : -2 * count]], dtype=np.float32)


def onnx_tabu_choices(graph: OnnxGraph, scores: str, count: int) -> str:
    earlier, taken = (
        graph("Gather", graph("Reshape", MEMORY, np.array([-1, LENGTH, 2, count])), np.array(part), axis=2)
        for part in (0, 1)
    )
    apart = graph("Abs", graph("Sub", earlier, graph("Unsqueeze", scores, np.array([1]))))
    same = graph("Cast", graph("Less", graph("ReduceMax", apart, axes=[2]), _SAME), to=ONNX_FLOAT)
    repeats = graph("ReduceSum", graph("Mul", same, taken), np.array([1]), keepdims=0)
    choices = graph("ArgMax", graph("Sub", scores, graph("Mul", repeats, _COST)), axis=1, keepdims=0)
    kept = graph("Slice", MEMORY, np.array([0]), np.array([-2 * count]), np.array([1]))
    graph.name(
        graph("Concat", scores, graph("Gather", np.eye(count, dtype=np.float32), choices), kept, axis=1), NEXT_MEMORY
    )
    return choices
