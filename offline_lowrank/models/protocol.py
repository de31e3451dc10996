"""What every model class provides, and what every model that one fits does."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np

from offline_lowrank.arrays import CACHED_ROWS, Array, blocks
from offline_lowrank.context import Context
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError


def second_moment(features: Array, weights: Array) -> Array:
    """Σ weight · φφᵀ in float64. features: (n, d); weights: (n,) -> (d, d)."""
    scaled = features * np.sqrt(weights, dtype=np.float64)[:, None]
    return scaled.T @ scaled


def whitening(covariance: Array) -> Array:
    """W with ‖φᵀW‖² = φᵀΣ⁻¹φ. covariance: (d, d), positive definite."""
    eigenvalues, vectors = np.linalg.eigh(covariance)
    return vectors / np.sqrt(eigenvalues)


class Model(ABC):
    """A fitted representation φ̂(s, a) with its transition model. Its methods take flat batches."""

    name: str
    parameter_count: int

    dynamics: ClassVar[str]
    """The kind that it offers, by which its planner is looked up: table, linear, differentiable or graph."""

    @property
    @abstractmethod
    def rank(self) -> int:
        """d, the number of features."""

    @abstractmethod
    def features(self, observations: Array, actions: Array) -> Array:
        """φ̂: (rows, d)."""

    def reduced(self, data: Transitions, held_out: Array) -> list["Model"]:
        """Small representations that explain the `data` that it was fitted to. Coverage is measured in the first."""
        return [self]

    def feature_blocks(self, observations: Array, actions: Array) -> Iterator[tuple[slice, Array]]:
        """Consecutive rows, with their features."""
        for rows in blocks(len(actions), 2 * CACHED_ROWS):
            yield rows, self.features(observations[rows], actions[rows])

    def moment(self, observations: Array, actions: Array, weights: Array) -> Array:
        """Σ weight · φφᵀ: (d, d), or its diagonal for one-hot ones."""
        parts = (
            second_moment(features, weights[rows]) for rows, features in self.feature_blocks(observations, actions)
        )
        return reduce(np.add, parts)

    def grouped_moments(
        self, observations: Array, actions: Array, groups: Array, weights: Array | None = None
    ) -> Array:
        """`moment` over each group of rows, numbered from 0: (groups, d, d), or (groups, d)."""
        present, weights = np.unique(groups), np.ones(len(actions)) if weights is None else weights
        parts = (np.flatnonzero(groups == group) for group in present)
        found = np.stack([self.moment(observations[rows], actions[rows], weights[rows]) for rows in parts])
        moments = np.zeros((int(present[-1]) + 1, *found.shape[1:]))
        moments[present] = found
        return moments

    def projections(self, observations: Array, actions: Array, directions: Array) -> Array:
        """xᵀφ for each x in directions (count, d): (rows, count)."""
        parts = self.feature_blocks(observations, actions)
        return np.concatenate([features @ directions.T.astype(features.dtype) for _, features in parts])

    def arrays(self) -> dict[str, Array]:
        """What its class's `restore` needs, if that is `cached`."""
        raise NotImplementedError


@runtime_checkable
class Predicts(Protocol):
    """A model that predicts a successor's vector. Both figures are means over its scaled columns: (rows,)."""

    def squared_errors(self, observations: Array, actions: Array, successors: Array) -> Array: ...

    def variances(self, observations: Array, actions: Array) -> Array:
        """Of the prediction, from one fit to another."""


class Trial(NamedTuple):
    """How a class's `candidates` did on the held-out rows, and more about the best one, with its `log_likelihood`.

    `final` gives that model. It is called only if no other class did better, so it may refit on all the rows.
    """

    candidates: list[dict[str, Any]]
    held_out_fit: dict[str, float | None]
    final: Callable[[], Model]


def candidate(model: Model, log_likelihood: float) -> dict[str, Any]:
    known = math.isfinite(log_likelihood)
    return {"model": model.name, "rank": model.rank, "log_likelihood": log_likelihood if known else None}


class ModelFamily(ABC):
    """A model class: step 1 of REP-LCB. As a frozen dataclass, its fields are its settings."""

    name: str
    dynamics: ClassVar[str]
    cached: ClassVar[bool] = False
    trains_features: ClassVar[bool] = True

    @property
    def takes_states(self) -> bool:
        """Whether it may be given learned features, or a history that was not asked for, in place of observations."""
        return False

    @classmethod
    def competes(cls, data: Transitions) -> bool:
        """Whether `auto` tries it on this data."""
        return False

    @classmethod
    def may_claim(cls, data: Transitions) -> bool:
        """Whether `auto` asks for its `claim` on this data."""
        return False

    def claim(self, data: Transitions, context: Context) -> Trial | None:
        """A fit that `auto` takes without trying the other classes, if the task has the form that this one is for."""
        return None

    def plans(self, data: Transitions) -> bool:
        """Whether its planner can act in the data's space. If not, REP-LCB plans in the `gaussian` model."""
        return True

    @abstractmethod
    def check(self, data: Transitions) -> None:
        """Raise `InputError` unless it can be fitted to the data."""

    @abstractmethod
    def trial(self, data: Transitions, held_out: Array, context: Context) -> Trial:
        """`held_out` is a mask over the rows."""

    def restore(self, arrays: Mapping[str, Array], parameters: int, data: Transitions, context: Context) -> Model:
        """The model whose `arrays` and parameter count these are."""
        raise NotImplementedError

    def check_finite_actions(self, data: Transitions) -> None:
        if not data.action_space.count:
            raise InputError(f"The {self.name} model needs discrete actions, not {data.action_space}.")
