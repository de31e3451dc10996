"""What the outputs of a simulator's member stand for: a distribution over the successor and the reward."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear

from offline_lowrank.arrays import Array, standardisation
from offline_lowrank.models.levels import Variable, categorical_variables
from offline_lowrank.nn.batches import Batches
from offline_lowrank.nn.mlp import log_std
from offline_lowrank.nn.scaling import Scaling
from offline_lowrank.spaces.protocol import Space

_LEAST_LOG_STD = -5.0
_SAMPLE_ROWS = 50_000
_MARGIN = 0.1  # of a column's logged range, by which a successor may pass it
_NEVER = -1e4  # the logit of a move that was never logged


class Categorical(NamedTuple):
    """A `Variable` in the networks' units. Its next level has the probabilities counts · exp(the `outputs`)."""

    variable: Variable
    columns: Tensor
    values: Tensor
    log_moves: Tensor
    outputs: slice

    def level(self, states: Tensor) -> Tensor:
        nearness = torch.addmm(self.values.square().sum(dim=1), states[:, self.columns], self.values.T, beta=-0.5)
        return nearness.argmax(dim=1)

    def logits(self, states: Tensor, outputs: Tensor) -> Tensor:
        return self.log_moves[self.level(states.detach())] + outputs[:, self.outputs]


class Completion:
    """Fills in the columns of a successor that repeat the state and the action, as a history's do."""

    def __init__(self, space: Space, scaling: Scaling) -> None:
        """The space's own completion is affine, so a basis shows its weight and bias in the networks' units."""
        encoder, new = scaling.encoder, space.new_columns
        self._new, self._layer = new, None
        if new < space.width:
            basis = np.eye(1 + space.width + scaling.action_width + new, dtype=np.float32)[:, 1:]  # from the origin
            states, actions, successors = np.split(basis, np.cumsum([space.width, scaling.action_width]), axis=1)
            successors = np.pad(successors, ((0, 0), (0, space.width - new)))
            states, successors = (encoder.mean + encoder.in_data_units(part) for part in (states, successors))
            filled = encoder.standardised(space.completed(states, scaling.codec.vectors(actions), successors))[:, new:]
            self._layer = scaling.tensor((filled[1:] - filled[0]).T), scaling.tensor(filled[0])

    def __call__(self, states: Tensor, actions: Tensor, successors: Tensor) -> Tensor:
        if self._layer is None:
            return successors
        new = successors[:, : self._new]
        return torch.cat([new, linear(torch.cat([states, actions, new], dim=1), *self._layer)], dim=1)


class Outcomes:
    """A member's outputs are the means of the *targets*, their deviations, and then each categorical's logits.

    The targets are the change in state and the reward, times `gain` about `mean`. A gain of 0 marks a known one.
    """

    def __init__(self, batches: Batches) -> None:
        data, scaling, self.batches = batches.data, batches.scaling, batches
        self.goes_on = data.next_known & ~data.terminals
        """The rows whose successors are fitted. Nothing follows a terminal row's, and many logs put a reset there."""
        rows = batches.at_most(np.arange(len(data)), _SAMPLE_ROWS)
        onward = rows[self.goes_on[rows]]
        states, successors = batches.states(rows), batches.successors(onward)
        parts = successors - batches.states(onward), batches.rewards(rows[~data.terminals[rows]])[:, None]
        scalings = [
            standardisation((part if len(part) else part.new_zeros(1, part.shape[1])).cpu().numpy()) for part in parts
        ]
        self.mean, self.gain = (scaling.tensor(np.concatenate(pair)) for pair in zip(*scalings, strict=True))
        self.gain[data.observation_space.new_columns : -1] = 0
        self.std = torch.where(self.gain > 0, 1 / self.gain, 0)
        low, high = torch.cat([states, successors]).aminmax(dim=0)
        self.bounds = torch.stack([low - _MARGIN * (high - low), high + _MARGIN * (high - low)])
        self.reward_bounds = (
            float(data.rewards.min()) / scaling.reward_unit,
            float(data.rewards.max()) / scaling.reward_unit,
        )
        self.completed = Completion(data.observation_space, scaling)
        self.categoricals, self.width = list[Categorical](), 2 * len(self.mean)
        for variable in categorical_variables(data):
            self._add(variable)
        logged = data.observation_space.vectors(data.observations[rows])
        self._whole = (logged == logged.round()).all(axis=0)

    def _add(self, variable: Variable) -> None:
        scaling, columns = self.batches.scaling, variable.columns
        values = (variable.values - scaling.encoder.mean[columns]) * scaling.encoder.gain[columns]
        log_moves = scaling.tensor(variable.moves).log().clamp(min=_NEVER)
        outputs, indices = slice(self.width, self.width + len(values)), torch.as_tensor(columns, device=scaling.device)
        self.categoricals.append(Categorical(variable, indices, scaling.tensor(values), log_moves, outputs))
        self.width = outputs.stop

    def means(self, outputs: Tensor) -> Tensor:
        return outputs[..., : len(self.mean)]

    def log_stds(self, outputs: Tensor) -> Tensor:
        return log_std(outputs[..., len(self.mean) : 2 * len(self.mean)], _LEAST_LOG_STD)

    def targets(self, rows: Array, states: Tensor, successors: Tensor) -> tuple[Tensor, Tensor]:
        """Of logged rows, and which of their entries are to be fitted."""
        data, batches = self.batches.data, self.batches
        known = np.repeat(self.goes_on[rows, None], len(self.mean), axis=1)
        known[:, -1] = ~data.terminals[rows]  # a last reward is the termination's to predict
        targets = torch.cat([successors - states, batches.rewards(rows)[:, None]], dim=1)
        return (targets - self.mean) * self.gain, batches.scaling.tensor(known) * (self.gain > 0)

    def surprise(self, states: Tensor, outputs: Tensor, successors: Tensor) -> Tensor:
        """−ln of the probability of the successors' levels: (rows,)."""
        parts = (
            cross_entropy(each.logits(states, outputs), each.level(successors), reduction="none")
            for each in self.categoricals
        )
        return sum((part * (part < -_NEVER / 2) for part in parts), states.new_zeros(len(states)))

    def expected(self, states: Tensor, actions: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The mean successors and rewards."""
        predicted = torch.addcmul(self.mean, self.means(outputs), self.std)
        successors = self.completed(states, actions, (states + predicted[:, :-1]).clamp(*self.bounds))
        return successors, predicted[:, -1].clamp(*self.reward_bounds)

    def drawn(self, states: Tensor, actions: Tensor, outputs: Tensor, means: Tensor, noise: Tensor) -> Tensor:
        """Successors about their `means`. `noise` is in deviations, and then uniform for each categorical.

        A drawn level keeps the gradient of the expected one.
        """
        width = states.shape[1]
        stds = (self.log_stds(outputs.detach()).exp() * self.std)[:, :-1]
        successors = torch.addcmul(means, stds, noise[:, :width]).clamp(*self.bounds)
        for index, each in enumerate(self.categoricals):
            chances = each.logits(states, outputs).softmax(dim=1)
            passed = chances.detach().cumsum(dim=1)
            levels = (passed < noise[:, width + index, None] * passed[:, -1:]).sum(dim=1)
            expected = chances @ each.values
            successors = successors.index_copy(1, each.columns, each.values[levels] + (expected - expected.detach()))
        return self.completed(states, actions, successors)

    def observations(self, states: Tensor) -> Array:
        """States in the data's units, where levels and whole numbers are exact."""
        encoder, space = self.batches.scaling.encoder, self.batches.data.observation_space
        vectors = (encoder.mean + encoder.in_data_units(states.cpu().numpy())).astype(np.float32)
        vectors[:, self._whole] = vectors[:, self._whole].round()
        for each in self.categoricals:
            vectors[:, each.variable.columns] = each.variable.values[each.level(states).cpu().numpy()]
        return space.from_vectors(vectors)
