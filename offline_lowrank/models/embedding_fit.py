"""Learning the encoder of images, grids and text, before any model is fitted on its features."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.signal import lfilter
from torch import Tensor
from torch.nn.functional import linear

from offline_lowrank.arrays import Array, at_most, blocks, standardisation
from offline_lowrank.context import Context
from offline_lowrank.data.split import held_out_rows
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.nn.heads import head_of
from offline_lowrank.nn.mlp import MLP
from offline_lowrank.nn.trainer import Trainer
from offline_lowrank.policies.embedding import Embedding, Layer, embed, extracted
from offline_lowrank.spaces.protocol import Extractor

_CHECK_ROWS = 2048
_BLOCK_ROWS = 256
_EPOCHS, _LEARNING_RATE = 20.0, 3e-3
_RETURN_GAMMA = 0.95
_PROJECTIONS, _PROJECTION_WEIGHT = 32, 0.5


@dataclass(frozen=True)
class EmbeddingSettings:
    name = "embedding"
    features: int = 32
    channels: int = 32
    width: int = 128
    steps: int = 4000
    batch_size: int = 128


class EmbeddingFit:
    """The features are trained on four predictions.

    Alone, they predict the logged action, and random projections of the observation. With the successor's, they
    predict the action again. With the action, they predict the reward, the return and termination. The projections
    keep some of what the others do not need, which coverage still has to see.
    """

    def __init__(self, data: Transitions, extractors: Sequence[Extractor], context: Context) -> None:
        self._data, self._extractors, self._context = data, extractors, context
        self._settings, self._space = context.settings(EmbeddingSettings), data.observation_space.compact
        self._rng, self._codec = np.random.default_rng([context.seed, 3]), data.action_space.codec(data.actions)
        self._head, self._held_out = head_of(self._codec), held_out_rows(data, context.seed)
        self._observations, self._successors = map(self._space.flatten, (data.observations, data.next_observations))
        scaled = np.sign(data.rewards) * np.sqrt(np.abs(data.rewards))  # so that no rare prize drowns the others
        outcomes = np.column_stack([_to_go(data, scaled, _RETURN_GAMMA), scaled, data.terminals])
        mean, gain = standardisation(outcomes)
        self._outcomes = ((outcomes - mean) * gain).clip(-10, 10)

        inputs = self._inputs(self._observations[at_most(np.arange(len(data)), _BLOCK_ROWS, self._rng)])
        self._shapes = [tuple(values.shape[1:]) for values in inputs]
        self._directions = [
            self._tensor(self._rng.standard_normal((math.prod(shape), _PROJECTIONS))) for shape in self._shapes
        ]
        self._projected_mean, self._projected_gain = map(
            self._tensor, standardisation(self._projected(inputs).cpu().numpy())
        )

    def fit(self) -> Embedding:
        settings, rows, checked = self._settings, np.flatnonzero(~self._held_out), np.flatnonzero(self._held_out)
        checked, made = at_most(checked, _CHECK_ROWS, self._rng), dict[str, tuple[Tensor, Tensor]]()
        sizes = vars(settings) | {"outcomes": self._outcomes.shape[1], "projections": _PROJECTIONS}
        sizes["policy"] = sizes["inverse"] = self._codec.width * self._head.outputs_per_column

        def new_layer(name: str, values: Tensor, size: str) -> Tensor:
            shape = values.shape[1], sizes[size]
            weight = self._tensor(self._rng.uniform(-1, 1, shape) / math.sqrt(shape[0]))
            return values @ made.setdefault(name, (weight, torch.zeros_like(weight[0])))[0]

        self._loss(rows[:2], new_layer)
        network = MLP(made.values())  # only as a list of layers, for the optimiser
        layers = dict(zip(made, network.linears(), strict=True))

        def loss(some: Array) -> Tensor:
            return self._loss(some, lambda name, values, size: linear(values, layers[name].weight, layers[name].bias))

        (trainer := Trainer(self._data, self._context)).minimise(
            "Learning the encoder",
            network,
            lambda: loss(rows[self._rng.integers(len(rows), size=min(settings.batch_size, len(self._data)))]),
            trainer.steps(settings.steps, _EPOCHS),
            lambda: sum(
                float(loss(checked[block])) * len(checked[block]) for block in blocks(len(checked), _BLOCK_ROWS)
            ),
            _LEARNING_RATE,
        )
        weights = {}
        for name, parts in zip(made, network.weights(), strict=True):
            if not name.startswith("head."):
                weights[f"{name}.weight"], weights[f"{name}.bias"] = (part.cpu().numpy().copy() for part in parts)
        return Embedding(self._space, self._extractors, weights)

    def _loss(self, rows: Array, layer: Layer) -> Tensor:
        data, settings, count = self._data, self._settings, len(rows)
        inputs = self._inputs(np.concatenate([self._observations[rows], self._successors[rows]]))
        features = embed(inputs, self._shapes, layer, settings.channels)
        now, actions = features[:count], self._tensor(self._codec.encode(data.actions[rows]))
        projected = self._projected([values[:count] for values in inputs]) - self._projected_mean

        def predicted(name: str, *given: Tensor) -> Tensor:
            return layer(f"head.{name}.1", layer(f"head.{name}.0", torch.cat(given, dim=1), "width").relu(), name)

        return (
            self._head.loss(predicted("policy", now), actions)
            + self._head.loss(predicted("inverse", now, features[count:] - now), actions)
            + (predicted("outcomes", now, actions) - self._tensor(self._outcomes[rows])).square().mean(dim=0).sum()
            + _PROJECTION_WEIGHT * (predicted("projections", now) - projected * self._projected_gain).square().mean()
        )

    def _inputs(self, flat: Array) -> list[Tensor]:
        return [self._tensor(values) for values in extracted(self._space, self._extractors, flat)]

    def _projected(self, inputs: Sequence[Tensor]) -> Tensor:
        parts = zip(inputs, self._directions, strict=True)
        return torch.stack([values.flatten(1) @ along / math.sqrt(len(along)) for values, along in parts]).sum(dim=0)

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self._context.device)


def _to_go(data: Transitions, rewards: Array, gamma: float) -> Array:
    """Each row's discounted sum of the rewards left in its episode."""
    running = np.append(lfilter([1], [1, -gamma], rewards[::-1])[::-1], 0)
    ends = np.cumsum(data.episode_lengths())[data.episode_ids]
    return running[:-1] - gamma ** (ends - np.arange(len(data))).astype(float) * running[ends]
