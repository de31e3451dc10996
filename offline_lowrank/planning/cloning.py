"""Cloning logged actions, and the proposal that planning starts from and stays near."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from offline_lowrank.arrays import Array
from offline_lowrank.context import Context
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.nn.batches import Batches, in_blocks
from offline_lowrank.nn.heads import head_of
from offline_lowrank.nn.mlp import MLP
from offline_lowrank.nn.optimisers import Adam
from offline_lowrank.nn.trainer import Trainer
from offline_lowrank.planning.values import TRACE, Values, failed_reward, logged_returns
from offline_lowrank.policies.protocol import FunctionPolicy, Policy

_WIDTH = 128
_SMALL_LOG = 100_000  # rows
_SPLIT, _ADAM_RATE = 4, 3e-3  # Adam takes so many times the steps, each on as many times fewer rows
_RESAMPLED_ROWS = 300_000
_LEAST_SUPPORT = 0.02  # of the likeliest discrete action's probability
_STATE_NOISE = 0.02  # in standard deviations
_BEST = 0.98  # a quantile of the returns
_TEMPERATURE = 0.15  # of the way from the worst return to the best
_MOST_ADVANTAGE = 2.0  # in standard deviations
_LEAST_SHARE, _LEAST_ROWS = 0.1, 1000  # that the best part counts as


@dataclass(frozen=True)
class CloningSettings:
    name = "cloning"
    steps: int = 1500


def clone(batches: Batches, trainer: Trainer, rows: Array | None = None) -> MLP:
    """A model of the actions in `rows`, where a row counts as often as it is listed. Its outputs are its head's."""
    scaling, head = batches.scaling, head_of(batches.scaling.codec)
    width = _WIDTH // 2 if head.is_narrow(scaling.state_width) else _WIDTH
    network = batches.network(scaling.state_width, width, width, width, scaling.action_width * head.outputs_per_column)

    steps, small = trainer.budget(trainer.settings(CloningSettings).steps), len(batches.data) < _SMALL_LOG
    count = math.ceil(batches.size / _SPLIT) if small else batches.size

    def loss() -> Tensor:
        states = batches.states(some := batches.draw(rows, count))
        return head.loss(network(states + _STATE_NOISE * batches.normal(*states.shape)), batches.actions(some))

    # SOAP fits directions in which the states hardly vary as quickly as any. In a small log those hold only noise.
    options: dict[str, Any] = {"rate": _ADAM_RATE, "optimiser": Adam} if small else {}
    trainer.minimise("Cloning the logged actions", network, loss, steps * (_SPLIT if small else 1), **options)
    return network


def sampled_clone(data: Transitions, context: Context) -> Policy:
    """A clone of the logging policy that keeps its randomness."""
    scaling = (batches := Batches(data, context)).scaling
    sample = head_of(scaling.codec).sampler(clone(batches, Trainer(data, context)), batches)
    return FunctionPolicy(lambda observations: scaling.codec.decode(sample(scaling.states(observations))))


def cloned_log_probs(data: Transitions, context: Context) -> Array:
    """A clone's ln π(a|s) of each logged action, where actions are finite."""
    network = clone(batches := Batches(data, context), Trainer(data, context))

    def log_probs(rows: Array) -> Tensor:
        return (network(batches.states(rows)).log_softmax(dim=1) * batches.actions(rows)).sum(dim=1)

    return in_blocks(log_probs, np.arange(len(data))).cpu().numpy()


def supported(logits: Tensor) -> Tensor:
    """The discrete actions that a clone does not all but rule out. logits: (rows, actions)."""
    return logits >= logits.amax(dim=1, keepdim=True) + math.log(_LEAST_SUPPORT)


def better_rows(batches: Batches, values: Values, gamma: float) -> Array:
    """Rows resampled in favour of episodes near the best, and of high advantages as far as the log can tell them.

    Where several policies logged the data, the best one leads, and the others fill in where it never went.
    Episodes that are about as good as each other count alike, since a clone needs all the rows that it can get.
    """
    data = batches.data
    rows, returns = logged_returns(batches, values, gamma, _RESAMPLED_ROWS, TRACE)
    advantages = _standardised(returns - in_blocks(lambda part: values(batches.states(part)), rows))
    lengths = data.episode_lengths()
    # An episode that was cut off is taken to go on as it began.
    whole = data.returns() * np.where(np.bincount(data.episode_ids, data.terminals), 1, lengths.max() / lengths)
    best = np.quantile(whole := whole[data.episode_ids[rows]], _BEST)
    worst = min(whole.min(), failed_reward(data) * lengths.mean())
    scores = batches.scaling.tensor((whole - best).clip(max=0) / (_TEMPERATURE * (best - worst) or 1))
    scores += min(len(data) / _SMALL_LOG, 1) * advantages.clamp(max=_MOST_ADVANTAGE)
    least = np.clip(_LEAST_ROWS / len(data), _LEAST_SHARE, 0.9) * len(rows)
    while scores.softmax(dim=0).square().sum() > 1 / least:
        scores *= 0.9
    return batches.resample(rows, scores)


def _standardised(values: Tensor) -> Tensor:
    return (values - values.mean()) / (values.std(correction=0) + 1e-12)
