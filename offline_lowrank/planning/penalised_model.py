"""The learned transitions under the reward r̂ − b̂, as a simulator to plan in."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from offline_lowrank.arrays import draw
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.clocks import clocks
from offline_lowrank.models.gaussian_model import GaussianModel
from offline_lowrank.models.levels import logged_levels
from offline_lowrank.nn.batches import Batches
from offline_lowrank.nn.scaling import Scaling
from offline_lowrank.planning.boundaries import boundaries
from offline_lowrank.planning.penalty import CAP, Penalty, whitening
from offline_lowrank.planning.values import Values, ValueSettings, lambda_returns
from offline_lowrank.settings import Settings, Weight

_VALUED_ROLLOUTS = 256
_LEVEL_ROWS = 20_000
_MOST_LEVELS = 512


@dataclass(frozen=True)
class RolloutSettings:
    name = "rollouts"
    length: int = 12
    noise: Weight = 0.5  # of the predicted deviation, much of which is the model's own error


class Rollouts(NamedTuple):
    """states: (steps, rollouts, width). `returns` from each, and the chance to be `alive`: (steps, rollouts)."""

    states: Tensor
    returns: Tensor
    alive: Tensor

    def sample(self, batches: Batches, count: int) -> tuple[Tensor, Tensor]:
        """Some of the states, and the chance of being alive in each."""
        some = batches.indices(self.alive.numel(), count)
        return self.states.flatten(0, 1)[some], self.alive.flatten()[some]


class _Categorical(NamedTuple):
    """Two-valued or one-hot `columns` of a state, whose levels' probabilities are linear in their predicted mean."""

    columns: Tensor
    values: Tensor  # (levels, columns)
    weight: Tensor  # (columns, levels)
    bias: Tensor


def _categoricals(data: Transitions, scaling: Scaling) -> Iterator[_Categorical]:
    sample = data.observations[:: 1 + len(data) // _LEVEL_ROWS]
    for levels in logged_levels(data, sample):
        if len(levels.values) > _MOST_LEVELS:
            continue
        observations = np.resize(sample[:1], (len(levels.values), data.observation_space.columns))
        observations[:, levels.columns] = levels.values
        states = scaling.encoder(data.observation_space.flatten(observations))
        corners = np.column_stack([states[:, columns := np.flatnonzero(np.ptp(states, axis=0))], np.ones(len(states))])
        if not len(columns) or np.linalg.matrix_rank(corners) < len(corners):
            continue
        # The sample may miss a rare value, or meet a clock at the same two hours each time.
        if (levels.codes(data.observations.reshape(len(data), -1)) >= 0).all():
            *weight, bias = scaling.tensor(np.linalg.pinv(corners))
            indices = torch.as_tensor(columns, device=scaling.device)
            yield _Categorical(indices, scaling.tensor(states[:, columns]), torch.stack(weight), bias)


def _clocks(data: Transitions, scaling: Scaling) -> Iterator[tuple[int, Tensor, Tensor, Tensor]]:
    """Each driver, the midpoints between its levels, and its columns with their next values, in the networks' units."""
    mean, gain = scaling.encoder.mean, scaling.encoder.gain
    for driver, levels, columns, values in clocks(data):
        midpoints = scaling.tensor(((levels[1:] + levels[:-1]) / 2 - mean[driver]) * gain[driver])
        indices = torch.as_tensor(columns, device=scaling.device)
        yield driver, midpoints, indices, scaling.tensor((values - mean[columns]) * gain[columns])


def _boundaries(data: Transitions, scaling: Scaling) -> tuple[Tensor, Tensor, Tensor] | None:
    """The weight and the bias of their logits, and their rewards, in the networks' units."""
    mean, gain = scaling.encoder.mean, scaling.encoder.gain
    if not (found := [each for each in boundaries(data) if gain[each.column]]):
        return None
    columns, edges, scales, rewards = map(np.array, zip(*found, strict=True))
    weight = (np.arange(len(gain))[:, None] == columns) / (gain[columns] * scales)
    bias = (mean[columns] - edges) / scales
    return scaling.tensor(weight), scaling.tensor(bias), scaling.tensor(rewards / scaling.reward_unit)


class PenalisedModel:
    """In the networks' units. Its noise is drawn by `batches`. As in evaluation, flags stay on their two values."""

    def __init__(
        self, model: GaussianModel, penalty: Penalty, gamma: float, batches: Batches, settings: Settings
    ) -> None:
        self._model, self._penalty, self.gamma, self.batches = model, penalty, gamma, batches
        self.settings, self._trace = settings(RolloutSettings), settings(ValueSettings).trace
        self._whitening = model.scaling.tensor(whitening(penalty.covariance) * model.feature_gain)
        self._lowest = penalty.scale.lowest / model.scaling.reward_unit
        self._range = penalty.scale.range / model.scaling.reward_unit
        self._categoricals = list(_categoricals(batches.data, model.scaling))
        self._clocks = list(_clocks(batches.data, model.scaling))
        self._boundaries = _boundaries(batches.data, model.scaling)
        self._noise, self.rank = self._noise_of(self.settings.noise), model.rank
        self.horizon = min(round(2 / (1 - gamma)), int(batches.data.episode_lengths().max()))  # of a valued episode

    def with_noise(self, share: float) -> "PenalisedModel":
        changed = copy.copy(self)
        changed._noise = self._noise_of(share)
        return changed

    def without_penalty_in(self, model: GaussianModel) -> "PenalisedModel":
        """Another model of the same data, in the same units."""
        changed = copy.copy(self)
        changed._model, changed._penalty = model, replace(self._penalty, alpha=0.0)
        return changed

    def _noise_of(self, share: float) -> Tensor:
        noise = self.batches.scaling.tensor(np.full(self.batches.scaling.state_width, share))
        for each in self._categoricals:
            noise[each.columns] = 0
        return noise

    def step(self, states: Tensor, actions: Tensor, noisy: bool = True) -> tuple[Tensor, Tensor, Tensor]:
        """Successors, penalised rewards and the chances of going on."""
        noise, penalty = self._noise * self.batches.normal(*states.shape) if noisy else None, self._penalty
        features, successors, rewards, terminations = self._model(states, actions, noise)
        for each in self._categoricals if noisy else ():
            means = successors.detach()[:, each.columns]
            levels = draw(torch.addmm(each.bias, means, each.weight).clamp(min=0).cpu().numpy(), self.batches.rng)
            successors = successors.index_add(1, each.columns, each.values[levels] - means)  # keeps the mean's gradient
        for driver, midpoints, columns, values in self._clocks:
            following = values[torch.bucketize(states.detach()[:, driver].contiguous(), midpoints)]
            successors = successors.index_copy(1, columns, following)
        if self._clocks or (noisy and self._categoricals):
            successors = self._model.completed(states, actions, successors)
        if self._boundaries:
            weight, bias, paid = self._boundaries
            logits, nearest = torch.addmm(bias, successors, weight).max(dim=1)
            missed = (logits.sigmoid() - terminations).clamp(min=0)
            rewards, terminations = torch.lerp(rewards, paid[nearest], missed), terminations + missed
        if not penalty.alpha:
            return successors, rewards, 1 - terminations
        widths = torch.linalg.vector_norm(features @ self._whitening, dim=1)
        shares = (penalty.alpha * (widths - penalty.allowance)).clamp(0, CAP)
        if not penalty.proportional:
            return successors, rewards - shares * self._range, 1 - terminations
        kept = (-shares).exp()
        return successors, kept * rewards + (1 - kept) * self._lowest, kept * (1 - terminations)

    def backups(self, states: Tensor, actions: Tensor, values: Values) -> Tensor:
        """r̂ − b̂ + γ V(ŝ′)."""
        successors, rewards, going_on = self.step(states, actions, noisy=False)
        return rewards + self.gamma * going_on * values(successors)

    def roll_out(self, starts: Tensor, choose: Callable[[Tensor], Tensor], values: Values) -> Rollouts:
        """Follow `choose` from each start. The returns are differentiable through the model."""
        states, rewards, going_on = [starts], [], []
        for _ in range(self.settings.length):
            successors, reward, goes_on = self.step(states[-1], choose(states[-1]))
            states.append(successors)
            rewards.append(reward)
            going_on.append(goes_on)
        path, goes_on = torch.stack(states), torch.stack(going_on)
        next_values = values(path[1:].flatten(0, 1)).view_as(goes_on)
        returns = lambda_returns(torch.stack(rewards), next_values, self.gamma * goes_on, self._trace)
        alive = torch.cat([torch.ones_like(goes_on[:1]), goes_on[:-1].detach().cumprod(dim=0)])
        return Rollouts(path[:-1].detach(), returns, alive)

    def value(self, act: Callable[[Tensor], Tensor]) -> float:
        """The mean penalised return of a policy, over whole episodes from the logged starts."""
        return float(sum((weights * rewards).mean() for _, _, rewards, weights in self._episodes(act)))

    def disagreement(self, act: Callable[[Tensor], Tensor], other: "PenalisedModel") -> float:
        """The root-mean-square distance between the two models' predicted steps, along a policy's episodes in this."""
        total = weight = 0.0
        for states, actions, _, weights in self._episodes(act):
            ours, theirs = (each._model(states, actions, None).successors for each in (self, other))
            total += float(((ours - theirs) * self._model.gain[:-1]).square().mean(dim=1) @ weights)
            weight += float(weights.sum())
        return math.sqrt(total / weight)

    def _episodes(self, act: Callable[[Tensor], Tensor]) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
        """Each step's states, actions, rewards and discounted chances of being alive.

        Every policy gets the same starts and the same noise, so that a difference is measured closely.
        """
        data, paired = self.batches.data, copy.copy(self)
        paired.batches = copy.copy(self.batches)
        paired.batches.rng = np.random.default_rng(0)
        states = self.batches.states(paired.batches.draw(data.episode_starts(), _VALUED_ROLLOUTS))
        weights = torch.ones_like(states[:, 0])
        for _ in range(self.horizon):
            successors, rewards, going_on = paired.step(states, actions := act(states))
            yield states, actions, rewards, weights
            states, weights = successors, weights * self.gamma * going_on
