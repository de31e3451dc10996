"""A policy in the learned simulator: its occupancy and values, from rollouts from logged starts."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from offline_lowrank.arrays import Array
from offline_lowrank.concentrability.occupancy import Occupancy
from offline_lowrank.concentrability.shift import DataDistribution
from offline_lowrank.data.horizon import steps_until
from offline_lowrank.models.simulator import JUDGES, LearnedSimulator
from offline_lowrank.ope.policy_in_model import FIT_S_ERROR, InModel
from offline_lowrank.planning.penalty import Penalty, elliptical_width
from offline_lowrank.policies.protocol import Policy, act
from offline_lowrank.statistics import Estimate, sample_mean

_ROLLOUTS = (100, 2000)
_ROWS = 40_000
_NEGLIGIBLE = 1e-3  # the discounted chance of being alive below which a rollout stops
_NOISY = 0.1  # of the variance of a step
_UNTRUSTED = 3.0  # times the most uncertainty that is usual on the data. What follows such a step is made up.


class InSimulation(InModel):
    """The arrays are (steps, rollouts). A rollout carries its chance of being alive, instead of ending at random."""

    def __init__(
        self,
        distribution: DataDistribution,
        simulator: LearnedSimulator,
        policy: Policy,
        gamma: float,
        horizon: int,
        seed: int,
    ) -> None:
        data, rng = distribution.data, np.random.default_rng([seed, 2])
        self._distribution, self._gamma, self._horizon = distribution, gamma, horizon
        length = min(horizon, steps_until(_NEGLIGIBLE, gamma))
        starts = np.resize(rng.permutation(data.episode_starts()), int(np.clip(_ROWS // length, *_ROLLOUTS)))
        alive, scaling = np.ones(len(starts)), simulator.scaling
        steps, asked = list[tuple[Array, ...]](), list[tuple[Array, Array]]()

        def choose(states: Tensor) -> Tensor:
            """It keeps the actions as they were asked for, since encoding moves them into the logged range."""
            observations = simulator.outcomes.observations(states) if asked else data.observations[starts]
            asked.append((observations, act(policy, observations, data.action_space)))
            return scaling.actions(asked[-1][1])

        policy.reset()
        states = simulator.outcomes.batches.states(starts)
        # Small errors are mostly the model's own, and as noise they would only make it drift.
        noisy, lost = np.full(len(starts), simulator.unexplained > _NOISY), np.zeros(len(starts), bool)
        for step in simulator.roll_out(states, choose, JUDGES, lambda: simulator.noise(rng, len(starts), noisy)):
            steps.append((*asked[-1], step.rewards.cpu().double().numpy() * scaling.reward_unit, alive, lost))
            lost = lost | (step.uncertainty > _UNTRUSTED * simulator.usual_uncertainty).cpu().numpy()
            alive = alive * (1 - step.terminations.cpu().numpy())
            if len(steps) == length or alive.mean() * gamma ** len(steps) <= _NEGLIGIBLE / 10:
                break
        self._observations, self._actions, self._rewards, self._alive, self._lost = map(
            np.array, zip(*steps, strict=True)
        )
        self._discounts = gamma ** np.arange(len(steps), dtype=float)[:, None]

    def _pairs(self) -> tuple[Array, Array]:
        return np.concatenate(self._observations), np.concatenate(self._actions)

    def occupancy(self) -> Occupancy:
        steps, rollouts = (index.ravel() for index in np.indices(self._alive.shape))
        weights = (self._discounts * self._alive * (self._alive > _NEGLIGIBLE)).ravel()
        observations, actions, weights, steps, rollouts, lost = (
            values[weights > 0] for values in (*self._pairs(), weights, steps, rollouts, self._lost.ravel())
        )
        return Occupancy(observations, actions, weights, steps, "learned model", rollouts, extrapolated=lost)

    def value(self) -> Estimate:
        return self._mean(self._alive * self._rewards)

    def pessimistic_value(self, penalty: Penalty) -> Estimate:
        """Each step hands the share 1 − exp(−b̂) of what remains over to the lowest return, as in planning."""
        widths = elliptical_width(self._distribution.model.features(*self._pairs()), penalty.covariance)
        kept = np.exp(-penalty.of_width(widths.reshape(self._alive.shape)) / penalty.scale.range)
        trusted = self._alive * np.vstack([np.ones_like(kept[0]), kept.cumprod(axis=0)[:-1]])
        lowest = penalty.scale.lowest * (1 - self._gamma ** (self._horizon - np.arange(len(kept))))[:, None]
        return self._mean(trusted * (kept * self._rewards + (1 - kept) * lowest))

    def _mean(self, rewards: Array) -> Estimate:
        return replace(sample_mean((self._discounts * rewards).sum(axis=0)), why_no_interval=FIT_S_ERROR)
