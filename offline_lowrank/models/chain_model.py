"""A chain of latents as a fitted model."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.latent_graph import LatentGraph
from offline_lowrank.models.linear import LinearModel
from offline_lowrank.models.protocol import Model
from offline_lowrank.models.reduced import linear_features
from offline_lowrank.models.slow_features import SlowFeatures
from offline_lowrank.spaces.factored import within


class ChainModel(Model):
    """φ̂ is one-hot in the observation's latent. The chain's own actions are the crossings, which its planner counts."""

    name = "chain"
    dynamics = "graph"

    def __init__(self, graph: LatentGraph) -> None:
        self.graph = graph
        self.parameter_count = graph.centres.size + int(np.count_nonzero(graph.crossings))

    @property
    def rank(self) -> int:
        return len(self.graph.centres)

    def features(self, observations: Array, actions: Array) -> Array:
        return np.eye(self.rank, dtype=np.float32)[self.graph.latents(observations)]

    def reduced(self, data: Transitions, held_out: Array) -> list[Model]:
        """Least squares on φ̂ and linear features, since φ̂ sees neither the action nor the posture."""
        linear = linear_features(data)

        def both(observations: Array, actions: Array) -> Array:
            return np.hstack([linear(observations, actions), self.features(observations, actions)])

        return [LinearModel(self.name, both, data, np.flatnonzero(~held_out))]

    def arrays(self) -> dict[str, Array]:
        named = {each.name: getattr(self.graph, each.name) for each in fields(LatentGraph)}
        slow = {f"features.{name}": values for name, values in vars(named.pop("features")).items()}
        return slow | {name: np.asarray(values) for name, values in named.items()}


def restored_chain(arrays: Mapping[str, Array]) -> ChainModel:
    """The model whose `arrays` these are."""
    features = SlowFeatures(**within(arrays, "features."))
    tables: dict[str, Any] = {name: arrays[name] for name in ("centres", "crossings", "starts", "goals")}
    numbers = {name: arrays[name].item() for name in ("span", "sparse", "jitter")}
    return ChainModel(LatentGraph(features, **tables, **numbers))
