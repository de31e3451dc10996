"""The training loop, and how long it runs."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from offline_lowrank.context import EFFORTS, Context
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.nn.mlp import MLP
from offline_lowrank.nn.soap import Soap


@dataclass(frozen=True)
class TrainingSettings:
    name = "training"
    batch_size: int = 512
    learning_rate: float = 8e-3  # where a stage has none of its own
    checkpoints: int = 10


class Trainer:
    def __init__(self, data: Transitions, context: Context) -> None:
        self.settings, self.progress = context.settings, context.progress
        self._own, self._rows, self.effort = context.settings(TrainingSettings), len(data), EFFORTS[context.effort]

    def steps(self, most: int, epochs: float) -> int:
        """A stage's length: `epochs` passes over the data, between a tenth of `most` and `most`, times the effort."""
        return math.ceil(self.effort * min(most, max(most / 10, epochs * self._rows / self._own.batch_size)))

    def at_least(self, effort: float) -> "Trainer":
        """For a stage that fails when it is cut shorter."""
        longer = copy.copy(self)
        longer.effort = max(self.effort, effort)
        return longer

    def minimise(
        self,
        stage: str,
        network: MLP,
        loss: Callable[[], Tensor],
        steps: int,
        held_out_error: Callable[[], float] | None = None,
        rate: float | None = None,
    ) -> None:
        """Train in place. With `held_out_error`, end with the best of the evenly spaced checkpoints."""
        optimiser, checkpoints = Soap(network, rate or self._own.learning_rate, steps), self._own.checkpoints
        best, least = network, math.inf
        for step in range(1, steps + 1):
            optimiser.descend(loss)
            checkpoint = step * checkpoints // steps > (step - 1) * checkpoints // steps
            if held_out_error and checkpoint and (error := held_out_error()) < least:
                best, least = network.copy(), error
            self.progress(stage, step, steps)
        network.move_towards(best, 1.0)
