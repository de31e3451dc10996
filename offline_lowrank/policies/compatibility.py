"""Checking that a policy or a second dataset is for the same spaces as the data."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from offline_lowrank.data.allowed_actions import usable_mask
from offline_lowrank.data.conforming import check_column_order, conform
from offline_lowrank.data.schema import Schema
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.policies.callables import as_policy
from offline_lowrank.policies.on_frames import by_names, under_schema
from offline_lowrank.policies.protocol import Policy, act


def fitted_to(data: Transitions, name: str, given: Callable[[Any], Any]) -> Policy:
    """The policy, ready for flat batches of the data."""
    with _blaming(name, data):
        policy = as_policy(given)
        if _coded_differently(policy.schema, data.origin.schema):
            policy = by_names(policy, data)
        check_column_order(policy.observation_names, data.observation_names, "observation")
        policy = policy.adapted(data)
        policy.reset()
        act(policy.within(usable_mask(data[:2])), data.observations[:2], data.action_space)
    return policy


def logs_fitted_to(data: Transitions, name: str, logs: Transitions) -> Transitions:
    with _blaming(name, data):
        if _coded_differently(logs.origin.schema, data.origin.schema):
            return under_schema(logs, data)
        check_column_order(logs.observation_names, data.observation_names, "observation")
        check_column_order(logs.action_names, data.action_names, "action")
        return conform(logs, data.observation_space, data.action_space)


def _coded_differently(theirs: Schema | None, ours: Schema | None) -> bool:
    """Whether the same numbers would stand for other labels."""
    if theirs is None or ours is None or not (theirs.recodes or ours.recodes):
        return False
    return (theirs.features, theirs.actions) != (ours.features, ours.actions)


@contextmanager
def _blaming(name: str, data: Transitions) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a user's policy may raise anything
        raise InputError(
            f"The policy {name} does not fit the data, whose observations are {data.observation_space} "
            f"and actions {data.action_space}: {' '.join(str(error).split()).rstrip('.')}."
        ) from error
