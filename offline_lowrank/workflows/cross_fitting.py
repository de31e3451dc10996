"""Valuing a learned policy with no environment, on episodes that it was not fitted on."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from offline_lowrank.algorithms.protocol import Config, Fit
from offline_lowrank.arrays import Array
from offline_lowrank.data.split import MIN_EPISODES
from offline_lowrank.models.protocol import Model
from offline_lowrank.models.tabular import is_finite
from offline_lowrank.ope.assessment import Value
from offline_lowrank.ope.combined import combined, with_residuals
from offline_lowrank.ope.logs import Logs, Residuals, Target, of_costs, some_episodes
from offline_lowrank.ope.paired import Paired, as_paired, pooled
from offline_lowrank.policies.learned import LearnedPolicy
from offline_lowrank.policies.preprocessed import preprocessed
from offline_lowrank.policies.protocol import Policy
from offline_lowrank.statistics import Estimate
from offline_lowrank.unknown import Unknown
from offline_lowrank.workflows.assessor import Assessor
from offline_lowrank.workflows.budget import within_budget

# Each half's luck steers the policy that the other half judges. Where no action matters, that correlates their errors.
_CORRELATION = 2 / math.pi
_REFIT_SHARE = 0.3  # of the usual training, so that the refits and the assessment take less time than the fit
_FEW_EPISODES, _FEW_ROWS = 50, 2000
_ENCODER = "The encoder was fitted to all the episodes, so none is left to judge the policy on."


@dataclass(frozen=True, eq=False)
class Half:
    """The `logs` of the `rows` that a mask marks, and the `policy` on states that the other rows gave."""

    rows: Array
    logs: Logs
    policy: Policy


@dataclass(frozen=True, eq=False)
class CrossFit:
    """The learner's refits, each with the half of the `whole` log that judges it."""

    whole: Logs
    halves: tuple[Half, ...]
    why_no_interval: str | None
    budgeted: bool

    def cost(
        self, saved: Policy, unsupported: float, derive: Callable[[Policy], Policy] | None = None
    ) -> Estimate | Unknown | None:
        """Of an episode, as `value` finds a return, if the data has costs.

        Under a budget a refit may settle on another plan. So the estimate is the saved policy's, and refits widen it.
        """
        if self.whole.data.costs is None:
            return None
        halves = tuple(replace(half, logs=half.logs.once(of_costs)) for half in self.halves)
        costs = replace(self, whole=self.whole.once(of_costs), halves=halves)
        others, own = ([each.undiscounted for each in side] for side in costs._of_halves(saved, unsupported, derive))
        return costs._pooled(own, others, 1.0) if self.budgeted else costs._pooled(others, own, 1.0)

    def value(self, saved: Policy, unsupported: float, derive: Callable[[Policy], Policy] | None = None) -> Value:
        """Of the `saved` policy on states. If that was made from the learned one, `derive` does the same to a refit."""
        others, own = self._of_halves(saved, unsupported, derive)
        plain = self._pooled([each.undiscounted for each in others], [each.undiscounted for each in own], 1.0)
        rate = self.whole.gamma
        discounted = self._pooled([each.discounted for each in others], [each.discounted for each in own], rate)
        # Of two estimators, least squares assumes more, and sorts last.
        estimator = max(str(each.estimator) for each in others)
        return Value("estimated", plain, discounted, estimator=estimator, residuals=self._joined(others))

    def _of_halves(
        self, saved: Policy, unsupported: float, derive: Callable[[Policy], Policy] | None
    ) -> tuple[list[Value], list[Value]]:
        """On each half, the values of the other rows' refit, and those of the saved policy."""
        name, others, own = "the learned policy", list[Value](), list[Value]()
        for half in self.halves:
            refit = derive(half.policy) if derive else half.policy
            others.append(with_residuals(Target(name, refit, half.logs), unsupported))
            own.append(combined(Target(name, saved, half.logs), unsupported))
        return others, own

    def _joined(self, values: list[Value]) -> Residuals | None:
        if len(parts := [each.residuals for each in values if each.residuals]) < len(values):
            return None
        return Residuals(
            self.whole,
            np.concatenate([np.flatnonzero(half.rows)[own.rows] for half, own in zip(self.halves, parts, strict=True)]),
            np.concatenate([own.weights for own in parts]) / len(parts),
            np.concatenate([own.values for own in parts]),
            sum(own.variance for own in parts) / len(parts),
        )

    def _pooled(
        self, others: list[Estimate | Unknown], own: list[Estimate | Unknown], gamma: float
    ) -> Paired | Unknown:
        """The saved policy's estimates on its `own` rows are no evidence for it, so they only widen the interval."""
        if unknown := [each for each in others + own if isinstance(each, Unknown)]:
            return unknown[0]
        data = self.whole.data
        episodes = [np.unique(data.episode_ids[half.rows]) for half in self.halves]
        parts = [[as_paired(each) for each in side if isinstance(each, Estimate)] for side in (others, own)]
        value, saved = (pooled(side, episodes, data, data.episodes) for side in parts)
        if len(self.halves) > 1:
            logged = [half.logs.returns(gamma) for half in self.halves]
            gains = [part - mean if mean else part for part, mean in zip(parts[0], logged, strict=True)]
            value = value.widened(_CORRELATION / 2 * math.sqrt(math.prod(gain.variance or 0 for gain in gains)))
        below = (value.mean - value.below) - (saved.mean - saved.below)
        above = (saved.mean + saved.above) - (value.mean + value.above)
        why = self.why_no_interval or value.why_no_interval or saved.why_no_interval
        return replace(value, why_no_interval=why).widened(below=max(below, 0), above=max(above, 0))


def cross_fitted(assessor: Assessor, config: Config) -> CrossFit | Unknown:
    """Fit the learner again to each half of the episodes. From then on the assessor estimates every policy's value.

    An ensemble's error is mostly not the data's chance, so there one half is judged, and its ensemble takes the time
    of the second refit.
    """
    whole = assessor.logs
    first = whole.folds(2) == 0
    if min(len(np.unique(whole.data.episode_ids[rows])) for rows in (first, ~first)) < MIN_EPISODES:
        return Unknown(f"Under {2 * MIN_EPISODES} episodes are too few to set some aside and judge the policy on them.")
    if not is_finite(whole.data) and whole.data.episodes < _FEW_EPISODES and len(whole.data) < _FEW_ROWS:
        return Unknown(
            f"Under {_FEW_EPISODES} short episodes are too few to fit networks on some and judge them on the others."
        )
    halves, judges = [], replace(whole, context=replace(whole.context, budget_share=2 * _REFIT_SHARE))
    for rows in (first,) if whole.by_ensemble else (first, ~first):
        policy, model = _refitted(~rows, assessor, config)
        halves.append(Half(rows, judges.part(rows, model or whole.model), policy))
    assessor.estimates = True
    why = _ENCODER if assessor.preprocessed.preprocessor.embedding else None
    return CrossFit(whole, tuple(halves), why, config.budget is not None)


def _refitted(rows: Array, assessor: Assessor, config: Config) -> tuple[Policy, Model | None]:
    """A policy on the models' states, and any model behind it. A quick learner finds its own price for a budget."""
    states, learner, config = assessor.preprocessed, config.learner, replace(config, budget_share=_REFIT_SHARE)
    data = some_episodes(states.data if learner.takes_states else states.logged, rows)

    def fit_at(config: Config) -> Fit:
        return learner.fit(config.priced(data), assessor.task.gamma, config)

    def on_states(policy: Policy) -> Policy:
        if not learner.takes_states:
            return assessor.on_states(policy.adapted(states.logged))
        assert isinstance(policy, LearnedPolicy)
        return assessor.on_states(preprocessed(policy, states.preprocessor))

    searched = config.budget is not None and learner.is_quick(data, config)
    fit = within_budget(fit_at, on_states, data, assessor.task, config)[0] if searched else fit_at(config)
    return on_states(fit.policy), fit.representation.selection.model if fit.representation else None
