"""The `gaussian` class. Its network is in other files, since `auto` asks it about data that needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass

from offline_lowrank.arrays import Array
from offline_lowrank.context import Context
from offline_lowrank.data.limits import check_network_inputs
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.protocol import Model, ModelFamily, Trial
from offline_lowrank.models.tabular import is_finite
from offline_lowrank.settings import Share, Weight


@dataclass(frozen=True)
class Gaussian(ModelFamily):
    name = "gaussian"
    dynamics = "differentiable"
    cached = takes_states = True
    ranks: tuple[int, ...] = (64, 128)
    depth: int = 3
    steps: int = 10_000
    epochs: tuple[float, float] = (8.0, 16.0)  # one for each column of the observations, within these bounds
    unrolled_steps: int = 4
    unrolled_error: Share = 0.35  # of the deviation of a step; above it, the model is trained on single steps alone
    trial_share: Share = 0.02  # of the steps, for each rank's trial fit
    termination_width: int = 64
    termination_steps: int = 800
    termination_epochs: float = 3.0
    termination_learning_rate: float = 1e-2
    terminal_rows: int = 64  # added to each batch
    terminal_weight: Weight = 0.02
    direct_error: float = 0.5  # of the deviation of a step; above it, terminations are read from the state and action
    direct_share: Share = 0.1  # of the rows that terminate; likewise

    @classmethod
    def competes(cls, data: Transitions) -> bool:
        return not is_finite(data)

    def check(self, data: Transitions) -> None:
        check_network_inputs(data.observation_space)

    def trial(self, data: Transitions, held_out: Array, context: Context) -> Trial:
        from offline_lowrank.models.gaussian_fit import GaussianFit

        return GaussianFit(self, data, held_out, context).trial()

    def restore(self, arrays: Mapping[str, Array], parameters: int, data: Transitions, context: Context) -> Model:
        from offline_lowrank.models.gaussian_model import restored_gaussian

        return restored_gaussian(arrays, data, context)


class RandomFeatures(Gaussian):
    """The hidden layers keep their random start."""

    trains_features = False
