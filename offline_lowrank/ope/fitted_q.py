"""Fitted Q evaluation (Le, Voloshin and Yue, arXiv 1903.08738): a table where states are finite, and else a network."""

from dataclasses import dataclass

from offline_lowrank.ope.in_model import QFunction
from offline_lowrank.ope.protocol import Estimator, Evaluation
from offline_lowrank.settings import Share
from offline_lowrank.statistics import Estimate


@dataclass(frozen=True)
class FittedQ(Estimator):
    name = "fitted_q"
    width: int = 128
    heads: int = 8
    steps_per_horizon: float = 10.0  # for each discounted step of the horizon, within `steps`
    steps: tuple[int, int] = (1500, 4000)
    learning_rate: float = 2e-3
    target_rate: Share = 0.5

    def estimate(self, evaluation: Evaluation) -> Estimate | str:
        if evaluation.logs.by_ensemble and evaluation.logs.context.effort != "thorough":
            return (
                "Over long episodes its network is slow and seldom right, so it is fitted only at the thorough effort."
            )
        return evaluation.why_not_on_logs or evaluation.once(fitted_q).value


def fitted_q(evaluation: Evaluation) -> QFunction:
    if exact := evaluation.in_model.q_function():
        return exact
    from offline_lowrank.ope.fitted_q_network import QNetwork

    network = QNetwork(evaluation, evaluation.by_model.context.settings(FittedQ))
    return QFunction(network.value(), network.action_values)
