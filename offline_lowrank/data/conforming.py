"""Checking that a dataset has the spaces and the columns of an environment, a policy or another dataset."""

import copy
from collections.abc import Sequence

from offline_lowrank.data.schema import one_column_each
from offline_lowrank.data.transitions import Transitions, with_spaces
from offline_lowrank.errors import InputError
from offline_lowrank.spaces.protocol import Space


def conform(data: Transitions, observation_space: Space, action_space: Space) -> Transitions:
    """The data under these spaces, unless it declares its own. Raises if its rows cannot be of these spaces."""
    if data.action_space.has_parts and not data.spaces_declared:  # a table's columns, whose levels were inferred
        data = copy.copy(data)
        data.actions = one_column_each(data.actions, data.action_space)
        data.action_names = tuple(data.origin.schema.roles["action"]) if data.origin.schema else None
        if action_space.has_parts:
            data.actions, data.action_names = action_space.flatten(data.actions), None
    pairs = {"observations": (data.observation_space, observation_space), "actions": (data.action_space, action_space)}
    for name, (own, wanted) in pairs.items():
        # The text gives a space's whole layout, and leaves out its bounds.
        fits = str(own) == str(wanted) if data.spaces_declared else getattr(data, name)[0].size == wanted.columns
        if not fits:
            raise InputError(f"{name} should be {wanted}, but the logged ones are {own}.")
    return data if data.spaces_declared else with_spaces(data, observation_space, action_space)


def check_column_order(theirs: Sequence[str] | None, ours: Sequence[str] | None, role: str) -> None:
    """Raise if a policy or a second dataset has the data's columns for this role, but in another order."""
    if theirs and ours and sorted(theirs) == sorted(ours) and tuple(theirs) != tuple(ours):
        raise InputError(f"its {role} columns are in another order. Give --column {role}={','.join(theirs)}.")
