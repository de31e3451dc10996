"""Fitting a `gaussian` model: a short trial for each rank, and then the winner in full."""

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from offline_lowrank.arrays import Array, standardisation
from offline_lowrank.context import Context
from offline_lowrank.data.history import steps_left
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.codebook import EXACT_LOG_DENSITY
from offline_lowrank.models.gaussian_model import LEAST_LOG_STD, GaussianModel
from offline_lowrank.models.protocol import Trial, candidate
from offline_lowrank.models.unrolling import later_steps_loss, unrolled_outputs
from offline_lowrank.nn.batches import CHECK_ROWS, Batches, in_blocks
from offline_lowrank.nn.mlp import MLP, log_std
from offline_lowrank.nn.trainer import Trainer

if TYPE_CHECKING:
    from offline_lowrank.models.gaussian import Gaussian

_SAMPLE_ROWS = 50_000
_LEAST_TRIAL_STEPS = 60
_IN_WINDOWS = 0.8  # of the rows
_PLAIN = 3  # checkpoints before any unrolling


class GaussianFit:
    def __init__(
        self, settings: "Gaussian", data: Transitions, held_out: Array, context: Context, batches: Batches | None = None
    ) -> None:
        self._settings, self._data = settings, data
        self._batches, self._trainer = batches or Batches(data, context), Trainer(data, context)
        self._rows, self._held_out = np.flatnonzero(~held_out), np.flatnonzero(held_out)
        self._steps = self._trainer.steps(
            settings.steps, float(np.clip(data.observation_space.width, *settings.epochs))
        )

    def trial(self) -> Trial:
        settings, steps = self._settings, self._steps
        trials, scores = [self._new_model(rank) for rank in settings.ranks], []
        for trial in trials:
            short = max(math.ceil(settings.trial_share * steps), min(steps, _LEAST_TRIAL_STEPS))
            self._fit(trial, short, f"Trying rank {trial.rank}")
            scores.append(self._log_likelihood(trial))
        best = int(np.argmax(np.nan_to_num(scores, nan=-np.inf)))

        model = self.fitted(settings.ranks[best])
        fit = self._explained_variance(model, self._held_out)
        scores[best] = self._log_likelihood(model)
        candidates = [candidate(*each) for each in zip(trials, scores, strict=True)]
        return Trial(candidates, fit | {"log_likelihood": candidates[best]["log_likelihood"]}, lambda: model)

    def fitted(self, rank: int, share: float = 1.0, stage: str = "Fitting the model") -> GaussianModel:
        """For this share of the usual steps, but no fewer than the smallest log gets."""
        settings, model = self._settings, self._new_model(rank)
        steps = max(math.ceil(share * self._steps), self._trainer.steps(settings.steps, 0))
        self._fit(model, steps, stage, settings.trains_features, self._window_starts())
        unclear = model.relative_error > settings.direct_error or self._data.terminals.mean() > settings.direct_share
        if unclear and self._data.terminals[self._rows].sum() >= settings.terminal_rows:
            self._fit_direct_termination(model)
        elif self._data.terminals.any():
            self._fit_termination(model)
        return model

    def _new_model(self, rank: int) -> GaussianModel:
        batches, scaling = self._batches, self._batches.scaling
        hidden, outputs = [rank] * self._settings.depth, 2 * (scaling.state_width + 1)
        network = batches.network(scaling.state_width + scaling.action_width, *hidden, outputs)
        rows = batches.at_most(np.arange(len(self._data)), _SAMPLE_ROWS)
        targets, known = (tensor.cpu().numpy() for tensor in self._targets(rows))
        parts = [targets[known[:, 0] > 0, :-1], targets[known[:, -1] > 0, -1:]]
        scalings = [standardisation(part if len(part) else np.zeros((1, part.shape[1]))) for part in parts]
        mean, gain = (scaling.tensor(np.concatenate(pair)) for pair in zip(*scalings, strict=True))
        gain[self._data.observation_space.new_columns : -1] = 0  # known, and so not fitted
        states = torch.cat([batches.states(rows), batches.successors(rows)])
        margin = 0.1 * (states.amax(dim=0) - states.amin(dim=0))
        bounds = torch.stack([states.amin(dim=0) - margin, states.amax(dim=0) + margin])
        return GaussianModel(network, mean, gain, bounds, batches)

    def _window_starts(self) -> Array | None:
        """None where the windows would leave many rows out, or a state repeats parts of the one before."""
        space, length = self._data.observation_space, self._settings.unrolled_steps
        starts = self._rows[steps_left(self._data)[self._rows] >= length]
        usable = length > 1 and space.new_columns == space.width and len(starts) >= _IN_WINDOWS * len(self._rows)
        return starts if usable else None

    def _fit(
        self, model: GaussianModel, steps: int, stage: str, train_features: bool = True, starts: Array | None = None
    ) -> None:
        """Maximum likelihood, which goes on over windows from `starts` if the first part leaves small errors.

        Large ones may be the task's noise. Later actions were chosen after seeing that, and would be credited with it.
        """
        batches, length = self._batches, self._settings.unrolled_steps
        checked, checkpoints = batches.at_most(self._held_out, CHECK_ROWS), list[float]()

        def loss() -> Tensor:
            if (
                starts is None
                or len(checkpoints) < _PLAIN
                or checkpoints[_PLAIN - 1] > self._settings.unrolled_error**2
            ):
                return _likelihood_loss(*self._errors(model, batches.draw(self._rows)))
            rows = (batches.draw(starts, math.ceil(batches.size / length)) + np.arange(length)[:, None]).ravel()
            targets, known = self._targets(rows, states := batches.states(rows))
            parts = torch.cat([states, batches.actions(rows)], dim=1), (targets - model.mean) * model.gain
            errors, outputs = unrolled_outputs(model, *(part.unflatten(0, (length, -1)) for part in parts))
            log_stds, known = log_std(outputs, LEAST_LOG_STD), (known * (model.gain > 0)).view_as(errors)
            return _likelihood_loss(errors[0], log_stds[0], known[0]) + later_steps_loss(errors, log_stds.exp(), known)

        def held_out_error() -> float:
            errors, _, known = self._errors(model, checked)
            checkpoints.append(float((errors.square() * known).sum() / known.sum().clamp(min=1)))
            return checkpoints[-1]

        trained = model.network
        if not train_features:
            trained = MLP([])
            trained.layers.append(model.network.layers[-1])
        self._trainer.minimise(stage, trained, loss, steps, held_out_error)
        sample = batches.at_most(self._rows, _SAMPLE_ROWS)
        norms = in_blocks(lambda part: model.network.activations(batches.inputs(part))[-2].norm(dim=1), sample)
        model.feature_gain = 1 / (float(norms.max()) or 1)
        model.relative_error = math.sqrt(1 - (self._explained_variance(model, checked)["next_observation_r2"] or 0))

    def _fit_termination(self, model: GaussianModel) -> None:
        """On every row, with the rare terminal ones shown more often."""
        batches, settings, terminal = self._batches, self._settings, np.flatnonzero(self._data.terminals)
        model.terminal_reward_unit = float(batches.rewards(terminal).abs().mean()) or 1.0
        network = batches.network(batches.scaling.state_width, *[settings.termination_width] * 2, 2)
        rows = batches.at_most(np.arange(len(self._data)), 4 * _SAMPLE_ROWS)
        terminal = batches.at_most(terminal, _SAMPLE_ROWS)
        predicted = partial(in_blocks, lambda part: model(batches.states(part), batches.actions(part)).successors)
        ordinary, final = predicted(rows), predicted(terminal)
        labels = batches.scaling.tensor(self._data.terminals[rows])
        rewards = batches.rewards(terminal) / model.terminal_reward_unit

        def loss() -> Tensor:
            some, last = batches.indices(len(rows)), batches.indices(len(terminal), settings.terminal_rows)
            logits, outputs = network(ordinary[some])[:, 0], network(final[last])
            missed = -logsigmoid(outputs[:, 0]) + (outputs[:, 1] - rewards[last]).square()
            return binary_cross_entropy_with_logits(logits, labels[some]) + settings.terminal_weight * missed.mean()

        steps = self._trainer.steps(settings.termination_steps, settings.termination_epochs)
        self._trainer.minimise("Fitting terminations", network, loss, steps, rate=settings.termination_learning_rate)
        model.termination = network

    def _fit_direct_termination(self, model: GaussianModel) -> None:
        """From the state and the action, as when an offer keeps a customer and changes nothing that is observed."""
        batches, settings, terminals = self._batches, self._settings, self._data.terminals
        terminal, scaling = self._rows[terminals[self._rows]], batches.scaling
        model.terminal_reward_unit = unit = float(batches.rewards(terminal).abs().mean()) or 1.0
        spread = float(batches.rewards(terminal).std()) / unit or 1.0
        network = batches.network(scaling.state_width + scaling.action_width, *[settings.termination_width] * 2, 2)

        def loss(some: Array, last: Array) -> Tensor:
            logits, paid = network(batches.inputs(some))[:, 0], network(batches.inputs(last))[:, 1]
            errors = (paid - batches.rewards(last) / unit).square().sum() / max(len(last), 1) / spread
            return binary_cross_entropy_with_logits(logits, scaling.tensor(terminals[some])) + errors

        checked = batches.at_most(self._held_out, CHECK_ROWS)
        self._trainer.minimise(
            "Fitting terminations",
            network,
            lambda: loss(batches.draw(self._rows), batches.draw(terminal)),
            self._trainer.steps(settings.termination_steps, settings.epochs[0]),
            lambda: float(loss(checked, checked[terminals[checked]])),
        )
        model.termination = network

    def _log_likelihood(self, model: GaussianModel) -> float:
        """A density over the standardised columns that change, on the held-out rows."""
        rows = self._batches.at_most(self._held_out[self._data.next_known[self._held_out]], CHECK_ROWS)
        errors, log_stds, _ = self._errors(model, rows)
        terms = -0.5 * (errors / log_stds.exp()).square() - log_stds + model.gain.log() - math.log(2 * math.pi) / 2
        known = int(np.count_nonzero(model.scaling.encoder.gain[self._data.observation_space.new_columns :]))
        return float(terms[:, :-1][:, model.gain[:-1] > 0].sum(dim=1).mean()) + known * EXACT_LOG_DENSITY

    def _explained_variance(self, model: GaussianModel, rows: Array) -> dict[str, float | None]:
        """R² of the predicted change in state, averaged over columns, and of the reward."""
        rows = self._batches.at_most(rows, CHECK_ROWS)
        errors, _, known = self._errors(model, rows)
        targets = (self._targets(rows)[0] - model.mean) * model.gain
        missed, total = ((values.square() * known).sum(dim=0) for values in (errors, targets))
        parts = {"next_observation_r2": slice(None, -1), "reward_r2": slice(-1, None)}
        return {
            name: 1 - float(missed[part].sum() / total[part].sum()) if total[part].sum() > 0 else None
            for name, part in parts.items()
        }

    def _targets(self, rows: Array, states: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The change in state and the reward, and which of their entries are to be fitted."""
        batches = self._batches
        changes = batches.successors(rows) - (batches.states(rows) if states is None else states)
        known = np.repeat(self._data.next_known[rows, None], changes.shape[1] + 1, axis=1)
        known[:, -1] = ~self._data.terminals[rows]
        return torch.cat([changes, batches.rewards(rows)[:, None]], dim=1), batches.scaling.tensor(known)

    def _errors(self, model: GaussianModel, rows: Array) -> tuple[Tensor, Tensor, Tensor]:
        """Standardised errors, their predicted log deviations, and which entries count."""
        targets, known = self._targets(rows, states := self._batches.states(rows))
        means, stds = model.network(torch.cat([states, self._batches.actions(rows)], dim=1)).chunk(2, dim=1)
        return means - (targets - model.mean) * model.gain, log_std(stds, LEAST_LOG_STD), known * (model.gain > 0)


def _likelihood_loss(errors: Tensor, log_stds: Tensor, known: Tensor) -> Tensor:
    """Weighting by the deviation leaves the optimum where it is, and keeps the hard rows from being given up."""
    stds = log_stds.exp()
    return ((0.5 * (errors / stds).square() + log_stds) * (stds.detach() * known)).mean()
