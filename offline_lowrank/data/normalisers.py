"""Scaling a dataset's columns for a network of one's own, and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array, standardisation


@dataclass(frozen=True, eq=False)
class Normaliser:
    """(values − `centre`) / `scale`, for arrays and torch tensors alike. A constant column has a scale of 1."""

    centre: Array
    scale: Array

    def __call__(self, values: Any) -> Any:
        values, centre, scale = self._alike(values)
        return (values - centre) / scale

    def inverse(self, values: Any) -> Any:
        values, centre, scale = self._alike(values)
        return values * scale + centre

    def _alike(self, values: Any) -> tuple[Any, Any, Any]:
        if not hasattr(values, "new_tensor"):
            return np.asarray(values), self.centre, self.scale
        values = values if values.is_floating_point() else values.float()
        return values, values.new_tensor(self.centre), values.new_tensor(self.scale)


def standardiser(values: Array) -> Normaliser:
    """To mean 0 and deviation 1."""
    mean, gain = standardisation(values)
    return Normaliser(np.asarray(mean), np.asarray(1 / np.where(gain > 0, gain, 1), np.float32))


def bounds_normaliser(low: Array, high: Array) -> Normaliser:
    """From the bounds to -1 and 1."""
    return Normaliser((low + high) / 2, np.where(high > low, (high - low) / 2, 1))
