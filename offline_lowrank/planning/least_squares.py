"""Least-squares value iteration on given features, for discrete actions."""

import numpy as np
import torch
from torch import Tensor

from offline_lowrank.arrays import Array, blocks
from offline_lowrank.data.spaces import Discrete
from offline_lowrank.models.protocol import Model
from offline_lowrank.models.trainer import Trainer
from offline_lowrank.planning.penalty import Penalty, elliptical_width
from offline_lowrank.planning.proposal import clone, supported
from offline_lowrank.policies.learned import LearnedPolicy, TablePolicy

_TABLE_ENTRIES = 20_000_000
_MAX_SWEEPS = 2000
_ACTOR_ROWS = 50_000


def plan_least_squares(model: Model, penalty: Penalty, trainer: Trainer, gamma: float) -> LearnedPolicy:
    """Iterate w = argmin Σ (φᵀw − r − γ V(s′))², with V = max over a of φᵀw − b̂, kept within the range of values.

    The greedy actions are stored as a table or cloned into a network, so that the policy needs no features to act.
    """
    data, scale = trainer.data, penalty.scale
    space = data.action_space
    assert isinstance(space, Discrete)
    behaviour = clone(trainer) if penalty.support else None

    def options(observations: Array) -> tuple[Array, Array]:
        """Features (rows, actions, d) and costs (rows, actions)."""
        each = [
            model.features(observations, np.full(len(observations), space.start + index)) for index in range(space.n)
        ]
        costs = np.column_stack([penalty.of_width(elliptical_width(part, penalty.covariance)) for part in each])
        if behaviour:
            costs[~supported(behaviour(trainer.states(observations))).cpu().numpy()] = np.inf
        return np.stack(each, axis=1), costs

    rows = trainer.at_most(np.flatnonzero(data.next_known | data.terminals), _TABLE_ENTRIES // (model.rank * space.n))
    logged = model.features(data.observations[rows], data.actions[rows])
    projection = np.linalg.solve(logged.T @ logged + penalty.ridge * np.eye(model.rank), logged.T)
    (features, costs), weights = options(data.next_observations[rows]), np.zeros(model.rank)
    for _ in range(_MAX_SWEEPS):
        values = (features @ weights - costs).max(axis=1).clip(scale.lowest, scale.lowest + scale.range)
        previous, weights = weights, projection @ (data.rewards[rows] + gamma * ~data.terminals[rows] * values)
        if np.abs(logged @ (weights - previous)).max() <= 1e-6 * scale.range:
            break

    def greedy(observations: Array) -> Array:
        parts = (options(observations[block]) for block in blocks(len(observations)))
        return np.concatenate([(features @ weights - costs).argmax(axis=1) for features, costs in parts])

    if isinstance(observed := data.observation_space, Discrete):
        states = observed.start + np.arange(observed.n)
        actions = space.start + greedy(states)
        return TablePolicy(observed, space, {"states": states, "actions": actions, "default": actions[:1]})
    observations = data.observations[trainer.at_most(np.arange(len(data)), _ACTOR_ROWS)]
    inputs, labels = trainer.states(observations), torch.as_tensor(greedy(observations), device=trainer.device)
    actor = trainer.network(trainer.state_width, 128, 128, space.n)

    def loss() -> Tensor:
        some = trainer.rng.integers(len(inputs), size=trainer.batch)
        return torch.nn.functional.cross_entropy(actor(inputs[some]), labels[some])

    trainer.minimise("Planning", actor, loss, trainer.steps(1000, epochs=4))
    return trainer.policy(actor)
