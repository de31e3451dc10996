"""Coverage along a ladder of policies, from a locomotion replica's own to some far from it."""

from argparse import Namespace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.neighbors import NearestNeighbors
from studies.common import TASKS, Findings, resumed

import offline_lowrank
from offline_lowrank import InputError, Transitions
from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import some_rows

GAMMA, ROWS, EPISODES, STEPS = 0.99, 56_000, 20, 300
NOISES, MODELLED = (0.1, 0.2, 0.3, 0.45, 0.6, 1.0), (0.0, 0.1, 0.3, 0.6, 1.0)
SEEDS = {"hopper": 3, "halfcheetah": 1}
_FIELDS = ("name", "condition_number", "error_ratio", "measured_error_ratio", "unsupported_mass", "covered")


def perturbed(folder: Path, task: str, noise: float, bias: float = 0.0) -> Any:
    """The logging policy, with noise and a bias on its actions."""
    policy = offline_lowrank.load_policy(folder / "policies" / f"{task}_d4rl_medium.npz")
    rng = np.random.default_rng(1)
    return lambda observations: rng.normal(policy(observations) + bias, noise).clip(-1, 1)


@cache
def ladder(folder: Path, task: str, seed: int) -> dict[str, Transitions]:
    """Twelve comparators' real episodes, up to the step at which a twentieth of the discount is left."""
    policies = {f"noise {noise}": perturbed(folder, task, noise) for noise in NOISES}
    policies |= {f"bias {bias}": perturbed(folder, task, 0, bias) for bias in (0.15, 0.3)}
    policies |= {f"DOPE {number}": folder / "dope" / f"{task}_{number:02}.npz" for number in (2, 5, 10)}
    limited = {"env_kwargs": {"max_episode_steps": STEPS}, "episodes": EPISODES, "seed": seed}
    logs = {name: offline_lowrank.collect(TASKS[task], [each], **limited) for name, each in policies.items()}
    return logs | {"uniform actions": offline_lowrank.collect(TASKS[task], **limited)}


def some_episodes(options: Namespace, task: str, seed: int, rows: int) -> Transitions:
    """The medium replica's episodes in random order, up to so many rows."""
    data = offline_lowrank.load(options.data / f"{task}-medium.hdf5")
    order = np.random.default_rng(seed).permutation(data.episodes)
    kept = order[: np.searchsorted(data.episode_lengths()[order].cumsum(), rows) + 1]
    return some_rows(data, np.flatnonzero(np.isin(data.episode_ids, kept)))


def _distances(data: Transitions, logs: dict[str, Transitions]) -> dict[str, float]:
    """The discounted mean distance from a step to the nearest logged one, in standardised columns."""

    def pairs(each: Transitions) -> Array:
        return np.hstack([each.observations, each.actions])

    unit = pairs(data).std(axis=0)
    nearest = NearestNeighbors(n_neighbors=1).fit(pairs(data) / unit)
    return {
        name: np.average(nearest.kneighbors(pairs(each) / unit)[0][:, 0], weights=GAMMA ** each.steps())
        for name, each in logs.items()
    }


def _measured(options: Namespace, task: str, seed: int, rows: int) -> list[dict[str, Any]]:
    data, logs = some_episodes(options, task, seed, rows), ladder(options.policies, task, options.seed)
    given = logs | {f"noise {noise}, in the model": perturbed(options.policies, task, noise) for noise in MODELLED}
    result = offline_lowrank.coverage(data, given, gamma=GAMMA, seed=seed, cache=options.cache).summary
    labels = {"task": task, "seed": seed, "rows": rows, "floor": result["coverage"]["floor"]["condition_number"]}
    distances = _distances(data, logs) if seed == options.seed else {}
    return [
        labels | {key: row.get(key) for key in _FIELDS} | {"distance": distances.get(row["name"])}
        for row in result["comparators"][-len(given) :]
    ]


def error_ladder(options: Namespace, axes: Axes) -> Findings:
    """The estimated error ratio against the measured one, Ĉ in the model, and the verdicts from a tenth of the data."""
    if options.data is None or options.policies is None:
        raise InputError("This study needs --data, and as --policies the folder that holds policies/ and dope/.")
    cases = [(task, options.seed + at, n) for task in SEEDS for at in range(SEEDS[task]) for n in (ROWS, ROWS // 10)]
    rows = [row for case in cases for row in resumed(options, ("ladder", *case), partial(_measured, options, *case))]
    summary = {}
    for (task, seed), both in pd.DataFrame(rows).groupby(["task", "seed"], sort=False):
        whole, tenth = (both[both.rows == size].set_index("name") for size in (ROWS, ROWS // 10))
        real, modelled = whole[: -len(MODELLED)], whole[-len(MODELLED) :]
        ranks = real[["error_ratio", "condition_number", "distance"]].astype(float).dropna(axis=1)
        summary[f"{task}, seed {seed}"] = {
            "rank_correlation": ranks.corrwith(real.measured_error_ratio, method="spearman").to_dict(),
            "within_3": int((np.log(real.error_ratio / real.measured_error_ratio).abs() <= np.log(3)).sum()),
            "in_the_model_over_the_floor": (modelled.condition_number / modelled.floor).to_dict(),
            "logging_policy_covered_in_the_model": modelled.covered.iloc[0],
            "covered": int(whole.covered.eq(True).sum()),
            "covered_by_a_tenth": int(tenth.covered.eq(True).sum()),
            "covered_by_a_tenth_alone": int((tenth.covered.eq(True) & whole.covered.ne(True)).sum()),
        }
        axes.plot(real.measured_error_ratio, real.error_ratio, "o", markersize=3, label=f"{task}, seed {seed}")
    axes.axline((1, 1), (10, 10), color="grey", linestyle=":")
    axes.set(xscale="log", yscale="log", xlabel="measured error ratio", ylabel="estimated error ratio")
    axes.legend(frameon=False)
    return summary, rows
