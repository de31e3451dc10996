"""An ONNX graph from a batch of observations to actions, as d3rlpy, Stable-Baselines3 and `export` write them."""

import copy
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array, draw
from offline_lowrank.data.allowed_actions import usable_mask
from offline_lowrank.data.masks import MASK, needed_mask
from offline_lowrank.data.schema import Schema, parse_schema
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.json_files import malformed
from offline_lowrank.parsing import parse_json
from offline_lowrank.policies.inputs import as_array, by_name, check_finite, stored_names
from offline_lowrank.policies.protocol import MaskedPolicy, Policy, act
from offline_lowrank.spaces.protocol import Space

NAMES = "observation_names"
"""The key in the model's metadata of its columns' names, as a JSON list."""

TABLE = "table"
"""The key of a table's columns, levels and roles, as `policy.json` has them."""

MEMORY, NEXT_MEMORY = "memory", "next_memory"
"""A second input and output, for a policy with a history. An episode starts with zeros."""

_TYPES = {"tensor(double)": np.float64, "tensor(int64)": np.int64, "tensor(int32)": np.int32, "tensor(uint8)": np.uint8}


class OnnxPolicy(MaskedPolicy):
    """A policy that runs an ONNX graph.

    It gives an output as it is until it is adapted to data, whose actions say what the outputs mean.

    Scores for discrete actions are sampled with `rng`, or give their best if that is None.
    """

    def __init__(self, path: Path, rng: np.random.Generator | None = None) -> None:
        try:
            import onnxruntime
        except ImportError as error:
            raise InputError("Reading ONNX needs onnxruntime: install the 'onnx' extra.") from error
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        try:
            self._session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's exceptions have no common class
            raise InputError(f"Cannot read {path} as ONNX: {' '.join(str(error).split())[:300]}") from error
        self._mask_input = next((each for each in self._session.get_inputs() if each.name == MASK), None)
        inputs = [each for each in self._session.get_inputs() if each.name != MASK]
        self.has_memory = [each.name for each in inputs[1:]] == [MEMORY]
        if len(inputs) != 1 + self.has_memory:
            raise InputError(f"{path} has {len(inputs)} inputs; a policy takes one, the observations.")
        self._input, self._memory_width = inputs[0], self.has_memory and inputs[-1].shape[-1]
        self._memory = [np.zeros(0)]  # in a list, which its copies for single batches share
        what, text = f"The {NAMES} in {path}", self._session.get_modelmeta().custom_metadata_map.get(NAMES, "null")
        self.observation_names = stored_names(parse_json(text, what), what)
        with malformed(what := f"The {TABLE} in {path}"):
            table = parse_json(self._session.get_modelmeta().custom_metadata_map.get(TABLE, "null"), what)
            self._schema: Schema | None = table and parse_schema(table)
        self._names = [each.name.casefold() for each in self._session.get_outputs()]
        self._rng, self._output = rng, self._likeliest_outputs()[0]
        self._space: Space | None = None
        self._observed_shape: tuple[int, ...] = ()

    @property
    def schema(self) -> Schema | None:
        return self._schema

    def reset(self) -> None:
        self._memory[:] = [np.zeros(0)]

    def __str__(self) -> str:
        outputs = " and ".join(str(each.shape) for each in self._session.get_outputs())
        return f"batches of shape {self._input.shape} to {outputs}"

    def adapted(self, data: Transitions) -> Policy:
        raw = data.observation_space.unflatten(data.observations[:1])
        for output in self._likeliest_outputs():
            fitted = copy.copy(self)
            fitted._output, fitted._space = output, data.action_space
            fitted._observed_shape = raw.shape[1:] if isinstance(raw, np.ndarray) else ()
            with suppress(Exception):  # onnxruntime's message says less than the shapes do
                act(fitted.within(usable_mask(data[:2])), data.observations[:2], data.action_space)
                return fitted
        raise InputError(f"it maps {self}")

    def __call__(self, observations: Any, action_mask: Any = None) -> Array:
        outputs, space = self._outputs(observations, self._mask if action_mask is None else action_mask), self._space
        if space is None or space.has_parts:
            return outputs
        if (chances := self._chances(outputs)) is not None:
            return space.at(draw(chances, self._rng) if self._rng else chances.argmax(axis=1))
        return space.clipped(space.flatten(outputs))

    def probabilities(self, observations: Any) -> Array | None:
        if self.has_memory or self._space is None:
            return None
        return self._chances(self._outputs(observations, self._mask))

    def _likeliest_outputs(self) -> list[int]:
        """The outputs to try: those named as actions, then as scores, then the rest. A state's value is left out."""

        def rank(name: str) -> int:
            if re.search("^(state_)?values?$|^log_?probs?$", name):
                return 3
            return 0 if "action" in name else 1 if re.search("logit|prob|^q", name) else 2

        ranks = list(map(rank, self._names))
        return sorted((at for at, own in enumerate(ranks) if own < 3), key=ranks.__getitem__) or [0]

    def _chances(self, outputs: Array) -> Array | None:
        """Action probabilities from scores, which are probabilities, logits or, if they are so named, action values."""
        if self._space is None or self._space.count < 2 or outputs.shape[1:] != (self._space.count,):
            return None
        check_finite(outputs.clip(min=-1e30))  # an action may be ruled out by a logit of minus infinity
        if self._rng is None or re.match("q($|_|val)", self._names[self._output]):
            return np.eye(outputs.shape[1])[outputs.argmax(axis=1)]
        chances = outputs.astype(float)
        if not ((chances >= 0).all() and np.allclose(chances.sum(axis=1), 1, atol=1e-4)):
            chances = np.exp(chances - chances.max(axis=1, keepdims=True))
        return chances / chances.sum(axis=1, keepdims=True)

    def _outputs(self, observations: Any, mask: Any) -> Array:
        given = as_array(by_name(observations, self.observation_names))
        with np.errstate(over="ignore", invalid="ignore"):
            batch = given.astype(_TYPES.get(self._input.type, np.float32), copy=False)
        check_finite(batch if batch.dtype.kind == "f" else given, self.observation_names)
        if batch.ndim == 2 and len(self._observed_shape) > 1:
            batch = batch.reshape(len(batch), *self._observed_shape)
        batch = _in_layout(batch, [size if isinstance(size, int) else -1 for size in self._input.shape[1:]])
        inputs = {self._input.name: batch}
        if taken := self._mask_input:
            kind = bool if taken.type == "tensor(bool)" else _TYPES.get(taken.type, np.float32)
            inputs[MASK] = needed_mask(mask, len(batch), taken.shape[-1]).astype(kind)
        if not isinstance(size := self._input.shape[0], int):
            return self._run(inputs)
        # d3rlpy fixes the batch size.
        parts = (np.arange(start, start + size) % len(batch) for start in range(0, len(batch), size))
        outputs = (self._run({name: each[rows] for name, each in inputs.items()}) for rows in parts)
        return np.concatenate([np.atleast_1d(each) for each in outputs])[: len(batch)]

    def _run(self, inputs: dict[str, Array]) -> Array:
        if not self.has_memory:
            return self._session.run(None, inputs)[self._output]
        if len(self._memory[0]) != (rows := len(inputs[self._input.name])):
            self._memory[0] = np.zeros((rows, self._memory_width), np.float32)
        actions, self._memory[0] = self._session.run(None, inputs | {MEMORY: self._memory[0]})
        return actions


def _in_layout(batch: Array, wanted: list[int]) -> Array:
    """The batch with rows of the shape `wanted`, where -1 is any size. An image's channels go to the end that has them.

    Rows are only reshaped where that keeps the meaning of their axes: to or from a vector, or by axes of length 1.
    """
    long_axes = [[size for size in shape if size != 1] for shape in (batch.shape[1:], wanted)]
    layouts = [batch, np.moveaxis(batch, -1, 1), np.moveaxis(batch, 1, -1)] if batch.ndim == 4 else [batch]
    for each in layouts:
        if each.ndim == len(wanted) + 1 and all(
            size in (-1, own) for own, size in zip(each.shape[1:], wanted, strict=True)
        ):
            return np.ascontiguousarray(each)
    own, theirs = long_axes
    alike = len(own) == len(theirs) and all(size in (-1, each) for each, size in zip(own, theirs, strict=True))
    if alike or min(len(own), len(theirs)) <= 1:
        with suppress(ValueError):
            sizes = iter(own)
            return batch.reshape(len(batch), *(next(sizes) if alike and size != 1 else size for size in wanted))
    raise InputError(f"The policy takes observations of shape {tuple(wanted)}, not {batch.shape[1:]}.")
