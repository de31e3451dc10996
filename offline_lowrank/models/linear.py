"""The `linear` class: features from the user or from their learner, and least squares on them."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np

from offline_lowrank.arrays import Array, blocks, standardisation
from offline_lowrank.context import Context
from offline_lowrank.data.limits import check_network_inputs
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.models.protocol import Model, ModelFamily, Trial, candidate
from offline_lowrank.spaces.protocol import MAX_NETWORK_INPUTS

Features: TypeAlias = Callable[[Any, Any], Any]
"""From flat batches of observations and actions to φ: (rows, d)."""

_ROWS = 50_000


@runtime_checkable
class ModelClass(Protocol):
    """A representation learner of your own: step 1 of REP-LCB."""

    def fit(self, data: Transitions, seed: int) -> Features:
        """φ̂, as a function from flat batches of observations and actions to an array (rows, d). `data` is a copy."""


class Linear(ModelFamily):
    """Least squares on the features that `learn` gives or, without that, on `default_features`."""

    name = dynamics = "linear"

    def __init__(self, name: str = "linear", learn: Callable[[Transitions, int], Features] | None = None) -> None:
        self.name, self._learn = name, learn

    @property
    def takes_states(self) -> bool:
        return self._learn is None

    def plans(self, data: Transitions) -> bool:
        return bool(data.action_space.count)

    def check(self, data: Transitions) -> None:
        check_network_inputs(data.observation_space)

    def trial(self, data: Transitions, held_out: Array, context: Context) -> Trial:
        """Least squares has no likelihood, and nothing to choose between."""
        # A user's model class may change what it is given, and is then assessed on `data`.
        features = self._learn(deepcopy(data), context.seed) if self._learn else default_features(data)
        model = LinearModel(self.name, features, data, np.flatnonzero(~held_out))
        fit = {"log_likelihood": None, "reward_r2": model.explained(np.flatnonzero(held_out))}
        return Trial([candidate(model, np.nan)], fit, lambda: model)


def default_features(data: Transitions, most: int = MAX_NETWORK_INPUTS) -> Features:
    """A constant and the standardised observation: once for each discrete action, or else beside the action.

    Where that would make over `most` features, the observation's leading principal components stand for it.
    """
    observed, acted, rows = data.observation_space, data.action_space, slice(None, None, 1 + len(data) // _ROWS)
    mean, gain = standardisation(sample := observed.vectors(data.observations[rows]))
    usual, action_gain = standardisation(acted.vectors(data.actions[rows]))
    axes = leading_axes((sample - mean) * gain, most // acted.width - 1 if acted.count else most - acted.width - 1)

    def features(observations: Array, actions: Array) -> Array:
        states = np.column_stack([np.ones(len(actions)), (observed.vectors(observations) - mean) * gain @ axes])
        if not acted.count:
            return np.hstack([states, (acted.vectors(actions) - usual) * action_gain])
        return (acted.vectors(actions)[:, :, None] * states[:, None]).reshape(len(actions), -1)

    return features


def leading_axes(centred: Array, most: int) -> Array:
    """Axes, as columns: the values' own if there are at most `most`, and else so many principal ones."""
    if centred.shape[1] <= most:
        return np.eye(centred.shape[1], dtype=centred.dtype)
    return np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, : max(most, 0)]


class LinearModel(Model):
    """The successor and the reward are each linear in φ."""

    dynamics = "linear"

    def __init__(self, name: str, features: Features, data: Transitions, rows: Array) -> None:
        self.name, self._features, self._data, self._gain = name, features, data, 1.0
        rows = rows[:: 1 + len(rows) // _ROWS]
        sample = self.features(data.observations[rows], data.actions[rows])
        self._rank, self._gain = sample.shape[1], 1 / (float(np.linalg.norm(sample, axis=1).max()) or 1)
        sample, known = sample * self._gain, data.next_known[rows]
        vectors = data.observation_space.vectors
        successors = vectors(data.next_observations[rows[known]])
        changes = np.pad(successors - vectors(data.observations[rows[known]]), ((0, int(not known.any())), (0, 0)))
        self._successor_weights = np.linalg.lstsq(sample[known], successors)[0]
        self._reward_weights = np.linalg.lstsq(sample, data.rewards[rows])[0]
        self.parameter_count, self._successor_gain = self._successor_weights.size, standardisation(changes)[1]
        residuals = (sample[known] @ self._successor_weights - successors) * self._successor_gain
        self._spread = (
            np.square(residuals).sum() / max(residuals.size, 1) * np.linalg.pinv(sample.T @ sample, hermitian=True)
        )

    @property
    def rank(self) -> int:
        return self._rank

    def features(self, observations: Array, actions: Array) -> Array:
        parts = []
        for block in blocks(len(actions)):
            # Copies, since these may be the data's own rows and a user's function may write to them.
            part = np.asarray(self._features(observations[block].copy(), actions[block].copy()), dtype=float)
            if part.ndim != 2 or len(part) != len(actions[block]) or not 0 < part.shape[1] <= MAX_NETWORK_INPUTS:
                raise InputError(f"Features must have shape (rows, d), d up to {MAX_NETWORK_INPUTS}, not {part.shape}.")
            if not np.isfinite(part).all():
                raise InputError("The features hold a NaN or infinite value.")
            parts.append(part * self._gain)
        return np.concatenate(parts)

    def predict(self, observations: Array, actions: Array) -> tuple[Array, Array]:
        """The mean successors, as vectors, and the mean rewards."""
        features, logged = self.features(observations, actions), self._data.rewards
        return features @ self._successor_weights, (features @ self._reward_weights).clip(logged.min(), logged.max())

    def squared_errors(self, observations: Array, actions: Array, successors: Array) -> Array:
        errors = self.predict(observations, actions)[0] - self._data.observation_space.vectors(successors)
        return np.square(errors * self._successor_gain).mean(axis=1)

    def variances(self, observations: Array, actions: Array) -> Array:
        """σ² φᵀΣ⁻¹φ."""
        return ((features := self.features(observations, actions)) @ self._spread * features).sum(axis=1)

    def explained(self, rows: Array) -> float | None:
        """R² of the reward."""
        data, rows = self._data, rows[:: 1 + len(rows) // _ROWS]
        errors = data.rewards[rows] - self.features(data.observations[rows], data.actions[rows]) @ self._reward_weights
        return float(1 - np.square(errors).mean() / variance) if (variance := data.rewards[rows].var()) else None
