"""Asking a policy about the models' states, where those are not the observations that it takes."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from offline_lowrank.algorithms.preprocessing import Preprocessed
from offline_lowrank.arrays import Array, standardisation
from offline_lowrank.data.allowed_actions import state_masks, usable_mask
from offline_lowrank.data.checks.continuity import chained
from offline_lowrank.policies.preprocessed import PreprocessedPolicy
from offline_lowrank.policies.preprocessing import Preprocessor
from offline_lowrank.policies.protocol import FunctionPolicy, Policy, act, remembers

_NEARNESS = 2.0  # a logged state may be three times as far as the nearest, which makes the search quick


class OnStates:
    """Adapts policies to the models' states. Under an encoder, a state stands for a nearby logged observation."""

    def __init__(self, preprocessed: Preprocessed) -> None:
        self._steps, self._logged, self._data = preprocessed.preprocessor, preprocessed.logged, preprocessed.data

    def __call__(self, policy: Policy) -> Policy:
        """The policy as one from states to the models' actions."""
        steps = self._steps
        if isinstance(policy, PreprocessedPolicy) and self._holds_states_of(own := policy.preprocessor):
            if own.history == steps.history:
                return _Masked(policy, self.masks) if policy.takes_mask else policy.inner
            columns, space = steps.stack.shorter_columns(own.history), own.state_space
            return FunctionPolicy(
                lambda states: policy.choices(space.from_vectors(states[:, columns]), self.masks(states))
            )
        if not steps.changes_anything and steps.mask_code is None:
            return policy
        observations, masks = self._logged.observations, usable_mask(self._logged)
        return _Translated(policy, self, remembers(policy, observations, steps.action_space, masks))

    def masks(self, states: Array) -> Array | None:
        """The allowed actions, if the data says which they are."""
        return masks(states) if (masks := state_masks(self._data)) else None

    def observations(self, states: Array) -> Array:
        steps, logged = self._steps, self._logged
        newest = steps.newest(states)
        if not steps.embedding:
            return newest
        tree, gain, last = self._index
        rows = tree.query(newest * gain, eps=_NEARNESS)[1]
        observations, final = logged.observations[rows.clip(max=len(logged) - 1)], rows >= len(logged)
        observations[final] = logged.next_observations[last[rows[final] - len(logged)]]
        return observations

    def choices(self, policy: Policy, states: Array) -> Array:
        return self._steps.choices(
            act(policy.within(self.masks(states)), self.observations(states), self._steps.action_space)
        )

    def _holds_states_of(self, own: Preprocessor) -> bool:
        steps = self._steps
        alike = own.embedding is steps.embedding and str(own.observation_space) == str(steps.observation_space)
        alike &= np.array_equal(own.tensors().get("mask_code", ()), steps.tensors().get("mask_code", ()))
        return alike and own.history <= steps.history and str(own.choice_space) == str(steps.choice_space)

    @cached_property
    def _index(self) -> tuple[Any, Array, Array]:
        """Over every row's observation, and then the successors that are no row's."""
        now, following = map(self._steps.newest, (self._data.observations, self._data.next_observations))
        last, gain = np.flatnonzero(~chained(following, now)), standardisation(now)[1]
        return KDTree(np.concatenate([now, following[last]]) * gain), gain, last


class _Masked(Policy):
    def __init__(self, policy: PreprocessedPolicy, masks: Callable[[Array], Array | None]) -> None:
        self._policy, self._masks = policy, masks

    def __call__(self, states: Array) -> Array:
        return self._policy.choices(states, self._masks(states))

    def probabilities(self, states: Array) -> Array:
        return self._policy.action_space.vectors(self(states)).astype(float)


class _Translated(Policy):
    def __init__(self, policy: Policy, on_states: OnStates, has_memory: bool) -> None:
        self._policy, self._on_states, self.has_memory = policy, on_states, has_memory

    def __call__(self, states: Array) -> Array:
        return self._on_states.choices(self._policy, states)

    def reset(self) -> None:
        self._policy.reset()

    def probabilities(self, states: Array) -> Array | None:
        return self._policy.within(self._on_states.masks(states)).probabilities(self._on_states.observations(states))

    def log_densities(self, states: Array, actions: Array) -> Array | None:
        return self._policy.log_densities(self._on_states.observations(states), actions)
