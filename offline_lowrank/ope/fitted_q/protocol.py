"""What a least-squares fit of a policy's Q provides, over a table or over features."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.ope.paired import Paired


class Solution(NamedTuple):
    """`weights`: how many discounted steps of an episode of the policy each logged row stands for.

    `errors`: each row's first-order part in the value's error, which is how the value moves with that row's weight.
    """

    value: Paired
    weights: Array
    errors: Array


class Backups(ABC):
    """Q at each of `steps` steps is fitted to r + γ V(s′), from the last step back."""

    @abstractmethod
    def solve(self, gamma: float, steps: int) -> Solution: ...

    @abstractmethod
    def action_values(self, data: Transitions, rows: Array, actions: Array, gamma: float, steps: int) -> Array:
        """Q of these actions at the rows of any data, each at its own step."""
