"""Weighted per-decision importance sampling."""

from offline_lowrank.ope.protocol import Estimator, Evaluation
from offline_lowrank.ope.weights import usable_weights
from offline_lowrank.statistics import Estimate

_VANISHED = 0.02  # of the discounted steps


class ImportanceSampling(Estimator):
    name = "importance_sampling"

    def estimate(self, evaluation: Evaluation) -> Estimate | str:
        if isinstance(weights := usable_weights(evaluation, evaluation.logs.gamma), str):
            return weights
        if weights.vanished > _VANISHED:
            return "No logged episode follows the policy to its end."
        return weights.per_decision()
