"""Lower confidence bounds on candidates' returns, from the members of the simulator that no plan has met."""

from collections.abc import Callable, Sequence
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
from offline_lowrank.nn.heads import Head, head_of
from offline_lowrank.nn.mlp import MLP
from offline_lowrank.nn.parallel import side_by_side
from offline_lowrank.planning.values import failed_reward

_MOST_STEPS = 600
_OUTLASTS = 10
_ROLLOUTS = (24, 500)  # in each half of the work
_RISK = 0.05  # that any of the bounds fails
_LOST_REWARD = 0.01  # a quantile
_FAILURES = 120.0
_LONG_EPISODE = 1000  # steps, so many of which count as an episode in a longer one
_EVERY = 4  # steps, at which distances are measured
_STREAMS = 5, 6


class Judged(NamedTuple):
    """Pessimistic `returns` (actors, judges, rollouts) in the data's units, and each actor's mean `distances`."""

    returns: Array
    distances: Array


def lower_bounds(
    actors: Sequence[MLP], clones: Sequence[MLP], simulator: LearnedSimulator, rows: int, context: Context
) -> tuple[list[float], list[float]]:
    """Each actor's gain in return over the first, and a lower bound on it. Each plays twice `rows` steps in a judge.

    Distances are from the first of the `clones`. The last, with its noise, stands for the logging policy.
    """
    data = simulator.outcomes.batches.data
    head, steps = head_of(simulator.scaling.codec), judged_steps(data)

    def distance(states: Tensor, actions: Tensor) -> Tensor:
        return head.distance(clones[0](states), actions)

    def judged(stream: int, context: Context) -> Judged:
        batches = Batches(data, context, simulator.scaling, stream)
        sample, policies = (
            head.sampler(clones[-1], batches),
            [partial(_likeliest, head, simulator, actor) for actor in actors],
        )

        def logging_policy(states: Tensor) -> Tensor:
            return simulator.scaling.tensor(sample(states))

        return _judged([*policies, logging_policy], distance, simulator, batches, steps, rows)

    halves = side_by_side([partial(judged, stream) for stream in _STREAMS], context)
    returns = np.concatenate([half.returns for half in halves], axis=2)
    distances = np.mean([half.distances for half in halves], axis=0)
    at_stake = returns[:-1].mean(axis=(1, 2)) - failed_reward(data) * min(steps, len(data) / data.episodes)
    chances = failure_chances(distances[:-1] / (distances[-1] or 1), simulator.disagreement, data)
    gains, bounds = gains_and_bounds(returns[:-1], chances * at_stake.clip(min=0))
    return gains.tolist(), bounds.tolist()


def gains_and_bounds(returns: Array, errors: Array) -> tuple[Array, Array]:
    """Of each actor over the first. returns: (actors, judges, rollouts); the judges' shared `errors`: (actors,).

    A bound is the lower judge's gain, less that error and the rollouts' own, at a level at which all hold together.
    """
    gains = returns - returns[0]
    sampling = gains.mean(axis=1).std(axis=1, ddof=1) / np.sqrt(gains.shape[2])
    margins = errors + norm.isf(_RISK / max(len(returns) - 1, 1)) * sampling
    return gains.mean(axis=(1, 2)), gains.mean(axis=2).min(axis=1) - margins


def failure_chances(distances: Array, disagreement: float, data: Transitions) -> Array:
    """That an actor meets an error which all the members share, and so loses what it has earned in them.

    It grows with the actor's distance, which is 1 for the logging policy, and with the members' `disagreement` on the
    data. It falls at Theorem 6's rate of 1/√n, where n counts episodes, since those are what is independent.
    """
    episodes = max(data.episodes, len(data) // _LONG_EPISODE)
    return -np.expm1(-_FAILURES * disagreement * distances / np.sqrt(episodes))


def judged_steps(data: Transitions) -> int:
    """The length of the longest episode, or many times that if it terminated, since a better policy may outlast it."""
    lengths = data.episode_lengths()
    cut_off = ~data.terminals[np.cumsum(lengths) - 1] & (lengths == lengths.max())
    return min(_MOST_STEPS, int(lengths.max()) * (1 if cut_off.any() else _OUTLASTS))


def _likeliest(head: Head, simulator: LearnedSimulator, actor: MLP, states: Tensor) -> Tensor:
    return head.likeliest(simulator.scaling.permitted(states, actor(states)))


def _judged(
    policies: Sequence[Callable[[Tensor], Tensor]],
    distance: Callable[[Tensor, Tensor], Tensor],
    simulator: LearnedSimulator,
    batches: Batches,
    steps: int,
    rows: int,
) -> Judged:
    """Every policy meets the same starts and the same noise in each judge.

    The part of a rollout that has lost the simulator's trust earns a low reward from then on.
    """
    data, rng, scaling, copies = batches.data, batches.rng, batches.scaling, 2 * len(policies)
    count = int(np.clip(rows // steps, *_ROLLOUTS))
    starts = batches.states(np.resize(rng.permutation(data.episode_starts()), count)).repeat(copies, 1)
    shares = scaling.tensor(np.tile(np.eye(2).repeat(count, axis=1), len(policies)))[..., None]
    low = failed_reward(data, _LOST_REWARD) / scaling.reward_unit

    def choose(states: Tensor) -> Tensor:
        return torch.cat([policy(own) for policy, own in zip(policies, states.chunk(len(policies)), strict=True)])

    rollout = simulator.roll_out(starts, choose, JUDGES, lambda: simulator.chance(rng, count).repeat(copies, 1), shares)
    lost, returns, distances, weights = starts.new_zeros(4, len(starts))
    trusted = 1 - lost
    for taken, step in enumerate(islice(rollout, steps)):
        if taken % _EVERY == 0:
            distances, weights = distances + trusted * distance(step.states, step.actions), weights + trusted
        kept = trusted * (-simulator.distrust(step.uncertainty)).exp()
        lost = lost + trusted - kept
        returns, trusted = returns + kept * step.rewards + lost * low, kept * (1 - step.terminations)
        if trusted.max() < 1e-3:
            returns = returns + lost * low * (steps - taken - 1)
            break
    parts = (part.view(len(policies), 2, count).cpu().double().numpy() for part in (returns, distances, weights))
    paid, far, weight = parts
    return Judged(paid * scaling.reward_unit, far.sum(axis=(1, 2)) / weight.sum(axis=(1, 2)))
