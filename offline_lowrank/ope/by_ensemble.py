"""A policy's return in an ensemble of models, which are trusted only while they agree as they do on the data."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.context import Context
from offline_lowrank.data.horizon import MOST_ROLLED_STEPS, discounted_steps, steps_until
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.ope.linear_backups import SHORT_HORIZON
from offline_lowrank.ope.logs import Logs, Target
from offline_lowrank.ope.paired import Paired
from offline_lowrank.policies.protocol import act

if TYPE_CHECKING:
    from offline_lowrank.models.ensemble import Ensemble

_LEAST_ROWS, _LEAST_R2 = 10_000, 0.2
_NEGLIGIBLE = 1e-3
_PATIENCE = 30.0  # steps of e times the usual largest disagreement, after which 1/e of a rollout is still trusted
_SHARED_ERROR, _SHARED_STEPS = 0.063, 200
_LOST_ERROR, _MOST_LOST = 1.0, 0.25
_LOST = "The models disagree on over a quarter of the policy's steps, so nothing bounds its estimate's error."


class Rollouts(NamedTuple):
    """Each is (steps, models, rollouts). `surprises` are the logarithms of the disagreement over its usual largest."""

    alive: Array
    rewards: Array
    surprises: Array


def suits(data: Transitions, horizon: int, context: Context) -> bool:
    """Over a long horizon the errors of linear features compound, and networks do better if they can predict a step."""
    if horizon <= SHORT_HORIZON or data.next_known.sum() < _LEAST_ROWS or data.observation_space.count:
        return False
    from offline_lowrank.models.ensemble import predictability

    return predictability(data, context) >= _LEAST_R2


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
    doubts = -np.expm1(-rolled.surprises.clip(min=0).cumsum(axis=0) / _PATIENCE)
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
    """In each member and in their mean, from the same logged starts. A rollout carries its chance of being alive."""
    logs, data, policy = target.logs, target.data, target.policy
    ensemble, rng = logs.once(ensemble_of), np.random.default_rng([logs.context.seed, 3])
    shape = ensemble.settings.members + 1, ensemble.settings.rollouts
    starts = np.resize(rng.permutation(data.episode_starts()), shape[1])
    observations, models = np.tile(data.observations[starts], (shape[0], 1)), np.repeat(np.arange(shape[0]), shape[1])
    alive, steps, length = np.ones(len(models)), list[tuple[Array, ...]](), min(logs.horizon, MOST_ROLLED_STEPS)
    policy.reset()
    while len(steps) < length and alive.mean() > _NEGLIGIBLE:
        actions = data.action_space.clipped(act(policy, observations, data.action_space))
        observations, rewards, terminations, disagreements = ensemble.step(observations, actions, models, rng)
        steps.append((alive, rewards, np.log(disagreements.clip(min=1e-30))))
        alive = alive * (1 - terminations)
        logs.context.progress(f"Rolling out {target.name}", len(steps), length)
    return Rollouts(*(np.reshape(part, (-1, *shape)) for part in zip(*steps, strict=True)))


def ensemble_of(logs: Logs) -> "Ensemble":
    from offline_lowrank.models.ensemble import Ensemble

    return Ensemble(logs.data, logs.context)
