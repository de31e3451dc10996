"""Assessing a task's policies against a fitted representation."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from offline_lowrank.algorithms.preprocessing import Preprocessed
from offline_lowrank.concentrability.shift import DataDistribution
from offline_lowrank.concentrability.verdict import Coverage
from offline_lowrank.context import Context
from offline_lowrank.data.episodes import best_tenth
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.representation import Representation
from offline_lowrank.ope.assessment import Assessment, ByKnownMDP, ByRollouts, Value, assess_episodes
from offline_lowrank.ope.combined import combined
from offline_lowrank.ope.held_out import with_best_estimator
from offline_lowrank.ope.logs import Logs, Target, of_costs
from offline_lowrank.ope.model_assessment import ByModel
from offline_lowrank.ope.policy_on_states import OnStates
from offline_lowrank.ope.stabilised_weights import SAW_MORE, confounding
from offline_lowrank.policies.learned import Mixture
from offline_lowrank.policies.protocol import Policy, uniform_policy
from offline_lowrank.results import policies
from offline_lowrank.statistics import Estimate
from offline_lowrank.unknown import Unknown
from offline_lowrank.workflows.data_terms import DataTerms
from offline_lowrank.workflows.recording import Recorder
from offline_lowrank.workflows.task import Comparator, Task

BEHAVIOUR = "behaviour"
_LUCKY = (
    "These episodes were picked by their returns, luck included, so their mean is no policy's value. "
    "To value the policy behind them, learn it with --algorithm bc-top10."
)


class Assessor:
    """Finds policies' values and coverage: in the known MDP, else in the environment, else in the learned model."""

    def __init__(
        self, task: Task, preprocessed: Preprocessed, representation: Representation, context: Context
    ) -> None:
        """`representation` is the one fitted to the preprocessed data."""
        self.task, self.preprocessed, self.representation, self._seed = task, preprocessed, representation, context.seed
        data, steps, gamma, horizon = preprocessed.data, preprocessed.preprocessor, task.gamma, task.horizon.steps
        self.on_states = OnStates(preprocessed)
        distribution = DataDistribution(representation, data, gamma)
        self.coverage = Coverage(distribution, gamma, horizon, task.threshold)
        self.by_model = ByModel(distribution, gamma, horizon, context)
        self.estimates = False
        """Whether `assess` estimates each policy's value from the logs."""
        self._by_rollouts = task.simulator and ByRollouts(
            task.simulator, gamma, task.episodes, context.seed, context.progress, steps
        )
        self.exact = ByKnownMDP(task.known.mdp, data, gamma) if task.known and not steps.changes_anything else None
        self.knows_values = bool(self.exact or self._by_rollouts)
        self.recorder = Recorder(task, self.coverage, DataTerms(preprocessed))

    @cached_property
    def logs(self) -> Logs:
        data, horizon, context = self.preprocessed.data, self.task.horizon.steps, self.by_model.context
        return with_best_estimator(Logs(data, self.representation.selection.model, self.task.gamma, horizon, context))

    def notes(self) -> tuple[str, ...]:
        """The task's notes, and what the logs revealed if anything was estimated from them."""
        found = self.logs.once(confounding) if "logs" in vars(self) else None
        return (*self.task.notes, SAW_MORE) if found and found.saw_more else self.task.notes

    def assess(self, name: str, comparator: Comparator) -> Assessment:
        task, data = self.task, self.preprocessed.data
        if isinstance(comparator, Transitions):
            logs = data if comparator is task.data else self.preprocessed.preprocessor(comparator)
            return assess_episodes(logs, task.gamma, task.horizon.steps, task.why_another_task(comparator))
        comparator.reset()
        if self.estimates:
            assessment = self.by_model.assess(name, self.on_states(comparator))
            value = self.estimate(name, comparator, unsupported := self.unsupported(assessment))
            return replace(assessment, value=value, cost=self.estimated_cost(name, comparator, unsupported))
        # A mixture has no table of probabilities, and nor has a policy that remembers.
        if self.exact and not (isinstance(comparator, Mixture) or self.by_model.remembers(self.on_states(comparator))):
            return self.exact.assess(name, self.on_states(comparator))
        if self._by_rollouts:
            return self._by_rollouts.assess(name, comparator)
        return self.by_model.assess(name, self.on_states(comparator))

    def estimate(self, name: str, policy: Policy, unsupported: float = 0.0) -> Value:
        """A policy's value from the logs alone, which flatter it if it was fitted to them."""
        return combined(Target(name, self.on_states(policy), self.logs), unsupported)

    def estimated_cost(self, name: str, policy: Policy, unsupported: float) -> Estimate | Unknown | None:
        """Of an episode, in the same way, if the data has costs."""
        if self.logs.data.costs is None:
            return None
        return combined(Target(name, self.on_states(policy), self.logs.once(of_costs)), unsupported).undiscounted

    def unsupported(self, assessment: Assessment) -> float:
        """The share of a policy's steps that lie outside the data, beyond the floor's. It is 0 if it is covered."""
        (shift, verdict), floor = self.recorder.judged(assessment), self.coverage.floor
        outside = max(shift.unsupported_mass.mean - floor.unsupported_mass.mean, shift.unlogged_routes.mean)
        return max(outside if verdict is False else 0, shift.unlogged_action_mass)

    def comparators(self, ours: Value | Unknown) -> tuple[policies.Comparator, ...]:
        """The default comparators, then the given ones. `ours` is the learned policy's value."""
        record = self.recorder.comparator
        rows = [record(name, theirs, ours, is_floor=name == BEHAVIOUR) for name, theirs in self._default_comparators()]
        return *rows, *(record(name, self.assess(name, each), ours) for name, each in self.task.comparators)

    def _default_comparators(self) -> Iterator[tuple[str, Assessment]]:
        data, gamma, horizon, exact = self.task.data, self.task.gamma, self.task.horizon.steps, self.exact
        behaviour = self.task.known.behaviour if self.task.known else None
        yield BEHAVIOUR, exact.assess_table(behaviour) if exact and behaviour is not None else self.assess("", data)
        yield "best tenth", assess_episodes(self.preprocessed.data, gamma, horizon, _LUCKY, best_tenth(data, horizon))
        yield "uniform", self.assess("uniform actions", uniform_policy(data, np.random.default_rng(self._seed)))
        if exact:
            yield "optimal", exact.assess_table(exact.mdp.optimal_policy(gamma))
        if exact and behaviour is not None:
            yield "best supported", exact.assess_table(exact.mdp.optimal_policy(gamma, allowed=behaviour > 0))
