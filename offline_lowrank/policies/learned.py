"""The two kinds of policy that we learn, and mixtures of them. Both are deterministic and act with NumPy alone."""

from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.spaces import Box, Discrete, Space, as_vectors
from offline_lowrank.errors import InputError


@dataclass(frozen=True, eq=False)
class TablePolicy:
    """`tensors`: sorted `states`, the `actions` taken in them, and a `default` action for any other state."""

    kind: ClassVar[str] = "table"
    observation_space: Space
    action_space: Space
    tensors: dict[str, Array]

    def __call__(self, observations: Any) -> Array:
        observations = _flatten(self.observation_space, observations)
        states = self.tensors["states"]
        index = np.searchsorted(states, observations).clip(max=len(states) - 1)
        return np.where(states[index] == observations, self.tensors["actions"][index], self.tensors["default"])


@dataclass(frozen=True, eq=False)
class NetworkPolicy:
    """A perceptron with hard-swish activations, applied to (observation - `mean`) * `gain`.

    `tensors` also holds `weight.<i>` (in, out) and `bias.<i>` for each layer. The output is a score for each
    discrete action, or a continuous action, which is clipped to `low` and `high`. With `actions`, the scores
    are for latents, and that holds each one's action.
    """

    kind: ClassVar[str] = "network"
    observation_space: Space
    action_space: Space
    tensors: dict[str, Array]

    @property
    def layers(self) -> list[tuple[Array, Array]]:
        count = sum(name.startswith("weight.") for name in self.tensors)
        return [(self.tensors[f"weight.{index}"], self.tensors[f"bias.{index}"]) for index in range(count)]

    def __call__(self, observations: Any) -> Array:
        vectors = as_vectors(_flatten(self.observation_space, self._padded(observations)), self.observation_space)
        values = (vectors - self.tensors["mean"]) * self.tensors["gain"]
        for index, (weight, bias) in enumerate(self.layers):
            if index:
                values = values * np.clip(values / 6 + 0.5, 0, 1)
            values = values @ weight + bias
        if isinstance(self.action_space, Discrete):
            best = values.argmax(axis=1)
            return self.tensors["actions"][best] if "actions" in self.tensors else best + self.action_space.start
        return np.clip(values, self.tensors["low"], self.tensors["high"])

    def _padded(self, observations: Any) -> Any:
        """Last columns that were always zero may be left out."""
        if not isinstance(self.observation_space, Box) or np.ndim(observations) != 2:
            return observations
        width = np.shape(observations)[1]
        if width >= self.observation_space.width or any(self.tensors[key][width:].any() for key in ("mean", "gain")):
            return observations
        return np.pad(observations, ((0, 0), (0, self.observation_space.width - width)))


LearnedPolicy: TypeAlias = TablePolicy | NetworkPolicy


class Mixture:
    """Follows one of its `members` for a whole episode. `reset` picks the next, and is to be called before each."""

    def __init__(self, members: list[LearnedPolicy], seed: int = 0) -> None:
        self.members, self._rng = members, np.random.default_rng(seed)
        self.reset()

    def reset(self) -> None:
        self._member = self.members[self._rng.integers(len(self.members))]

    def __call__(self, observations: Any) -> Array:
        return self._member(observations)


def _flatten(space: Space, observations: Any) -> Array:
    try:
        return space.flatten(observations)
    except InputError as error:
        raise InputError(f"The policy takes a batch of observations: {error}.") from None
