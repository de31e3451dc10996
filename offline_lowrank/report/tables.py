"""A table as text, the same in every format."""

from collections.abc import Sequence
from typing import NamedTuple

from offline_lowrank.report.formatting import number


class Text(NamedTuple):
    """A table's cell: what it says, a second line, the number that it sorts by, and what it `names` for the filter."""

    main: str
    detail: str = ""
    value: float | None = None
    style: str = ""
    names: str = ""


class Table(NamedTuple):
    """A table in any format. Columns with values can be sorted.

    The headings end with the names of `algorithms` algorithms, and then with those of `further` other columns.
    """

    key: str
    title: str
    caption: str
    headings: list[str]
    rows: list[list[Text]]
    algorithms: int = 0
    further: int = 0


def figure_cell(value: float | None, interval: Sequence[float] | None = None) -> Text:
    return Text(number(value), " to ".join(map(number, interval or ())), value)


def details(*lines: str) -> str:
    return "; ".join(filter(None, lines))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
