"""Networks that are trained on their own predictions several steps ahead, for long rollouts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import brentq
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from offline_lowrank.arrays import Array, standardisation
from offline_lowrank.context import Context
from offline_lowrank.data.split import held_out_rows
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.clocks import clocks
from offline_lowrank.nn.batches import CHECK_ROWS, Batches, in_blocks
from offline_lowrank.nn.mlp import MLP
from offline_lowrank.nn.trainer import Trainer

_SAMPLE_ROWS = 100_000
_HUBER = 0.1  # of the deviation of a step
_TERMINAL_SHARE = 0.125  # of a batch
_USUAL = 0.99
_NOISY = 0.1  # of the variance of a step
_TRIAL_STEPS = 300
_STREAM = 15


@dataclass(frozen=True)
class EnsembleSettings:
    name = "ensemble"
    members: int = 3
    width: int = 160
    depth: int = 3
    span: int = 4  # steps that are predicted in a row
    steps: int = 2400
    epochs: float = 15.0
    learning_rate: float = 6e-3
    rollouts: int = 32  # in each member, and in their mean


class Forecast(NamedTuple):
    """Of each member, in the networks' units: (members, rows, columns) and (members, rows)."""

    successors: Tensor
    rewards: Tensor
    disagreements: Tensor  # (rows,)


def predictability(data: Transitions, context: Context) -> float:
    """The R² of a small network's next states on held-out rows, over the better of no change and the mean state."""
    batches, held_out = Batches(data, context, stream=_STREAM), held_out_rows(data, context.seed)
    rows, checked = (
        batches.at_most(np.flatnonzero(data.next_known & side), _SAMPLE_ROWS) for side in (~held_out, held_out)
    )
    if not len(rows) or not len(checked):
        return 0.0
    states, successors = batches.states(rows), batches.successors(rows)
    persists = (successors - states).var(dim=0) < successors.var(dim=0)
    mean, gain = map(batches.scaling.tensor, standardisation((successors - persists * states).cpu().numpy()))
    network = batches.network(states.shape[1] + batches.scaling.action_width, 64, 64, states.shape[1])

    def errors(some: Array) -> Tensor:
        targets = (batches.successors(some) - persists * batches.states(some) - mean) * gain
        return (network(batches.inputs(some)) - targets)[:, gain > 0].square().mean()

    Trainer(data, context).minimise(
        "Trying to predict a step", network, lambda: errors(batches.draw(rows)), _TRIAL_STEPS
    )
    return 1 - float(errors(checked))


class Ensemble:
    """Each member predicts the change in state and the reward, without noise. One classifier ends the episodes."""

    def __init__(self, data: Transitions, context: Context) -> None:
        self.settings, self._data = context.settings(EnsembleSettings), data
        self._batches, self._trainer = Batches(data, context, stream=_STREAM), Trainer(data, context)
        batches, self.scaling = self._batches, self._batches.scaling
        held_out, known = held_out_rows(data, context.seed), np.flatnonzero(data.next_known)
        sample = batches.at_most(known, _SAMPLE_ROWS)
        states, successors = batches.states(sample), batches.successors(sample)
        targets = torch.cat([successors - states, batches.rewards(sample)[:, None]], dim=1)
        self._mean, self._gain = map(self.scaling.tensor, standardisation(targets.cpu().numpy()))
        self._std = torch.where(self._gain > 0, 1 / self._gain, 0)
        low, high = torch.cat([states, successors]).aminmax(dim=0)
        self._bounds = low - 0.1 * (high - low), high + 0.1 * (high - low)
        self._reward_bounds = tuple(float(end(data.rewards)) / self.scaling.reward_unit for end in (np.min, np.max))

        fitted, self._clocks = np.flatnonzero(~held_out), list(clocks(data))
        self._members = [self._fitted(fitted, number) for number in range(self.settings.members)]
        self._ending = self._fitted_ending() if data.terminals.any() else None
        checked = batches.at_most(np.flatnonzero(held_out), CHECK_ROWS)
        disagreements = self.forecast(batches.states(checked), batches.actions(checked)).disagreements
        self._errors = self._held_out_errors(checked[data.next_known[checked] & ~data.terminals[checked]])
        self._usual = float(disagreements.quantile(_USUAL)) or 1.0

    def step(
        self, observations: Array, actions: Array, models: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array, Array]:
        """Successors, rewards and chances of terminating, in the data's units, and the members' disagreement.

        `models` is the member that each row follows, where one past the last is their mean. A disagreement of 1 is
        the most that is usual on held-out rows.
        """
        scaling, space = self.scaling, self._data.observation_space
        *predicted, disagreements = self.forecast(scaling.states(observations), scaling.actions(actions))
        states, rewards = (
            torch.cat([each, each.mean(dim=0)[None]])[models, np.arange(len(models))] for each in predicted
        )
        if self._errors is not None:
            noisy = np.flatnonzero(models == len(self._members))
            states[noisy] = (states[noisy] + self._errors[rng.integers(len(self._errors), size=len(noisy))]).clamp(
                *self._bounds
            )
        terminations, final = self.ending(states)
        successors = (scaling.encoder.mean + scaling.encoder.in_data_units(states.cpu().numpy())).astype(np.float32)
        for clock in self._clocks:
            levels = np.abs(observations[:, clock.driver, None] - clock.levels).argmin(axis=1)
            successors[:, clock.columns] = clock.values[levels]
        return (
            space.from_vectors(space.completed(observations, self._data.action_space.vectors(actions), successors)),
            torch.lerp(rewards, final, terminations).cpu().numpy().astype(float) * scaling.reward_unit,
            terminations.cpu().numpy(),
            disagreements.cpu().numpy() / self._usual,
        )

    def forecast(self, states: Tensor, actions: Tensor) -> Forecast:
        inputs = torch.cat([states, actions], dim=1)
        outputs = torch.stack([member(inputs) for member in self._members])
        predicted = torch.addcmul(self._mean, outputs, self._std)
        spread = ((outputs - outputs.mean(dim=0)) * (self._gain > 0)).square().mean(dim=(0, 2)).sqrt()
        successors = (states + predicted[..., :-1]).clamp(*self._bounds)
        return Forecast(successors, predicted[..., -1].clamp(*self._reward_bounds), spread)

    def ending(self, successors: Tensor) -> tuple[Tensor, Tensor]:
        """The chance that a step to each of these states terminates, and its reward if it does."""
        if self._ending is None:
            return successors.new_zeros(len(successors)), successors.new_zeros(len(successors))
        logits, rewards = self._ending(successors).unbind(dim=1)
        return (logits + self._prior).sigmoid(), (rewards * self._terminal_unit).clamp(*self._reward_bounds)

    def _held_out_errors(self, rows: Array) -> Tensor | None:
        """Where they are large, the mean's rollouts add them as noise, so the models' spread shows what it changes."""
        batches = self._batches
        errors = batches.successors(rows) - self.forecast(batches.states(rows), batches.actions(rows)).successors.mean(
            dim=0
        )
        return errors if len(rows) and (errors * self._gain[:-1]).square().mean() > _NOISY else None

    def _fitted(self, rows: Array, number: int) -> MLP:
        batches, settings, data, tensor = self._batches, self.settings, self._data, self.scaling.tensor
        width = self.scaling.state_width
        network = batches.network(width + self.scaling.action_width, *[settings.width] * settings.depth, width + 1)
        steps, done = self._trainer.steps(settings.steps, settings.epochs), 0

        def loss() -> Tensor:
            nonlocal done
            done += 1
            span = settings.span if done > steps // 3 else 1  # at first its own predictions are no use as inputs
            firsts = batches.draw(rows, max(batches.size * 3 // 2 // span, 1))
            runs = (firsts + np.arange(span)[:, None]).clip(max=len(data) - 1)
            follows = (data.episode_ids[runs] == data.episode_ids[firsts]) & (runs == firsts + np.arange(span)[:, None])
            known = np.logical_and.accumulate(follows & data.next_known[runs])
            paid = follows & np.vstack([follows[:1], known[:-1]]) & ~data.terminals[runs]
            actions, successors, rewards = (
                part(runs.ravel()).unflatten(0, runs.shape)
                for part in (batches.actions, batches.successors, batches.rewards)
            )
            states, path, earned = batches.states(firsts), [], []
            for step in range(span):
                predicted = torch.addcmul(self._mean, network(torch.cat([states, actions[step]], dim=1)), self._std)
                path.append(states := states + predicted[:, :-1])
                earned.append(predicted[:, -1])
            errors = (torch.stack(path) - successors) * self._gain[:-1] * tensor(known[..., None])
            missed = (torch.stack(earned) - rewards) * self._gain[-1] * tensor(paid)
            return smooth_l1_loss(errors, torch.zeros_like(errors), beta=_HUBER) + missed.square().mean() / 4

        self._trainer.minimise(
            f"Fitting model {number + 1} of the ensemble", network, loss, steps, rate=settings.learning_rate
        )
        return network

    def _fitted_ending(self) -> MLP:
        """On real successors, and on predicted ones where none is stored. Terminal rows are shown more often."""
        batches, data = self._batches, self._data

        def reached(rows: Array) -> Tensor:
            predicted = self.forecast(batches.states(rows), batches.actions(rows)).successors.mean(dim=0)
            return torch.where(
                self.scaling.tensor(data.next_known[rows, None]) > 0, batches.successors(rows), predicted
            )

        final = batches.at_most(np.flatnonzero(data.terminals), _SAMPLE_ROWS)
        # The steps just before an ending show where its boundary lies.
        near = np.isin(np.arange(len(data)), final[:, None] - np.arange(1, 5)) & ~data.terminals
        others = [
            batches.at_most(np.flatnonzero(side), _SAMPLE_ROWS)
            for side in (~data.terminals, near if near.any() else ~data.terminals)
        ]
        ordinary, close, ends = (in_blocks(reached, rows) for rows in (*others, final))
        beyond = ends - batches.states(final)
        self._terminal_unit = float(batches.rewards(final).abs().mean()) or 1.0
        rewards, count = batches.rewards(final) / self._terminal_unit, max(round(_TERMINAL_SHARE * batches.size), 1)
        network = batches.network(self.scaling.state_width, 64, 64, 2)
        labels = self.scaling.tensor(np.arange(batches.size + 2 * count) < count)

        def loss() -> Tensor:
            last = batches.indices(len(final), count)
            further = self.scaling.tensor(
                batches.rng.exponential(size=(count, 1)) * (batches.rng.random((count, 1)) < 0.5)
            )
            parts = (
                ends[last] + further * beyond[last],
                close[batches.indices(len(close), count)],
                ordinary[batches.indices(len(ordinary))],
            )
            outputs = network(torch.cat(parts))
            return (
                binary_cross_entropy_with_logits(outputs[:, 0], labels)
                + 0.1 * (outputs[:count, 1] - rewards[last]).square().mean()
            )

        self._trainer.minimise(
            "Fitting the ensemble's terminations", network, loss, self._trainer.steps(1000, 10), rate=1e-2
        )
        # The offset makes the chances sum to the number of terminations.
        logits, at_ends = network(ordinary)[:, 0], network(ends)[:, 0]
        odds = float(data.terminals.sum() / (~data.terminals).sum())
        self._prior = brentq(
            lambda offset: float((logits + offset).sigmoid().mean() - odds * (-at_ends - offset).sigmoid().mean()),
            -50,
            50,
        )
        return network
