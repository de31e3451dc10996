"""What the studies share. A study takes the options and axes to draw on, and gives a summary and its rows."""

import hashlib
import json
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from offline_lowrank import Transitions, release
from offline_lowrank.algorithms.preprocessing import preprocess
from offline_lowrank.algorithms.protocol import Config, Fit
from offline_lowrank.algorithms.rep_lcb import RepLCB
from offline_lowrank.algorithms.representation import represent
from offline_lowrank.api.config import configure
from offline_lowrank.arrays import Array
from offline_lowrank.data.horizon import default_gamma
from offline_lowrank.envs.finite import FiniteMDP
from offline_lowrank.files import write_files
from offline_lowrank.json_files import json_bytes
from offline_lowrank.models.kernel import kernel_features
from offline_lowrank.models.tabular import is_finite
from offline_lowrank.ope.assessment import Value
from offline_lowrank.ope.combined import with_residuals
from offline_lowrank.ope.fitted_q.linear import SHORT_HORIZON
from offline_lowrank.ope.held_out import with_best_estimator
from offline_lowrank.ope.logs import Logs, Target
from offline_lowrank.ope.policy_on_states import OnStates
from offline_lowrank.statistics import sample_mean
from offline_lowrank.workflows.evaluate import offline_assessor
from offline_lowrank.workflows.task import Task

RESULTS = Path(__file__).parents[1] / "results"
TASKS = {"hopper": "Hopper-v4", "walker2d": "Walker2d-v4", "halfcheetah": "HalfCheetah-v4"}

Findings: TypeAlias = tuple[dict[str, Any], list[dict[str, Any]]]


def learned(data: Transitions, mdp: FiniteMDP, seed: int, **options: Any) -> tuple[Array, Fit, float]:
    """REP-LCB's policy as a table, the fit, and the discount it chose."""
    fit = RepLCB().fit(data, gamma := default_gamma(data), configure(seed=seed, **options))
    return np.eye(mdp.rewards.shape[1])[fit.policy(np.arange(len(mdp.start)))], fit, gamma


def resumed(options: Namespace, case: tuple, measure: Callable[[], list[dict[str, Any]]]) -> list[dict[str, Any]]:
    """The rows of one case of a study. `--cache` keeps them, so a study that was stopped goes on from there."""
    if not options.cache:
        return measure()
    key = hashlib.sha256(repr((case, options.seed, release.IMPORTED_DIGEST)).encode()).hexdigest()
    if not (path := options.cache / f"study-{key[:16]}.json").exists():
        write_files(options.cache, {path.name: json_bytes({"format_version": 1, "rows": measure()})})
    return json.loads(path.read_text())["rows"]


def estimated_values(task: Task, config: Config) -> Iterator[tuple[str, Value, Value]]:
    """Each given policy's name and combined estimate, with the logging policy's value.

    Over vectors, to save the time, no interval is widened for a lack of coverage, and over short horizons kernel
    features stand in for φ̂.
    """
    states, horizon = preprocess(task.data, config), task.horizon.steps
    if assessor := offline_assessor(task, config) if is_finite(states.data) else None:
        logs = assessor.logs
    else:
        model = (
            represent(states.data, config).selection.model
            if horizon > SHORT_HORIZON
            else kernel_features(states.data, np.random.default_rng(0))
        )
        logs = with_best_estimator(Logs(states.data, model, task.gamma, horizon, config))
    for name, given in task.comparators:
        policy = OnStates(states)(given)
        unsupported = assessor.unsupported(assessor.by_model.assess(name, policy)) if assessor else 0.0
        logged = Value("logged", logs.returns(1.0), logs.returns(task.gamma))
        yield name, with_residuals(Target(name, policy, logs), unsupported), logged


def mean_and_interval(values: Any) -> dict[str, Any]:
    estimate = sample_mean(np.asarray(values, dtype=float))
    return {"mean": estimate.mean, "interval": estimate.interval()}


def curves(axes: Axes, rows: list[dict[str, Any]], x: str, y: str, by: str, **settings: Any) -> dict[str, Any]:
    """Draw the mean of `y` against `x` with its standard error, one line for each value of `by`, and give the means."""
    means = {}
    for label, part in pd.DataFrame(rows).groupby(by, sort=False):
        grouped = part.groupby(x)[y]
        axes.errorbar(
            grouped.mean().index, grouped.mean(), grouped.sem().fillna(0), marker="o", markersize=3, label=label
        )
        means[str(label)] = {f"{key:g}": mean_and_interval(values) for key, values in grouped}
    axes.set(**{"xlabel": x.replace("_", " "), "ylabel": y.replace("_", " ")} | settings)
    axes.legend(frameon=False)
    return means
