"""What the evaluator needs of a policy."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.spaces import Box, Discrete, Space
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError

Policy: TypeAlias = Callable[[Any], Array]
"""From a batch of raw observations to a batch of actions."""


def act(policy: Policy, observations: Array, action_space: Space) -> Array:
    """The policy's actions as a flat batch, checked against the space."""
    actions = action_space.flatten(policy(observations))
    if len(actions) != len(observations):
        raise InputError(f"it gave {len(actions)} actions for {len(observations)} observations")
    if not np.isfinite(actions).all():
        raise InputError("it gave a NaN or infinite action")
    return actions


def action_bounds(data: Transitions) -> tuple[Array, Array]:
    """The declared bounds of continuous actions, or else the logged ones."""
    space = data.action_space
    if isinstance(space, Box) and space.low is not None:
        return np.array(space.low, dtype=np.float32), np.array(space.high, dtype=np.float32)
    return data.actions.min(axis=0), data.actions.max(axis=0)


def uniform_policy(data: Transitions, rng: np.random.Generator) -> Policy:
    """Uniform over the data's action space."""
    space = data.action_space
    if isinstance(space, Discrete):
        return lambda observations: space.start + rng.integers(space.n, size=len(observations))
    low, high = action_bounds(data)
    return lambda observations: rng.uniform(low, high, size=(len(observations), len(low)))
