"""Support: a step is outside the data if the log has no such action in the same cell of states."""

from abc import ABC, abstractmethod

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from offline_lowrank.arrays import Array, at_most, blocks, standardisation
from offline_lowrank.data.allowed_actions import state_masks
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.finite import FiniteModel

_FAR = 1.5  # times the furthest that a logged observation is from its latent
_CELLS, _TREE_ROWS = 16, 10_000
_BINS, _NEAR = 20, 2
_SLOTS = _BINS + 2 * _NEAR + 3  # of a column. The first and the last are never near a logged value.


class Support(ABC):
    """A step has some keys, and is in the data if the log has them all. So more rows only ever add support."""

    def __init__(self, data: Transitions, folds: Array, size: int) -> None:
        """Keys are numbers below `size`."""
        seen = np.zeros((folds.max() + 1, size), bool)
        for rows in blocks(len(data)):
            seen[folds[rows, None], self.keys(data.observations[rows], data.actions[rows])] = True
        self._data, self._folds_with = data, self._widened(seen).sum(axis=0, dtype=np.int8)

    @abstractmethod
    def keys(self, observations: Array, actions: Array) -> Array:
        """(rows, keys)."""

    def _widened(self, seen: Array) -> Array:
        """The keys that count as logged. seen: (folds, size)."""
        return seen

    def outside(self, observations: Array, actions: Array) -> Array:
        missing = ~self._folds_with[self.keys(observations, actions)].all(axis=1)
        return missing | self.barred(observations, actions)

    def outside_other_folds(self, rows: Array) -> Array:
        """Of logged rows, each against the folds that it is not in."""
        return (self._folds_with[self.keys(self._data.observations[rows], self._data.actions[rows])] < 2).any(axis=1)

    def barred(self, observations: Array, actions: Array) -> Array:
        """The steps whose discrete action was never logged at all, or is not allowed there."""
        if not (space := self._data.action_space).count:
            return np.zeros(len(actions), bool)
        chosen, masks = space.index(actions), state_masks(self._data)
        unlogged = ~np.isin(chosen, space.index(self._data.actions), kind="table")
        return unlogged | ~masks(observations)[np.arange(len(chosen)), chosen] if masks else unlogged


class FiniteSupport(Support):
    """The cells are a finite model's states. A vector that is far from the latent that it decodes to is in none."""

    def __init__(self, model: FiniteModel, data: Transitions, folds: Array) -> None:
        self._pairs, codebook = model.pairs, model.pairs.codebook
        self._furthest = _FAR * codebook.distances(data.observations).max() + 1 if codebook else np.inf
        super().__init__(data, folds, len(model.pairs) + 1)

    def keys(self, observations: Array, actions: Array) -> Array:
        keys, codebook = 1 + self._pairs.find(observations, actions), self._pairs.codebook
        return (keys * (codebook.distances(observations) <= self._furthest) if codebook else keys)[:, None]


class TreeSupport(Support):
    """The cells are the leaves of a tree that predicts the logged action, so the log acts alike within each.

    Continuous values are alike within a tenth of their column's range. A state with a value unlike any is in no cell.
    """

    def __init__(self, data: Transitions, folds: Array) -> None:
        rows, self._space = at_most(np.arange(len(data)), _TREE_ROWS, np.random.default_rng(0)), data.action_space
        states, actions = _columns(data.observations), _columns(data.actions)
        grower = DecisionTreeClassifier if self._space.count else DecisionTreeRegressor
        labels = self._space.index(data.actions) if self._space.count else _places_and_spreads(actions)
        self._tree = grower(max_leaf_nodes=_CELLS, min_samples_leaf=0.5 / _CELLS, random_state=0)
        self._tree.fit(states[rows], labels[rows])
        binned = [states] if self._space.count else [states, actions]
        low, high = (np.concatenate([end(part, axis=0) for part in binned]).astype(float) for end in (np.min, np.max))
        self._step = np.maximum((high - low) / _BINS, 1e-6 * np.abs(low) + 1e-12)
        # A key stands for a cell, a column and a slot, or else for a cell and a discrete action. States use cell 0.
        self._origin, self._binned = low - (_NEAR + 1.5) * self._step, 2 * _CELLS * len(low) * _SLOTS
        super().__init__(data, folds, self._binned + 2 * _CELLS * self._space.count)

    def keys(self, observations: Array, actions: Array) -> Array:
        states, count = _columns(observations), self._space.count
        cells = self._tree.apply(states)[:, None]
        values = states if count else np.hstack([states, _columns(self._space.clipped(actions))])
        columns = np.arange(values.shape[1])
        slots = ((values - self._origin) / self._step).clip(0, _SLOTS - 1).astype(int)
        keys = (cells * (columns >= states.shape[1]) * len(columns) + columns) * _SLOTS + slots
        return np.hstack([keys, self._binned + cells * count + self._space.index(actions)[:, None]]) if count else keys

    def _widened(self, seen: Array) -> Array:
        near = np.any([np.roll(seen[:, : self._binned], shift, axis=1) for shift in range(-_NEAR, _NEAR + 1)], axis=0)
        return np.hstack([near, seen[:, self._binned :]])


def _places_and_spreads(actions: Array) -> Array:
    """A mean alone would not tell going back and forth along one axis from doing so along another."""
    mean, gain = standardisation(actions)
    return np.hstack([(actions - mean) * gain, np.abs(actions - mean) * gain])


def _columns(values: Array) -> Array:
    return values.reshape(len(values), -1)
