"""What every model class provides."""

from typing import Protocol, runtime_checkable

from offline_lowrank.arrays import Array


class Model(Protocol):
    """A fitted representation φ̂(s, a) with its transition model."""

    @property
    def name(self) -> str: ...

    @property
    def rank(self) -> int:
        """d, the number of features."""

    @property
    def parameter_count(self) -> int: ...

    def features(self, observations: Array, actions: Array) -> Array:
        """φ̂ of flat batches: (rows, d)."""


@runtime_checkable
class ReportsError(Protocol):
    """A model that predicts successors as points."""

    relative_error: float
    """√(1 − R²) of the predicted step on held-out episodes."""
