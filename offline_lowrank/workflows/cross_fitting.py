"""Valuing a learned policy with no environment, on episodes that it was not fitted on."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from offline_lowrank.algorithms.protocol import Config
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

Derive: TypeAlias = Callable[[Policy], Policy]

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

    def cost(self, saved: Policy, unsupported: float, derive: Derive | None = None) -> Estimate | Unknown | None:
        """Of an episode, as `value` finds a return, if the data has costs."""
        if self.whole.data.costs is None:
            return None
        halves = tuple(replace(half, logs=half.logs.once(of_costs)) for half in self.halves)
        costs = replace(self, whole=self.whole.once(of_costs), halves=halves)
        sides = costs._of_halves(saved, unsupported, derive, combined)
        return costs._pooled([[each.undiscounted for each in side] for side in sides], 1.0, better=-1)

    def value(self, saved: Policy, unsupported: float, derive: Derive | None = None) -> Value:
        """Of the `saved` policy on states. If that was made from the learned one, `derive` does the same to a refit."""
        sides = self._of_halves(saved, unsupported, derive, with_residuals)
        plain = self._pooled([[each.undiscounted for each in side] for side in sides], 1.0)
        discounted = self._pooled([[each.discounted for each in side] for side in sides], self.whole.gamma)
        # Of two estimators, least squares assumes more, and sorts last.
        estimator = max(str(each.estimator) for each in sides[0])
        return Value("estimated", plain, discounted, estimator=estimator, residuals=self._joined(sides[0]))

    def _of_halves(
        self, saved: Policy, unsupported: float, derive: Derive | None, first: Callable[[Target, float], Value]
    ) -> list[list[Value]]:
        """On each half, the values of the policy that the estimate is of, by `first`, and then of those that check it.

        That is the other rows' refit. At a budget's price two plans are about equally good, so a refit may take the
        wrong one. There it is the saved policy, and the last values are those of each refit on its own rows.
        """
        refits, own = [derive(half.policy) if derive else half.policy for half in self.halves], [saved] * 2
        sides = [own, refits, refits[::-1]][: 1 + len(self.halves)] if self.budgeted else [refits, own]
        return [
            [
                (first if side is sides[0] else combined)(Target("the learned policy", policy, half.logs), unsupported)
                for policy, half in zip(side, self.halves, strict=False)
            ]
            for side in sides
        ]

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

    def _pooled(self, sides: list[list[Estimate | Unknown]], gamma: float, better: int = 1) -> Paired | Unknown:
        """The first side's estimate, with an interval that also holds the second's.

        With a third, the first is the saved policy's, less the optimism of the refits on their own rows (Efron 1983).
        That never moves it in the direction that is `better`.
        """
        if unknown := [each for side in sides for each in side if isinstance(each, Unknown)]:
            return unknown[0]
        data = self.whole.data
        episodes = [np.unique(data.episode_ids[half.rows]) for half in self.halves]
        parts = [[as_paired(each) for each in side if isinstance(each, Estimate)] for side in sides]
        value, other, *fitted = (pooled(side, episodes, data, data.episodes) for side in parts)
        if fitted:
            optimism = max(better * (fitted[0].mean - other.mean), 0)
            value, other = replace(value, mean=value.mean - better * optimism), value
        if len(self.halves) > 1:
            logged = [half.logs.returns(gamma) for half in self.halves]
            gains = [part - mean if mean else part for part, mean in zip(parts[0], logged, strict=True)]
            value = value.widened(_CORRELATION / 2 * math.sqrt(math.prod(gain.variance or 0 for gain in gains)))
        below = (value.mean - value.below) - (other.mean - other.below)
        above = (other.mean + other.above) - (value.mean + value.above)
        why = self.why_no_interval or value.why_no_interval or other.why_no_interval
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
    """A policy on the models' states, and any model behind it. Under a budget it pays the saved policy's price."""
    states, learner, config = assessor.preprocessed, config.learner, replace(config, budget_share=_REFIT_SHARE)
    data = some_episodes(states.data if learner.takes_states else states.logged, rows)
    fit = learner.fit(config.priced(data), assessor.task.gamma, config)
    if learner.takes_states:
        assert isinstance(fit.policy, LearnedPolicy)
        policy: Policy = preprocessed(fit.policy, states.preprocessor)
    else:
        policy = fit.policy.adapted(states.logged)
    return assessor.on_states(policy), fit.representation.selection.model if fit.representation else None
