"""The estimators that `evaluate` shows side by side."""

from dataclasses import replace

from offline_lowrank.models.tabular import is_finite
from offline_lowrank.ope.assessment import Value
from offline_lowrank.ope.combined import with_residuals
from offline_lowrank.ope.doubly_robust import doubly_robust
from offline_lowrank.ope.importance_sampling import importance_sampling
from offline_lowrank.ope.least_squares import least_squares, marginal_weights
from offline_lowrank.ope.paired import as_paired
from offline_lowrank.ope.protocol import Estimator, Evaluation
from offline_lowrank.statistics import Estimate
from offline_lowrank.unknown import Unknown

_SLOW = "Over long episodes its network is slow and seldom right, so it is fitted only at the thorough effort."


class Combined(Estimator):
    name = "combined"

    def estimate(self, evaluation: Evaluation) -> Estimate | Unknown:
        return evaluation.once(evaluated).discounted


class LeastSquares(Estimator):
    name = "least_squares"

    def estimate(self, evaluation: Evaluation) -> Estimate | Unknown:
        return least_squares(evaluation, evaluation.logs.gamma)


class MarginalWeights(Estimator):
    name = "marginal_weights"

    def estimate(self, evaluation: Evaluation) -> Estimate | Unknown:
        return marginal_weights(evaluation, evaluation.logs.gamma)


class ModelBased(Estimator):
    name = "model"

    def estimate(self, evaluation: Evaluation) -> Estimate:
        return evaluation.in_model.value()


class Pessimistic(Estimator):
    name = "pessimistic"

    def estimate(self, evaluation: Evaluation) -> Estimate:
        return evaluation.in_model.pessimistic_value(evaluation.penalty)


class FittedQ(Estimator):
    name = "fitted_q"

    def estimate(self, evaluation: Evaluation) -> Estimate | Unknown:
        if evaluation.logs.by_ensemble and evaluation.logs.context.effort != "thorough":
            return Unknown(_SLOW)
        if why := evaluation.why_not_on_logs:
            return Unknown(why)
        if is_finite(evaluation.data):  # least squares on one-hot features is the same fit
            return least_squares(evaluation, evaluation.logs.gamma)
        from offline_lowrank.ope.fitted_q.network import QNetwork  # imports torch

        return QNetwork(evaluation).value()


class ImportanceSampling(Estimator):
    name = "importance_sampling"

    def estimate(self, evaluation: Evaluation) -> Estimate | Unknown:
        return importance_sampling(evaluation, evaluation.logs.gamma)


class DoublyRobust(Estimator):
    name = "doubly_robust"

    def estimate(self, evaluation: Evaluation) -> Estimate | Unknown:
        return evaluation.once(doubly_robust, evaluation.logs.gamma)


def evaluated(evaluation: Evaluation) -> Value:
    """The combined estimate or, where there is none, the learned model's discounted return to rank the policy by."""
    value = with_residuals(evaluation, evaluation.unsupported)
    if isinstance(why := value.discounted, Unknown) and not evaluation.why_barred:
        guess = replace(as_paired(evaluation.in_model.value()), why_no_interval=why.reason)
        return Value("estimated", why, guess, estimator=ModelBased.name)
    return value
