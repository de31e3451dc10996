"""What the public functions return: a result's typed fields, with the means to show and save them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from pydantic import PrivateAttr

from offline_lowrank.api.argument_types import Location
from offline_lowrank.api.outputs import write_result
from offline_lowrank.api.representation import Representation
from offline_lowrank.context import Loss, Snapshot
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.data.writers import file_bytes
from offline_lowrank.errors import InputError
from offline_lowrank.json_files import json_bytes
from offline_lowrank.policies import store
from offline_lowrank.policies.learned import LearnedPolicy, Mixture
from offline_lowrank.policies.protocol import Policy
from offline_lowrank.report import card
from offline_lowrank.report.words import headline
from offline_lowrank.results import kinds

if TYPE_CHECKING:
    import pandas as pd


class Report(kinds.Header):
    """A command's findings. It has a typed attribute for each field of `result.json`."""

    _summary: dict[str, Any] | None = PrivateAttr(None)
    __eq__, __hash__ = object.__eq__, object.__hash__  # a policy cannot be compared

    @classmethod
    def of(cls, fields: kinds.Header, **attached: object) -> Self:
        """The report with these fields. What is `attached` is no part of `result.json`."""
        report = cls(**dict(fields))
        for name, value in attached.items():
            setattr(report, f"_{name}", value)
        return report

    @property
    def summary(self) -> dict[str, Any]:
        """What `result.json` holds."""
        if self._summary is None:
            self._summary = self.to_json()
        return self._summary

    def frame(self) -> "pd.DataFrame":
        """The report's main table."""
        from offline_lowrank.report.frames import frame  # pandas is slow to import

        return frame(cast(kinds.Reported, self))

    def save(self, folder: Location) -> None:
        """Write `report.html`, `result.json` and any policy. If interrupted, earlier ones stay as they were.

        Raises `InputError` rather than replace a file that this package did not write, or another command's result.
        """
        write_result(Path(folder).expanduser(), self.kind, self._files())

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {headline(cast(kinds.Reported, self))}>"

    __str__ = __repr__

    def _files(self) -> dict[str, bytes]:
        from offline_lowrank.report.html import render  # and so is matplotlib

        return {"report.html": render(cast(kinds.Reported, self)).encode(), "result.json": json_bytes(self.to_json())}


class Result(Report):
    """A report with the policy that was learned."""

    _policy: Policy = PrivateAttr()
    _losses: Sequence[Loss] = PrivateAttr(())
    _snapshots: list[Snapshot] | Callable[[], list[Snapshot]] = PrivateAttr(default_factory=list)
    _representation: Representation | Callable[[], Representation] | None = PrivateAttr(None)

    @property
    def policy(self) -> Policy:
        """A callable from a batch of observations to a batch of actions."""
        return self._policy

    @property
    def losses(self) -> Sequence[Loss]:
        """The numbers that the learner reported as it trained, each with its `step` and `seconds`."""
        return self._losses

    @property
    def snapshots(self) -> list[Snapshot]:
        """The policies that the learner reported, each with its `step` and `seconds`."""
        if callable(self._snapshots):
            self._snapshots = self._snapshots()
        return self._snapshots

    @property
    def representation(self) -> Representation:
        """The representation that the run fitted."""
        if self._representation is None:
            raise InputError("Only the result of run has a representation. Call represent on the data.")
        if callable(self._representation):
            self._representation = self._representation()
        return self._representation

    def save(self, folder: Location) -> None:
        """Write the report and the policy. The policy from a user's own learner is theirs to save."""
        earlier = Path(folder, store.MANIFEST).expanduser()
        if not isinstance(self.policy, LearnedPolicy) and earlier.exists():
            raise InputError(f"This policy cannot be saved, and {earlier} would pass for it. Choose another folder.")
        super().save(folder)

    def _files(self) -> dict[str, bytes]:
        ours = store.policy_files(self.policy) if isinstance(self.policy, LearnedPolicy) else {}
        return ours | super()._files()


class RunResult(kinds.RunFields, Result):
    """What `run` gives."""

    _rules: LearnedPolicy | None = PrivateAttr(None)

    @property
    def rules(self) -> Policy | None:
        """For a run on a table, the readable rules as a policy of their own. They are saved in the folder `rules`."""
        return self._rules

    def _files(self) -> dict[str, bytes]:
        rules = store.policy_files(self._rules) if self._rules else {}
        return {f"rules/{name}": content for name, content in rules.items()} | super()._files()


class CoverageReport(kinds.CoverageFields, Report):
    """What `coverage` gives."""


class EvaluationReport(kinds.EvaluationFields, Report):
    """What `evaluate` gives."""


class MatrixReport(kinds.MatrixFields, Report):
    """What `matrix` gives."""


class CardReport(kinds.CardFields, Report):
    """What `card` gives. Its `frame()` is what `card.csv` holds."""

    def _files(self) -> dict[str, bytes]:
        return card.files(self) | super()._files()


class Exploration(kinds.ExplorationFields, Result):
    """What `explore` gives. Its `policy` is the last round's."""

    _mixture: Mixture = PrivateAttr()
    _data: Transitions = PrivateAttr()

    @property
    def mixture(self) -> Mixture:
        """The policy that picks one round's at random for each episode."""
        return self._mixture

    @property
    def data(self) -> Transitions:
        """Every episode that was collected."""
        return self._data

    def _files(self) -> dict[str, bytes]:
        mixture = {f"mixture/{name}": content for name, content in store.policy_files(self.mixture).items()}
        return mixture | {"data.hdf5": file_bytes(self.data, "d4rl")} | super()._files()


Saved = TypeVar("Saved", bound=Report)


def saved(report: Saved, out: Location | None) -> Saved:
    if out is not None:
        report.save(out)
    return report
