"""Fitted Q evaluation with a network, over a finite horizon."""

import math

import numpy as np
import torch
from torch import Tensor

from offline_lowrank.arrays import Array, blocks
from offline_lowrank.data.horizon import discounted_steps
from offline_lowrank.nn.batches import Batches
from offline_lowrank.nn.optimisers import Soap
from offline_lowrank.nn.trainer import Trainer
from offline_lowrank.ope.policy_in_model import FIT_S_ERROR
from offline_lowrank.ope.protocol import Evaluation
from offline_lowrank.policies.protocol import act
from offline_lowrank.statistics import Estimate, sample_mean

_ROWS = 200_000
_STARTS = 2000
_WIDTH, _HEADS = 128, 8
_STEPS_PER_HORIZON, _STEPS = 10.0, (1500, 4000)  # for each discounted step of the horizon, within these bounds
_LEARNING_RATE, _TARGET_RATE = 2e-3, 0.5


class QNetwork:
    """Q(s, a, k) = r + γ Q(s′, π(s′), k − 1), for k steps left, with Q = 0 at k = 0.

    The network gives Q as a mean reward over those steps. Each of its heads is fitted to its own resampling of the
    episodes, for a variance. Where a successor is unknown, the row's own observation stands in for it.
    """

    def __init__(self, evaluation: Evaluation) -> None:
        data, context, gamma = evaluation.data, evaluation.by_model.context, evaluation.by_model.gamma
        batches, trainer, horizon = Batches(data, context), Trainer(data, context), evaluation.by_model.horizon
        self._data, self._policy, self._scaling, self._horizon = data, evaluation.policy, batches.scaling, horizon
        lengths, tensor, rng = discounted_steps(gamma, np.arange(horizon + 1)), batches.scaling.tensor, batches.rng
        self._unit, self._lengths = self._scaling.reward_unit * lengths[-1], tensor(lengths[:, None] / lengths[-1])
        possible = np.append(data.rewards, [0] if data.terminals.any() else []) / self._scaling.reward_unit
        self._bounds = float(possible.min()), float(possible.max())

        pairs = batches.inputs(rows := batches.at_most(np.arange(len(data)), _ROWS))
        successors, own_left = self._on_policy(data.next_observations[rows]), horizon - data.steps()[rows]
        rewards, discounts = tensor(data.rewards[rows, None] / self._unit), tensor(gamma * ~data.terminals[rows, None])
        weights = tensor(rng.exponential(size=(data.episodes, _HEADS))[data.episode_ids[rows]])

        self._network = network = batches.network(pairs.shape[1] + 1, _WIDTH, _WIDTH, _HEADS)
        steps = math.ceil(trainer.effort * np.clip(_STEPS_PER_HORIZON * lengths[-1], *_STEPS))
        target, optimiser = network.copy(), Soap(network, _LEARNING_RATE, steps)

        def loss() -> Tensor:
            some = batches.indices(len(rows))
            # Another policy may reach a state at another step, unless the state itself tells the time.
            as_logged = (own_left[some] > 0) & (rng.random(len(some)) < 0.5)
            left = np.where(as_logged, own_left[some], rng.integers(1, horizon + 1, len(some)))
            future = target(self._timed(successors[some], left - 1)).clamp(*self._bounds) * self._lengths[left - 1]
            predicted = network(self._timed(pairs[some], left)) * self._lengths[left]
            return ((predicted - rewards[some] - discounts[some] * future).square() * weights[some]).mean()

        for step in range(steps):
            optimiser.descend(loss)
            target.move_towards(network, _TARGET_RATE)
            trainer.progress(f"Fitting Q for {evaluation.name}", step + 1, steps)

    def value(self) -> Estimate:
        heads = self._heads(self._on_policy(self._data.observations[np.resize(self._data.episode_starts(), _STARTS)]))
        over_starts = sample_mean(heads.mean(axis=1)[: self._data.episodes]).variance or 0
        freedom = max(heads.shape[1] - 1, 1)
        over_heads = float(np.square(heads.mean(axis=0) - heads.mean()).sum()) / freedom
        return Estimate(float(heads.mean()), over_heads + over_starts, freedom, FIT_S_ERROR)

    def _heads(self, pairs: Tensor) -> Array:
        outputs = self._network(self._timed(pairs, np.full(len(pairs), self._horizon)))
        return outputs.clamp(*self._bounds).cpu().numpy().astype(float) * self._unit

    def _timed(self, pairs: Tensor, left: Array) -> Tensor:
        return torch.cat([pairs, 4 * self._lengths[left] - 3], dim=1)

    def _on_policy(self, observations: Array) -> Tensor:
        parts = [act(self._policy, observations[block], self._data.action_space) for block in blocks(len(observations))]
        return self._scaling.inputs(observations, np.concatenate(parts))
