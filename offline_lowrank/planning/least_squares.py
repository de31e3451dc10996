"""Least-squares value iteration on given features."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from offline_lowrank.arrays import Array, blocks
from offline_lowrank.context import Context
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.pairs import PairCounts
from offline_lowrank.models.protocol import Model
from offline_lowrank.nn.batches import Batches
from offline_lowrank.nn.trainer import Trainer
from offline_lowrank.planning.cloning import clone, supported
from offline_lowrank.planning.penalty import Penalty, elliptical_width
from offline_lowrank.planning.protocol import Planner
from offline_lowrank.policies.learned import LearnedPolicy, TablePolicy, actor_policy

_TABLE_ENTRIES = 20_000_000
_SWEEPS = 2000
_REWARD_WIDTH, _REWARD_STEPS, _REWARD_EPOCHS = 64, 2000, 8.0
_ACTOR_ROWS, _ACTOR_WIDTH, _ACTOR_STEPS, _ACTOR_EPOCHS = 50_000, 128, 1000, 4.0


class LeastSquares(Planner[Model]):
    name = "least-squares"

    def calibrated(self, model: Model, penalty: Penalty, moment: Array, data: Transitions, gamma: float) -> Penalty:
        """b̂ is the standard error of a backup, σ · width, with σ the deviation of a discounted sum of rewards."""
        return replace(penalty, alpha=float(data.rewards.std()) / (1 - gamma) ** 0.5 / penalty.scale.range)

    def plan(self, model: Model, penalty: Penalty, data: Transitions, gamma: float, context: Context) -> LearnedPolicy:
        """Iterate w = argmin Σ (φᵀw − γ V(s′))², with V = max over a of r̂ − b̂ + φᵀw, within the range of values."""
        batches, trainer, scale, space = (
            Batches(data, context),
            Trainer(data, context),
            penalty.scale,
            data.action_space,
        )
        behaviour, rewards = clone(batches, trainer) if penalty.support else None, self._reward_model(batches, trainer)

        def options(observations: Array) -> tuple[Array, Array]:
            """Features (rows, actions, d) and costs, b̂ − r̂ (rows, actions)."""
            each = [
                model.features(observations, space.at(np.full(len(observations), index)))
                for index in range(space.count)
            ]
            costs = np.column_stack([penalty.of_width(elliptical_width(part, penalty.covariance)) for part in each])
            states = batches.scaling.states(observations)
            logits = behaviour(states) if behaviour else states.new_zeros(costs.shape)
            costs[~supported(batches.scaling.permitted(states, logits)).cpu().numpy()] = np.inf
            return np.stack(each, axis=1), costs - rewards(observations)

        rows = np.flatnonzero(data.next_known | data.terminals)
        rows = batches.at_most(rows, _TABLE_ENTRIES // (model.rank * space.count))
        logged = model.features(data.observations[rows], data.actions[rows])
        projection = np.linalg.solve(logged.T @ logged + penalty.ridge * np.eye(model.rank), logged.T)
        (features, costs), weights = options(data.next_observations[rows]), np.zeros(model.rank)
        level = 0.0  # fitted apart: features that only nearly span a constant would turn it into noise
        for _ in range(_SWEEPS):
            values = (level + features @ weights - costs).max(axis=1).clip(scale.lowest, scale.lowest + scale.range)
            targets, previous = gamma * ~data.terminals[rows] * values, level + logged @ weights
            weights, level = projection @ (targets - targets.mean()), float(targets.mean())
            if np.abs(level + logged @ weights - previous).max() <= 1e-6 * scale.range:
                break

        def greedy(observations: Array) -> Array:
            parts = (options(observations[block]) for block in blocks(len(observations)))
            return np.concatenate([(features @ weights - costs).argmax(axis=1) for features, costs in parts])

        return self._stored(greedy, batches, trainer)

    def _stored(self, greedy: Callable[[Array], Array], batches: Batches, trainer: Trainer) -> LearnedPolicy:
        """The greedy actions as a table or cloned into a network, so that the policy needs no features to act."""
        data, scaling, observed = batches.data, batches.scaling, batches.data.observation_space
        if observed.count:
            actions = data.action_space.at(greedy(states := observed.at(np.arange(observed.count))))
            return TablePolicy(
                observed, data.action_space, {"states": states, "actions": actions, "default": actions[:1]}
            )
        rows = batches.at_most(np.arange(len(data)), _ACTOR_ROWS)
        inputs, labels = batches.states(rows), torch.as_tensor(greedy(data.observations[rows]), device=scaling.device)
        actor = batches.network(scaling.state_width, _ACTOR_WIDTH, _ACTOR_WIDTH, scaling.action_width)

        def loss() -> Tensor:
            return cross_entropy(actor(inputs[some := batches.indices(len(inputs))]), labels[some])

        trainer.minimise("Planning", actor, loss, trainer.steps(_ACTOR_STEPS, _ACTOR_EPOCHS))
        return actor_policy(actor, scaling, data)

    def _reward_model(self, batches: Batches, trainer: Trainer) -> Callable[[Array], Array]:
        """r̂ for every action: (rows, actions). It has a model of its own, since φ need only explain the transitions."""
        data, scaling = batches.data, batches.scaling
        if data.observation_space.count:
            pairs = PairCounts(data, np.arange(len(data)))
            table = np.full(pairs.table().shape, data.rewards.mean())
            table[pairs.state, pairs.action] = pairs.rewards
            return lambda states: table[pairs.index(states).clip(max=len(table) - 1)]
        network = batches.network(scaling.state_width, _REWARD_WIDTH, _REWARD_WIDTH, scaling.action_width)

        def loss() -> Tensor:
            predicted = (network(batches.states(rows := batches.draw())) * batches.actions(rows)).sum(dim=1)
            return (predicted - batches.rewards(rows)).square().mean()

        trainer.minimise("Fitting the rewards", network, loss, trainer.steps(_REWARD_STEPS, _REWARD_EPOCHS))
        return lambda observations: network(scaling.states(observations)).cpu().numpy() * scaling.reward_unit
