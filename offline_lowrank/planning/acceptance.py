"""Lower confidence bounds on candidates' returns, from the members of the simulator that no plan has met."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from scipy.stats import norm
from torch import Tensor

from offline_lowrank.arrays import Array
from offline_lowrank.context import Context
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.simulator import JUDGES, LearnedSimulator
from offline_lowrank.nn.batches import Batches
from offline_lowrank.nn.heads import head_of
from offline_lowrank.nn.mlp import MLP
from offline_lowrank.nn.parallel import side_by_side
from offline_lowrank.planning.values import failed_reward

_MOST_STEPS = 600
_OUTLASTS = 10
_ROLLOUTS = (24, 500)  # in each half of the work
_RISK = 0.05  # that any of the bounds fails
_LOST_REWARD = 0.01  # a quantile
_ENOUGH_ROWS = 20_000  # for each column. It is set by measurement: see docs/method.md.
_LEAST_RATE = 0.2
_SHARED = 10.0  # times the judges' own differences
_EVERY = 4  # steps, at which distances are measured
_STREAMS = 5, 6


class Judged(NamedTuple):
    """Pessimistic `returns` (actors, judges, rollouts) in the data's units, and each actor's mean `distances`."""

    returns: Array
    distances: Array


def lower_bounds(
    actors: Sequence[MLP], planned: Sequence[bool], clone: MLP, simulator: LearnedSimulator, rows: int, context: Context
) -> tuple[list[float], list[float]]:
    """Each actor's gain in return over the first, and a lower bound on it. Each plays twice `rows` steps in a judge.

    The `planned` ones sought the simulator's reward, and so may have found an error that the judges share.
    """
    data = simulator.outcomes.batches.data
    steps = judged_steps(data)

    def judged(stream: int, context: Context) -> Judged:
        return _judged(actors, clone, simulator, Batches(data, context, simulator.scaling, stream), steps, rows)

    halves = side_by_side([partial(judged, stream) for stream in _STREAMS], context)
    returns = np.concatenate([half.returns for half in halves], axis=2)
    stakes = at_stake(returns, failed_reward(data) * min(steps, len(data) / data.episodes))
    columns = np.count_nonzero(simulator.scaling.encoder.gain) + simulator.scaling.action_width
    distances = np.mean([half.distances for half in halves], axis=0)
    chances = failure_chances(distances, simulator.disagreement, len(data) / columns)
    gains, bounds = gains_and_bounds(returns, chances * stakes * np.array(planned))
    return gains.tolist(), bounds.tolist()


def gains_and_bounds(returns: Array, losses: Array) -> tuple[Array, Array]:
    """Of each actor over the first, where each has its lower judge's return. returns: (actors, judges, rollouts).

    A bound is less the actor's expected `losses`, and the rollouts' own error at a level at which all hold together.
    """
    values = returns.mean(axis=2).min(axis=1)
    sampling = (returns - returns[0]).mean(axis=1).std(axis=1, ddof=1) / np.sqrt(returns.shape[2])
    return (gains := values - values[0]), gains - losses - norm.isf(_RISK / max(len(returns) - 1, 1)) * sampling


def at_stake(returns: Array, failed: float) -> Array:
    """What an error that the members share could cost each actor: all that it earns above a `failed` episode's return.

    It is only a share of that where the judges' own differences move a rollout's return by little of what the first
    actor earns, since errors do not compound there.
    """
    earned, compounded = (returns.mean(axis=(1, 2)) - failed).clip(min=0), _SHARED * np.ptp(returns, axis=1).mean()
    return earned * (compounded / earned[0] if compounded < earned[0] else 1)


def failure_chances(distances: Array, disagreement: float, rows_a_column: float) -> Array:
    """That an actor meets an error which all the members share, and so loses what is at stake.

    It grows with the members' `disagreement` on the data. Like the variance of a regression's prediction, it grows with
    the square of the distance from the clone, and falls with the rows for each column that varies. It falls only
    so far, since no log shows a contact that its policy always avoided. The chance of meeting one grows with the share
    of the actor's steps that are unlike the log's, and so with the distance itself.
    """
    return -np.expm1(-np.maximum(_ENOUGH_ROWS / rows_a_column * disagreement * distances**2, _LEAST_RATE * distances))


def judged_steps(data: Transitions) -> int:
    """The length of the longest episode, or many times that if it terminated, since a better policy may outlast it."""
    lengths = data.episode_lengths()
    cut_off = ~data.terminals[np.cumsum(lengths) - 1] & (lengths == lengths.max())
    return min(_MOST_STEPS, int(lengths.max()) * (1 if cut_off.any() else _OUTLASTS))


def _judged(
    actors: Sequence[MLP], clone: MLP, simulator: LearnedSimulator, batches: Batches, steps: int, rows: int
) -> Judged:
    """Every actor meets the same starts and the same noise in each judge.

    The part of a rollout that has lost the simulator's trust earns a low reward from then on.
    """
    data, rng, scaling, copies = batches.data, batches.rng, batches.scaling, 2 * len(actors)
    count = int(np.clip(rows // steps, *_ROLLOUTS))
    starts = batches.states(np.resize(rng.permutation(data.episode_starts()), count)).repeat(copies, 1)
    shares = scaling.tensor(np.tile(np.eye(2).repeat(count, axis=1), len(actors)))[..., None]
    head, low = head_of(scaling.codec), failed_reward(data, _LOST_REWARD) / scaling.reward_unit

    def choose(states: Tensor) -> Tensor:
        outputs = torch.cat([actor(own) for actor, own in zip(actors, states.chunk(len(actors)), strict=True)])
        return head.likeliest(scaling.permitted(states, outputs))

    rollout = simulator.roll_out(starts, choose, JUDGES, lambda: simulator.chance(rng, count).repeat(copies, 1), shares)
    lost, returns, distances, weights = starts.new_zeros(4, len(starts))
    trusted = 1 - lost
    for taken, step in enumerate(islice(rollout, steps)):
        if taken % _EVERY == 0:
            distances, weights = (
                distances + trusted * head.distance(clone(step.states), step.actions),
                weights + trusted,
            )
        kept = trusted * (-simulator.distrust(step.uncertainty)).exp()
        lost = lost + trusted - kept
        returns, trusted = returns + kept * step.rewards + lost * low, kept * (1 - step.terminations)
        if trusted.max() < 1e-3:
            returns = returns + lost * low * (steps - taken - 1)
            break
    parts = (part.view(len(actors), 2, count).cpu().double().numpy() for part in (returns, distances, weights))
    paid, far, weight = parts
    return Judged(paid * scaling.reward_unit, far.sum(axis=(1, 2)) / weight.sum(axis=(1, 2)))
