"""From a dataset's values to the tensors that networks see, whatever the data's own units are."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from offline_lowrank.arrays import Array, at_most
from offline_lowrank.data.allowed_actions import state_masks
from offline_lowrank.data.masks import StateMasks
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.spaces.protocol import Codec, Encoder

_ROWS = 200_000
_BARRED = -1e9


@dataclass(frozen=True, eq=False)
class Scaling:
    """A *state* is an encoded observation. Rewards are in units of their mean magnitude."""

    encoder: Encoder
    codec: Codec
    state_width: int
    action_width: int
    reward_unit: float
    device: torch.device
    masks: StateMasks | None = None

    def tensor(self, values: Array) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def states(self, observations: Array) -> Tensor:
        return self.tensor(self.encoder(observations))

    def actions(self, actions: Array) -> Tensor:
        return self.tensor(self.codec.encode(actions))

    def permitted(self, states: Tensor, logits: Tensor) -> Tensor:
        """The logits, with no chance left for an action that a state does not allow."""
        if self.masks is None:
            return logits
        vectors = self.encoder.mean + self.encoder.in_data_units(states.detach().cpu().numpy())
        return torch.where(self.tensor(self.masks(vectors)) > 0, logits, _BARRED)

    def inputs(self, observations: Array, actions: Array) -> Tensor:
        """States and actions, side by side."""
        return torch.cat([self.states(observations), self.actions(actions)], dim=1)


def scaling_of(data: Transitions, device: str, rng: np.random.Generator) -> Scaling:
    observed = data.observation_space
    encoder = observed.encoder(data.observations[at_most(np.arange(len(data)), _ROWS, rng)])
    reward_unit = float(np.abs(data.rewards).mean()) or 1.0
    codec = data.action_space.codec(data.actions)
    return Scaling(encoder, codec, observed.width, codec.width, reward_unit, torch.device(device), state_masks(data))
