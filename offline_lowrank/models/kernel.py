"""Random smooth features of the state, which take no training."""

import math
from dataclasses import dataclass, replace

import numpy as np

from offline_lowrank.arrays import Array, at_most, blocks
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.protocol import Model
from offline_lowrank.policies.learned import NetworkPolicy

_ROWS, _SAMPLE_ROWS = 200_000, 4000
_UNITS, _SHARPNESS, _SIZE = 256, 4.0, 2.0
_CURVES = 88  # features beyond one for each column
_ENTRIES = 2**24  # in all the blocks of Σ̂
_FLAG_GAIN = 0.5


@dataclass(frozen=True, eq=False)
class KernelFeatures(Model):
    """ψ(s): a constant, and the leading principal components of random units that each bend at a logged state.

    It is a `network` with one hidden layer, so a policy that is linear in it is one too.
    """

    network: NetworkPolicy
    name, dynamics, parameter_count = "kernel", "linear", 0

    @property
    def rank(self) -> int:
        return len(self.network.layers[-1][1])

    def features(self, observations: Array, actions: Array | None = None) -> Array:
        """They are the same for every action."""
        return np.concatenate([self.network.outputs(observations[rows]) for rows in blocks(len(observations), 8192)])


def kernel_features(data: Transitions, rng: np.random.Generator) -> KernelFeatures:
    space = data.observation_space
    sample = data.observations[at_most(np.arange(len(data)), _SAMPLE_ROWS, rng)]
    encoder = space.encoder(data.observations[:: 1 + len(data) // _ROWS])
    flags = np.isin(space.vectors(sample), (0, 1)).all(axis=0)  # a rare one would be far away if it were standardised
    encoder = replace(encoder, gain=np.where(flags & (encoder.gain > 0), _FLAG_GAIN, encoder.gain))
    states, units = encoder(sample), _UNITS + space.width
    weight = rng.normal(0, _SHARPNESS / (math.sqrt(states.var(axis=0).sum()) or 1), (space.width, units))
    bias = -(rng.choice(states, units) * weight.T).sum(axis=1)
    tensors = encoder.tensors() | {"weight.0": weight, "bias.0": bias}
    plain = single(tensors | {"weight.1": np.eye(units), "bias.1": np.zeros(units)})
    hidden = NetworkPolicy(space, data.action_space, plain).outputs(sample)
    variances, axes = np.linalg.eigh(np.cov(hidden.T, ddof=0))
    count = min(_CURVES + space.width, math.isqrt(_ENTRIES // (data.action_space.count or 1)), _UNITS)
    axes = np.pad(axes[:, -count:] * _SIZE / (math.sqrt(max(variances.sum(), 0)) or 1), ((0, 0), (1, 0)))
    last = {"weight.1": axes, "bias.1": np.eye(count + 1)[0] - hidden.mean(axis=0) @ axes}
    return KernelFeatures(NetworkPolicy(space, data.action_space, single(tensors | last)))


def single(tensors: dict[str, Array]) -> dict[str, Array]:
    return {name: np.ascontiguousarray(values, np.float32) for name, values in tensors.items()}
