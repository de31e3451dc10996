"""Whether a policy is better than the one that logged the data, by how much, and how surely."""

from offline_lowrank.ope.assessment import Value
from offline_lowrank.ope.logs import Residuals
from offline_lowrank.ope.propensities import are_logged
from offline_lowrank.ope.sensitivity import ActionOdds, factor_to_overturn
from offline_lowrank.results.policies import Comparator
from offline_lowrank.results.values import ROUNDING, Improvement, improvement_over, judged_improvement
from offline_lowrank.statistics import episodes_to_confirm
from offline_lowrank.unknown import Unknown
from offline_lowrank.workflows.recording import ValueRecorder, difference, undiscounted_of

USE_PROBABILITIES = ("doubly_robust", "weighted_least_squares")
_CROSS_FITTED = (
    "The learner was fitted again to half of the episodes and judged on the other half. The saved policy is fitted to "
    "them all, so the interval is widened for it."
)
_LESS_OPTIMISM = (
    "The rows that the policy was fitted to flatter it. So the learner was fitted again to half of the episodes, and "
    "the estimate and its interval allow for how that refit did on the other half."
)
_METHODS = {
    "doubly_robust": "The estimate is doubly robust, and rests on the logged probabilities of the actions.",
    "least_squares": "The estimate is by least squares, and takes the observations to hold all that matters next.",
    "weighted_least_squares": "The estimate is by least squares, with the rows weighted by the logged probabilities of "
    "the actions. It takes the observations to hold all that matters next.",
    "ensemble": "The estimate is from rollouts in an ensemble of models, so its interval is a guide and no guarantee.",
}
_NO_RESIDUALS = Unknown("No logged rows stand for the policy's steps.")
_CONFOUNDED = "It also takes it that nothing unrecorded swayed both the logged actions and what followed."


def improvement_of_run(logging: Comparator, value: Value | None, budgeted: bool) -> Improvement:
    """Of the learned policy's `value`, from the `logging` policy's suboptimality."""
    refits = _LESS_OPTIMISM if budgeted else _CROSS_FITTED
    method = f"{refits} {_method(value.estimator)}" if value and value.estimator else None
    return _with_next_steps(improvement_over(logging, logging.mean_return or 0, method), value)


def improvement(value: Value | Unknown, logging: Value | Unknown, recorder: ValueRecorder) -> Improvement:
    """Of a policy's value over the `logging` policy's."""
    logged = undiscounted_of(logging)
    gain, ends = recorder.with_interval(difference(undiscounted_of(value), logged))
    if not (value and logged and value.undiscounted):
        return judged_improvement(gain, ends, None, 0, None)
    method = value.estimator and _method(value.estimator)
    return _with_next_steps(judged_improvement(gain, ends, value.source, logged.mean, method), value)


def _with_next_steps(found: Improvement, value: Value | None) -> Improvement:
    """With the confounding that would overturn an estimate's verdict, and the size of a test that would settle it."""
    if isinstance(gain := found.improvement, Unknown) or not (value and value.estimator):
        return found
    if not (residuals := value.residuals):
        return found.replace(confounding_to_overturn=_NO_RESIDUALS, test_episodes=_NO_RESIDUALS)
    factor, logs = _to_overturn(found, residuals), residuals.logs
    strongest = None if isinstance(factor, Unknown) else logs.once(ActionOdds).strongest
    return found.replace(
        confounding_to_overturn=factor, strongest_feature=strongest, test_episodes=_test_episodes(gain, residuals)
    )


def _to_overturn(found: Improvement, residuals: Residuals) -> float | Unknown:
    if found.improvement_verdict == "unknown" or not found.improvement_interval:
        return Unknown("There is no verdict to overturn.")
    if are_logged(residuals.logs.data):
        return Unknown("The log has the probabilities of its actions, which hold whatever swayed them.")
    return factor_to_overturn(min(found.improvement_interval, key=abs), residuals)


def _test_episodes(gain: float, residuals: Residuals) -> int | Unknown:
    if not (logged := residuals.logs.returns(1.0)) or logged.variance is None:
        return Unknown("The log does not show how much its returns vary.")
    if abs(gain) <= ROUNDING * abs(logged.mean):
        return Unknown("No gain is estimated, so there is none to confirm.")
    return episodes_to_confirm(gain, residuals.variance + logged.variance * (logged.freedom + 1))


def _method(estimator: str) -> str:
    return _METHODS[estimator] + ("" if estimator in USE_PROBABILITIES else f" {_CONFOUNDED}")
