"""Fitting one member of the learned simulator by maximum likelihood, and measuring it on its held-out rows."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from offline_lowrank.arrays import Array
from offline_lowrank.context import Context
from offline_lowrank.models.codebook import EXACT_LOG_DENSITY
from offline_lowrank.models.outcomes import Outcomes
from offline_lowrank.nn.batches import CHECK_ROWS, Batches
from offline_lowrank.nn.mlp import MLP
from offline_lowrank.nn.trainer import Trainer

_DEPTH, _RATE = 3, 1e-2
# Every episode must get through its start, which few rows show. So its first steps are drawn more often.
_EARLY, _EARLY_PART = 0.05, 3  # a share of the longest episode; one more draw for so many
_BATCHES = 40  # in a small log, whose batches may be down to half the usual size
_MOST_RESIDUAL = 10.0  # in deviations


class _Errors(NamedTuple):
    """Of a member on some rows. `known` marks the entries that count, and `surprise` is at the successors' levels."""

    targets: Tensor
    errors: Tensor
    log_stds: Tensor
    known: Tensor
    surprise: Tensor

    def negative_log_densities(self) -> Tensor:
        return 0.5 * (self.errors / self.log_stds.exp()).square() + self.log_stds


class MemberFit:
    """`held_out` marks the rows that decide when it stops. `stream` sets its random numbers apart from the others'."""

    def __init__(self, outcomes: Outcomes, rank: int, held_out: Array, context: Context, stream: int) -> None:
        data, scaling = outcomes.batches.data, outcomes.batches.scaling
        self._outcomes, self._batches = outcomes, Batches(data, context, scaling, stream)
        self._trainer, self._rows = Trainer(data, context), np.flatnonzero(~held_out)
        early = self._rows[data.steps()[self._rows] <= _EARLY * data.episode_lengths().max()]
        self._rows = np.append(self._rows, np.resize(early, len(self._rows) // _EARLY_PART if len(early) else 0))
        self._size = min(self._batches.size, max(self._batches.size // 2, len(data) // _BATCHES))
        self._checked = self._batches.at_most(np.flatnonzero(held_out), CHECK_ROWS)
        inputs = scaling.state_width + scaling.action_width
        self.network = self._batches.network(inputs, *[rank] * _DEPTH, outcomes.width)

    def fit(self, steps: int, trains_features: bool) -> None:
        trained = self.network
        if not trains_features:
            trained = MLP([])
            trained.layers.append(self.network.layers[-1])
        self._trainer.minimise(
            "Fitting the model", trained, self._loss, steps, self._held_out_error, _RATE, decays=True
        )

    def _loss(self) -> Tensor:
        """Weighting by the deviation leaves the optimum where it is, and keeps the hard rows from being given up."""
        found = self._errors(self._batches.draw(self._rows, self._size))
        weighted = found.negative_log_densities() * found.log_stds.detach().exp() * found.known
        return weighted.mean() + found.surprise.mean() / weighted.shape[1]

    def _held_out_error(self) -> float:
        """An absolute error, since a few rows would decide a squared one."""
        found = self._errors(self._checked)
        return float((found.errors.abs() * found.known).sum() + found.surprise.sum())

    def _errors(self, rows: Array) -> _Errors:
        batches, outcomes = self._batches, self._outcomes
        states, successors = batches.states(rows), batches.successors(rows)
        targets, known = outcomes.targets(rows, states, successors)
        outputs = self.network(torch.cat([states, batches.actions(rows)], dim=1))
        surprise = outcomes.surprise(states, outputs, successors) * batches.scaling.tensor(outcomes.goes_on[rows])
        return _Errors(targets, outcomes.means(outputs) - targets, outcomes.log_stds(outputs), known, surprise)

    def residuals(self) -> Tensor:
        """Of the held-out successors, in their predicted deviations."""
        found = self._errors(self._checked[self._outcomes.goes_on[self._checked]])
        return (-found.errors / found.log_stds.exp() * found.known)[:, :-1].clamp(-_MOST_RESIDUAL, _MOST_RESIDUAL)

    def held_out_fit(self) -> dict[str, float | None]:
        """R² of the change in state and of the reward, and the density over the standardised columns that change."""
        outcomes, batches, found = self._outcomes, self._batches, self._errors(self._checked)
        missed, total = ((values.square() * found.known).sum(dim=0) for values in (found.errors, found.targets))
        fit = {
            name: 1 - float(missed[part].sum() / total[part].sum()) if total[part].sum() > 0 else None
            for name, part in (("next_observation_r2", slice(None, -1)), ("reward_r2", slice(-1, None)))
        }
        terms = outcomes.gain.log() - found.negative_log_densities() - math.log(2 * math.pi) / 2
        density = float(
            terms[np.flatnonzero(outcomes.goes_on[self._checked]), :-1][:, outcomes.gain[:-1] > 0].sum(dim=1).mean()
        )
        repeated = int(np.count_nonzero(batches.scaling.encoder.gain[batches.data.observation_space.new_columns :]))
        return fit | {"log_likelihood": density + repeated * EXACT_LOG_DENSITY if math.isfinite(density) else None}
