"""The `gaussian` class. Its simulator is in other files, since `auto` asks it about data that needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass

from offline_lowrank.arrays import Array
from offline_lowrank.context import Context
from offline_lowrank.data.limits import check_network_inputs
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.protocol import Model, ModelFamily, Trial, candidate
from offline_lowrank.models.tabular import is_finite


@dataclass(frozen=True)
class Gaussian(ModelFamily):
    name = "gaussian"
    dynamics = "differentiable"
    cached = takes_states = True
    ranks: tuple[int, ...] = (128,)
    steps: int = 2830

    @classmethod
    def competes(cls, data: Transitions) -> bool:
        return not is_finite(data)

    def check(self, data: Transitions) -> None:
        check_network_inputs(data.observation_space)

    def trial(self, data: Transitions, held_out: Array, context: Context) -> Trial:
        from offline_lowrank.models.simulator_fit import fit_simulator

        fits = [fit_simulator(data, held_out, rank, self.steps, context, self.trains_features) for rank in self.ranks]
        scores = [float("-inf") if (score := fit["log_likelihood"]) is None else score for _, fit in fits]
        model, fit = fits[scores.index(max(scores))]
        return Trial(
            [candidate(each, score) for (each, _), score in zip(fits, scores, strict=True)], fit, lambda: model
        )

    def restore(self, arrays: Mapping[str, Array], parameters: int, data: Transitions, context: Context) -> Model:
        from offline_lowrank.models.simulator_fit import restored_simulator

        return restored_simulator(arrays, data, context)


class RandomFeatures(Gaussian):
    """The hidden layers keep their random start."""

    trains_features = False
