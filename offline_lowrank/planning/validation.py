"""Whether one actor's gain over another is real, or comes from the errors of the model that it was planned in."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from offline_lowrank.context import Context
from offline_lowrank.data.split import held_out_rows
from offline_lowrank.models.gaussian import Gaussian
from offline_lowrank.models.gaussian_fit import GaussianFit
from offline_lowrank.nn.batches import Batches
from offline_lowrank.nn.mlp import MLP
from offline_lowrank.planning.penalised_model import PenalisedModel
from offline_lowrank.settings import Share, Weight

_STREAM = 6
_QUANTILES = (0.01, 0.75, 0.99)


@dataclass(frozen=True)
class ValidationSettings:
    name = "validation"
    noise: Weight = 1.5  # of the predicted deviation
    model_share: float = 0.25  # of the first model's training
    kept_gain: Share = 0.5
    near_best: Share = 0.15  # of the range of the logged returns
    most_disagreement: float = 1.3  # times that along the proposal's episodes


class Validation:
    """An actor that exploits its model loses its gain under more noise, or in a model that it has never met."""

    def __init__(self, model: PenalisedModel, context: Context) -> None:
        self._model, self._context, self._settings = model, context, context.settings(ValidationSettings)

    def gain(self, old: MLP, new: MLP) -> float:
        """Of one continuous actor over another, in the model that they were planned in."""
        return _gain(self._model, old, new)

    def confirms(self, old: MLP, new: MLP, gain: float, enough: float = math.inf) -> bool:
        """Whether each check leaves a share of the gain, or else `enough`."""
        least = min(self._settings.kept_gain * gain, enough)
        return gain > 0 and all(_gain(each, old, new) >= least for each in self._models())

    def worth_the_risk(self, proposal: MLP, actor: MLP) -> bool:
        """Both models can share an error far from the data, which is a poor bet where cloning is sure to do well.

        There the gain must exceed the spread of the logged returns, and the models must agree on the actor's steps
        about as well as on the proposal's.
        """
        model, settings, data = self._model, self._settings, self._model.batches.data
        lowest, upper, highest = np.quantile(data.returns()[data.episode_ids], _QUANTILES)
        if highest - upper > settings.near_best * (highest - lowest):
            return True
        spread = data.returns(model.gamma, model.horizon)[data.episode_ids].std() / model.batches.scaling.reward_unit
        if self.gain(proposal, actor) < spread:
            return False
        usual, further = (model.disagreement(_bounded(each), self._second) for each in (proposal, actor))
        return further <= settings.most_disagreement * usual

    def _models(self) -> Iterator[PenalisedModel]:
        yield self._model.with_noise(self._settings.noise)
        yield self._second

    @cached_property
    def _second(self) -> PenalisedModel:
        first, context, data = self._model, self._context, self._model.batches.data
        batches = Batches(data, context, first.batches.scaling, _STREAM)
        fit = GaussianFit(context.settings(Gaussian), data, held_out_rows(data, context.seed), context, batches)
        return first.without_penalty_in(fit.fitted(first.rank, self._settings.model_share, "Fitting a second model"))


def _gain(model: PenalisedModel, old: MLP, new: MLP) -> float:
    return model.value(_bounded(new)) - model.value(_bounded(old))


def _bounded(actor: MLP) -> Callable[[Tensor], Tensor]:
    return lambda states: actor(states).clamp(-1, 1)
