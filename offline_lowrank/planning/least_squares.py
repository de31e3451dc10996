"""Least-squares value iteration on given features, for discrete actions."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from offline_lowrank.arrays import Array, blocks
from offline_lowrank.data.spaces import Discrete
from offline_lowrank.models.cells import Cells
from offline_lowrank.models.protocol import Model
from offline_lowrank.models.trainer import Trainer
from offline_lowrank.planning.penalty import Penalty, elliptical_width
from offline_lowrank.planning.proposal import clone, supported
from offline_lowrank.policies.learned import LearnedPolicy, TablePolicy

_TABLE_ENTRIES = 20_000_000
_MAX_SWEEPS = 2000
_ACTOR_ROWS = 50_000


def plan_least_squares(model: Model, penalty: Penalty, trainer: Trainer, gamma: float) -> LearnedPolicy:
    """Iterate w = argmin Σ (φᵀw − γ V(s′))², with V = max over a of r̂ − b̂ + φᵀw, within the range of values.

    The greedy actions are stored as a table or cloned into a network, so that the policy needs no features to act.
    """
    data, scale = trainer.data, penalty.scale
    space = data.action_space
    assert isinstance(space, Discrete)
    behaviour, rewards = clone(trainer) if penalty.support else None, _reward_model(trainer)

    def options(observations: Array) -> tuple[Array, Array]:
        """Features (rows, actions, d) and costs, b̂ − r̂ (rows, actions)."""
        each = [
            model.features(observations, np.full(len(observations), space.start + index)) for index in range(space.n)
        ]
        costs = np.column_stack([penalty.of_width(elliptical_width(part, penalty.covariance)) for part in each])
        if behaviour:
            costs[~supported(behaviour(trainer.states(observations))).cpu().numpy()] = np.inf
        return np.stack(each, axis=1), costs - rewards(observations)

    rows = trainer.at_most(np.flatnonzero(data.next_known | data.terminals), _TABLE_ENTRIES // (model.rank * space.n))
    logged = model.features(data.observations[rows], data.actions[rows])
    projection = np.linalg.solve(logged.T @ logged + penalty.ridge * np.eye(model.rank), logged.T)
    (features, costs), weights = options(data.next_observations[rows]), np.zeros(model.rank)
    level = 0.0  # fitted apart: features that only nearly span a constant would turn it into noise
    for _ in range(_MAX_SWEEPS):
        values = (level + features @ weights - costs).max(axis=1).clip(scale.lowest, scale.lowest + scale.range)
        targets, previous = gamma * ~data.terminals[rows] * values, level + logged @ weights
        weights, level = projection @ (targets - targets.mean()), float(targets.mean())
        if np.abs(level + logged @ weights - previous).max() <= 1e-6 * scale.range:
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


def _reward_model(trainer: Trainer) -> Callable[[Array], Array]:
    """r̂ for every action: (rows, actions). It has a model of its own, since φ need only explain the transitions."""
    data = trainer.data
    if isinstance(data.observation_space, Discrete):
        cells = Cells(data, np.arange(len(data)))
        table = np.full(cells.table().shape, data.rewards.mean())
        table[cells.state, cells.action] = cells.rewards
        return lambda states: table[cells.index(states).clip(max=len(table) - 1)]
    network = trainer.network(trainer.state_width, 64, 64, trainer.action_width)

    def loss() -> Tensor:
        states, actions = trainer.logged(rows := trainer.draw())
        return ((network(states) * actions).sum(dim=1) - trainer.rewards(rows)).square().mean()

    trainer.minimise("Fitting the rewards", network, loss, trainer.steps(2000, epochs=8))
    return lambda observations: network(trainer.states(observations)).cpu().numpy() * trainer.reward_unit
