"""A policy's return in an ensemble of models, which are trusted only while they agree as they do on the data."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.horizon import discounted_steps, steps_until
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.ensemble_settings import EnsembleSettings
from offline_lowrank.models.selection import Selection
from offline_lowrank.ope.linear_backups import SHORT_HORIZON
from offline_lowrank.ope.logs import Logs, Target
from offline_lowrank.ope.paired import Paired
from offline_lowrank.ope.protocol import Estimator, Evaluation
from offline_lowrank.policies.protocol import act
from offline_lowrank.statistics import Estimate

if TYPE_CHECKING:
    from offline_lowrank.models.ensemble import Ensemble

_LEAST_ROWS, _LEAST_R2 = 10_000, 0.7
_MOST_STEPS = 2000
_NEGLIGIBLE = 1e-3
_PATIENCE = 30.0  # steps of e times the usual largest disagreement, after which 1/e of a rollout is still trusted
_BASE_ERROR, _LOST_ERROR, _MOST_LOST = 0.06, 0.5, 0.5
_UNSUITED = (
    "The ensemble is for long episodes of 10,000 rows or more, whose next observations can be predicted closely."
)
_LOST = "Most of the policy's rollouts leave the data, so nothing bounds its estimate's error."


@dataclass(frozen=True)
class ByEnsemble(EnsembleSettings, Estimator):
    def estimate(self, evaluation: Evaluation) -> Estimate | str:
        return by_ensemble(evaluation, evaluation.logs.gamma) if evaluation.logs.by_ensemble else _UNSUITED


class Rollouts(NamedTuple):
    """Each is (steps, models, rollouts). `surprises` are the logarithms of the disagreement over its usual largest."""

    alive: Array
    rewards: Array
    surprises: Array


def suits(data: Transitions, selection: Selection, horizon: int) -> bool:
    """Rollouts without noise need successors that are all but determined, which held-out episodes show."""
    predictable = (selection.held_out_fit.get("next_observation_r2") or 0) >= _LEAST_R2
    return (
        predictable
        and horizon > SHORT_HORIZON
        and data.next_known.sum() >= _LEAST_ROWS
        and not data.observation_space.count
    )


def by_ensemble(target: Target, gamma: float) -> Paired | str:
    logs = target.logs
    steps = logs.horizon if gamma == 1 else min(logs.horizon, steps_until(_NEGLIGIBLE, gamma))
    if steps > _MOST_STEPS:
        return f"A horizon of {steps:,} steps is too long to roll out."
    return value_of(target.once(rollouts), logs.data, gamma, logs.horizon)


def value_of(rolled: Rollouts, data: Transitions, gamma: float, horizon: int) -> Paired:
    """What is no longer trusted of a rollout ends, or earns a low reward from there on, and widens the interval."""
    at = np.arange(len(rolled.alive))[:, None, None]
    weights, trust = rolled.alive * gamma**at, np.exp(-rolled.surprises.clip(min=0).cumsum(axis=0) / _PATIENCE)
    lost = (-np.diff(trust, axis=0, prepend=1) * weights * discounted_steps(gamma, horizon - at)).sum(axis=0)
    low, high = np.quantile(data.rewards, [0.01, 0.99])
    low, high = (min(low, 0), max(high, 0)) if data.terminals.any() else (low, high)
    returns = (weights * trust * rolled.rewards).sum(axis=0) + lost * low
    sizes = (
        (weights * np.abs(rolled.rewards)).sum(axis=0).mean(),
        (gamma ** data.steps() * (data.steps() < horizon)) @ np.abs(data.rewards) / data.episodes,
    )
    variance = returns.mean(axis=1).var(ddof=1) + returns.var() / returns.size
    variance += (_BASE_ERROR * max(sizes)) ** 2 + (_LOST_ERROR * lost.mean() * (high - low)) ** 2
    why = _LOST if lost.mean() > _MOST_LOST * discounted_steps(gamma, horizon) else None
    return Paired(float(returns.mean()), float(variance), why_no_interval=why)


def rollouts(target: Target) -> Rollouts:
    """In each member and in their mean, from the same logged starts. A rollout carries its chance of being alive."""
    logs, data, policy = target.logs, target.data, target.policy
    ensemble, rng = logs.once(_ensemble), np.random.default_rng([logs.context.seed, 3])
    shape = ensemble.settings.members + 1, ensemble.settings.rollouts
    starts = np.resize(rng.permutation(data.episode_starts()), shape[1])
    observations, models = np.tile(data.observations[starts], (shape[0], 1)), np.repeat(np.arange(shape[0]), shape[1])
    alive, steps, length = np.ones(len(models)), list[tuple[Array, ...]](), min(logs.horizon, _MOST_STEPS)
    policy.reset()
    while len(steps) < length and alive.mean() > _NEGLIGIBLE:
        actions = data.action_space.clipped(act(policy, observations, data.action_space))
        observations, rewards, terminations, disagreements = ensemble.step(observations, actions, models)
        steps.append((alive, rewards, np.log(disagreements.clip(min=1e-30))))
        alive = alive * (1 - terminations)
        logs.context.progress(f"Rolling out {target.name}", len(steps), length)
    return Rollouts(*(np.reshape(part, (-1, *shape)) for part in zip(*steps, strict=True)))


def _ensemble(logs: Logs) -> "Ensemble":
    from offline_lowrank.models.ensemble import Ensemble

    return Ensemble(logs.data, logs.context)
