"""Ranking DOPE's public policies (Fu et al., arXiv 2103.16596) from a replica, by our estimate or by a user's.

`--estimator module:function` is called as `function(data, policy, gamma, horizon)`, and gives the policy's discounted
return, or that and its 95% interval. It is given no environment.
"""

import hashlib
import json
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from studies.common import Findings, estimated_values

from offline_lowrank import InputError, Transitions
from offline_lowrank.algorithms.protocol import Config
from offline_lowrank.api.config import configure
from offline_lowrank.api.options import Options
from offline_lowrank.api.task import resolve_task
from offline_lowrank.envs.rollouts import roll_out
from offline_lowrank.files import write_files
from offline_lowrank.json_files import json_bytes
from offline_lowrank.ope.paired import expected_error
from offline_lowrank.ope.policy_choice import picked, rank_correlation
from offline_lowrank.registry import imported
from offline_lowrank.statistics import sample_mean
from offline_lowrank.workflows.task import Task

GAMMA = 0.995
TASKS = {  # with the episodes that measure a true return
    "hopper": ("Hopper-v4", 40),
    "walker2d": ("Walker2d-v4", 30),
    "halfcheetah": ("HalfCheetah-v4", 15),
    "door": ("AdroitHandDoor-v1", 30),
    "pen": ("AdroitHandPen-v1", 100),
}
_LOCOMOTION = ("hopper", "walker2d", "halfcheetah")


def dope_stages(options: Namespace, axes: Axes) -> Findings:
    """DOPE's locomotion policies, on replicas that every second one of them logged."""
    return _study(options, axes, [f"{task}-stages" for task in _LOCOMOTION])


def dope_medium(options: Namespace, axes: Axes) -> Findings:
    """DOPE's locomotion policies, on the medium replicas."""
    return _study(options, axes, [f"{task}-medium" for task in _LOCOMOTION])


def dope_hands(options: Namespace, axes: Axes) -> Findings:
    """DOPE's door and pen policies, on replicas that the first four logged."""
    return _study(options, axes, ["door-mixed", "pen-mixed"])


def _study(options: Namespace, axes: Axes, datasets: list[str]) -> Findings:
    if options.data is None or options.policies is None:
        raise InputError("A dope study needs --data and --policies.")
    rows, summary = [], {}
    for dataset in datasets:
        path, name = options.data / f"{dataset}.hdf5", dataset.partition("-")[0]
        files = {file.stem: file for file in sorted(options.policies.glob(f"{name}_[0-9][0-9].npz"))}
        if len(files) < 2:
            raise InputError(f"{options.policies} does not hold {name}_00.npz, {name}_01.npz and so on.")
        config = configure(seed=options.seed, cache=options.cache)
        truths, horizon = _true_returns(options, path, name, files)
        task, started = resolve_task(path, files, config, Options(gamma=GAMMA, offline=True)), time.process_time()
        found = _theirs(task, horizon, options.estimator) if options.estimator else _ours(task, config)
        own = [{"dataset": dataset, "policy": key} | truths[key] | row for key, row in zip(files, found, strict=True)]
        summary[dataset] = scores(own) | {"cpu_seconds": time.process_time() - started}
        print(dataset, json.dumps(summary[dataset]), flush=True)
        span = np.ptp([row["true"] for row in own])
        shared = {"range": span, "cells": _cells(task.data)}
        rows += [row | shared for row in own]
        axes.plot(*(np.array([row[key] for row in own]) / span for key in ("true", "estimate")), "o", label=dataset)
    axes.axline((0, 0), slope=1, color="grey", linestyle=":")
    axes.set(xlabel="true discounted return, over its range", ylabel="estimate")
    axes.legend(frameon=False)
    table = pd.DataFrame(rows).dropna(subset="predicted_error")
    errors = ((table.estimate - table.true).abs() / table.range).to_numpy()
    predictors = {"predicted_error": table.predicted_error / table.range, "fewer_cells": -table.cells}
    mean = {
        key: None if np.isnan(value) else value
        for key, value in pd.DataFrame(summary.values(), dtype=float).mean().items()
    }
    return summary | {
        "mean": mean,
        "error_predicted_by": {
            key: rank_correlation(each.to_numpy(), errors) for key, each in predictors.items() if len(table)
        },
    }, rows


def scores(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Errors, regret and widths are shares of the range of the true returns."""
    true, estimates = (np.array([row[key] for row in rows]) for key in ("true", "estimate"))
    first = picked({place: (row["estimate"], row["interval"]) for place, row in enumerate(rows)})
    bounded = [row for row in rows if row["interval"]]
    held = sum(row["interval"][0] <= row["true"] <= row["interval"][1] for row in bounded)
    return {
        "rank_correlation": rank_correlation(estimates, true),
        "regret": float((true.max() - true[first]) / np.ptp(true)),
        "absolute_error": float(np.abs(estimates - true).mean() / np.ptp(true)),
        "intervals_holding": held / len(rows),
        "holding_or_unknown": (held + len(rows) - len(bounded)) / len(rows),
        "median_width": float(np.median([np.ptp(row["interval"]) for row in bounded]) / np.ptp(true))
        if bounded
        else None,
    }


def _ours(task: Task, config: Config) -> Iterator[dict[str, Any]]:
    for _, value, _ in estimated_values(task, config):
        fields = {
            "estimate": value.discounted.mean,
            "interval": value.discounted.interval(),
            "estimator": value.estimator,
        }
        plain = {
            "estimated_return": value.undiscounted.mean,
            "estimated_return_interval": value.undiscounted.interval(),
        }
        yield fields | plain | {"predicted_error": expected_error(value.discounted)}


def _theirs(task: Task, horizon: int, estimator: str) -> Iterator[dict[str, Any]]:
    function = imported(estimator, "estimator")
    for _, policy in task.comparators:
        given = function(task.data, policy, GAMMA, horizon)
        estimate, ends = given if isinstance(given, tuple) else (given, None)
        ends = None if ends is None else [float(end) for end in ends]
        yield {
            "estimate": float(estimate),
            "interval": ends,
            "predicted_error": ends and (ends[1] - ends[0]) / 4.9,
            "estimator": estimator,
        }


def _true_returns(options: Namespace, path: Path, name: str, files: dict[str, Path]) -> tuple[dict[str, Any], int]:
    """Each policy's, with its standard error, and the horizon. `--cache` keeps them."""
    env, episodes = TASKS[name]
    digest = hashlib.sha256(repr((env, episodes, GAMMA)).encode() + b"".join(map(Path.read_bytes, files.values())))
    kept = options.cache and options.cache / f"dope-{name}-{digest.hexdigest()[:12]}.json"
    if kept and kept.exists():
        return (saved := json.loads(kept.read_text()))["returns"], saved["horizon"]
    task, truths = resolve_task(path, files, configure(), Options(env=env)), {}
    for key, policy in task.comparators:
        true = sample_mean((logs := roll_out(policy, task.simulator, episodes, 0)).returns(GAMMA))
        truths[key] = {"true": true.mean, "true_error": true.variance**0.5, "true_return": logs.returns().mean()}
    if kept:
        write_files(
            kept.parent,
            {kept.name: json_bytes({"format_version": 1, "returns": truths, "horizon": task.horizon.steps})},
        )
    return truths, task.horizon.steps


def _cells(data: Transitions) -> int:
    """The distinct cells of the data, with each column of a state and an action cut at its median."""
    pairs = np.hstack([data.observations, data.actions])
    return len(np.unique(np.packbits(pairs > np.median(pairs, axis=0), axis=1), axis=0))
