"""A few values so far beyond all the others that they would decide every mean and every scale.

The log cannot say whether such a value is a mistake, a code for "missing" or a true jackpot, so a fit is refused.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.checks.findings import Finding, at_rows
from offline_lowrank.data.transitions import Transitions, column_names
from offline_lowrank.errors import InputError

_LEAST_ROWS = 20
_FEW_ROWS, _MOST_SHARE = 5, 0.05
_ROUNDING = 1e-6  # a smaller value is taken for a zero
_SAMPLE_ROWS = 10_000

# The ratio at which a value is an outlier depends on how readily a true value could lie that far out.
_FEW_REWARDS = 20.0
_RARE_REWARDS = 500.0  # more rows than a few, or any beside one fixed reward for each step
_PAYOFFS = 1e5  # what a task pays on ending
_COLUMNS = 1e3


@dataclass(frozen=True)
class OutlierSettings:
    """The limit on outliers: values up to `ratio` times the size of all the others are taken as true."""

    name = "outliers"
    ratio: float = _FEW_REWARDS


@dataclass(frozen=True, eq=False)
class Outliers:
    """The `rows` of a column that are at least `ratio` times the size of every other row."""

    column: str
    rows: Array
    largest: float
    ratio: float

    def finding(self) -> Finding:
        message = (
            f"{self.column} reaches {self.largest:g} at {{rows}}, at least {self.ratio:.3g} times any other value."
        )
        setting = f'{{"outliers": {{"ratio": 1e{int(np.log10(self.ratio)) + 1}}}}}'
        remedy = f"Correct or remove what is wrong there. If it is true, give --settings '{setting}'."
        return at_rows("outliers", self.rows, message, remedy)


def check_outliers(data: Transitions, settings: OutlierSettings) -> None:
    for found in outliers(data):
        if found.ratio > settings.ratio:
            finding = found.finding()
            raise InputError(f"{finding.message} That would decide the whole fit. {finding.remedy}")


def outliers(data: Transitions) -> Iterator[Outliers]:
    """The outliers of the rewards, and of each column of real observations and actions."""
    if len(data) < _LEAST_ROWS:
        return
    for found in _beyond_gaps("The reward", data.rewards, _FEW_REWARDS):
        endings = data.terminals[found.rows].all() and len(found.rows) > data.terminals.sum() / 2
        if endings or np.ptp(np.delete(data.rewards, found.rows)) == 0:
            least = _PAYOFFS if endings else _RARE_REWARDS
        else:
            least = _FEW_REWARDS if len(found.rows) <= _FEW_ROWS else _RARE_REWARDS
        if found.ratio > least:
            yield found
    observed = list(_in_columns(data, "observation", data.observations))
    yield from observed or _in_columns(data, "observation", data.next_observations)
    yield from _in_columns(data, "action", data.actions)


def _in_columns(data: Transitions, role: str, values: Array) -> Iterator[Outliers]:
    if values.dtype.kind != "f" or values.ndim != 2:
        return
    # Only a column whose largest value is far beyond most of a sample needs sorting.
    sample = np.abs(values[:: 1 + len(values) // _SAMPLE_ROWS])
    far_below = np.maximum(values.max(axis=0), -values.min(axis=0)) / _COLUMNS
    mostly_small = (sample < far_below).sum(axis=0) > int((1 - 2 * _MOST_SHARE) * (len(sample) - 1))
    for column in np.flatnonzero(mostly_small & (far_below > _ROUNDING)):
        yield from _beyond_gaps(f"The column {column_names(data, role)[column]}", values[:, column], _COLUMNS)


def _beyond_gaps(column: str, values: Array, ratio: float) -> Iterator[Outliers]:
    """Each set of largest values that lies over `ratio` times beyond the rest, and has most of the sum of squares.

    A heavy tail has no such gap. Nor has a sparse column, whose other values are zeros.
    """
    sizes = np.abs(values).astype(float)
    most = max(min(_FEW_ROWS, len(sizes) // 10), int(_MOST_SHARE * len(sizes)))
    top = -np.sort(np.partition(-sizes, most)[: most + 1])
    dominant = np.cumsum(top[:-1] ** 2) > np.square(sizes).sum() / 2
    for last in np.flatnonzero((top[:-1] > ratio * top[1:]) & (top[1:] > _ROUNDING) & dominant)[::-1]:
        largest = float(values[sizes.argmax()])
        yield Outliers(column, np.flatnonzero(sizes >= top[last]), largest, float(top[last] / top[last + 1]))
