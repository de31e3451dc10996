"""Importance weights, and the per-decision sums over them (Thomas and Brunskill, arXiv 1604.00923)."""

from typing import cast

import numpy as np

from offline_lowrank.arrays import Array, blocks
from offline_lowrank.data.horizon import survival, why_too_short
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.ope.logs import Target
from offline_lowrank.ope.paired import Paired, from_influence
from offline_lowrank.ope.propensities import logging_log_probs
from offline_lowrank.unknown import Unknown

_LEAST_EPISODES = 2.0
_VANISHED = 0.02  # of the discounted steps
_LOG_BOUND = 300.0
_TINY = np.finfo(float).tiny


class Weights:
    """Each row's product of π/π_b so far, normalised over all the episodes at every step.

    An episode that has terminated keeps its last weight, with no reward. One that is cut off is missing data: it
    drops out, and those that go on count for as much more.
    """

    def __init__(self, data: Transitions, log_ratios: Array, gamma: float, horizon: int) -> None:
        steps, starts = data.steps(), data.episode_starts()[data.episode_ids]

        def running(values: Array) -> Array:
            sums = np.cumsum(values)
            return sums - (sums - values)[starts]

        possible = np.isfinite(log_ratios)
        logs = running(np.where(possible, log_ratios, 0).clip(-_LOG_BOUND, _LOG_BOUND))
        now = np.exp(logs.clip(-_LOG_BOUND, _LOG_BOUND)) * (running(~possible * 1) == 0)
        present, going_on = np.bincount(steps), np.bincount(steps, ~data.terminals)
        gains = np.append(1, np.cumprod(going_on[:-1].clip(min=1) / present[1:]))[steps]
        self._data, self._steps = data, steps
        self._now, self._before = gains * now, gains * np.where(steps == 0, 1, np.roll(now, 1))
        self._discounts = gamma ** np.arange(len(present), dtype=float) * (np.arange(len(present)) < horizon)

        totals, squares = (self._totals(self._now**power, self._now**power) for power in (1, 2))
        sizes, shares = totals**2 / np.maximum(squares, _TINY), self._discounts / self._discounts.sum()
        self.effective_episodes = float(shares @ sizes)
        """(Σw)²/Σw², averaged over the discounted steps."""
        self.vanished = float(shares @ (sizes == 0))
        """The share of the discounted steps that no logged episode reaches by the policy's actions."""
        live = np.bincount(steps, self._now) ** 2 / np.maximum(np.bincount(steps, self._now**2), _TINY)
        matters = (self._discounts * present > 0.01 * data.episodes) & (np.bincount(steps, self._before) > 0)
        self.least_followed = float(live[matters].min())
        """The least (Σw)²/Σw² of the episodes that go on, over the steps that count for over a hundredth."""
        means = totals[matters] / data.episodes
        errors = np.sqrt((squares[matters] / data.episodes - means**2).clip(min=0) / data.episodes)
        self.average_one = bool((np.abs(means - 1) <= 0.01 + 4 * errors).all())
        """Whether they average 1, as they do if the probabilities are right and the log tries the policy's actions."""

    def per_decision(self) -> Paired:
        return self._sum((self._now, self._data.rewards))

    def doubly_robust(self, action_values: Array, values: Array) -> Paired:
        """Q at each row's pair, and V at its observation."""
        return self._sum((self._now, self._data.rewards - action_values), (self._before, values))

    def _sum(self, *terms: tuple[Array, Array]) -> Paired:
        """Of each term's weighted mean at each step, in which a terminated episode counts as 0."""
        data, steps, total, errors = self._data, self._steps, 0.0, np.zeros(len(self._data))
        for weights, values in terms:
            totals = np.maximum(self._totals(weights, self._now), _TINY)
            means = np.bincount(steps, weights * values) / totals
            total += self._discounts @ means
            errors += weights / totals[steps] * self._discounts[steps] * (values - means[steps])
            later = np.append(np.cumsum((self._discounts * means / totals)[::-1])[::-1], 0)
            errors -= data.terminals * self._now * later[steps + 1]
        return from_influence(total, data, np.bincount(data.episode_ids, errors))

    def _totals(self, live: Array, final: Array) -> Array:
        terminated = np.bincount(self._steps, final * self._data.terminals).cumsum()
        return np.bincount(self._steps, live) + np.append(0, terminated[:-1])


def importance_sampling(target: Target, gamma: float) -> Paired | Unknown:
    if isinstance(weights := usable_weights(target, gamma), Unknown):
        return weights
    if weights.vanished > _VANISHED:
        return Unknown("No logged episode follows the policy to its end.")
    return weights.per_decision()


def importance_weights(target: Target, gamma: float) -> Weights | Unknown:
    """The policy's importance weights, or why it has none."""
    data, horizon = target.data, target.logs.horizon
    alive = survival(data.steps(), data.terminals)[: horizon + 1]
    if why := target.why_not_on_logs or why_too_short(alive, gamma, horizon):
        return Unknown(why)
    ratios = target.once(_log_ratios)
    return ratios if isinstance(ratios, Unknown) else Weights(data, ratios, gamma, horizon)


def usable_weights(target: Target, gamma: float) -> Weights | Unknown:
    weights = target.once(importance_weights, gamma)
    too_few = not isinstance(weights, Unknown) and weights.effective_episodes < _LEAST_EPISODES
    return Unknown("The weights rest on fewer than two logged episodes.") if too_few else weights


def _log_ratios(target: Target) -> Array | Unknown:
    data, policy, space = target.data, target.policy, target.data.action_space
    if (behaviour := target.logs.once(logging_log_probs)) is None:
        return Unknown("The densities of the logged actions are not in the data.")
    if space.count:
        with np.errstate(divide="ignore"):
            return np.log(target.probabilities[np.arange(len(data)), space.index(data.actions)]) - behaviour
    parts = [policy.log_densities(data.observations[block], data.actions[block]) for block in blocks(len(data))]
    if parts[0] is None:
        return Unknown("The policy's continuous actions have no known density.")
    return np.concatenate(cast(list[Array], parts)) - behaviour
