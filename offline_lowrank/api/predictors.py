"""Each kind of fitted model behind one interface, apart from the data that it was fitted to. Batches are flat."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from offline_lowrank.arrays import Array
from offline_lowrank.errors import InputError
from offline_lowrank.models.chain_model import ChainModel
from offline_lowrank.models.codebook import Codebook
from offline_lowrank.models.finite import FiniteModel
from offline_lowrank.models.latent_graph import nearest
from offline_lowrank.models.linear import LinearModel
from offline_lowrank.spaces.factored import within
from offline_lowrank.spaces.protocol import Space


class Forecast(NamedTuple):
    """What the model expects of each row, in the data's units. Numbers that it cannot give are NaN."""

    next_observations: Any  # the mean, if the episode goes on; for a discrete space, each value's probability
    rewards: Array
    terminations: Array  # probabilities


class Predictor(Protocol):
    @property
    def kind(self) -> str: ...

    def features(self, states: Array, actions: Array) -> Array: ...

    def predict(self, states: Array, actions: Array) -> Forecast: ...

    def unknown(self, states: Array, actions: Array) -> Array:
        """The rows whose features say nothing about them."""

    def tensors(self) -> dict[str, Array]:
        """What is saved."""


@dataclass(frozen=True, eq=False)
class FunctionPredictor:
    """Least squares on features that a function gives."""

    kind = "function"
    model: LinearModel

    def features(self, states: Array, actions: Array) -> Array:
        return self.model.features(states, actions)

    def predict(self, states: Array, actions: Array) -> Forecast:
        return Forecast(*self.model.predict(states, actions), np.full(len(actions), np.nan))

    def unknown(self, states: Array, actions: Array) -> Array:
        return np.zeros(len(actions), bool)

    def tensors(self) -> dict[str, Array]:
        raise InputError(
            f"The features of the {self.model.name} model are a function, and a saved file holds only numbers. "
            "Call represent again with the same model and seed."
        )


@dataclass(frozen=True, eq=False)
class ChainPredictor:
    """The features of a chain of latents.

    `arrays`: the slow features' `weight` and `bias`, and the latents' `centres`. It predicts no single step.
    """

    kind = "chain"
    arrays: Mapping[str, Array]

    def features(self, states: Array, actions: Array) -> Array:
        centres = self.arrays["centres"]
        return np.eye(len(centres))[nearest(states @ self.arrays["weight"] + self.arrays["bias"], centres)]

    def predict(self, states: Array, actions: Array) -> Forecast:
        return Forecast(np.full(states.shape, np.nan), np.full(len(states), np.nan), np.full(len(states), np.nan))

    def unknown(self, states: Array, actions: Array) -> Array:
        return np.zeros(len(actions), bool)

    def tensors(self) -> dict[str, Array]:
        return dict(self.arrays)


def chain_predictor(model: ChainModel) -> ChainPredictor:
    graph = model.graph
    return ChainPredictor({"weight": graph.features.weight, "bias": graph.features.bias, "centres": graph.centres})


@dataclass(frozen=True, eq=False)
class TablePredictor:
    """Predictions from a finite model.

    `arrays`: the `states`, the sorted `keys` (state · actions + action) of the pairs whose φ is known, and for each
    its `rewards` and, unless they are one-hot, its `features`; the sparse `emissions.*`; and any `codebook.*`.
    """

    kind = "table"
    state_space: Space
    action_space: Space
    arrays: Mapping[str, Array]

    def pairs(self, states: Array, actions: Array) -> Array:
        """Each state and action's place among the `keys`, or -1."""
        listed, keys = self.arrays["states"], self.arrays["keys"]
        if codebook := within(self.arrays, "codebook."):
            index, seen = Codebook(**codebook).decode(states), np.ones(len(states), bool)
        else:
            index, seen = np.searchsorted(listed, states), np.isin(states, listed)
        wanted = index * self.action_space.count + self.action_space.index(actions)
        found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        return np.where(seen & (keys[found] == wanted), found, -1)

    def unknown(self, states: Array, actions: Array) -> Array:
        return self.pairs(states, actions) < 0

    def features(self, states: Array, actions: Array) -> Array:
        pairs = self.pairs(states, actions)
        if "features" in self.arrays:
            return self.arrays["features"][pairs] * (pairs >= 0)[:, None]
        return (pairs[:, None] == np.arange(len(self.arrays["keys"]))).astype(float)

    def predict(self, states: Array, actions: Array) -> Forecast:
        pairs, arrays = self.pairs(states, actions), self.arrays
        known = np.where(pairs >= 0, 1.0, np.nan)
        outcomes = (
            arrays["features"][pairs] @ self._emissions if "features" in arrays else self._emissions[pairs].toarray()
        )
        with np.errstate(invalid="ignore"):  # a pair that always ended its episode has no successor
            onward = outcomes[:, :-1] / outcomes[:, :-1].sum(axis=1, keepdims=True) * known[:, None]
        successors = onward @ self.state_space.vectors(arrays["states"])
        return Forecast(successors, arrays["rewards"][pairs] * known, outcomes[:, -1] * known)

    def tensors(self) -> dict[str, Array]:
        return dict(self.arrays)

    @cached_property
    def _emissions(self) -> Any:
        parts = within(self.arrays, "emissions.")
        shape = len(parts["indptr"]) - 1, len(self.arrays["states"]) + 1
        emissions = sparse.csr_array((parts["data"], parts["indices"], parts["indptr"]), shape=shape)
        emissions.check_format()
        return emissions


def table_predictor(model: FiniteModel) -> TablePredictor:
    pairs, emissions, count = model.pairs, sparse.csr_array(model.emissions), model.pairs.action_space.count
    keys = pairs.state * count + pairs.action
    arrays = {"states": pairs.states, "keys": keys, "rewards": model.rewards}
    if model.all_features is not None:
        rewards = np.full(len(pairs.states) * count, np.nan)
        rewards[keys] = model.rewards
        features = model.all_features.reshape(len(rewards), -1)
        arrays |= {"keys": np.arange(len(rewards)), "rewards": rewards, "features": features}
    elif not model.one_hot:
        arrays["features"] = model.logged_features
    arrays |= {f"emissions.{name}": getattr(emissions, name) for name in ("data", "indices", "indptr")}
    if pairs.codebook:
        arrays |= {f"codebook.{each.name}": getattr(pairs.codebook, each.name) for each in fields(Codebook)}
    return TablePredictor(pairs.observation_space, pairs.action_space, arrays)
