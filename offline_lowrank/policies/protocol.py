"""What every policy provides, and asking one for its actions."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.masks import MASK
from offline_lowrank.data.schema import Schema
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.spaces.protocol import Codec, Space

_PROBED_STEPS = 1000
_EVIDENCE = 10_000  # draws that all agree, after which a policy is taken for deterministic


class Policy(ABC):
    """From a batch of observations to a batch of actions."""

    observation_names: tuple[str, ...] | None = None
    has_memory = False

    @property
    def schema(self) -> Schema | None:
        """The columns of the table that it was learned from."""
        return None

    @abstractmethod
    def __call__(self, observations: Any) -> Array: ...

    def reset(self) -> None:  # noqa: B027  (most policies have nothing to forget)
        """Start new episodes. Until the next call, row i of each batch belongs to one episode."""

    def within(self, action_mask: Array | None) -> "Policy":
        """The policy for one batch, whose rows allow these actions. One that takes no mask stays as it is."""
        return self

    def probabilities(self, observations: Any) -> Array | None:
        """π(a|s) as (rows, actions), where actions are finite and it is known."""
        return None

    def log_densities(self, observations: Array, actions: Array) -> Array | None:
        """ln π(a|s) of continuous actions, where they have a density and it is known."""
        return None

    def predict(self, frame: Any, *, explore: float | None = None, seed: int | None = None) -> Any:
        """For each row of a DataFrame, the log's action columns in its labels, and the columns that explain them."""
        raise InputError("Only a policy that run learned from a table has predict. Call this one on its observations.")

    @property
    def members(self) -> Sequence["Policy"]:
        """The policies of which each episode follows one."""
        return [self]

    def adapted(self, data: Transitions) -> "Policy":
        """Ready for flat batches of this data. Raises `InputError` if it is for other spaces."""
        return self


class MaskedPolicy(Policy):
    """A policy that is told which actions are allowed. Its copy for one batch shares its memory."""

    _mask: Array | None = None

    def within(self, action_mask: Array | None) -> Policy:
        if action_mask is None:
            return self
        vars(masked := copy.copy(self))["_mask"] = action_mask  # it may be frozen
        return masked


class FunctionPolicy(MaskedPolicy):
    """Any callable, with whichever of a policy's methods it has. With a `space`, it gets raw batches for flat ones.

    It is given the allowed actions if it has a parameter named `action_mask`.
    """

    def __init__(self, function: Callable[[Any], Any], space: Space | None = None) -> None:
        self._function, self._space = function, space
        self.observation_names = getattr(function, "observation_names", None)
        with suppress(AttributeError, TypeError, ValueError):  # a `reset` that needs arguments is something else
            signature(function.reset).bind()  # type: ignore[attr-defined]
            self.has_memory = bool(getattr(function, "has_memory", True))

    def __call__(self, observations: Any) -> Array:
        batch = self._space.unflatten(observations) if self._space else observations
        return self._function(batch, **self._mask_for(self._function))

    def reset(self) -> None:
        if self.has_memory:
            self._call("reset")

    def probabilities(self, observations: Any) -> Array | None:
        method = getattr(self._function, "probabilities", None)
        return method(observations, **self._mask_for(method)) if method else None

    def log_densities(self, observations: Array, actions: Array) -> Array | None:
        return self._call("log_densities", observations, actions)

    def adapted(self, data: Transitions) -> Policy:
        return (
            self if hasattr(self._function, "probabilities") else FunctionPolicy(self._function, data.observation_space)
        )

    def _call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._function, method)(*arguments) if hasattr(self._function, method) else None

    def _mask_for(self, function: Callable[..., Any]) -> dict[str, Array]:
        with suppress(TypeError, ValueError):  # a built-in function may have no signature
            if self._mask is not None and MASK in signature(function).parameters:
                return {MASK: self._mask.copy()}
        return {}


@dataclass(frozen=True, eq=False)
class UniformPolicy(MaskedPolicy):
    space: Space
    codec: Codec
    rng: np.random.Generator

    def __call__(self, observations: Array) -> Array:
        if self._mask is not None:
            return self.space.at((self.rng.random(self._mask.shape) + self._mask).argmax(axis=1))
        return self.codec.uniform(len(observations), self.rng)

    def probabilities(self, observations: Array) -> Array | None:
        if self._mask is not None:
            return self._mask / self._mask.sum(axis=1, keepdims=True)
        return np.full((len(observations), count), 1 / count) if (count := self.space.count) else None


def uniform_policy(data: Transitions, rng: np.random.Generator) -> Policy:
    return UniformPolicy(data.action_space, data.action_space.codec(data.actions), rng)


def act(policy: Policy, observations: Array, action_space: Space) -> Array:
    """The policy's actions as a flat batch, checked against the space. It gets a copy, which it may change."""
    actions = action_space.flatten(policy(observations.copy()))
    if len(actions) != len(observations):
        raise InputError(f"it gave {len(actions)} actions for {len(observations)} observations")
    if not np.isfinite(actions).all():
        raise InputError("it gave a NaN or infinite action")
    return actions


def remembers(policy: Policy, observations: Array, action_space: Space, masks: Array | None = None) -> bool:
    """Whether it cannot be asked about observations out of their order. A `reset` alone does not show that.

    It is asked about each of these observations in turn, forwards and then backwards.
    """
    if not policy.has_memory or not isinstance(policy, FunctionPolicy):
        return policy.has_memory
    answers = []
    for order in (1, -1):
        policy.reset()
        rows = range(min(len(observations), _PROBED_STEPS))[::order]
        masked = (policy.within(None if masks is None else masks[[row]]) for row in rows)
        answers.append(
            [act(each, observations[[row]], action_space) for each, row in zip(masked, rows, strict=True)][::order]
        )
    policy.reset()
    return not np.array_equal(answers[0], answers[1])


def action_probabilities(policy: Policy, observations: Array, space: Space, draws: int) -> tuple[Array, bool]:
    """π(a|s) as (rows, actions), and whether it is exact. Where the policy does not know it, it is from its draws."""
    if (known := policy.probabilities(observations.copy())) is not None and known.shape[1] == space.count:
        return known, True
    counts, rows = np.zeros((len(observations), space.count)), np.arange(len(observations))
    for done in range(1, draws + 1):
        counts[rows, space.index(act(policy, observations, space))] += 1
        if done > 1 and done * len(rows) >= _EVIDENCE and (counts.max(axis=1) == done).all():
            return counts / done, True
    return counts / draws, bool((counts.max(axis=1) == draws).all())
