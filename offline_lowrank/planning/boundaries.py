"""Limits on single columns of the state, beyond which every logged episode has terminated.

A classifier learns the common ways to terminate and misses the rare ones, which an actor then takes to be safe.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import Transitions

_LEAST_CROSSINGS = 2
_MOST_FALSE = 3.0  # terminations on rows that went on, for each logged crossing
_HALVINGS = 12


class Boundary(NamedTuple):
    """A step to x in `column` terminates with the chance sigmoid((x − `edge`) / `scale`), and then pays `reward`.

    A lower limit has a negative scale.
    """

    column: int
    edge: float
    scale: float
    reward: float


def boundaries(data: Transitions) -> Iterator[Boundary]:
    """In turn, the limit that explains the most terminations that no earlier one does."""
    rows = np.flatnonzero(data.terminals & data.next_known)
    if not len(rows) or data.observations.ndim != 2 or data.observations.shape[1] != data.observation_space.width:
        return
    finals, states = data.next_observations[rows], data.observations
    limits = np.append(-states.min(axis=0).astype(float), states.max(axis=0))
    beyond = np.hstack([-finals.astype(float), finals]) - limits
    unexplained = beyond > 0
    while unexplained.sum(axis=0).max() >= _LEAST_CROSSINGS:
        side = int(unexplained.sum(axis=0).argmax())
        upper, column = divmod(side, states.shape[1])
        sign, crossed = 2 * upper - 1, beyond[:, side] > 0
        edge = limits[side] + beyond[crossed, side].min() / 2
        values = states[:, column].astype(float)
        step = np.abs(data.next_observations[:, column] - values)[data.next_known].mean()
        scale = _softness(sign * values - edge, step, int(crossed.sum()))
        yield Boundary(column, float(sign * edge), sign * scale, float(data.rewards[rows[crossed]].mean()))
        unexplained[crossed] = False


def _softness(beyond: Array, step: float, crossings: int) -> float:
    """A usual step's length, so that a plan keeps its distance, or less where many logged rows come that near."""
    scales = step / 2.0 ** np.arange(_HALVINGS)
    return float(next((each for each in scales if expit(beyond / each).sum() <= _MOST_FALSE * crossings), scales[-1]))
