"""Choosing among policies by their estimates, and judging estimates against the truth."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from offline_lowrank.arrays import Array

_ROUNDING = 1e-3  # of a value: rollouts stop where this little of the discount is left


class _Contender(NamedTuple):
    name: str
    value: Any
    interval: Any


def recommendation(rows: Sequence[Mapping[str, Any]], estimator: str, logging: Mapping[str, Any]) -> dict[str, Any]:
    """The covered policy whose interval lies above every other covered one's and the `logging` policy's, if any.

    Where the logging policy's lies above the others, nothing is recommended and it is the only contender.
    """
    covered = [
        _Contender(row["name"], row["estimates"][estimator], row["estimates"][f"{estimator}_interval"])
        for row in rows
        if row["covered"] and row["estimates"][estimator] is not None
    ]
    own = _Contender(logging["name"], logging["discounted_return"], logging["discounted_return_interval"])
    if not covered:
        unknown = next((row["covered_reason"] for row in rows if row["covered"] is None), None)
        why = "It covers none of these policies, so every estimate is an extrapolation."
        return _undecided(f"None of these policies is known to be covered. {unknown}" if unknown else why, [own])
    if own.value is None:
        why = f"Nothing can be shown to beat the logging policy. {logging['discounted_return_reason']}"
        return _undecided(why, [*covered, own])
    best, *others = ranked = sorted([own, *covered], key=lambda contender: -contender.value)
    if any(contender.interval is None for contender in ranked):
        reasons = (row["estimates"].get(f"{estimator}_interval_reason") for row in rows if row["covered"])
        why = next(filter(None, reasons), "It has too few episodes for the estimates to have intervals.")
        return _undecided(why, ranked)
    if close := [other for other in others if other.interval[1] >= best.interval[0] - _ROUNDING * abs(best.value)]:
        return _undecided("The intervals of the best policies overlap.", [best, *close])
    if best is own:
        why = "The logging policy's interval lies above those of all the covered policies."
    else:
        why = "Its interval lies above those of the logging policy and of every other covered policy."
    if any(not row["covered"] and (row["estimates"][estimator] or best.value) > best.value for row in rows):
        why += " A policy that is not known to be covered has a higher estimate, which the data cannot back."
    return _fields(None if best is own else best.name, why, [best], keep=best is own)


def choice(rows: Sequence[Mapping[str, Any]], estimator: str) -> dict[str, Any]:
    """A result's fields for the policy to take if one must be, whether or not the data can decide."""
    estimates = {
        row["name"]: (row["estimates"][estimator], row["estimates"][f"{estimator}_interval"])
        for row in rows
        if row["estimates"][estimator] is not None
    }
    if (name := picked(estimates)) is None:
        why = "No policy has an estimate."
    elif estimates[name][1] is None:
        why = "It has the highest estimate, but no estimate has an interval, so this is a guess."
    else:
        why = "It has the highest estimate" + (
            "." if all(ends for _, ends in estimates.values()) else " of those that have an interval."
        )
    return {"picked": name, "picked_reason": why}


def picked(estimates: Mapping[str, tuple[float, Sequence[float] | None]]) -> str | None:
    """The best guess among policies, each with its estimate and any interval.

    An estimate that cannot be bounded may be anything, so it is picked only if none can.
    """
    bounded = [name for name, (_, ends) in estimates.items() if ends]
    return max(bounded or estimates, key=lambda name: estimates[name][0], default=None)


def _undecided(why: str, contenders: Sequence[_Contender]) -> dict[str, Any]:
    return _fields(None, f"The data cannot decide. {why}", contenders, keep=False)


def _fields(name: str | None, why: str, contenders: Sequence[_Contender], keep: bool) -> dict[str, Any]:
    names = [contender.name for contender in contenders]
    return {"recommended": name, "recommended_reason": why, "contenders": names, "keep_logging_policy": keep}


def rank_correlation(first: Array, second: Array) -> float | None:
    """Spearman's, with ties at their mean rank. None where either is constant."""
    ranks = [
        (values[:, None] > values).sum(axis=1) + (values[:, None] == values).sum(axis=1) / 2
        for values in (first, second)
    ]
    return float(np.corrcoef(ranks)[0, 1]) if all(np.ptp(rank) for rank in ranks) else None


def accuracy(estimates: Array, discounted: Array, returns: Array) -> dict[str, Any]:
    """The error is against the true `discounted` returns. Regret is what the top pick loses of the best return."""
    return {
        "policies": len(estimates),
        "mean_absolute_error": float(np.abs(estimates - discounted).mean()),
        "rank_correlation": rank_correlation(estimates, discounted),
        "return_rank_correlation": rank_correlation(estimates, returns),
        "regret": float(returns.max() - returns[estimates.argmax()]),
    }
