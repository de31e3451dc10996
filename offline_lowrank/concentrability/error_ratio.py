"""How many times larger a model's squared error in the successor is along a policy than on the data."""

from dataclasses import replace

import numpy as np

from offline_lowrank.concentrability.occupancy import Occupancy
from offline_lowrank.models.protocol import Model, Predicts
from offline_lowrank.statistics import Estimate, weighted_mean
from offline_lowrank.unknown import Unknown

_NEGLIGIBLE = 1e-3  # of the variance of a step. A few rows decide a smaller error, and nothing hangs on it.
_NO_ERROR = Unknown("The model predicts no vector whose error could be measured on held-out steps.")
_NO_STEPS = Unknown("There are no real steps of the policy with a known successor.")


class ErrorRatios:
    """`held_out` is the logging policy's occupancy, over rows that the model was not fitted to."""

    def __init__(self, model: Model, held_out: Occupancy) -> None:
        self._model, self._error, self._variance = model, 0.0, 0.0
        if isinstance(model, Predicts) and (error := _error(model, held_out)):
            self._error, self._variance = error.mean, _variance(model, held_out).mean

    def along(self, occupancy: Occupancy) -> tuple[Estimate | Unknown, Estimate | Unknown]:
        """The ratio as estimated from the steps alone, and as measured on their real successors.

        The estimate takes the truth to be as far from the model as another fit would be, which is twice the variance
        between fits. So the error grows from its held-out value by twice what that variance does.
        """
        if not (isinstance(self._model, Predicts) and self._error):
            return _NO_ERROR, _NO_ERROR
        variance, error, unit = _variance(self._model, occupancy), _error(self._model, occupancy), self._error
        growth = max(variance.mean - self._variance, 0)
        estimated = Estimate(1 + 2 * growth / unit, 4 * (variance.variance or 0) / unit**2)
        return estimated, error and Estimate(error.mean / unit, (error.variance or 0) / unit**2)


def _variance(model: Predicts, steps: Occupancy) -> Estimate:
    return weighted_mean(model.variances(steps.observations, steps.actions), steps.weights, steps.episodes)


def _error(model: Predicts, steps: Occupancy) -> Estimate | Unknown:
    if steps.successors is None or steps.goes_on is None or not (weights := steps.weights * steps.goes_on).any():
        return _NO_STEPS
    errors = model.squared_errors(steps.observations, steps.actions, steps.successors)
    error = weighted_mean(np.where(steps.goes_on, errors, 0), weights, steps.episodes)
    return replace(error, mean=max(error.mean, _NEGLIGIBLE))
