"""What an action earns over the logging policy's usual one, as a saved policy keeps it."""

from dataclasses import dataclass

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.schema import Schema
from offline_lowrank.spaces.protocol import Space

WIDEST = 512
_MOST_FLAGS = 32


@dataclass(frozen=True, eq=False)
class Gains:
    """The logging policy's advantage A(s, a), which is linear in the `features`.

    `weights` is (1 + draws, features, columns): the estimate, and then draws of its error. For finite actions it has a
    column for each. For others it has one for each of the `terms` in the action's distance from the `usual` one, whose
    logged mean square is `spread`.
    """

    directions: Array
    offsets: Array
    ceilings: Array
    weights: Array
    usual: Array
    spread: Array

    def features(self, values: Array) -> Array:
        """Ramps from 0 up to the `ceilings`: (rows, features), from `feature_values` with any masks."""
        return (values @ self.directions - self.offsets).clip(0, self.ceilings)

    def terms(self, features: Array, vectors: Array) -> Array:
        """The standardised distances and their squares, all of which average 0 in the log: (rows, 2 · width)."""
        distances = (vectors - features @ self.usual) / np.sqrt(self.spread)
        return np.hstack([distances, (np.square(distances) - 1) / 2])

    def of_each_action(self, values: Array) -> Array:
        """(rows, finite actions)."""
        return self.features(values) @ self.weights[0]

    def of(self, values: Array, actions: Array, space: Space) -> tuple[Array, Array]:
        """Of a flat batch of actions, with the standard errors."""
        features, found = self.features(values), np.zeros((len(values), len(self.weights)))
        if (listed := finite_actions(space)) is None:
            for column, term in enumerate(self.terms(features, space.vectors(actions)).T):
                found += term[:, None] * (features @ self.weights[..., column].T)
        else:
            for column in np.unique(taken := places(actions, listed, space)):
                found[taken == column] = features[taken == column] @ self.weights[..., column].T
        return found[:, 0], np.sqrt(np.square(found[:, 1:]).mean(axis=1))


def feature_values(observations: Array, schema: Schema, mask: Array | None = None) -> Array:
    """A flat batch as (rows, columns), with a label one-hot, and then the flags of any mask of a few actions."""
    values = observations[:, :WIDEST] if observations.ndim > 1 else observations[:, None]
    if observations.ndim == 1 and (only := schema.features[0]).kind == "label":
        values = values == np.arange(min(only.width, WIDEST))
    return np.hstack([values] if mask is None or mask.shape[1] > _MOST_FLAGS else [values, mask], dtype=np.float32)


def finite_actions(space: Space) -> Array | None:
    """Every action as a flat batch, if they can be listed."""
    if space.count:
        return space.at(np.arange(space.count))
    return space.codec().combinations() if all(leaf.count for _, leaf in space.leaves()) else None


def places(actions: Array, listed: Array, space: Space) -> Array:
    """Each action's place among the `finite_actions`."""
    return space.index(actions) if space.count else (2 * actions @ listed.T - np.square(listed).sum(axis=1)).argmax(1)
