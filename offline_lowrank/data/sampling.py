"""Random batches, n-step returns and windows of logged rows, for a training loop."""

from numbers import Integral, Real
from typing import Any, NamedTuple, Protocol

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.checks.continuity import chained
from offline_lowrank.errors import InputError


class Rows(Protocol):
    """The columns of `Transitions` that are sampled."""

    observations: Array
    actions: Array
    rewards: Array
    next_observations: Array
    terminals: Array
    episode_ids: Array
    next_known: Array

    def __len__(self) -> int: ...


class Batch(NamedTuple):
    """NumPy arrays, or torch tensors. A backup is `rewards + discounts * value(next_observations)`."""

    observations: Any
    actions: Any
    rewards: Any  # Σ γᵗ rₜ over the k steps that a row spans
    next_observations: Any  # after those steps
    next_actions: Any  # the last action again, where the next is not known
    next_action_known: Any
    terminals: Any
    discounts: Any  # γᵏ, or 0 after a terminal
    rows: Any


class Sampler:
    """Draws uniformly, with replacement, from the rows that terminate or whose successor is known.

    Nothing that it gives crosses an episode's end or a gap, where the next row does not start from a row's successor.
    """

    _data: Rows
    _rng: np.random.Generator
    _gamma: float
    _device: Any
    _followed: Array  # whether the next row starts from a row's successor, in the same episode
    _spans: Array  # how many usable rows follow on from each other, from each row on

    def __init__(self, data: Rows, seed: int = 0, gamma: float = 0.99, device: Any = None) -> None:
        if not (isinstance(gamma, Real) and 0 <= gamma <= 1):
            raise InputError(f"gamma must be a number from 0 to 1, not {gamma!r}.")
        self._data, self._rng, self._gamma, self._device = data, np.random.default_rng(seed), float(gamma), device
        usable, rows = data.next_known | data.terminals, np.arange(len(data))
        self._followed = data.next_known & chained(data.next_observations, data.observations)
        self._followed[:-1] &= np.diff(data.episode_ids) == 0
        lasts = np.where(self._followed & np.roll(usable, -1), len(data), rows)
        self._spans = (np.minimum.accumulate(lasts[::-1])[::-1] - rows + 1) * usable
        self._starts: dict[int, Array] = {}

    def batch(self, size: int = 256, n_steps: int = 1) -> Batch:
        """A random batch. Each row spans `n_steps` steps, or as many as are left before an episode's end or a gap."""
        rows = self._draw(size, 1)
        if _counted("n_steps", n_steps) == 1:
            return self._gathered(rows, rows, self._data.rewards[rows], 1)
        steps = np.minimum(self._spans[rows], min(n_steps, len(self._data)))
        ahead = np.arange(steps.max())
        paid = self._data.rewards[(rows[:, None] + ahead) % len(self._data)] * (ahead < steps[:, None])
        return self._gathered(rows, rows + steps - 1, paid @ self._gamma**ahead, steps)

    def windows(self, size: int, length: int) -> Batch:
        """Runs of `length` consecutive steps. Every field starts with the dimensions (size, length)."""
        rows = self._draw(size, _counted("length", length))[:, None] + np.arange(length)
        return self._gathered(rows, rows, self._data.rewards[rows], 1)

    def _draw(self, size: int, length: int) -> Array:
        if length not in self._starts:
            self._starts[length] = np.flatnonzero(self._spans >= length)
        if not len(starts := self._starts[length]):
            raise InputError(f"The longest run of steps with known successors has {self._spans.max()}, not {length}.")
        return starts[self._rng.integers(len(starts), size=_counted("size", size))]

    def _gathered(self, firsts: Array, lasts: Array, rewards: Array, steps: Array | int) -> Batch:
        data, followed, terminals = self._data, self._followed[lasts], self._data.terminals[lasts]
        batch = Batch(
            _taken(data.observations, firsts),
            _taken(data.actions, firsts),
            rewards.astype(np.float32),
            _taken(data.next_observations, lasts),
            _taken(data.actions, lasts + followed),
            followed,
            terminals,
            (self._gamma**steps * ~terminals).astype(np.float32),
            firsts,
        )
        if self._device is None:
            return batch
        import torch

        return Batch(*(torch.from_numpy(part).to(self._device) for part in batch))


def _taken(column: Array, rows: Array) -> Array:
    """These rows of a column. `take` is faster, but would first copy a whole column that is not contiguous."""
    return column.take(rows, axis=0) if column.flags.c_contiguous else column[rows]


def _counted(name: str, value: int) -> int:
    if not (isinstance(value, Integral) and value > 0):
        raise InputError(f"{name} must be a whole number above 0, not {value!r}.")
    return value
