"""The `gaussian` model as a predictor, which is saved with the scaling that it would otherwise take from its data."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch

from offline_lowrank.api.predictors import Forecast, Predictor
from offline_lowrank.arrays import Array
from offline_lowrank.context import Context
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.gaussian_model import GaussianModel
from offline_lowrank.nn.batches import Batches
from offline_lowrank.nn.mlp import MLP
from offline_lowrank.nn.scaling import Scaling
from offline_lowrank.spaces.factored import within
from offline_lowrank.spaces.protocol import Space

_NUMBERS = ("feature_gain", "terminal_reward_unit")


@dataclass(frozen=True, eq=False)
class NetworkPredictor(Predictor):
    kind = "network"
    model: GaussianModel
    action_space: Space
    reward_bounds: Array

    def predict(self, states: Array, actions: Array) -> Forecast:
        scaling = self.model.scaling
        step = self.model(scaling.states(states), scaling.actions(actions))
        successors, rewards, terminations = (part.cpu().numpy() for part in step[1:])
        successors = scaling.encoder.mean + scaling.encoder.in_data_units(successors)
        return Forecast(successors, rewards.astype(float) * scaling.reward_unit, terminations)

    def unknown(self, states: Array, actions: Array) -> Array:
        """The network would take an action beyond the logged range for one at its edge."""
        codec, space = self.model.scaling.codec, self.action_space
        if space.count:
            return super().unknown(states, actions)
        actions = space.clipped(actions)
        margin = 1e-3 * np.abs(codec.decode(np.ones((1, codec.width))) - codec.decode(np.zeros((1, codec.width))))
        errors = np.abs(codec.decode(codec.encode(actions)) - actions)
        return (errors > margin + 1e-5 * np.abs(actions)).any(axis=1)

    def tensors(self) -> dict[str, Array]:
        model, scaling = self.model, self.model.scaling
        tensors = {name: values.cpu().numpy() for name, values in model.state_dict().items()}
        tensors |= {name: np.array(getattr(model, name)) for name in _NUMBERS}
        tensors |= {
            f"scaling.{name}": part for name, part in (scaling.encoder.tensors() | scaling.codec.tensors()).items()
        }
        return tensors | {"reward_unit": np.array(scaling.reward_unit), "reward_bounds": self.reward_bounds}


def saved_network(states: Space, actions: Space, tensors: Mapping[str, Array]) -> NetworkPredictor:
    saved, bounds = within(tensors, "scaling."), tensors["reward_bounds"]
    encoder, codec = states.saved_encoder(saved), actions.saved_codec(saved)
    scaling = Scaling(encoder, codec, states.width, codec.width, float(tensors["reward_unit"]), torch.device("cpu"))

    def network(name: str) -> MLP:
        parts = {key: scaling.tensor(values) for key, values in within(tensors, f"{name}.layers.").items()}
        return MLP((parts[f"{layer}.weight"].T, parts[f"{layer}.bias"]) for layer in range(len(parts) // 2))

    # The model reads only the spaces and the range of rewards from its data.
    blank = states.from_vectors(np.zeros((2, states.width), np.float32))
    data = Transitions(blank, codec.decode(np.zeros((2, codec.width), np.float32)), bounds, _spaces=(states, actions))
    mean, gain, box = (scaling.tensor(tensors[name]) for name in ("mean", "gain", "bounds"))
    model = GaussianModel(network("network"), mean, gain, box, Batches(data, Context(), scaling))
    model.termination = network("termination") if within(tensors, "termination.") else None
    for name in _NUMBERS:
        setattr(model, name, float(tensors[name]))
    return NetworkPredictor(model, actions, bounds)
