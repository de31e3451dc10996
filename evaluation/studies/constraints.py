"""Allowed actions, budgets and hundreds of actions, on the business simulators."""

import resource
import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from studies.common import curves

import offline_lowrank

sys.path.append(str(Path(__file__).parents[2] / "datasets"))
import business_logs

_BUDGETS = {"cost": (900, 950, 1000), "spend": (450, 550, 650)}
_CASES, _SCORING_SEED, _SEEDS = 4000, 999, 2


def _with_allowed(machines):
    masks = business_logs.allowed(machines)
    return machines.assign(allowed=["|".join(business_logs.JOBS[row]) for row in masks])


def _within(column, budget, seed):
    log = _with_allowed(business_logs.maintenance(seed=seed, log=True))
    log["spend"] = business_logs.PRICES[business_logs.codes(business_logs.JOBS, log.job)]
    roles = {"episode": "machine", "action": "job", "reward": "profit", "cost": column}
    started, ignored = time.process_time(), [name for name in _BUDGETS if name != column]
    policy = offline_lowrank.fit(log, columns=roles | {"ignore": ignored}, budget=budget, seed=seed)
    row = {"column": column, "budget": budget, "seed": seed, "seconds": time.process_time() - started}
    true = business_logs.maintenance(lambda rows: policy.predict(_with_allowed(rows)).job, _CASES, _SCORING_SEED)
    return row | {"true_cost": true[column], "true_return": true["ret"], "not_allowed": true["invalid"]}


def budgets(options, axes):
    """The true cost and return on `maintenance` under budgets on all costs, and on the spend on jobs alone."""
    seeds = range(options.seed, options.seed + _SEEDS)
    rows = [_within(column, *each) for column, own in _BUDGETS.items() for each in product(own, seeds)]
    frame = pd.DataFrame(rows)
    summary = {
        "returns": curves(axes, rows, "budget", "true_return", "column"),
        "highest_cost_over_budget": (frame.true_cost / frame.budget).max(),
        "rising": frame.groupby(["column", "seed"]).true_return.is_monotonic_increasing.mean(),
        "not_allowed": frame.not_allowed.max(),
    }
    return summary, rows


def many_actions(options, axes):
    """The share of the best policy's gain on `catalogue`, with the fit's CPU time and the peak memory so far."""
    rows, roles = [], {"episode": "shopper", "action": "item", "reward": "bought"}
    for (items, stock), seed in product(
        [(300, 1.0), (300, 0.5), (1000, 1.0)], range(options.seed, options.seed + _SEEDS)
    ):
        shop = {"items": items, "stock": stock}
        log, started = business_logs.catalogue(seed=seed, log=True, **shop), time.process_time()
        policy = offline_lowrank.fit(log, columns=roles, seed=seed)
        row = shop | {"seed": seed, "seconds": time.process_time() - started}
        logged, best, ours = (
            business_logs.catalogue(each, _CASES // 4, _SCORING_SEED, **shop)
            for each in (None, "best", lambda rows, policy=policy: policy.predict(rows)["item"])
        )
        row |= {"share": (ours["ret"] - logged["ret"]) / (best["ret"] - logged["ret"]), "not_allowed": ours["invalid"]}
        rows.append(row | {"peak_gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9})
    summary = {"share": curves(axes, rows, "items", "share", "stock", ylim=(0, 1))}
    return summary | {
        key: np.max([row[key] for row in rows]) for key in ("seconds", "peak_gigabytes", "not_allowed")
    }, rows
