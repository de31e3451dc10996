"""The off-policy estimators, in the order of a report's columns. Policies are ranked by the first."""

from offline_lowrank.ope.protocol import Estimator
from offline_lowrank.registry import Registry

ESTIMATORS = Registry[Estimator](
    __package__,
    {
        "combined": "estimators:Combined",
        "least_squares": "estimators:LeastSquares",
        "marginal_weights": "estimators:MarginalWeights",
        "model": "estimators:ModelBased",
        "pessimistic": "estimators:Pessimistic",
        "fitted_q": "estimators:FittedQ",
        "importance_sampling": "estimators:ImportanceSampling",
        "doubly_robust": "estimators:DoublyRobust",
    },
)
