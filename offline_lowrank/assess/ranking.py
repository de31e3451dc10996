"""Choosing among policies by their estimates, and judging estimates against the truth."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array


def recommendation(rows: Sequence[Mapping[str, Any]], estimator: str) -> dict[str, Any]:
    """The covered policy whose interval lies above every other covered one's, if there is one."""
    covered = sorted((row for row in rows if row["covered"]), key=lambda row: -row["estimates"][estimator])
    if not covered:
        return _undecided("It covers none of these policies, so every estimate is an extrapolation.", [])
    ends = [row["estimates"][f"{estimator}_interval"] for row in covered]
    if None in ends:
        return _undecided("It has under ten episodes, so the estimates have no intervals.", covered)
    close = [row for row, (_, high) in zip(covered, ends, strict=True) if high >= ends[0][0]]
    if len(close) > 1:
        return _undecided("The intervals of the best covered policies overlap.", close)
    best = covered[0]["estimates"][estimator]
    higher = [row for row in rows if not row["covered"] and row["estimates"][estimator] > best]
    if len(covered) == 1:
        why = "It is the only policy here that the data covers."
    else:
        why = "Its interval lies above those of all the other covered policies."
    why += " An uncovered policy has a higher estimate, which the data cannot back." if higher else ""
    return {"recommended": covered[0]["name"], "recommended_reason": why, "contenders": [covered[0]["name"]]}


def _undecided(why: str, contenders: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    names = [row["name"] for row in contenders]
    return {"recommended": None, "recommended_reason": f"The data cannot decide. {why}", "contenders": names}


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
