"""What every learner is given, and what it gives back."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from offline_lowrank.context import Context
from offline_lowrank.data.limits import check_network_inputs
from offline_lowrank.data.transitions import Transitions, with_rewards
from offline_lowrank.models.protocol import ModelFamily
from offline_lowrank.models.representation import Representation
from offline_lowrank.planning.penalty import Penalty
from offline_lowrank.planning.protocol import Candidate
from offline_lowrank.policies.protocol import Policy


@dataclass(frozen=True, kw_only=True)
class Config(Context):
    """The options of a fit. A `model` of None is chosen on held-out episodes. `cache` keeps fitted representations.

    A learner that `takes_seconds` trains for `seconds` on the clock, if given, in place of its number of steps.
    A `budget` caps an episode's mean cost, and the search for it sets the `price` that a fit pays for a unit of cost.
    """

    learner: "Learner"
    model: ModelFamily | None = None
    alpha: float | Literal["auto", "theory"] = "auto"
    penalty: str = "both"
    history: int | Literal["auto"] = "auto"
    cache: Path | None = None
    seconds: float | None = None
    budget: float | None = None
    price: float = 0.0

    @property
    def model_name(self) -> str:
        return self.model.name if self.model else "auto"

    def priced(self, data: Transitions) -> Transitions:
        """The data as the learner is to see it."""
        return (
            with_rewards(data, data.rewards - self.price * data.costs)
            if self.price and data.costs is not None
            else data
        )

    def fields(self) -> dict[str, Any]:
        """The options, as a result records them under `config`."""
        plain = {name: getattr(self, name) for name in ("alpha", "penalty", "history", "effort", "seed", "device")}
        changed = {"settings": json.loads(json.dumps(self.settings.changes))} if self.settings.changes else {}
        plain |= {"seconds": self.seconds} if self.seconds and self.learner.takes_seconds else {}
        plain |= {} if self.budget is None else {"budget": self.budget}
        return {"algorithm": self.learner.name, "model": self.model_name} | plain | changed | self.learner.fields()


@dataclass(frozen=True, eq=False)
class Fit:
    """A learner that fits a representation gives that too, and coverage is then measured in it."""

    policy: Policy
    representation: Representation | None = None
    penalty: Penalty | None = None
    plan: dict[str, Any] | None = None  # for the result
    candidates: Sequence[Candidate] = ()
    chosen: int = 0  # of the candidates


class Learner(ABC):
    """A way to learn a policy from data, with no environment. As a frozen dataclass, its fields are its settings."""

    name: str

    takes_states: ClassVar[bool] = True
    """Whether it is given the preprocessed data, and gives a `LearnedPolicy` for that."""

    @property
    def takes_seconds(self) -> bool:
        """Whether it keeps to a time limit."""
        return False

    def check(self, data: Transitions, config: Config) -> None:
        """Raise `InputError` unless it can be fitted to the data."""
        check_network_inputs(data.observation_space)

    def for_data(self, data: Transitions, config: Config) -> "Learner":
        """The learner for this preprocessed data. It is settled once, and then also makes every refit."""
        return self

    def is_quick(self, data: Transitions, config: Config) -> bool:
        """Whether it trains no network on this data, and so can be fitted many times."""
        return False

    @abstractmethod
    def fit(self, data: Transitions, gamma: float, config: Config) -> Fit: ...

    def fields(self) -> dict[str, Any]:
        """The learner's own entries for a result's `config`."""
        return {}
