"""A low-rank model at a longer time scale: the slowest features of the k-step operator, and a chain of latents on them.

It is fitted only where the reward depends on how near those features are to a goal, and the goal is far away.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from offline_lowrank.arrays import Array, at_most, blocks, standardisation
from offline_lowrank.context import Context
from offline_lowrank.data.history import steps_left
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.settings import Share, Weight

_ROWS = 200_000
_CLUSTERED_ROWS = 40_000
_ROWS_A_LATENT = 200
_LEAST_PAIRS = 2000
_FIXED = 1e-6  # of a column's variance: it changes by less than this in k steps
_CLOCK = 0.01  # of its mean change: a column whose change varies less runs by itself, whatever is done
_TOP = 0.99


@dataclass(frozen=True)
class ChainSettings:
    name = "chain"
    span: int = 20
    most_features: int = 4
    slowness: Share = 0.5
    explained_reward: Share = 0.95
    latents: int = 300
    least_crossings: int = 2
    least_spans: Weight = 2.0
    least_detour: Weight = 1.2
    alpha: Weight = 3.0
    lead: Weight = 0.5  # of a span
    speed_weight: Weight = 1.0
    follower_steps: int = 6000
    follower_epochs: float = 12.0
    follower_width: int = 128


@dataclass(frozen=True, eq=False)
class SlowFeatures:
    """Features y = observation · `weight` + `bias`, in which distance counts steps. The goal's are found likewise.

    A goal that never changes has a `goal_weight` of zero.
    """

    weight: Array
    bias: Array
    goal_weight: Array
    goal_bias: Array

    def __call__(self, observations: Array) -> Array:
        return observations @ self.weight + self.bias

    def goals(self, observations: Array) -> Array:
        return observations @ self.goal_weight + self.goal_bias


@dataclass(frozen=True, eq=False)
class Chain:
    """φ̂ is one-hot in the pair of a latent and the next, so Σ̂ is the diagonal of the `crossings` (latents, latents).

    `starts` and `goals` are the latents of a sample of rows. A `sparse` reward has two values.
    """

    features: SlowFeatures
    centres: Array
    crossings: Array
    starts: Array
    goals: Array
    sparse: bool


def nearest(points: Array, centres: Array) -> Array:
    halves = np.square(centres).sum(axis=1) / 2
    return np.concatenate([(points[rows] @ centres.T - halves).argmax(axis=1) for rows in blocks(len(points))])


def slowest_directions(changes: Array, values: Array) -> tuple[Array, Array]:
    """The generalised eigenvectors of E[ΔΔᵀ] against 2 cov(s), slowest first, each scaled so that E[(xᵀΔ)²] = 1.

    Their eigenvalues are 0 for a feature that never changes, and 1 for one that is forgotten. Both: (rows, columns).
    """
    from scipy.linalg import eigh

    spread = 2 * np.atleast_2d(np.cov(values.T)) + _FIXED * np.eye(values.shape[1])
    eigenvalues, vectors = eigh(changes.T @ changes / len(changes), spread)
    moves = eigenvalues > _FIXED
    return eigenvalues[moves], vectors[:, moves] / np.sqrt(eigenvalues[moves])


def explained_by_distance(rewards: Array, distances: Array) -> float:
    """Gini's correlation: 1 where the reward never rises with the distance, and about 0 where they are unrelated."""
    ranks = np.arange(len(rewards)) - (len(rewards) - 1) / 2
    return float(rewards[np.argsort(-distances, kind="stable")] @ ranks / (np.sort(rewards) @ ranks))


def fit_chain(data: Transitions, context: Context) -> Chain | None:
    """None where the task is not one of reaching a goal."""
    settings, rng = context.settings(ChainSettings), np.random.default_rng([context.seed, 5])
    pairs = np.flatnonzero(steps_left(data) >= settings.span)
    hazards = data.terminals & (data.rewards <= np.median(data.rewards))  # the chain knows no way to fail
    if len(pairs) < _LEAST_PAIRS or hazards.sum() > data.episodes / 2:
        return None
    if (features := _slow_features(data, at_most(pairs, _ROWS, rng), settings, rng)) is None:
        return None

    from scipy.cluster.vq import kmeans2

    sample = data.observations[at_most(np.arange(len(data)), _CLUSTERED_ROWS, rng)]
    count = int(np.clip(len(data) // _ROWS_A_LATENT, 2, settings.latents))
    with warnings.catch_warnings(action="ignore"):  # an empty cluster has no crossings, and does no harm
        centres = kmeans2(features(sample), _spread_out(features(sample), count, rng), minit="matrix")[0]
    here, there = (nearest(features(part), centres) for part in (data.observations, data.next_observations))
    crossings = np.bincount(here * count + there, here != there, count**2).reshape(count, count)
    starts, goals = (nearest(part, centres) for part in (features(sample), features.goals(sample)))
    return Chain(features, centres, crossings, starts, goals, len(np.unique(data.rewards)) == 2)


def _slow_features(
    data: Transitions, pairs: Array, settings: ChainSettings, rng: np.random.Generator
) -> SlowFeatures | None:
    """As many of the slowest as explain the reward best, of all the columns or of a few that are picked in turn."""
    width, rows = data.observation_space.width, at_most(np.arange(len(data)), _ROWS, rng)
    observations, rewards, successors = data.observations[rows], data.rewards[rows], data.next_observations[rows]
    if not (best := (rewards >= np.quantile(rewards, _TOP)) & (rewards > np.median(rewards))).any():
        return None
    achieved, desired = data.observation_space.goal_columns() or (np.arange(width), None)
    values = data.observations[pairs][:, achieved]
    mean, gain = standardisation(values)
    changes = (data.next_observations[pairs + settings.span - 1][:, achieved] - values) * gain
    gain = gain * (steered := changes.std(axis=0) > _CLOCK * np.abs(changes.mean(axis=0)))
    changes = changes * steered
    changes, values = changes.astype(float), (values - mean) * gain

    def candidate(columns: Array | list[int], count: int) -> tuple[float, SlowFeatures | None]:
        """The slowest mixtures of these columns, and how well nearness in them explains the reward."""
        eigenvalues, directions = slowest_directions(changes[:, columns], values[:, columns])
        if (eigenvalues < settings.slowness).sum() < count:
            return 0.0, None
        weight, goal_weight = np.zeros((2, width, count), np.float32)
        weight[achieved[columns]] = gain[columns, None] * directions[:, :count] * settings.span / np.sqrt(count)
        goal_bias = bias = -mean @ weight[achieved]
        if desired is None:
            goal_bias = np.median(successors[best] @ weight + bias, axis=0)
        else:
            goal_weight[desired] = weight[achieved]
        features = SlowFeatures(weight, bias, goal_weight, goal_bias)
        distances = np.linalg.norm(features(successors) - features.goals(observations), axis=1)
        return explained_by_distance(rewards, distances), features

    columns, counts = np.arange(len(achieved)), range(1, settings.most_features + 1)
    candidates, picked = [candidate(columns, count) for count in counts], list[int]()
    # A posture can be as slow as a place, and is then mixed into it. A sparse reward tells the two apart.
    slow = np.square(changes).mean(axis=0) < 2 * settings.slowness * values.var(axis=0) * (len(np.unique(rewards)) == 2)
    for count in counts[: slow.sum()]:
        tried = {int(at): candidate([*picked, at], count) for at in columns[slow] if at not in picked}
        picked.append(max(tried, key=lambda at: tried[at][0]))
        candidates.append(tried[picked[-1]])
    explained, chosen = max(candidates, key=lambda each: each[0])
    return chosen if explained >= settings.explained_reward else None


def _spread_out(points: Array, count: int, rng: np.random.Generator) -> Array:
    """Seeds by k-means++."""
    seeds, squares = [points[0]], np.full(len(points), np.inf)
    for _ in range(count - 1):
        cumulative = np.minimum(squares, np.square(points - seeds[-1]).sum(axis=1), out=squares).cumsum()
        seeds.append(points[cumulative.searchsorted(rng.random() * cumulative[-1])])
    return np.array(seeds)
