"""A fitted representation, for use in an algorithm of one's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from offline_lowrank.api.argument_types import Location
from offline_lowrank.api.predictors import Forecast, Predictor, TablePredictor
from offline_lowrank.api.representation_storage import Parts, write
from offline_lowrank.arrays import Array, blocks
from offline_lowrank.errors import InputError
from offline_lowrank.models.protocol import whitening
from offline_lowrank.policies.inputs import as_array, flat_observations
from offline_lowrank.policies.preprocessing import Preprocessor
from offline_lowrank.spaces.stacked import stacked


@dataclass(frozen=True, eq=False, repr=False)
class Representation:
    """φ̂(s, a) with its transition model. `covariance` is Σ̂, the data's Σ φ̂φ̂ᵀ plus `ridge` · I, or its diagonal.

    Its methods take batches in the data's own units. With a `history` above 1 they take windows instead, of shape
    (rows, steps, ...) with the oldest step first. A window of fewer steps stands for the start of an episode.
    If the data had an `action_mask`, they take that too.
    """

    model: str
    covariance: Array
    ridge: float
    _steps: Preprocessor
    _predictor: Predictor
    _names: Sequence[str] | None

    def __repr__(self) -> str:
        return f"Representation({self.model!r}, rank {self.rank})"

    @property
    def rank(self) -> int:
        return len(self.covariance)

    @property
    def history(self) -> int:
        return self._steps.history

    def features(self, observations: Any, actions: Any, action_mask: Any = None) -> Array:
        """φ̂: (rows, rank). A finite model gives zeros for a pair that was never logged."""
        return np.concatenate(
            [self._predictor.features(*part) for part in self._blocks(observations, actions, action_mask)]
        )

    def width(self, observations: Any, actions: Any, action_mask: Any = None) -> Array:
        """√(φ̂ᵀΣ̂⁻¹φ̂): (rows,). A pair whose φ̂ is not known has the width of a new direction, 1 / √`ridge`."""
        return np.concatenate([self._width(*part) for part in self._blocks(observations, actions, action_mask)])

    def predict(self, observations: Any, actions: Any, action_mask: Any = None) -> Forecast:
        """Images, grids and text are not predicted, so with those `next_observations` is None."""
        parts = [self._forecast(*part) for part in self._blocks(observations, actions, action_mask)]
        successors, rewards, terminations = map(np.concatenate, zip(*parts, strict=True))
        newest = None if self._steps.embedding else successors[:, : self._steps.embedded_space.width]
        return Forecast(newest, rewards, terminations)

    def save(self, path: Location) -> None:
        """Write one file, for `load_representation`. It replaces no other kind of file."""
        parts = Parts(self.model, self.covariance, self.ridge, self._steps, self._predictor, self._names)
        write(parts, Path(path).expanduser())

    @cached_property
    def _whitening(self) -> Array:
        return whitening(self.covariance)

    def _width(self, states: Array, actions: Array) -> Array:
        if isinstance(predictor := self._predictor, TablePredictor) and self.covariance.ndim == 1:
            widths = self.covariance[predictor.pairs(states, actions)] ** -0.5
        else:
            widths = np.linalg.norm(predictor.features(states, actions) @ self._whitening, axis=1)
        return np.where(predictor.unknown(states, actions), self.ridge**-0.5, widths)

    def _forecast(self, states: Array, actions: Array) -> Forecast:
        known = np.where(self._predictor.unknown(states, actions), np.float32("nan"), np.float32(1))
        return Forecast(*((part.T * known).T for part in self._predictor.predict(states, actions)))

    def _blocks(self, observations: Any, actions: Any, mask: Any) -> list[tuple[Array, Array]]:
        states, choices = (self._inputs if self.history == 1 else self._windows)(observations, actions, mask)
        return [(states[rows], choices[rows]) for rows in blocks(len(choices))]

    def _inputs(self, observations: Any, actions: Any, mask: Any) -> tuple[Array, Array]:
        steps, space = self._steps, self._steps.observation_space
        flat = flat_observations(observations, space.compact if steps.embedding else space, self._names)
        try:
            actions = steps.action_space.flatten(actions)
        except (ValueError, TypeError) as error:
            raise InputError(f"actions: {error}.") from None
        if not 0 < len(flat) == len(actions):
            raise InputError(f"Give one or more observations, and as many actions, not {len(flat)} and {len(actions)}.")
        if not np.isfinite(actions).all():
            raise InputError("The actions hold a NaN or infinite value.")
        return steps.coded(steps.embedded(flat), mask), steps.choices(actions)

    def _windows(self, observations: Any, actions: Any, mask: Any) -> tuple[Array, Array]:
        steps, observations, actions = self._steps, as_array(observations), as_array(actions, "the actions")
        if observations.ndim < 3 - bool(steps.observation_space.count) or observations.shape[:2] != actions.shape[:2]:
            raise InputError(
                f"This representation reads the last {self.history} steps. Give observations and actions as windows "
                f"of shape (rows, steps, ...), as from data.sampler().windows(rows, {self.history})."
            )
        rows, length = observations.shape[:2]
        observations, actions = (part.reshape(-1, *part.shape[2:]) for part in (observations, actions))
        seen, choices = self._inputs(observations, actions, None if mask is None else np.concatenate(mask))
        seen = steps.step_space.vectors(seen).reshape(rows, length, -1)
        taken = steps.choice_space.vectors(choices).reshape(rows, length, -1)
        earlier = [length - 1 - lag for lag in range(self.history)]
        states = stacked(
            [seen[:, max(at, 0)] for at in earlier], [taken[:, max(at, 0)] * (at >= 0) for at in earlier[1:]]
        )
        return states, choices[length - 1 :: length]
