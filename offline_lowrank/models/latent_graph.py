"""Latents that cluster the slow features, the logged crossings between them, and whether they make a maze."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.cluster.vq import kmeans2
from sklearn.cluster import kmeans_plusplus

from offline_lowrank.arrays import Array, at_most, blocks
from offline_lowrank.data.history import steps_left
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.routes import Routes, best_routes
from offline_lowrank.models.slow_features import ROWS, SlowFeatures, slow_features

_CLUSTERED_ROWS = 40_000
_ROWS_A_LATENT = 200
_LEAST_PAIRS = 2000
_LEAST_SPANS = 2.0
_LEAST_DETOUR = 1.2
_MOST_JITTER = 1.15


@dataclass(frozen=True, eq=False)
class LatentGraph:
    """`crossings` (latents, latents) counts the logged steps from one latent to another.

    `starts` and `goals` are the latents of a sample of rows. A `sparse` reward has two values. `jitter` is the size of
    a step in the features, over that of a random walk which gets as far in `span` steps.
    """

    features: SlowFeatures
    centres: Array
    crossings: Array
    starts: Array
    goals: Array
    span: int
    sparse: bool
    jitter: float

    def latents(self, observations: Array) -> Array:
        return nearest(self.features(observations), self.centres)

    @property
    def steps(self) -> float:
        """The median length of a logged state's route to its goal."""
        return float(np.median(self._routes.lengths[self.starts, self.goals]))

    @property
    def has_far_goal(self) -> bool:
        """Whether the goal lies beyond what short rollouts see."""
        return self.steps >= _LEAST_SPANS * self.span

    @property
    def has_places(self) -> bool:
        """Whether the features are places. A dense reward also rises with others, such as a runner's speed.

        Those swing back and forth from step to step, and the ways through them are short or straight.
        """
        lengths, straight = (part[self.starts, self.goals] for part in (self._routes.lengths, self._routes.straight))
        bends = bool(lengths.sum() > _LEAST_DETOUR * straight[lengths > 0].sum())
        return self.sparse or (self.jitter <= _MOST_JITTER and self.has_far_goal and bends)

    @cached_property
    def _routes(self) -> Routes:
        return best_routes(self.centres, self.crossings, self.span)


def nearest(points: Array, centres: Array) -> Array:
    halves = np.square(centres).sum(axis=1) / 2
    return np.concatenate([(points[rows] @ centres.T - halves).argmax(axis=1) for rows in blocks(len(points))])


def fit_graph(data: Transitions, span: int, most_latents: int, seed: int) -> LatentGraph | None:
    """None where the task is not one of reaching a goal."""
    if data.observation_space.count:
        return None
    rng, pairs = np.random.default_rng([seed, 5]), np.flatnonzero(steps_left(data) >= span)
    hazards = data.terminals & (data.rewards <= np.median(data.rewards))  # the chain knows no way to fail
    if len(pairs) < _LEAST_PAIRS or hazards.sum() > data.episodes / 2:
        return None
    if (features := slow_features(data, at_most(pairs, ROWS, rng), span, rng)) is None:
        return None

    sample = data.observations[at_most(np.arange(len(data)), _CLUSTERED_ROWS, rng)]
    count = int(np.clip(len(data) // _ROWS_A_LATENT, 2, most_latents))
    seeds = kmeans_plusplus(features(sample), count, random_state=int(rng.integers(2**31)))[0]
    with warnings.catch_warnings(action="ignore"):  # an empty cluster has no crossings, and does no harm
        centres = kmeans2(features(sample), seeds, minit="matrix")[0]
    here, there = (nearest(features(part), centres) for part in (data.observations, data.next_observations))
    crossings = np.bincount(here * count + there, here != there, count**2).reshape(count, count)
    starts, goals = (nearest(part, centres) for part in (features(sample), features.goals(sample)))
    moves = features(data.next_observations[pairs]) - features(data.observations[pairs])
    jitter = float(np.sqrt(np.square(moves).sum(axis=1).mean() / span))
    return LatentGraph(features, centres, crossings, starts, goals, span, len(np.unique(data.rewards)) == 2, jitter)
