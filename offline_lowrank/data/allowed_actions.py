"""Which actions a dataset's rows and states allow."""

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.masks import StateMasks
from offline_lowrank.data.transitions import Transitions


def took_allowed(data: Transitions) -> Array:
    """Whether each row's action is one that it allowed."""
    if data.action_mask is None:
        return np.ones(len(data), bool)
    return data.action_mask[np.arange(len(data)), data.action_space.index(data.actions)]


def usable_mask(data: Transitions) -> Array | None:
    """The data's mask, in which a row that allows nothing allows the action that it took."""
    if (mask := data.action_mask) is not None and len(empty := np.flatnonzero(~mask.any(axis=1))):
        mask = mask.copy()
        mask[empty, data.action_space.index(data.actions[empty])] = True
    return mask


def state_masks(data: Transitions) -> StateMasks | None:
    """The map from a batch of states to their allowed actions, if the data is preprocessed and has masks."""
    return data._state_masks
