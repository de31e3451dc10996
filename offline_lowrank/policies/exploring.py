"""Random departures from recommended actions, with the probabilities that let the next log judge them."""

import numpy as np
from scipy.special import ndtr, ndtri

from offline_lowrank.arrays import Array, draw
from offline_lowrank.errors import InputError
from offline_lowrank.policies.gains import finite_actions, places
from offline_lowrank.spaces.protocol import Space
from offline_lowrank.spaces.quantities import Grid


def explored(
    actions: Array, space: Space, mask: Array | None, ends: Array, amount: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """A flat batch of drawn actions, and the probability or the density of each.

    A finite action is uniform among those allowed with the chance `amount`. A continuous one is normal about the
    recommendation, within the logged `ends`, with a deviation of `amount` times their distance.
    """
    if (listed := finite_actions(space)) is not None:
        allowed, rows = np.ones((len(actions), len(listed))) if mask is None else mask, np.arange(len(actions))
        chances = amount * allowed / allowed.sum(axis=1, keepdims=True)
        chances[rows, places(actions, listed, space)] += 1 - amount
        drawn = draw(chances, rng)
        return listed[drawn], chances[rows, drawn]
    if space.has_parts:
        raise InputError("explore needs actions that are all amounts, or else choices with at most 64 combinations.")
    if not amount:
        raise InputError("With continuous actions, explore must be above 0, since an exact amount has no density.")
    grids = getattr(space, "grids", None) or [Grid()] * space.width
    columns = [_drawn(actions[:, at].astype(float), ends[:, at], grid, amount, rng) for at, grid in enumerate(grids)]
    values, chances = zip(*columns, strict=True)
    return np.column_stack(values).astype(np.float32), np.prod(chances, axis=0)


def _drawn(centres: Array, ends: Array, grid: Grid, amount: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """On a grid, a value's probability is that of the draws that round to it."""
    low, high = ends
    if low == high:
        return np.full(len(centres), low), np.ones(len(centres))
    centres, deviation = centres.clip(low, high), amount * (high - low)

    def below(values: Array | float) -> Array:
        return ndtr((np.clip(values, low, high) - centres) / deviation)

    mass = below(high) - below(low)
    standard = ndtri(below(low) + mass * rng.random(len(centres)))
    values = grid.nearest((centres + deviation * standard).clip(low, high))
    if not (grid.levels or grid.step):
        return values, np.exp(-np.square(standard) / 2) / (np.sqrt(2 * np.pi) * deviation * mass)
    lower, upper = grid.cell(values)
    return values, (below(upper) - below(lower)) / mass
