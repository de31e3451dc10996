"""Fitted Q evaluation with a network (Le, Voloshin and Yue, arXiv 1903.08738)."""

import math

import numpy as np
import torch
from torch import Tensor

from offline_lowrank.arrays import Array, blocks
from offline_lowrank.assess.statistics import Estimate, sample_mean
from offline_lowrank.models.soap import Soap
from offline_lowrank.models.trainer import Trainer, gradients
from offline_lowrank.planning.penalty import value_scale
from offline_lowrank.policies.protocol import Policy, act

_HEADS = 8
_ROWS = 200_000
_STEPS_A_HORIZON = 10
_STEPS = (1500, 4000)
_RATE = 2e-3
_TARGET_RATE = 0.5
_STARTS = 2000


class FittedQ:
    """One network whose heads are each fitted to their own resampling of the episodes, for an interval."""

    def __init__(self, trainer: Trainer, policy: Policy, gamma: float, stage: str) -> None:
        self._trainer, self._policy, self._gamma, data = trainer, policy, gamma, trainer.data
        self._unit = trainer.reward_unit / (1 - gamma)
        scale = value_scale(data.rewards, bool(data.terminals.any()), gamma)
        self._bounds = scale.lowest / self._unit, (scale.lowest + scale.range) / self._unit

        rows = trainer.at_most(np.flatnonzero(data.next_known | data.terminals), _ROWS)
        pairs, successors = (
            self._pairs(data.observations[rows], data.actions[rows]),
            self._on_policy(data.next_observations[rows]),
        )
        rewards = trainer.tensor(data.rewards[rows, None] / self._unit)
        discounts = trainer.tensor(gamma * ~data.terminals[rows, None])
        weights = trainer.tensor(trainer.rng.exponential(size=(data.episodes, _HEADS))[data.episode_ids[rows]])

        self._network = network = trainer.network(pairs.shape[1], 128, 128, _HEADS)
        steps = math.ceil(trainer.effort * np.clip(_STEPS_A_HORIZON / (1 - gamma), *_STEPS))
        target, optimiser = network.copy(), Soap(network, _RATE, steps)

        def loss() -> Tensor:
            some = trainer.rng.integers(len(rows), size=trainer.batch)
            backups = rewards[some] + discounts[some] * target(successors[some]).clamp(*self._bounds)
            return ((network(pairs[some]) - backups).square() * weights[some]).mean()

        for step in range(steps):
            optimiser.step(gradients(network, loss))
            target.move_towards(network, _TARGET_RATE)
            trainer.progress(stage, step + 1, steps)

    def action_values(self, observations: Array, actions: Array) -> Array:
        parts = (self._heads(self._pairs(observations[block], actions[block])) for block in blocks(len(actions)))
        return np.concatenate([heads.mean(axis=1) for heads in parts])

    def value(self, horizon: int) -> Estimate:
        """Q looks ahead without end. Where episodes never terminate, the share beyond the horizon is taken off."""
        data = self._trainer.data
        heads = self._heads(self._on_policy(data.observations[np.resize(data.episode_starts(), _STARTS)]))
        heads *= 1 if data.terminals.any() else 1 - self._gamma**horizon
        over_starts = sample_mean(heads.mean(axis=1)[: data.episodes]).variance or 0
        return Estimate(float(heads.mean()), float(heads.mean(axis=0).var(ddof=1)) + over_starts, _HEADS - 1)

    def _heads(self, pairs: Tensor) -> Array:
        return self._network(pairs).clamp(*self._bounds).cpu().numpy().astype(float) * self._unit

    def _pairs(self, observations: Array, actions: Array) -> Tensor:
        return torch.cat([self._trainer.states(observations), self._trainer.actions(actions)], dim=1)

    def _on_policy(self, observations: Array) -> Tensor:
        space = self._trainer.data.action_space
        actions = np.concatenate([act(self._policy, observations[block], space) for block in blocks(len(observations))])
        return self._pairs(observations, actions)
