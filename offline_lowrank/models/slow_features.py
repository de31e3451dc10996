"""The slowest linear features of the k-step operator, where the reward depends on how near they are to a goal."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from offline_lowrank.arrays import Array, at_most, standardisation
from offline_lowrank.data.transitions import Transitions

ROWS = 200_000
_MOST_FEATURES = 4
_SLOWNESS = 0.5  # the largest eigenvalue of a slow feature
_EXPLAINED_REWARD = 0.95
_FIXED = 1e-6  # of a column's variance: it changes by less than this in k steps
_CLOCK = 0.01  # of its mean change: a column whose change varies less runs by itself, whatever is done
_TOP = 0.99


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


def slowest_directions(changes: Array, values: Array) -> tuple[Array, Array]:
    """The generalised eigenvectors of E[ΔΔᵀ] against 2 cov(s), slowest first, each scaled so that E[(xᵀΔ)²] = 1.

    Their eigenvalues are 0 for a feature that never changes, and 1 for one that is forgotten. Both: (rows, columns).
    """
    spread = 2 * np.atleast_2d(np.cov(values.T)) + _FIXED * np.eye(values.shape[1])
    eigenvalues, vectors = eigh(changes.T @ changes / len(changes), spread)
    moves = eigenvalues > _FIXED
    return eigenvalues[moves], vectors[:, moves] / np.sqrt(eigenvalues[moves])


def explained_by_distance(rewards: Array, distances: Array) -> float:
    """Gini's correlation: 1 where the reward never rises with the distance, and about 0 where they are unrelated."""
    ranks = np.arange(len(rewards)) - (len(rewards) - 1) / 2
    return float(rewards[np.argsort(-distances, kind="stable")] @ ranks / (np.sort(rewards) @ ranks))


def slow_features(data: Transitions, pairs: Array, span: int, rng: np.random.Generator) -> SlowFeatures | None:
    """As many of the slowest as explain the reward best, of all the columns or of a few that are picked in turn.

    `pairs` are rows whose episodes go on for `span` steps. None where nearness to a goal does not explain the reward.
    """
    width, rows = data.observation_space.width, at_most(np.arange(len(data)), ROWS, rng)
    observations, rewards, successors = data.observations[rows], data.rewards[rows], data.next_observations[rows]
    if not (best := (rewards >= np.quantile(rewards, _TOP)) & (rewards > np.median(rewards))).any():
        return None
    achieved, desired = data.observation_space.goal_columns() or (np.arange(width), None)
    values = data.observations[pairs][:, achieved]
    mean, gain = standardisation(values)
    changes = (data.next_observations[pairs + span - 1][:, achieved] - values) * gain
    gain = gain * (steered := changes.std(axis=0) > _CLOCK * np.abs(changes.mean(axis=0)))
    changes = changes * steered
    changes, values = changes.astype(float), (values - mean) * gain

    def candidate(columns: Array | list[int], count: int) -> tuple[float, SlowFeatures | None]:
        """The slowest mixtures of these columns, and how well nearness in them explains the reward."""
        eigenvalues, directions = slowest_directions(changes[:, columns], values[:, columns])
        if (eigenvalues < _SLOWNESS).sum() < count:
            return 0.0, None
        weight, goal_weight = np.zeros((2, width, count), np.float32)
        weight[achieved[columns]] = gain[columns, None] * directions[:, :count] * span / np.sqrt(count)
        goal_bias = bias = -mean @ weight[achieved]
        if desired is None:
            goal_bias = np.median(successors[best] @ weight + bias, axis=0)
        else:
            goal_weight[desired] = weight[achieved]
        features = SlowFeatures(weight, bias, goal_weight, goal_bias)
        distances = np.linalg.norm(features(successors) - features.goals(observations), axis=1)
        return explained_by_distance(rewards, distances), features

    columns, counts = np.arange(len(achieved)), range(1, _MOST_FEATURES + 1)
    candidates, picked = [candidate(columns, count) for count in counts], list[int]()
    # A posture can be as slow as a place, and is then mixed into it. A sparse reward tells the two apart.
    slow = np.square(changes).mean(axis=0) < 2 * _SLOWNESS * values.var(axis=0) * (len(np.unique(rewards)) == 2)
    for count in counts[: slow.sum()]:
        tried = {int(at): candidate([*picked, at], count) for at in columns[slow] if at not in picked}
        picked.append(max(tried, key=lambda at: tried[at][0]))
        candidates.append(tried[picked[-1]])
    explained, chosen = max(candidates, key=lambda each: each[0])
    return chosen if explained >= _EXPLAINED_REWARD else None
