"""Ranking policies from the data alone. An environment, if there is one, only gives the truth to set beside that."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from offline_lowrank.algorithms.calibration import calibrate
from offline_lowrank.algorithms.preprocessing import preprocess
from offline_lowrank.algorithms.protocol import Config
from offline_lowrank.algorithms.representation import represent
from offline_lowrank.data.transitions import Transitions, fingerprint
from offline_lowrank.errors import InputError
from offline_lowrank.ope.assessment import Assessment, Value
from offline_lowrank.ope.estimators import Combined, evaluated
from offline_lowrank.ope.importance_sampling import importance_weights
from offline_lowrank.ope.paired import as_paired, expected_error
from offline_lowrank.ope.policy_choice import (
    Contender,
    accuracy,
    at_level,
    best_guess,
    recommendation,
    simultaneous_level,
)
from offline_lowrank.ope.protocol import Evaluation
from offline_lowrank.ope.registry import ESTIMATORS
from offline_lowrank.ope.stabilised_weights import confounding
from offline_lowrank.planning.penalty import Penalty
from offline_lowrank.policies.learned_from import LearnedFrom, learned_from
from offline_lowrank.policies.protocol import Policy
from offline_lowrank.results.kinds import EvaluationFields, RunFields
from offline_lowrank.results.policies import EvaluatedPolicy, LoggingPolicy
from offline_lowrank.results.reading import parse_result
from offline_lowrank.results.record import fields_of
from offline_lowrank.results.values import Accuracy, Estimates, Improvement
from offline_lowrank.statistics import Estimate
from offline_lowrank.unknown import Unknown, known
from offline_lowrank.workflows.assessor import BEHAVIOUR, Assessor
from offline_lowrank.workflows.improvement import USE_PROBABILITIES, improvement
from offline_lowrank.workflows.recording import difference, discounted_of, undiscounted_of
from offline_lowrank.workflows.shared_fields import assessed
from offline_lowrank.workflows.task import Task
from offline_lowrank.workflows.threads import one_blas_thread

_EXTRAPOLATED = "The policy is not known to be covered, so the data does not bound its estimate's error."
_NO_ACTIONS = "A dataset cannot be asked for actions, so its own episodes stand for it."
_FITTED = "The policy was fitted to these episodes, which flatter it. Judge it on others."


@one_blas_thread()
def evaluate_policies(task: Task, config: Config) -> EvaluationFields:
    rows_of = _Rows(assessor := _assessor(task, config), config)
    rows = [
        rows_of.dataset(name, each) if isinstance(each, Transitions) else rows_of.policy(name, each)
        for name, each in task.comparators
    ]
    order = sorted(rows, key=lambda row: np.inf if isinstance(value := row.estimates.combined, Unknown) else -value)
    ranking, contenders = tuple(row.name for row in order), [_contender(row) for row in rows]
    backed, (guess, why) = recommendation(contenders, BEHAVIOUR), best_guess(contenders)
    logged = assessor.recorder.returns(assessor.assess(BEHAVIOUR, task.data))
    return EvaluationFields(
        **dict(assessed(assessor, config)),
        policies=tuple(row.replace(place=ranking.index(row.name) + 1) for row in rows),
        logging_policy=LoggingPolicy(name=BEHAVIOUR, **dict(logged)),
        estimator=Combined.name,
        ranking=ranking,
        recommended=backed.name,
        recommended_reason=backed.reason,
        contenders=backed.contenders,
        keep_logging_policy=backed.keep_logging_policy,
        picked=guess,
        picked_reason=why,
        # Estimates are for the task that was logged, and say nothing of another.
        accuracy={} if task.why_another_task(task.data) else _accuracy(rows),
    )


def offline_assessor(task: Task, config: Config) -> Assessor:
    """An assessor whose values are all estimates from the logs."""
    assessor = _assessor(task, config)
    assessor.estimates = True
    return assessor


def _assessor(task: Task, config: Config) -> Assessor:
    preprocessed = preprocess(task.data, config)
    return Assessor(task, preprocessed, represent(preprocessed.data, config), config)


@dataclass(frozen=True)
class _Rows:
    """Makes each of a result's `policies`."""

    assessor: Assessor
    config: Config

    def dataset(self, name: str, logs: Transitions) -> EvaluatedPolicy:
        own = self.assessor.assess(name, logs)
        value = self.assessor.recorder.value_of(own)
        estimates: dict[str, Estimate | Unknown] = dict.fromkeys(ESTIMATORS, Unknown(_NO_ACTIONS))
        estimates[Combined.name] = discounted_of(value)
        return self._row(name, estimates, value, own, own)

    def policy(self, name: str, policy: Policy) -> EvaluatedPolicy:
        assessor, origin = self.assessor, learned_from(policy)
        fitted = origin is not None and origin.fingerprint == self._fingerprint
        evaluation = Evaluation(name, assessor.on_states(policy), assessor.logs, assessor.by_model, self._penalty)
        offline = assessor.by_model.assess_placed(evaluation.policy, evaluation.in_model)
        evaluation.unsupported = assessor.unsupported(offline)
        why = evaluation.why_barred
        estimates = {key: Unknown(why) if why else ESTIMATORS[key]().estimate(evaluation) for key in ESTIMATORS}
        value, weights = evaluation.once(evaluated), evaluation.once(importance_weights, assessor.task.gamma)
        if fitted:
            estimates = {key: _unbounded(each) for key, each in estimates.items()}
            value = replace(value, undiscounted=_unbounded(value.undiscounted))
        truth = assessor.assess(name, policy) if assessor.knows_values else offline
        if truth.cost is None and (cost := assessor.estimated_cost(name, policy, evaluation.unsupported)) is not None:
            truth = replace(truth, cost=_unbounded(cost) if fitted else cost)
        row = self._row(name, estimates, value, offline, truth)
        row = row.replace(
            effective_episodes=weights.effective_episodes if weights else None, fitted_on_this_data=fitted
        )
        if origin and fitted and (run := self._estimating_run(origin)):
            gain, ends = known(run.improvement), run.improvement_interval
            bounds = at_level(gain, ends, self._level) if ends and gain is not None else None
            return row.replace(
                **{key: getattr(run, key) for key in Improvement.model_fields}, improvement_bounds=bounds
            )
        return row

    def _row(
        self,
        name: str,
        estimates: Mapping[str, Estimate | Unknown],
        value: Value | Unknown,
        offline: Assessment,
        truth: Assessment,
    ) -> EvaluatedPolicy:
        """One policy's row. `value` is the combined estimate. Coverage is by the `offline` assessment."""
        recorder, columns = self.assessor.recorder, dict[str, Any]()
        coverage, plain = recorder.policy_coverage(offline), undiscounted_of(value)
        for key, estimate in estimates.items():
            # Only the combined interval allows for a lack of coverage.
            why = None if coverage.covered or key == Combined.name else _EXTRAPOLATED
            columns[key], columns[f"{key}_interval"] = recorder.with_interval(estimate, why)
        better, gain = improvement(value, self._logging, recorder), difference(plain, self._logging.undiscounted)
        mean, ends = recorder.with_interval(plain)
        return EvaluatedPolicy(
            **fields_of(better, coverage, recorder.returns(truth), estimator=value.estimator if value else None),
            name=name,
            estimates=Estimates(**columns),
            estimated_return=mean,
            estimated_return_interval=ends,
            predicted_error=self._predicted_error(estimates[Combined.name], value),
            improvement_bounds=gain.interval(self._level) if gain and better.improvement_interval else None,
            effective_episodes=None,
            fitted_on_this_data=False,
            place=0,
        )

    def _predicted_error(self, combined: Estimate | Unknown, value: Value | Unknown) -> float | Unknown:
        if isinstance(combined, Unknown):
            return combined
        ends = self.assessor.recorder.with_interval(combined)[1]
        unchecked = (value and value.estimator == "model") or not self.assessor.recorder.gives_intervals
        if isinstance(ends, Unknown) and (unchecked or combined.variance is None or ends.reason == _FITTED):
            return ends
        return expected_error(as_paired(combined))

    def _estimating_run(self, origin: LearnedFrom) -> RunFields | None:
        """A policy's run, if its improvement is an estimate for this horizon that allowed for any confounding."""
        try:
            run = parse_result(origin.result or {})
        except InputError:  # the policy stands without a result that is missing or damaged
            return None
        if not isinstance(run, RunFields) or run.dataset.fingerprint != origin.fingerprint:
            return None
        hidden = self.assessor.logs.once(confounding)
        confounded = hidden and hidden.saw_more and run.estimator not in USE_PROBABILITIES
        same = run.improvement_source == "estimated" and run.horizon == self.assessor.task.horizon.steps
        finite = np.isfinite([run.improvement or 0, *(run.improvement_interval or ())]).all()
        return run if same and finite and not confounded else None

    @property
    def _level(self) -> float:
        return simultaneous_level(len(self.assessor.task.comparators))

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint(self.assessor.task.data)

    @cached_property
    def _logging(self) -> Value:
        logs = self.assessor.logs
        return Value("logged", logs.returns(1.0), logs.returns(logs.gamma))

    @cached_property
    def _penalty(self) -> Penalty:
        fitted, data = self.assessor.representation, self.assessor.preprocessed.data
        return calibrate(fitted.selection.model, fitted.moment(), data, self.assessor.task.gamma, self.config)


def _contender(row: EvaluatedPolicy) -> Contender:
    estimate, gain = known(row.estimates.combined), known(row.improvement)
    return Contender(row.name, row.covered, estimate, gain, row.improvement_bounds, row.improvement_verdict_reason)


def _unbounded(estimate: Estimate | Unknown) -> Estimate | Unknown:
    return estimate and replace(estimate, why_no_interval=_FITTED)


def _accuracy(rows: list[EvaluatedPolicy]) -> dict[str, Accuracy]:
    """Each estimator's accuracy, over the policies that have both its estimate and a true value."""
    found = {}
    for estimator in ESTIMATORS:
        triples = [
            (getattr(row.estimates, estimator), row.discounted_return, row.mean_return)
            for row in rows
            if row.value_source not in (None, "logged")
        ]
        if whole := [triple for triple in triples if not any(isinstance(each, Unknown) for each in triple)]:
            found[estimator] = accuracy(*np.array(whole).T)
    return found
