"""The simulator's first member as a predictor. It is made of the arrays that are saved, and needs no data."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from offline_lowrank.api.predictors import Forecast
from offline_lowrank.arrays import Array
from offline_lowrank.models.outcomes import Completion
from offline_lowrank.models.simulator import PLANNERS, LearnedSimulator
from offline_lowrank.models.termination import Termination
from offline_lowrank.nn.mlp import MLP, saved_mlp
from offline_lowrank.nn.scaling import Scaling
from offline_lowrank.spaces.factored import within
from offline_lowrank.spaces.protocol import Space


@dataclass(frozen=True, eq=False)
class NetworkPredictor:
    """Predictions from one saved network.

    `arrays`: the `network.*` and any `termination.*`, the `mean`, `std` and `bounds` of `Outcomes`, and units.
    """

    kind = "network"
    state_space: Space
    action_space: Space
    arrays: Mapping[str, Array]

    def features(self, states: Array, actions: Array) -> Array:
        layers = self._network.activations(self._scaling.inputs(states, actions))
        return (layers[-2] * float(self.arrays["feature_gain"])).numpy()

    def predict(self, states: Array, actions: Array) -> Forecast:
        scaling = self._scaling
        mean, std, bounds = (scaling.tensor(self.arrays[name]) for name in ("mean", "std", "bounds"))
        now, taken = scaling.states(states), scaling.actions(actions)
        predicted = torch.addcmul(mean, self._network(torch.cat([now, taken], dim=1))[:, : len(mean)], std)
        successors = Completion(self.state_space, scaling)(now, taken, (now + predicted[:, :-1]).clamp(*bounds))
        rewards, ends = predicted[:, -1], torch.zeros(len(now))
        if self._termination:
            ends, rewards = self._termination(now, taken, successors, rewards)
        paid = (rewards.double().numpy() * scaling.reward_unit).clip(*self.arrays["reward_bounds"])
        return Forecast(scaling.encoder.mean + scaling.encoder.in_data_units(successors.numpy()), paid, ends.numpy())

    def unknown(self, states: Array, actions: Array) -> Array:
        """The network would take an action beyond the logged range for one at its edge."""
        codec, space = self._scaling.codec, self.action_space
        if space.count:
            return np.zeros(len(actions), bool)
        actions = space.clipped(actions)
        margin = 1e-3 * np.abs(codec.decode(np.ones((1, codec.width))) - codec.decode(np.zeros((1, codec.width))))
        errors = np.abs(codec.decode(codec.encode(actions)) - actions)
        return (errors > margin + 1e-5 * np.abs(actions)).any(axis=1)

    def tensors(self) -> dict[str, Array]:
        return dict(self.arrays)

    def __post_init__(self) -> None:
        """Arrays that do not fit together fail here, and not at the first use."""
        states = self.state_space.from_vectors(np.zeros((1, self.state_space.width), np.float32))
        self.predict(states, self._scaling.codec.decode(np.zeros((1, self._scaling.action_width), np.float32)))

    @cached_property
    def _scaling(self) -> Scaling:
        saved, unit = within(self.arrays, "scaling."), float(self.arrays["reward_unit"])
        encoder, codec = self.state_space.saved_encoder(saved), self.action_space.saved_codec(saved)
        return Scaling(encoder, codec, self.state_space.width, codec.width, unit, torch.device("cpu"))

    @cached_property
    def _network(self) -> MLP:
        return self._saved("network.")

    @cached_property
    def _termination(self) -> Termination | None:
        if not within(self.arrays, "termination."):
            return None
        return Termination(self._saved("termination."), float(self.arrays["terminal_reward_unit"]))

    def _saved(self, prefix: str) -> MLP:
        return saved_mlp(within(self.arrays, prefix), self._scaling.tensor)


def network_predictor(model: LearnedSimulator) -> NetworkPredictor:
    outcomes, scaling, data = model.outcomes, model.scaling, model.outcomes.batches.data
    tensors = {name: getattr(outcomes, name) for name in ("mean", "gain", "std", "bounds")}
    tensors |= model.members[0].network.copy(2 * len(outcomes.mean)).state_dict(prefix="network.")
    numbers = {"feature_gain": model.feature_gain, "reward_unit": scaling.reward_unit, "terminal_reward_unit": 1.0}
    if model.terminations:
        network, numbers["terminal_reward_unit"] = model.terminations[PLANNERS]
        tensors |= network.state_dict(prefix="termination.")
    arrays = {name: values.cpu().numpy() for name, values in tensors.items()}
    arrays |= {name: np.array(value) for name, value in numbers.items()}
    arrays |= {f"scaling.{name}": part for name, part in (scaling.encoder.tensors() | scaling.codec.tensors()).items()}
    arrays["reward_bounds"] = np.array([data.rewards.min(), data.rewards.max()])
    return NetworkPredictor(data.observation_space, data.action_space, arrays)
