"""The training loop, and how long it runs."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from offline_lowrank.context import EFFORTS, Context
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.nn.mlp import MLP
from offline_lowrank.nn.optimisers import Optimiser, Soap

_LARGE, _GROWTH = 400_000, 0.2
_DECAY, _SMALL = 0.1, 20_000  # beyond so many rows, the decay falls as a prior's weight does
_LEARNING_RATE = 8e-3  # where a stage has none of its own
_CHECKPOINTS = 20
_PATIENCE = 6  # checkpoints
_COOLING = 0.3  # of the steps so far


@dataclass(frozen=True)
class TrainingSettings:
    name = "training"
    batch_size: int = 512


class Trainer:
    def __init__(self, data: Transitions, context: Context) -> None:
        self.settings, self.progress, self._share = context.settings, context.progress, context.budget_share
        self._own, self._rows, self.effort = context.settings(TrainingSettings), len(data), EFFORTS[context.effort]

    def steps(self, most: int, epochs: float) -> int:
        """A stage's length: `epochs` passes over the data, between a tenth of `most` and `most`, times the effort."""
        return math.ceil(self.effort * min(most, max(most / 10, epochs * self._rows / self._own.batch_size)))

    def scaled(self, steps: float) -> int:
        """At this fit's effort."""
        return math.ceil(self.effort * self._share * steps)

    def budget(self, full: int) -> int:
        """The most steps of a stage that takes `full` on 400,000 rows or more. A hundredth of those gets 0.4."""
        return self.scaled(full * min(1, self._rows / _LARGE) ** _GROWTH)

    def minimise(
        self,
        stage: str,
        network: MLP,
        loss: Callable[[], Tensor],
        steps: int,
        held_out_error: Callable[[], float] | None = None,
        rate: float | None = None,
        optimiser: type[Optimiser] = Soap,
        decays: bool = False,
    ) -> None:
        """Train in place, for at most `steps`, and with `held_out_error` end at the best checkpoint.

        Once that error has stopped falling, it goes back to the best and ends with a few steps at a falling rate.
        With `decays`, the weights shrink, so that the network extends more gently beyond a small log.
        """
        decay = decays * _DECAY * min(1, _SMALL / self._rows)
        descent = optimiser(network, rate or _LEARNING_RATE, steps, decay=decay)
        period = math.ceil(steps / _CHECKPOINTS)
        best, least, best_step, step, last = network, math.inf, 0, 0, steps
        while (step := step + 1) <= last:
            descent.descend(loss)
            if held_out_error and (step % period == 0 or step == last):
                if (error := held_out_error()) < least:
                    best, least, best_step = network.copy(), error, step
                elif last == steps and step - best_step >= _PATIENCE * period:
                    network.move_towards(best, 1.0)
                    descent.end_at(last := min(steps, step + math.ceil(_COOLING * best_step)))
            self.progress(stage, step if step < last else steps, steps)
        network.move_towards(best, 1.0)
