"""What every planner provides."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.context import Context
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.protocol import Model
from offline_lowrank.planning.penalty import Penalty
from offline_lowrank.policies.learned import LearnedPolicy

_RIDGE = 1e-6  # of the mean eigenvalue

Planned = TypeVar("Planned", bound=Model)


class Candidate(NamedTuple):
    """A policy that the learner weighed. Its `gain` in return is over the first candidate, and is estimated."""

    name: str
    policy: LearnedPolicy
    planned: bool  # trained in the model
    gain: float
    lower_bound: float


class Planner(ABC, Generic[Planned]):
    """Step 4 of REP-LCB, for one kind of dynamics. As a frozen dataclass, its fields are its settings."""

    name: str

    exact: ClassVar[bool] = False
    """Whether it finds the best policy in the model, and so quickly that it can be run many times."""

    def default_ridge(self, moment: Array) -> float:
        """λ, for the data's Σ φ̂φ̂ᵀ."""
        return _RIDGE * float(np.trace(moment)) / len(moment)

    @abstractmethod
    def calibrated(self, model: Planned, penalty: Penalty, moment: Array, data: Transitions, gamma: float) -> Penalty:
        """The penalty with the α that `auto` stands for."""

    def candidates(
        self, model: Planned, penalty: Penalty, data: Transitions, gamma: float, context: Context
    ) -> list[Candidate]:
        """Policies from timid to bold, to choose among. There are none where `plan` already maximises a lower bound."""
        return []

    def summary(self, model: Planned) -> dict[str, Any] | None:
        """What a result says of how `plan` makes its policy."""
        return None

    @abstractmethod
    def plan(
        self, model: Planned, penalty: Penalty, data: Transitions, gamma: float, context: Context
    ) -> LearnedPolicy:
        """The best policy that it finds in the model under r̂ − b̂, or under r̂ + b̂ if the penalty is a bonus."""
