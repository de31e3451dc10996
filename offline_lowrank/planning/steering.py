"""Teaching a clone, through the simulator, to return to the logged episodes when it has been pushed off them."""

import numpy as np
import torch
from torch import Tensor

from offline_lowrank.arrays import Array
from offline_lowrank.context import Context
from offline_lowrank.models.simulator import LearnedSimulator
from offline_lowrank.nn.batches import Batches
from offline_lowrank.nn.heads import LaplaceHead
from offline_lowrank.nn.mlp import MLP
from offline_lowrank.nn.optimisers import Adam
from offline_lowrank.nn.trainer import Trainer

_RATE, _WINDOWS, _STREAM = 1e-3, 64, 4
_DEVIATIONS = 5  # that a typical column moves in a window
_LEAST_STEPS, _MOST_STEPS = 10, 20
_STATE_NOISE = 0.07  # in standard deviations
_ACTION_BIAS = 0.05  # of half the actions' range
_CLONING = 0.1  # the weight of the clone's own loss
_DISCOUNTED = 0.4  # of the windows, which are drawn with weight γᵗ, since every episode must get through its start


def steered(clone: MLP, rows: Array, simulator: LearnedSimulator, gamma: float, updates: int, context: Context) -> MLP:
    """A copy of a `clone` of continuous actions, which starts beside a state in `rows` and tracks those that followed.

    The simulator predicts only how the offset from the logged state changes. So most of its error cancels, and the
    rollout meets the chance events that the logged episode did.
    """
    data, network, head = simulator.outcomes.batches.data, clone.copy(), LaplaceHead()
    batches, trainer = Batches(data, context, simulator.scaling, _STREAM), Trainer(data, context)
    width = simulator.scaling.action_width
    discounts = gamma ** (data.steps()[rows] - data.steps()[rows].min())
    early = batches.rng.choice(rows, round(_DISCOUNTED * len(rows)), p=discounts / discounts.sum())
    starts, left = np.append(early, rows[len(early) :]), data.episode_lengths()[data.episode_ids] - data.steps()
    # The steps in which each column moves by its deviation. An offset counts by the steps that undoing it would take.
    slowness = simulator.outcomes.gain[:-1].clamp(max=_MOST_STEPS)
    typical = float(slowness.sum() / slowness.count_nonzero().clamp(min=1)) or 1
    steps = int(np.clip(_DEVIATIONS * typical, _LEAST_STEPS, _MOST_STEPS))

    def loss() -> Tensor:
        first, member = batches.draw(starts, _WINDOWS), batches.indices(2, 1)[0]
        later = np.arange(min(steps, left[first].max()))[:, None]
        window, inside = (first + np.minimum(later, left[first] - 1)).ravel(), np.flatnonzero(later < left[first])
        states, actions = batches.states(window), batches.actions(window)
        successors = simulator.successors(states, actions, member)
        offsets, outputs = [_STATE_NOISE * batches.normal(_WINDOWS, states.shape[1])], []
        bias = _ACTION_BIAS * batches.normal(_WINDOWS, width)
        for logged, successor in zip(states.split(_WINDOWS), successors.split(_WINDOWS), strict=True):
            outputs.append(network(state := logged + offsets[-1]))
            wanted = outputs[-1][:, :width]
            taken = wanted + (head.likeliest(wanted) - wanted).detach()  # a clipped action keeps its gradient
            offsets.append(simulator.successors(state, taken + bias, member) - successor)
        cloning = head.loss(torch.cat(outputs)[inside], actions[inside])
        return (torch.cat(offsets[1:])[inside].abs() * slowness).mean() / typical + _CLONING * cloning

    trainer.minimise("Steering the clone", network, loss, trainer.scaled(updates), rate=_RATE, optimiser=Adam)
    return network
