"""Optimal design, as plain mathematics: which of some candidate steps to log, so that Ĉ falls the most.

Everything is in coordinates where the logged rows' Σ φφᵀ is the identity, and the policy's E[φφᵀ] is diagonal.
"""

import numpy as np
from scipy.linalg import eigh

from offline_lowrank.arrays import Array

_SHARPNESS = 4
_REFINEMENTS = 12


def optimal_design(features: Array, target: Array, rows: float, points: int) -> Array:
    """How many of `rows` new rows to log at each candidate, using at most `points` of them.

    It minimises Σ λ⁴ over the generalised eigenvalues of `target` against I + Σ rows · φφᵀ, which is a smooth stand-in
    for the largest. Each round takes in the candidate that helps most (Fedorov's method), and moves rows between those
    taken in proportion to their gradients. features: (candidates, d); target: (d,) -> (candidates,).
    """
    shares = np.zeros(len(features))
    for done in range(points + _REFINEMENTS):
        ratios, directions = _ratios(target, features, rows * shares)
        squares = np.square(features @ directions)
        gains = squares @ (ratios / ratios[-1]) ** _SHARPNESS
        shares *= gains ** (1 / (_SHARPNESS + 1))
        shares /= shares.sum() or 1
        if done < points:  # rows at one candidate soon teach all that it can
            shares[(gains / (1 + rows / points * squares.sum(axis=1))).argmax()] += 1 / (done + 1)
            shares /= shares.sum()
    return rows * shares


def largest_ratio(target: Array, features: Array, rows: Array) -> float:
    """The top generalised eigenvalue of `target` against I + Σ rows · φφᵀ."""
    return float(_ratios(target, features, rows)[0][-1])


def _ratios(target: Array, features: Array, rows: Array) -> tuple[Array, Array]:
    taken = features[rows > 0] * np.sqrt(rows[rows > 0, None])
    ratios, directions = eigh(np.diag(target), np.eye(len(target)) + taken.T @ taken, check_finite=False)
    return ratios.clip(min=0), directions
