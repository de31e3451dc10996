"""A policy's return in the learned simulator, which is trusted only while it is as certain as it is on the data."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.horizon import MOST_ROLLED_STEPS, discounted_steps, steps_until
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.ope.fitted_q.linear import SHORT_HORIZON
from offline_lowrank.ope.logs import Logs, Target
from offline_lowrank.ope.paired import Paired

if TYPE_CHECKING:
    from offline_lowrank.models.simulator import LearnedSimulator

_LEAST_ROWS, _LEAST_R2 = 10_000, 0.2
_ROLLOUTS = 24  # in each member, and in the mean of each pair
_NEGLIGIBLE = 1e-3
_NOISY = 0.1  # of the variance of a step
_SHARED_ERROR, _SHARED_STEPS = 0.063, 200
_LOST_ERROR, _MOST_LOST = 1.0, 0.25
_LOST = "The models disagree on over a quarter of the policy's steps, so nothing bounds its estimate's error."


class Rollouts(NamedTuple):
    """Each is (steps, models, rollouts). `distrust` is the rate at which a step loses the simulator's trust."""

    alive: Array
    rewards: Array
    distrust: Array


def with_best_estimator(logs: Logs) -> Logs:
    """Over a long horizon the errors of linear features compound, and networks do better if they can predict a step."""
    data = logs.data
    if logs.horizon <= SHORT_HORIZON or data.next_known.sum() < _LEAST_ROWS or data.observation_space.count:
        return logs
    if (found := simulator(logs)).unexplained > 1 - _LEAST_R2:
        return logs
    (chosen := replace(logs, by_ensemble=True)).keep(simulator, found)
    return chosen


def by_ensemble(target: Target, gamma: float) -> Paired | str:
    logs = target.logs
    steps = logs.horizon if gamma == 1 else min(logs.horizon, steps_until(_NEGLIGIBLE, gamma))
    if steps > MOST_ROLLED_STEPS:
        return f"A horizon of {steps:,} steps is too long to roll out."
    return value_of(target.once(rollouts), logs.data, gamma, logs.horizon)


def value_of(rolled: Rollouts, data: Transitions, gamma: float, horizon: int) -> Paired:
    """A step that is no longer trusted earns halfway between the model's reward and a low one, and adds to the error.

    The steps that an untrusted termination cuts off earn nothing, and add to the error too.
    Beside that and the models' spread, a share of a high return stands for what they all get wrong alike.
    That grows with the root of the number of steps that count.
    """
    weights = rolled.alive * gamma ** np.arange(len(rolled.alive))[:, None, None]
    doubts = -np.expm1(-rolled.distrust.cumsum(axis=0))
    lost, steps = weights * doubts, float(discounted_steps(gamma, horizon))
    left = steps - discounted_steps(gamma, np.arange(1, len(weights)))
    cut_off = (-np.diff(rolled.alive, axis=0) * doubts[:-1] * left[:, None, None]).sum(axis=0).mean()
    low, high = np.quantile(data.rewards, [0.01, 0.99])
    low, high = (min(low, 0), max(high, 0)) if data.terminals.any() else (low, high)
    returns = (weights * rolled.rewards - lost * (rolled.rewards - low).clip(min=0) / 2).sum(axis=0)
    lost_steps = lost.sum(axis=0).mean() + cut_off
    logged = np.bincount(data.episode_ids, gamma ** data.steps() * (data.steps() < horizon) * np.abs(data.rewards))
    size = max((weights * np.abs(rolled.rewards)).sum(axis=0).mean(), np.quantile(logged, 0.9))
    variance = returns.mean(axis=1).var(ddof=1) + returns.var() / returns.size
    variance += (_SHARED_ERROR * size) ** 2 * max(steps / _SHARED_STEPS, 1) + (
        _LOST_ERROR * lost_steps * (high - low)
    ) ** 2
    why = _LOST if lost_steps > _MOST_LOST * (weights.sum(axis=0).mean() + cut_off) else None
    return Paired(float(returns.mean()), float(variance), why_no_interval=why)


def rollouts(target: Target) -> Rollouts:
    """In each member and in the mean of each pair, from the same logged starts."""
    parts = [_in_pair(target, pair) for pair in range(2)]
    length = max(len(part[0]) for part in parts)
    return Rollouts(
        *np.concatenate([np.pad(part, [(0, 0), (0, length - len(part[0])), (0, 0), (0, 0)]) for part in parts], axis=2)
    )


def _in_pair(target: Target, pair: int) -> Array:
    """The parts of `Rollouts`, stacked. A rollout carries its chance of being alive.

    Where the errors are large, the mean's rollouts add them as noise, so the models' spread shows what it changes.
    """
    logs, model = target.logs, target.logs.once(simulator)
    rng, tensor = np.random.default_rng([logs.context.seed, 3]), model.scaling.tensor
    starts = model.outcomes.batches.states(
        np.tile(np.resize(rng.permutation(logs.data.episode_starts()), _ROLLOUTS), 3)
    )
    shares = tensor(np.repeat([[1, 0, 0.5], [0, 1, 0.5]], _ROLLOUTS, axis=1))[..., None]
    noisy = np.repeat([0, 0, model.unexplained > _NOISY], _ROLLOUTS)
    alive, steps, length = np.ones(len(starts)), list[tuple[Array, ...]](), min(logs.horizon, MOST_ROLLED_STEPS)
    target.policy.reset()
    for step in model.roll_out(
        starts, model.follower(target.policy), pair, lambda: model.noise(rng, len(starts), noisy), shares
    ):
        rewards, distrust, ends = (
            part.cpu().numpy() for part in (step.rewards, model.distrust(step.uncertainty), step.terminations)
        )
        steps.append((alive, rewards.astype(float) * model.scaling.reward_unit, distrust))
        alive = alive * (1 - ends)
        over = len(steps) == length or alive.mean() <= _NEGLIGIBLE
        logs.context.progress(
            f"Rolling out {target.name}", pair * length + (length if over else len(steps)), 2 * length
        )
        if over:
            break
    return np.stack(steps, axis=1).reshape(3, len(steps), 3, _ROLLOUTS)


def simulator(logs: Logs) -> "LearnedSimulator":
    from offline_lowrank.models.simulator_fit import simulator_of

    return simulator_of(logs.model, logs.data, logs.context)
