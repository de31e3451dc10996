"""Which episodes succeed, in an environment whose steps report success in their `info`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.statistics import share_interval

_AT_ANY_STEP = "success"  # the key of Meta-World, Adroit, the mazes and OGBench
_AT_THE_END = "is_success"  # that of Fetch and the Shadow hand
_HELD_STEPS = {"AdroitHandPen": 20, "AdroitHand": 25}  # as DAPG's `evaluate_success` has it (Rajeswaran et al. 2018)


@dataclass(frozen=True)
class Successes:
    """`count` of `episodes` met the `criterion`, which is a sentence."""

    count: int
    episodes: int
    criterion: str

    @property
    def rate(self) -> float:
        return self.count / self.episodes

    def interval(self) -> tuple[float, float]:
        return share_interval(self.count, self.episodes)


class SuccessTally:
    """What the steps of some numbered episodes have reported so far."""

    def __init__(self, env_id: str, episodes: int) -> None:
        self._held = next((steps for name, steps in _HELD_STEPS.items() if re.search(rf"\b{name}", env_id)), 0)
        self._steps, self._latest = np.zeros(episodes, int), np.zeros(episodes, bool)
        self._keys: set[str] = set()

    def add(self, numbers: Array, infos: Sequence[Mapping[str, Any]]) -> None:
        """Record one further step of each of these episodes."""
        for number, info in zip(numbers, infos, strict=True):
            flags = {key: bool(info[key]) for key in (_AT_ANY_STEP, _AT_THE_END) if _is_flag(info.get(key))}
            self._keys.update(flags)
            self._steps[number] += flags.get(_AT_ANY_STEP, False)
            self._latest[number] = flags.get(_AT_THE_END, False)

    def successes(self) -> Successes | None:
        """The count of successful episodes, or None where no step reported success or failure."""
        if _AT_THE_END in self._keys:
            succeeded, when = self._latest, "at its last step"
        elif _AT_ANY_STEP in self._keys:
            succeeded = self._steps > self._held
            when = f"at more than {self._held} of its steps" if self._held else "at any of its steps"
        else:
            return None
        criterion = f"An episode succeeds if the environment reports success {when}."
        return Successes(int(succeeded.sum()), len(succeeded), criterion)


def _is_flag(value: Any) -> bool:
    """Whether it is true or false, or 1 or 0. Another number, such as a share of the task, says neither."""
    return isinstance(value, Real | np.bool_) and value in (0, 1)
