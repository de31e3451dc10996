"""A policy's return in the learned simulator, which is trusted only while it is as certain as it is on the data."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.horizon import MOST_ROLLED_STEPS, discounted_steps, steps_until
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.ope.held_out import HeldOut, held_out, simulator
from offline_lowrank.ope.logs import Logs, Residuals, Target
from offline_lowrank.ope.paired import Paired
from offline_lowrank.unknown import Unknown

if TYPE_CHECKING:
    from torch import Tensor

_ROLLOUTS, _STEPS = (36, 600), 24_000  # in each model
_NEGLIGIBLE = 1e-3
_MOST_LOST = 0.25
_LOST = "The models disagree on over a quarter of the policy's steps, so nothing bounds its estimate's error."


class Rollouts(NamedTuple):
    """Each is (steps, models, rollouts). `distrust` is the rate at which a step loses the simulator's trust."""

    alive: Array
    rewards: Array
    distrust: Array

    def discounted(self, gamma: float) -> Array:
        """Each step's weight in the return."""
        return self.alive * gamma ** np.arange(len(self.alive))[:, None, None]


def by_ensemble(target: Target, gamma: float) -> Paired | Unknown:
    """Its error includes the simulator's own in the return of a held-out episode."""
    logs = target.logs
    steps = logs.horizon if gamma == 1 else min(logs.horizon, steps_until(_NEGLIGIBLE, gamma))
    if steps > MOST_ROLLED_STEPS:
        return Unknown(f"A horizon of {steps:,} steps is too long to roll out.")
    if not (found := logs.once(held_out)):
        return Unknown("The held-out episodes have no known successors, so nothing checks the simulator.")
    rolled, (error, logged_steps) = target.once(_rollouts), _typical_error(found, logs)
    error *= max(rolled.discounted(gamma).sum(axis=0).mean() / logged_steps, 1)
    return value_of(rolled, logs.data, gamma, logs.horizon, logs.once(_episodes)).widened(error**2)


def value_of(rolled: Rollouts, data: Transitions, gamma: float, horizon: int, episodes: Array) -> Paired:
    """With the models' spread. A step that is no longer trusted earns halfway to a low reward, and adds to the error.

    The steps that an untrusted termination cuts off earn nothing, and add to the error too. The rollouts start as
    the logged `episodes` do.
    """
    weights, doubts = rolled.discounted(gamma), -np.expm1(-rolled.distrust.cumsum(axis=0))
    lost, left = weights * doubts, discounted_steps(gamma, horizon) - discounted_steps(gamma, np.arange(1, len(doubts)))
    cut_off = (-np.diff(rolled.alive, axis=0) * doubts[:-1] * left[:, None, None]).sum(axis=0).mean()
    low, high = np.quantile(data.rewards, [0.01, 0.99])
    low, high = (min(low, 0), max(high, 0)) if data.terminals.any() else (low, high)
    returns = (weights * rolled.rewards - lost * (rolled.rewards - low).clip(min=0) / 2).sum(axis=0)
    lost_steps, by_start = lost.sum(axis=0).mean() + cut_off, returns.mean(axis=0)
    at_stake = lost_steps * (high - low) / 2 + (lost * (rolled.rewards - high).clip(min=0)).sum(axis=0).mean()
    variance = returns.mean(axis=1).var(ddof=1) + by_start.var() / min(len(by_start), data.episodes)
    why = _LOST if lost_steps > _MOST_LOST * (weights.sum(axis=0).mean() + cut_off) else None
    influence = np.bincount(episodes, by_start - by_start.mean(), data.episodes) / len(by_start)
    total = float(variance + at_stake**2)
    return Paired(float(returns.mean()), total, why_no_interval=why, log=data, influence=influence)


def ensemble_residuals(target: Target) -> Residuals:
    """The held-out rows stand for the policy's steps. A rollout ends at each step with some chance."""
    (alive, rewards, _), found = target.once(_rollouts), target.logs.once(held_out)
    assert found
    ends, earned = -np.diff(alive, axis=0, append=0), rewards.cumsum(axis=0)
    variance = (ends * np.square(earned - (ends * earned).sum(axis=0).mean())).sum(axis=0).mean()
    weights = np.full(len(found.rows), alive.sum(axis=0).mean() / len(found.rows))
    return Residuals(target.logs, found.rows, weights, found.member, float(variance))


def _typical_error(found: HeldOut, logs: Logs) -> tuple[float, float]:
    """The simulator's own error in the discounted return of a typical held-out episode, and its discounted steps.

    Errors that cancel by luck count as the root of their squares.
    """
    episodes = np.unique(logs.data.episode_ids[found.rows], return_inverse=True)[1]
    errors = found.member * (discounts := logs.gamma ** logs.data.steps()[found.rows])
    sizes = np.maximum(np.abs(np.bincount(episodes, errors)), np.sqrt(np.bincount(episodes, errors**2)))
    return found.own_share * float(np.median(sizes)), float(discounts.sum() / len(sizes))


def _episodes(logs: Logs) -> Array:
    """For each rollout in a model, the episode that it starts as."""
    count = int(np.clip(_STEPS // min(logs.horizon, MOST_ROLLED_STEPS), *_ROLLOUTS))
    return np.resize(np.random.default_rng(logs.context.seed).permutation(logs.data.episodes), count)


def _rollouts(target: Target) -> Rollouts:
    """From the same logged starts, in two models for each pair of members."""
    parts = [_in_pair(target, pair) for pair in range(2)]
    length = max(part.shape[1] for part in parts)
    parts = [np.pad(part, [(0, 0), (0, length - part.shape[1]), (0, 0), (0, 0)]) for part in parts]
    return Rollouts(*np.concatenate(parts, axis=2))


def _in_pair(target: Target, pair: int) -> Array:
    """The parts of `Rollouts`, stacked. A rollout carries its chance of being alive.

    The noise is the members' held-out errors. One model draws only the part that is the task's chance, which flatters a
    policy that the smallest push would upset. The other draws all of it, which is hard on one.
    """
    logs, model, found = target.logs, target.logs.once(simulator), target.logs.once(held_out)
    assert found
    rng, length = np.random.default_rng([logs.context.seed, 3]), min(logs.horizon, MOST_ROLLED_STEPS)
    count = len(episodes := logs.once(_episodes))
    starts = model.outcomes.batches.states(np.tile(logs.data.episode_starts()[episodes], 2))
    sizes = np.repeat([np.sqrt(1 - found.own_share**2), 1], count)
    alive, steps = np.ones(len(starts)), list[tuple[Array, ...]]()

    def noise() -> "Tensor":
        """The same in every model, so that their differences are not luck."""
        drawn = model.noise(rng, count).repeat(2, 1)
        drawn[:, : starts.shape[1]] *= model.scaling.tensor(sizes[:, None])
        return drawn

    target.policy.reset()
    for step in model.roll_out(starts, model.follower(target.policy), pair, noise):
        rewards, distrust, ends = (
            part.cpu().numpy() for part in (step.rewards, model.distrust(step.uncertainty), step.terminations)
        )
        steps.append((alive, rewards.astype(float) * model.scaling.reward_unit, distrust))
        alive = alive * (1 - ends)
        done = length if alive.mean() <= _NEGLIGIBLE else len(steps)
        logs.context.progress(f"Rolling out {target.name}", pair * length + done, 2 * length)
        if done == length:
            break
    return np.stack(steps, axis=1).reshape(3, len(steps), 2, count)
