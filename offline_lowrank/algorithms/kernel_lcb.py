"""REP-LCB on kernel features, for short tasks with finite actions, such as most business logs.

No simulator adds its errors, since each backup is a regression on the logged successors. This is pessimistic
least-squares value iteration (Jin, Yang and Wang, arXiv 2012.15085).
"""

import math
from dataclasses import replace

import numpy as np

from offline_lowrank.algorithms.calibration import estimate_omega
from offline_lowrank.algorithms.protocol import Config, Fit, Learner
from offline_lowrank.arrays import Array, at_most, blocks
from offline_lowrank.data.allowed_actions import state_masks
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.models.action_ridge import ActionRidge
from offline_lowrank.models.kernel import kernel_features, single
from offline_lowrank.planning.penalty import Penalty, ValueScale, theory_constants, value_scale
from offline_lowrank.planning.unlogged import unlogged_regions
from offline_lowrank.policies.learned import NetworkPolicy
from offline_lowrank.policies.rules import BarredPolicy, region_bases

_ROWS, _SAMPLE_ROWS = 200_000, 4000
_FIT_RIDGE = 1e-3
_BARRED = -1e4  # ranges of values, so that barred actions keep their order where no other is allowed
_WHY = "The policy is planned by least squares on kernel features. The model serves coverage and estimates."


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
        rows, kernel = at_most(np.arange(len(data)), _ROWS, rng), kernel_features(data, rng)
        features, network = kernel.features, kernel.network
        actions = data.action_space.index(data.actions[rows])
        ridge = ActionRidge(logged := features(data.observations[rows]).astype(float), actions, count)

        # The widths are fitted as linear in ψ too, so that the policy can act without Σ̂.
        sample = at_most(np.arange(len(rows)), _SAMPLE_ROWS, rng)
        widths = ridge.widths(logged[sample])
        usual = np.arange(len(sample)), actions[sample]

        # Where a successor is unknown the state repeats, so the action counts there for its reward and its ending.
        successors, discounts = features(data.next_observations[rows]), gamma * ~data.terminals[rows]
        scale, values = value_scale(data.rewards, bool(data.terminals.any()), gamma), np.zeros(len(rows))
        support = config.alpha != 0 and config.penalty != "elliptical"
        alpha = _alpha(data, gamma, logged.shape[1], config)
        penalty = Penalty(alpha, np.zeros(0), ridge.ridge, scale, support=support, relative=True)
        regions = _barring(network.inputs(data.observations[rows]), data, rows, scale, rng) if support else {}
        allowed = masks(data.next_observations[rows]) if (masks := state_masks(data)) else np.ones((len(rows), 1), bool)
        if regions:
            states = (network.inputs(data.next_observations[rows[part]]) for part in blocks(len(rows), 8192))
            allowed = allowed & np.concatenate([region_bases(each, regions) == 0 for each in states])
        projection = np.linalg.solve(
            logged[sample].T @ logged[sample] + _FIT_RIDGE * np.eye(len(logged.T)), logged[sample].T
        )
        for done in range(sweeps := min(int(data.episode_lengths().max()), math.ceil(3 / (1 - gamma)))):
            targets = data.rewards[rows] + discounts * values
            level = targets.mean()
            if done == sweeps // 4:  # when the targets hold some of V's noise, and most backups are still to come
                ridge.tune(targets - level)
                widths, penalty = ridge.widths(logged[sample]), replace(penalty, ridge=ridge.ridge)
            weights = ridge.weights(targets - level)
            if config.alpha == "auto" and config.penalty != "support":
                # The best of several actions' errors is about √(2 ln |A|) standard errors.
                noise = ridge.residuals(targets - level, weights).std()
                penalty = replace(penalty, alpha=noise * math.sqrt(2 * math.log(count)) / scale.range)
            # A charge on every step would make ending the episode look good, so the usual one is waived.
            costs = penalty.of_width(widths)
            weights = weights - projection @ (costs - costs[usual].mean())
            for part in blocks(len(rows), 8192):
                scores = np.where(allowed[part], successors[part] @ weights.astype(np.float32), -np.inf)
                values[part] = (level + scores.max(axis=1)).clip(scale.lowest, scale.lowest + scale.range)
            config.progress("Planning", done + 1, sweeps)
        return Fit(_policy(network, weights, regions), None, penalty, {"kind": "kernel", "reason": _WHY})


def _policy(network: NetworkPolicy, weights: Array, regions: dict[str, Array]) -> NetworkPolicy:
    """That takes the action with the highest ψᵀ`weights`, of those that no region bars. The `network` gives ψ."""
    weight, bias = network.layers[-1]
    tensors = network.tensors | single({"weight.1": weight @ weights, "bias.1": bias @ weights}) | regions
    return (BarredPolicy if regions else NetworkPolicy)(network.observation_space, network.action_space, tensors)


def _barring(
    states: Array, data: Transitions, rows: Array, scale: ValueScale, rng: np.random.Generator
) -> dict[str, Array]:
    """A `BarredPolicy`'s tensors for where each action was never logged in these rows, if there is any such place."""
    space, mask = data.action_space, data.action_mask
    actions, every = space.index(data.actions[rows]), np.ones(len(rows), bool)
    found = [
        (*bounds, _BARRED * scale.range * (np.arange(space.count) == action))
        for action in range(space.count)
        for bounds in unlogged_regions(states, actions == action, every if mask is None else mask[rows, action], rng)
    ]
    return single(dict(zip(("above", "up_to", "bases"), map(np.array, zip(*found, strict=True)), strict=False)))


def _alpha(data: Transitions, gamma: float, rank: int, config: Config) -> float:
    """The α that was asked for, or 0 where it is to be set from the data."""
    if config.alpha == "auto" or config.penalty == "support":
        return 0.0
    if config.alpha == "theory":
        rank *= 1 + data.action_space.count
        return theory_constants(rank, rank * data.observation_space.width, estimate_omega(data) or 0.0, gamma)[0]
    return config.alpha
