"""A policy's value and occupancy, by the best route there is: a known MDP, an environment, or logs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.concentrability.condition import relative_condition_number
from offline_lowrank.concentrability.occupancy import Occupancy, exact_occupancy, logged_occupancy
from offline_lowrank.concentrability.verdict import Control
from offline_lowrank.context import Progress
from offline_lowrank.data.episodes import scored_episodes
from offline_lowrank.data.transitions import Transitions, with_rewards
from offline_lowrank.envs.finite import FiniteMDP
from offline_lowrank.envs.rollouts import roll_out
from offline_lowrank.envs.simulator import Simulator
from offline_lowrank.envs.success import Successes, SuccessTally
from offline_lowrank.models.protocol import second_moment
from offline_lowrank.ope.logged_return import logged_return
from offline_lowrank.ope.logs import Residuals
from offline_lowrank.policies.preprocessing import Preprocessor
from offline_lowrank.policies.protocol import Policy, action_probabilities
from offline_lowrank.results.values import Source
from offline_lowrank.spaces.discrete import Discrete
from offline_lowrank.statistics import Estimate, sample_mean
from offline_lowrank.unknown import Unknown

_ACTION_DRAWS = 1000


@dataclass(frozen=True, eq=False)
class Value:
    """Mean returns over the horizon, and where they came from."""

    source: Source
    undiscounted: Estimate | Unknown
    discounted: Estimate | Unknown
    returns: Array | None = None
    estimator: str | None = None  # of an estimate from the logs
    successes: Successes | None = None  # of rollouts in an environment that reports them
    residuals: Residuals | None = None  # of an estimate that a verdict rests on


@dataclass(frozen=True, eq=False)
class Assessment:
    """Where a policy goes, and its value if that is known."""

    occupancy: Occupancy
    value: Value | None
    exact_condition_number: float | None = None
    why_no_value: str | None = None  # where the cause is not the lack of an environment
    control: Control | None = None
    cost: Estimate | Unknown | None = None  # of an episode


def assess_episodes(
    data: Transitions, gamma: float, horizon: int, why_no_value: str | None, episodes: Array | None = None
) -> Assessment:
    """Some or all of the logged episodes as a sample of the policy that made them, each up to the horizon."""
    episodes = scored_episodes(data, horizon) if episodes is None else episodes
    rows = np.flatnonzero(np.isin(data.episode_ids, episodes) & (data.steps() < horizon))
    occupancy = logged_occupancy(data, rows, gamma, "its own episodes")
    if why := why_no_value or data.origin.why_no_returns:
        return Assessment(occupancy, None, why_no_value=why)
    plain, discounted = (logged_return(data, rows, rate, horizon) for rate in (1.0, gamma))
    cost = None if data.costs is None else logged_return(with_rewards(data, data.costs), rows, 1.0, horizon)
    return Assessment(occupancy, Value("logged", plain, discounted), cost=cost)


@dataclass(frozen=True)
class ByRollouts:
    simulator: Simulator
    gamma: float
    episodes: int
    seed: int
    progress: Progress
    preprocessor: Preprocessor

    def assess(self, name: str, policy: Policy) -> Assessment:
        steps, stage = self.preprocessor, f"Running {name}"
        tally = SuccessTally(self.simulator.spec.id, self.episodes)
        logs = roll_out(policy, self.simulator, self.episodes, self.seed, self.progress, stage, steps.embedding, tally)
        logs = steps.with_history(steps.with_masks(steps.with_choices(logs)))
        plain, discounted = sample_mean(returns := logs.returns()), sample_mean(logs.returns(self.gamma))
        value = Value("rollout", plain, discounted, returns, successes=tally.successes())
        cost = None if logs.costs is None else sample_mean(np.bincount(logs.episode_ids, logs.costs))
        return Assessment(logged_occupancy(logs, np.arange(len(logs)), self.gamma, "rollouts"), value, cost=cost)


@dataclass(frozen=True)
class ByKnownMDP:
    mdp: FiniteMDP
    data: Transitions
    gamma: float

    def assess(self, name: str, policy: Policy) -> Assessment:
        """Exact, unless the policy's probabilities had to be estimated."""
        space = Discrete(self.mdp.rewards.shape[1])
        table, exact = action_probabilities(policy, np.arange(len(self.mdp.start)), space, _ACTION_DRAWS)
        assessment = self.assess_table(table)
        if exact:
            return assessment
        plain, discounted = (Estimate(self.mdp.value(table, discount), None) for discount in (1.0, self.gamma))
        return Assessment(assessment.occupancy, Value("estimated", plain, discounted))

    def assess_table(self, table: Array) -> Assessment:
        """table: action probabilities (states, actions)."""
        visits = self.mdp.visits(table, self.gamma)
        exact = relative_condition_number(self._true_moment(visits), self._data_moment)
        plain, discounted = (Estimate(self.mdp.value(table, discount), 0.0) for discount in (1.0, self.gamma))
        by_step = self.mdp.visits_by_step(table, self.gamma)
        occupancy = exact_occupancy(by_step, np.arange(len(table)), np.arange(table.shape[1]), "known MDP")
        return Assessment(occupancy, Value("exact", plain, discounted), exact)

    @cached_property
    def _data_moment(self) -> Array:
        counts = np.zeros_like(self.mdp.rewards)
        np.add.at(counts, (self.data.observations, self.data.actions), 1)
        return self._true_moment(counts)

    def _true_moment(self, weights: Array) -> Array:
        return second_moment(self.mdp.features[weights > 0], weights[weights > 0] / weights.sum())
