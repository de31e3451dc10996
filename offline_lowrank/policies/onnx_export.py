"""A learned policy as an ONNX graph, from `observations` to `actions`."""

import json
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.masks import MASK
from offline_lowrank.errors import InputError
from offline_lowrank.policies.learned import LearnedPolicy, Mixture
from offline_lowrank.policies.onnx_import import MEMORY, NAMES, NEXT_MEMORY, TABLE

try:
    import onnx
except ImportError as error:
    raise InputError("Export needs the onnx package: install offline-lowrank with its 'onnx' extra.") from error

_OPSET, _IR_VERSION = 17, 8


def onnx_bytes(policy: LearnedPolicy | Mixture) -> bytes:
    """The policy as the contents of an ONNX file.

    Discrete values are int64 (rows,), a box is float32 (rows, *shape), and other observations come flattened.
    """
    if isinstance(policy, Mixture):
        raise InputError("A mixture picks a member for each episode, which an ONNX graph cannot do.")
    graph = _Graph()
    actions, *action_type = policy.action_space.onnx_actions(graph, policy.onnx(graph, "observations"))
    graph.name(actions, "actions")
    inputs, outputs = [_end("observations", *policy.observation_space.onnx_type())], [_end("actions", *action_type)]
    if policy.takes_mask:
        inputs.append(_end(MASK, bool, (policy.action_space.count,)))
    if policy.memory_width:
        inputs.append(_end(MEMORY, np.float32, (policy.memory_width,)))
        outputs.append(_end(NEXT_MEMORY, np.float32, (policy.memory_width,)))
    model = onnx.helper.make_model(
        onnx.helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.constants),
        opset_imports=[onnx.helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="offline-lowrank",
        model_version=policy.stored_version,
    )
    described = {NAMES: policy.observation_names, TABLE: policy.table and policy.table.schema.fields()}
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in described.items() if value})
    return model.SerializeToString()


def _end(name: str, kind: Any, shape: Any) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(
        name, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(kind)), ["rows", *shape]
    )


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def name(self, output: str, name: str) -> None:
        self.nodes.append(onnx.helper.make_node("Identity", [output], [name]))

    def __call__(self, operator: str, *inputs: str | Array, **attributes: int | list[int]) -> str:
        names = []
        for given in inputs:
            if not isinstance(given, str):
                self.constants.append(onnx.numpy_helper.from_array(given, f"constant_{len(self.constants)}"))
            names.append(given if isinstance(given, str) else self.constants[-1].name)
        output = f"{operator}_{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(operator, names, [output], **attributes))  # type: ignore[arg-type]
        return output
