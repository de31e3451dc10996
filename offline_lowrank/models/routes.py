"""Shortest routes through a chain of latents, as plain mathematics."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import shortest_path

from offline_lowrank.arrays import Array

PENALTY_WEIGHT = 3.0
LEAST_CROSSINGS = 2


@dataclass(frozen=True, eq=False)
class Routes:
    """Each is (latent, goal's latent). A waypoint is the latent to head for, or -1 to head for the goal itself.

    `lengths` are in steps, and are 0 where there is no route. `straight` are those of the straight lines.
    """

    waypoints: Array
    lengths: Array
    straight: Array


def best_routes(
    centres: Array, crossings: Array, span: int, weight: float = PENALTY_WEIGHT, least: int = LEAST_CROSSINGS
) -> Routes:
    """A crossing costs its length times 1 + weight/√count, and is barred if it was logged under `least` times.

    For features that are one-hot in the crossing, 1/√count is the width √(φ̂ᵀΣ̂⁻¹φ̂). A waypoint is over `span` steps on.
    centres: (latents, features); crossings: (latents, latents).
    """
    apart = np.linalg.norm(centres[:, None] - centres, axis=2)
    costs = (crossings >= least) * apart * (1 + weight / np.sqrt(crossings.clip(min=1)))
    # (latent, goal), and negative without a route
    following = shortest_path(costs.T, "D", return_predecessors=True)[1].T
    starts, goals = np.indices(apart.shape)
    at, lengths, waypoints = starts, np.zeros(apart.shape), np.full(apart.shape, -1)
    while (moving := following[at, goals] >= 0).any():
        step = np.where(moving, following[at, goals], at)
        lengths, at = lengths + apart[at, step], step
        waypoints = np.where((waypoints < 0) & (lengths > span) & (at != goals), at, waypoints)
    return Routes(waypoints, lengths, apart)
