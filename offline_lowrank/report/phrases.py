"""The parts of a result as a few words each, for sentences and the cells of tables."""

from collections.abc import Iterable, Sequence

from offline_lowrank.data.schema import Label
from offline_lowrank.report.formatting import number
from offline_lowrank.results.coverage import Verdict
from offline_lowrank.results.record import Record
from offline_lowrank.results.tables import Condition
from offline_lowrank.results.values import Returns
from offline_lowrank.unknown import Unknown


def interval(record: Record, name: str) -> str:
    """The interval of a record's field. It is empty where there is none, or the value is exact."""
    ends = getattr(record, f"{name}_interval")
    source = getattr(record, f"{name.removeprefix('discounted_')}_source", getattr(record, "value_source", None))
    exact = source == "exact" and name != "condition_number"
    return f"{number(ends[0])} to {number(ends[1])}" if ends and not exact else ""


def with_interval(record: Record, name: str) -> str:
    return number(getattr(record, name)) + (f" ({ends})" if (ends := interval(record, name)) else "")


def success_rate(row: Returns) -> str:
    """The success rate as a percentage, with its interval. It is empty where there is none."""
    rate, ends = row.success_rate, row.success_rate_interval
    if rate is None or isinstance(rate, Unknown):
        return ""
    return f"{number(100 * rate)}%" + (f" ({number(100 * ends[0])}% to {number(100 * ends[1])}%)" if ends else "")


def ratio(value: float | Unknown | None) -> str:
    """A condition number, or a multiple of one, which is missing only where it is infinite."""
    return "∞" if value is None or isinstance(value, Unknown) else number(value)


def covered(row: Verdict) -> str:
    return "unknown" if isinstance(row.covered, Unknown) else "yes" if row.covered else "no"


def listed(names: Iterable[str]) -> str:
    *others, last = (f"“{name}”" for name in names)
    return f"{', '.join(others)} and {last}" if others else last


def label(level: Label) -> str:
    return "missing" if level is None else str(level)


def where(conditions: Sequence[Condition]) -> str:
    """A group of a table's rows, as in "usage is heavy, and age is over 60"."""
    return ", and ".join(_condition(condition, "is", "is ") for condition in conditions) or "all rows"


def briefly(conditions: Sequence[Condition]) -> str:
    """The same, as in "usage = heavy and age over 60"."""
    return " and ".join(_condition(condition, "=", "") for condition in conditions) or "all rows"


def _condition(condition: Condition, equals: str, lies: str) -> str:
    for levels, verb in ((condition.among, equals), (condition.not_among, "is not")):
        if levels is not None:
            return f"{condition.column} {verb} {' or '.join(map(label, levels))}"
    bounds = (("over", condition.above), ("up to", condition.up_to))
    ends = ", ".join(f"{word} {end:,.7g}" for word, end in bounds if end is not None)
    return f"{condition.column} {lies}{ends}" + " (or missing)" * bool(condition.or_missing)
