"""Verdicts on business logs: under hidden confounding, and over long horizons."""

import sys
from argparse import Namespace
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from studies.common import Findings
from studies.improvement import Case, judged_policies, of_rules, summary

import offline_lowrank
from offline_lowrank.arrays import Array

sys.path.append(str(Path(__file__).parents[2] / "datasets"))
import business_logs

_CASES, _SCORING_SEED = 10_000, 999
_CLERK = 1.5  # by how much a deviation of the unlogged news moves the log-odds of a call, where `hidden` is 1


def _always(action: str) -> Callable[[pd.DataFrame], Array]:
    return lambda rows: np.full(len(rows), action)


def _order_up_to(weeks: float) -> Callable[[pd.DataFrame], Array]:
    def rule(stores: pd.DataFrame) -> Array:
        return (weeks * stores.store_size.map(business_logs.SIZES) - business_logs.position(stores)).round().clip(0, 40)

    return rule


_RULES = {
    "collections": {step: _always(step) for step in business_logs.STEPS},
    "maintenance": {
        "good rule": business_logs.maintenance_rule,
        "late service": lambda rows: np.where((rows.crew == "yes") & (rows.vibration > 5), "service", "wait"),
        "no service": lambda rows: np.where((rows.spare_part == "yes") & (rows.vibration > 7), "replace", "wait"),
    },
    "inventory": {"good rule": business_logs.inventory_rule}
    | {f"{weeks} weeks": _order_up_to(weeks) for weeks in (2.7, 3.2, 3.6)},
}


@cache
def _returns(world: str, rule: Any) -> Array:
    roles = dict(role.split("=") for role in business_logs.ROLES[world])
    log = getattr(business_logs, world)(rule, _CASES, _SCORING_SEED, log=True)
    return log.groupby(roles["episode"])[roles["reward"]].sum().to_numpy()


def _case(world: str, seed: int, **options: float) -> Case:
    log = getattr(business_logs, world)(seed=seed, log=True, **options)
    data = offline_lowrank.load(log, columns=business_logs.ROLES[world])
    return of_rules(world, data, _RULES[world], partial(_returns, world))


def hidden_confounding(options: Namespace, axes: Axes) -> Findings:
    """The factor that overturns each false verdict on `collections`, beside the true one for a deviation of news."""
    rows = [
        {"hidden": hidden, "true_factor": float(np.exp(_CLERK * hidden)), "seed": seed} | row
        for hidden in (0.5, 0.75, 1.0)
        for seed in range(options.seed, options.seed + 5)
        for row in judged_policies(_case("collections", seed, hidden=hidden), seed)
    ]
    false = pd.DataFrame(rows).query("verdict != 'unknown'").astype({"confounding_to_overturn": float})
    axes.plot(false.true_factor, false.confounding_to_overturn, "o")
    axes.axline((1, 1), slope=1, color="grey", linestyle=":")
    axes.set(xlabel="true factor on the odds", ylabel="factor that overturns a false verdict")
    return {
        f"{hidden:g}": {
            "true_factor": part.true_factor.max(),
            "false_better": int((part.verdict == "better").sum()),
            "false_worse": int((part.verdict == "worse").sum()),
            "overturned": int((part.confounding_to_overturn <= part.true_factor).sum()),
            "largest_factor": part.confounding_to_overturn.max(),
        }
        for hidden, part in false.groupby("hidden")
    }, rows


def long_horizons(options: Namespace, axes: Axes) -> Findings:
    """Given rules on five logs each of `maintenance`, with 40 steps, and `inventory`, with 52."""
    rows = [
        {"world": world, "seed": seed} | row
        for world in ("maintenance", "inventory")
        for seed in range(options.seed, options.seed + 5)
        for row in judged_policies(_case(world, seed), seed)
    ]
    return summary(rows, axes), rows
