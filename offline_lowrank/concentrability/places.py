"""Where the logged routes go, in a task of reaching a far goal.

One-step features can be smooth across a corridor that was never logged, and a corridor late in a route has almost no
discounted weight. Yet the whole return may hang on it. So routes are also checked in the chain's slow features.
"""

import numpy as np
from scipy.spatial import KDTree

from offline_lowrank.arrays import Array, at_most
from offline_lowrank.concentrability.occupancy import Occupancy
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.chain import Chain
from offline_lowrank.models.chain_model import ChainModel
from offline_lowrank.models.latent_graph import LatentGraph
from offline_lowrank.models.protocol import Model
from offline_lowrank.statistics import Estimate, sample_mean, weighted_mean

_ROWS = 100_000
_NEAR = 0.5  # of a span
_QUANTILE, _FAR = 0.999, 1.5


class LoggedPlaces:
    """A place is unlogged if it is half a span from any logged one, and clearly further than held-out rows are."""

    def __init__(self, graph: LatentGraph, data: Transitions, folds: Array) -> None:
        rows = at_most(np.arange(len(data)), _ROWS, np.random.default_rng(0))
        places, held_out = graph.features(data.observations[rows]), folds[rows] == 0
        apart = KDTree(places[~held_out]).query(places[held_out])[0]
        self._features, self._tree = graph.features, KDTree(places)
        self._radius = max(_NEAR * graph.span, _FAR * float(np.quantile(apart, _QUANTILE)))

    def unlogged(self, observations: Array) -> Array:
        return np.isinf(self._tree.query(self._features(observations), distance_upper_bound=self._radius)[0])

    def share_of_routes(self, occupancy: Occupancy) -> Estimate:
        """The share of the episodes that pass an unlogged place at any step."""
        if occupancy.episodes is None:
            return weighted_mean(self.unlogged(occupancy.observations), occupancy.weights, None)
        episodes = np.unique(occupancy.episodes, return_inverse=True)[1]
        return sample_mean(np.bincount(episodes, self.unlogged(occupancy.observations)) > 0)


def logged_places(data: Transitions, folds: Array, model: Model | None = None) -> LoggedPlaces | None:
    """In the `model`'s slow features if it is a chain. None where the task is not one of reaching a place."""
    graph = model.graph if isinstance(model, ChainModel) else Chain().graph(data, seed=0)
    return LoggedPlaces(graph, data, folds) if graph and graph.has_places else None
