"""REP-LCB on kernel features, for short tasks with finite actions, such as most business logs.

No simulator adds its errors, since each backup is a regression on the logged successors. This is pessimistic
least-squares value iteration (Jin, Yang and Wang, arXiv 2012.15085).
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from offline_lowrank.algorithms.calibration import estimate_omega
from offline_lowrank.algorithms.protocol import Config, Fit, Learner
from offline_lowrank.arrays import Array, at_most, blocks
from offline_lowrank.data.allowed_actions import state_masks
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.models.action_ridge import RIDGE, ActionRidge
from offline_lowrank.planning.penalty import Penalty, theory_constants, value_scale
from offline_lowrank.policies.learned import NetworkPolicy

_ROWS, _SAMPLE_ROWS = 200_000, 4000
_UNITS, _SHARPNESS, _SIZE = 256, 4.0, 2.0
_CURVES = 88  # features beyond one for each column
_ENTRIES = 2**24  # in all the blocks of Σ̂
_FLAG_GAIN, _FIT_RIDGE = 0.5, 1e-3
_BARRED = -1e30
_WHY = "The policy is planned by least squares on kernel features. The model serves coverage and estimates."


@dataclass(frozen=True, eq=False)
class _Features:
    """ψ(s): a constant, and the leading principal components of random units that each bend at a logged state.

    It is a `network` with one hidden layer, so a policy that is linear in it is one too.
    """

    network: NetworkPolicy

    def __call__(self, observations: Array) -> Array:
        return np.concatenate([self.network.outputs(observations[rows]) for rows in blocks(len(observations), 8192)])

    def policy(self, weights: Array, offsets: Array) -> NetworkPolicy:
        """That takes the action with the highest ψᵀ`weights` + `offsets`."""
        weight, bias = self.network.layers[-1]
        last = {"weight.1": weight @ weights, "bias.1": bias @ weights + offsets}
        return replace(self.network, tensors=self.network.tensors | _single(last))


def kernel_features(data: Transitions, rng: np.random.Generator) -> _Features:
    space = data.observation_space
    sample = data.observations[at_most(np.arange(len(data)), _SAMPLE_ROWS, rng)]
    encoder = space.encoder(data.observations[:: 1 + len(data) // _ROWS])
    flags = np.isin(space.vectors(sample), (0, 1)).all(axis=0)  # a rare one would be far away if it were standardised
    encoder = replace(encoder, gain=np.where(flags & (encoder.gain > 0), _FLAG_GAIN, encoder.gain))
    states, units = encoder(sample), _UNITS + space.width
    weight = rng.normal(0, _SHARPNESS / (math.sqrt(states.var(axis=0).sum()) or 1), (space.width, units))
    bias = -(rng.choice(states, units) * weight.T).sum(axis=1)
    tensors = encoder.tensors() | {"weight.0": weight, "bias.0": bias}
    plain = _single(tensors | {"weight.1": np.eye(units), "bias.1": np.zeros(units)})
    hidden = NetworkPolicy(space, data.action_space, plain).outputs(sample)
    variances, axes = np.linalg.eigh(np.cov(hidden.T, ddof=0))
    count = min(_CURVES + space.width, math.isqrt(_ENTRIES // data.action_space.count), _UNITS)
    axes = np.pad(axes[:, -count:] * _SIZE / (math.sqrt(max(variances.sum(), 0)) or 1), ((0, 0), (1, 0)))
    last = {"weight.1": axes, "bias.1": np.eye(count + 1)[0] - hidden.mean(axis=0) @ axes}
    return _Features(NetworkPolicy(space, data.action_space, _single(tensors | last)))


class KernelLCB(Learner):
    def __init__(self, name: str = "rep-lcb-kernel") -> None:
        self.name = name

    def check(self, data: Transitions, config: Config) -> None:
        if not data.action_space.count:
            raise InputError(f"{self.name} needs discrete actions, not {data.action_space}.")
        super().check(data, config)

    def is_quick(self, data: Transitions, config: Config) -> bool:
        return True

    def fit(self, data: Transitions, gamma: float, config: Config) -> Fit:
        rng, count = np.random.default_rng(config.seed), data.action_space.count
        rows, features = at_most(np.arange(len(data)), _ROWS, rng), kernel_features(data, rng)
        actions = data.action_space.index(data.actions[rows])
        ridge = ActionRidge(logged := features(data.observations[rows]).astype(float), actions, count)

        # The widths are fitted as linear in ψ too, so that the policy can act without Σ̂.
        sample = at_most(np.arange(len(rows)), _SAMPLE_ROWS, rng)
        widths = ridge.widths(logged[sample])
        usual = np.arange(len(sample)), actions[sample]
        offsets = np.where((np.bincount(actions, minlength=count) == 0) & (config.alpha != 0), _BARRED, 0)

        # Where a successor is unknown the state repeats, so the action counts there for its reward and its ending.
        successors, discounts = features(data.next_observations[rows]), gamma * ~data.terminals[rows]
        allowed = masks(data.next_observations[rows]) if (masks := state_masks(data)) else np.ones((len(rows), 1), bool)
        scale, values = value_scale(data.rewards, bool(data.terminals.any()), gamma), np.zeros(len(rows))
        penalty = Penalty(_alpha(data, gamma, logged.shape[1], config), np.zeros(0), RIDGE, scale, relative=True)
        projection = np.linalg.solve(
            logged[sample].T @ logged[sample] + _FIT_RIDGE * np.eye(len(logged.T)), logged[sample].T
        )
        for done in range(sweeps := min(int(data.episode_lengths().max()), math.ceil(3 / (1 - gamma)))):
            targets = data.rewards[rows] + discounts * values
            weights = ridge.weights(targets - (level := targets.mean()))
            if config.alpha == "auto" and config.penalty != "support":
                # The best of several actions' errors is about √(2 ln |A|) standard errors.
                noise = ridge.residuals(targets - level, weights).std()
                penalty = replace(penalty, alpha=noise * math.sqrt(2 * math.log(count)) / scale.range)
            # A charge on every step would make ending the episode look good, so the usual one is waived.
            costs = penalty.of_width(widths)
            weights = weights - projection @ (costs - costs[usual].mean())
            for part in blocks(len(rows), 8192):
                scores = np.where(allowed[part], successors[part] @ weights.astype(np.float32) + offsets, _BARRED)
                values[part] = (level + scores.max(axis=1)).clip(scale.lowest, scale.lowest + scale.range)
            config.progress("Planning", done + 1, sweeps)
        return Fit(features.policy(weights, offsets), None, penalty, {"kind": "kernel", "reason": _WHY})


def _alpha(data: Transitions, gamma: float, rank: int, config: Config) -> float:
    """The α that was asked for, or 0 where it is to be set from the data."""
    if config.alpha == "auto" or config.penalty == "support":
        return 0.0
    if config.alpha == "theory":
        rank *= 1 + data.action_space.count
        return theory_constants(rank, rank * data.observation_space.width, estimate_omega(data) or 0.0, gamma)[0]
    return config.alpha


def _single(tensors: dict[str, Array]) -> dict[str, Array]:
    return {name: np.ascontiguousarray(values, np.float32) for name, values in tensors.items()}
