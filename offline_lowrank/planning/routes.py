"""The planner for a chain of latents: the best routes under REP-LCB's penalty, and a network that follows them."""

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from offline_lowrank.arrays import Array
from offline_lowrank.context import Context
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.chain_model import ChainModel
from offline_lowrank.models.routes import LEAST_CROSSINGS, PENALTY_WEIGHT, best_routes
from offline_lowrank.planning.penalty import Penalty
from offline_lowrank.planning.protocol import Planner
from offline_lowrank.policies.learned import LearnedPolicy
from offline_lowrank.policies.route_following import FollowingPolicy

# A follower does not depend on the routes, so all the plans in one model share it.
_FOLLOWERS = WeakKeyDictionary[ChainModel, dict[str, Array]]()


class ShortestRoutes(Planner[ChainModel]):
    """α is in units of the range of values, of which a step on the way to the goal costs 1 − γ."""

    name = "routes"

    def calibrated(
        self, model: ChainModel, penalty: Penalty, moment: Array, data: Transitions, gamma: float
    ) -> Penalty:
        return replace(penalty, alpha=PENALTY_WEIGHT * (1 - gamma))

    def plan(
        self, model: ChainModel, penalty: Penalty, data: Transitions, gamma: float, context: Context
    ) -> LearnedPolicy:
        from offline_lowrank.planning.follower import follower_tensors  # imports torch

        graph, least = model.graph, LEAST_CROSSINGS if penalty.support else 1
        routes = best_routes(graph.centres, graph.crossings, graph.span, penalty.alpha / (1 - gamma), least)
        if model not in _FOLLOWERS:
            _FOLLOWERS[model] = follower_tensors(graph, data, context)
        tensors = _FOLLOWERS[model] | {"waypoints": routes.waypoints}
        return FollowingPolicy(data.observation_space, data.action_space, tensors)

    def summary(self, model: ChainModel) -> dict[str, Any]:
        graph = model.graph
        return {"kind": "chain", "features": graph.centres.shape[1], "latents": model.rank, "steps": graph.steps}
