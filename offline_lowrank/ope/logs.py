"""Logged episodes as evidence on policies, with the fits that policies and their estimators share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from offline_lowrank.arrays import Array, at_most, blocks
from offline_lowrank.context import Context
from offline_lowrank.data.allowed_actions import took_allowed
from offline_lowrank.data.episodes import first_copies, scored_episodes
from offline_lowrank.data.transitions import Transitions, some_rows, with_rewards
from offline_lowrank.models.protocol import Model
from offline_lowrank.ope.logged_return import logged_return
from offline_lowrank.ope.paired import Paired
from offline_lowrank.policies.protocol import Policy, action_probabilities, remembers
from offline_lowrank.unknown import Unknown

Shared = TypeVar("Shared")
_CHANCE_STEPS = 4
_MASK_ROWS, _ROUNDING = 20_000, 1e-6
_BARRED = (
    "The policy takes an action that is not allowed on {}% of the logged rows, and what would follow is not known."
)
_ACTION_DRAWS = 16
_REMEMBERS = "The policy remembers earlier steps, so it cannot be asked about a logged one alone."


class Sharing:
    """Keeps the results of work that several estimators need."""

    def once(self, compute: Callable[..., Shared], *arguments: Any) -> Shared:
        """`compute(self, *arguments)`, for work that several estimators share."""
        if (key := (compute, *arguments)) not in self._shared:
            self._shared[key] = compute(self, *arguments)
        return self._shared[key]

    def keep(self, compute: Callable[..., Shared], value: Shared) -> None:
        """What `once(compute)` is to give, where that was found beforehand."""
        self._shared[compute,] = value

    @cached_property
    def _shared(self) -> dict[object, Any]:
        return {}


@dataclass(frozen=True, eq=False)
class Logs(Sharing):
    """The episodes that policies are valued from, as the models' states. A `model`, if any, lends its features.

    `by_ensemble` says that its policies are best valued by rollouts in an ensemble, and not by least squares.
    """

    data: Transitions
    model: Model | None
    gamma: float
    horizon: int
    context: Context
    by_ensemble: bool = False

    def returns(self, gamma: float) -> Paired | Unknown:
        """The logging policy's mean return under this discount."""
        return self.once(_returns, gamma)

    def part(self, rows: Array, model: Model | None) -> Self:
        """The logs of the whole episodes that `rows` marks."""
        return replace(self, data=some_episodes(self.data, rows), model=model)

    def with_rewards(self, rewards: Array) -> Self:
        """The same rows with another outcome, such as a cost, in the reward's place."""
        return replace(self, data=with_rewards(self.data, rewards.astype(float)))

    def folds(self, count: int) -> Array:
        """Each row's fold. An episode's copies go with it."""
        return (
            np.random.default_rng(0).permutation(self.originals.max() + 1)[self.originals][self.data.episode_ids]
            % count
        )

    @cached_property
    def originals(self) -> Array:
        """Each episode's number among the distinct ones. Those of a few steps repeat by chance, and are no copies."""
        data = self.data
        if (lengths := data.episode_lengths()).max() < _CHANCE_STEPS:
            return np.arange(data.episodes)
        firsts = np.where(lengths < _CHANCE_STEPS, np.arange(data.episodes), first_copies(data))
        return np.unique(firsts, return_inverse=True)[1]


class Target(Sharing):
    """One policy to be valued. `why_not_on_logs` is set where its action at a logged state cannot be known."""

    def __init__(self, name: str, policy: Policy, logs: Logs) -> None:
        self.name, self.policy, self.logs, self.data = name, policy, logs, logs.data

    @cached_property
    def why_barred(self) -> str | None:
        """Set if it breaks the mask of a row that the log itself kept to."""
        data, policy = self.data, self.policy
        if data.action_mask is None:
            return None
        rows = at_most(np.flatnonzero(took_allowed(data)), _MASK_ROWS, np.random.default_rng(0))
        policy.reset()
        chances = action_probabilities(policy, data.observations[rows], data.action_space, 1)[0]
        share = float((chances * ~data.action_mask[rows]).sum()) / max(len(rows), 1)
        return _BARRED.format(f"{100 * share:.3g}") if share > _ROUNDING else None

    @cached_property
    def why_not_on_logs(self) -> str | None:
        return _REMEMBERS if remembers(self.policy, self.data.observations, self.data.action_space) else None

    @cached_property
    def probabilities(self) -> Array:
        """π(a|s) at every logged observation: (rows, actions)."""
        parts, space = (self.data.observations[block] for block in blocks(len(self.data))), self.data.action_space
        return np.concatenate([action_probabilities(self.policy, part, space, _ACTION_DRAWS)[0] for part in parts])


class Residuals(NamedTuple):
    """The chance in a policy's undiscounted return. `variance` is that of one episode's return.

    `values` are r + V(s′) − Q(s, a) at some `rows` of the `logs`, each of which stands for `weights` of its steps.
    """

    logs: Logs
    rows: Array
    weights: Array
    values: Array
    variance: float


def of_costs(logs: Logs) -> Logs:
    """The logs with their costs in the rewards' place."""
    assert logs.data.costs is not None
    return logs.with_rewards(logs.data.costs)


def some_episodes(data: Transitions, rows: Array) -> Transitions:
    """The whole episodes that `rows` marks, with their origin."""
    part = some_rows(data, np.flatnonzero(rows))
    part.origin, part.observation_names, part.action_names = data.origin, data.observation_names, data.action_names
    part.spaces_declared = data.spaces_declared
    return part


def whole_episodes(data: Transitions, rows: Array, count: int) -> Array:
    """About `count` of these rows at most, as those of some random episodes."""
    episodes = np.unique(data.episode_ids[rows])
    chosen = at_most(episodes, max(len(episodes) * count // len(rows), 1), np.random.default_rng(0))
    return rows[np.isin(data.episode_ids[rows], chosen)]


def _returns(logs: Logs, gamma: float) -> Paired | Unknown:
    data, horizon = logs.data, logs.horizon
    rows = np.flatnonzero(np.isin(data.episode_ids, scored_episodes(data, horizon)) & (data.steps() < horizon))
    return Unknown(why) if (why := data.origin.why_no_returns) else logged_return(data, rows, gamma, horizon)
