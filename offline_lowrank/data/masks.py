"""Masks of the allowed actions, and how the models' states hold them.

What is allowed is part of the state, since it may last, and may go with what happens next. So a state ends in a short
*code* of its mask, from which the mask of any state can be read, even of one that a simulator made up.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from offline_lowrank.arrays import Array, at_most
from offline_lowrank.errors import InputError
from offline_lowrank.spaces.protocol import Space

MASK = "action_mask"
"""Its name as an argument, as a key of an `info` or of an observation, and as an input of an exported graph."""

_MOST_FLAGS, _COMPONENTS = 8, 3
_SAMPLE_ROWS = 10_000
_JITTER = 0.01


def checked_mask(given: Any, rows: int, count: int) -> Array:
    """As booleans of shape (rows, count)."""
    try:
        mask = np.asarray(given)
    except ValueError:
        raise InputError(f"The rows of {MASK} differ in length.") from None
    if mask.shape != (rows, count):
        raise InputError(f"{MASK} must have shape ({rows}, {count}), with a flag for each action, not {mask.shape}.")
    if mask.dtype != bool and (mask.dtype.kind not in "iuf" or ((mask != 0) & (mask != 1)).any()):
        raise InputError(f"{MASK} must hold 1 or true for an action that is allowed, and else 0 or false.")
    return mask.astype(bool, copy=False)


def needed_mask(given: Any, rows: int, count: int) -> Array:
    """The mask for a policy that cannot act without one."""
    if given is None:
        raise InputError(f"The policy keeps to the allowed actions, so it needs an {MASK} beside the observations.")
    if (empty := ~(mask := checked_mask(given, rows, count)).any(axis=1)).any():
        raise InputError(f"The {MASK} allows no action at row {empty.argmax()}.")
    return mask


def observed_mask(space: Space, flat: Array) -> Array | None:
    """The mask in a flat batch of dictionary observations, where RLlib and PettingZoo keep it."""
    names = [name for name, _ in space.leaves()]
    return space.pieces(flat)[names.index(MASK)] if MASK in names else None


def mask_code(masks: Array) -> Array:
    """The matrix (actions, columns) from a mask to its code.

    A code is the flags that vary or, where those are many, their first principal components. A jitter keeps apart the
    masks that would share those.
    """
    varying = np.flatnonzero(masks.any(axis=0) & ~masks.all(axis=0))
    if len(varying) <= _MOST_FLAGS:
        return np.eye(masks.shape[1], dtype=np.float32)[:, varying]
    rng = np.random.default_rng(0)
    covariance = np.cov(masks[at_most(np.arange(len(masks)), _SAMPLE_ROWS, rng)].T)
    components = np.linalg.eigh(covariance)[1][:, : -_COMPONENTS - 1 : -1]
    return (components + rng.normal(0, _JITTER, components.shape)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class StateMasks:
    """From a flat batch of states, or their vectors, to the `masks` that they hold.

    A state has the mask whose entry in `codes` is nearest to the columns after its observation's. Without codes, the
    observations are finite, and each has the mask at its own place in their `space`.
    """

    masks: Array
    space: Space
    codes: Array | None = None

    def __call__(self, states: Array) -> Array:
        if self.codes is None:
            count = len(self.masks)
            return self.masks[self.space.index(states) if states.ndim == 1 else states[:, :count].argmax(axis=1)]
        if len(self.masks) == 1:
            return self.masks.repeat(len(states), axis=0)
        return self.masks[self._tree.query(states[:, self.space.width :][:, : self.codes.shape[1]])[1]]

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.codes)
