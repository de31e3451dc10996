"""Coverage and offline evaluation on the replicas."""

from argparse import Namespace
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from studies.common import SEED, TASKS, Findings, mean_and_interval

import offline_lowrank
from offline_lowrank.arrays import Array
from offline_lowrank.policies.protocol import Policy
from offline_lowrank.report import words


def locomotion_coverage(options: Namespace, axes: Axes) -> Findings:
    """Whether the medium and medium-expert replicas cover the medium policy and the expert. Hopper has three seeds."""
    rows = []
    for task, env in TASKS.items():
        names = {"medium": "d4rl_medium", "expert": "sb3_tqc"}
        policies = {name: options.policies / f"{task}_{file}.npz" for name, file in names.items()}
        for kind in ("medium", "medium-expert"):
            for seed in range(SEED, SEED + (3 if task == "hopper" else 1)):
                path = options.data / f"{task}-{kind}.hdf5"
                summary = offline_lowrank.coverage(path, policies, seed=seed, cache=options.cache, env=env).summary
                labels = {
                    "dataset": f"{task}-{kind}",
                    "seed": seed,
                    "floor": summary["coverage"]["floor"]["condition_number"],
                }
                keys = ("name", "occupancy_source", "condition_number", "unsupported_mass", "covered")
                rows += [labels | {key: row[key] for key in keys} for row in summary["comparators"][-2:]]
    table = pd.DataFrame(rows)
    run = table[table.occupancy_source == "rollouts"]
    run.pivot_table("condition_number", "dataset", "name", sort=False).plot.barh(ax=axes, logx=True, xlabel="Ĉ")
    right = table.covered == (table.dataset.str.endswith("expert") | (table.name == "medium"))
    return {"share_of_verdicts_right": right.groupby(table.occupancy_source).mean().to_dict()}, rows


def locomotion_ranking(options: Namespace, axes: Axes) -> Findings:
    """Each estimator on the mixed replicas, over all the policies of their tasks."""
    rows, scores = [], {}
    for task, env in TASKS.items():
        policies = {path.stem: path for path in sorted(options.policies.glob(f"{task}_*.npz"))}
        report = offline_lowrank.evaluate(
            options.data / f"{task}-mixed.hdf5", policies, env=env, seed=SEED, cache=options.cache
        )
        scores[task], table = report.summary["accuracy"], _table(report)
        rows += table.reset_index().to_dict("records")
        axes.plot(table.discounted_return, table.combined, "o", label=task)
    _against_truth(axes)
    axes.legend(frameon=False)
    table = pd.DataFrame(rows).dropna(axis=1)
    means = {
        estimator: {
            key: mean_and_interval([each[estimator][key] for each in scores.values()])["mean"]
            for key in ("mean_absolute_error", "rank_correlation", "return_rank_correlation", "regret")
        }
        for estimator in scores["hopper"]
        if estimator in table
    }
    errors = table[list(means)].div(table.discounted_return, axis=0).sub(1).abs().groupby(table.covered).median()
    by_verdict = errors.to_dict("index")
    return {
        "mean": means,
        "median_relative_error": by_verdict,
        "covered": table.covered.value_counts().to_dict(),
    } | scores, rows


def lander_ranking(options: Namespace, axes: Axes) -> Findings:
    """Each estimator on lunarlander-noisy, over two public policies at three chances of a uniform action."""
    rng, policies = np.random.default_rng(options.seed), {}
    for agent, epsilon in product(("dqn", "ppo"), (0, 0.3, 0.6)):
        policy = offline_lowrank.load_policy(options.policies / f"lunarlander_sb3_{agent}.npz", deterministic=True)

        def noisy(observations: Array, policy: Policy = policy, epsilon: float = epsilon) -> Array:
            count = len(observations)
            return np.where(rng.random(count) < epsilon, rng.integers(4, size=count), policy(observations))

        policies[f"{agent}, ε = {epsilon}"] = noisy
    path = options.data / "lunarlander-noisy.hdf5"
    report = offline_lowrank.evaluate(
        path, policies, env="LunarLander-v3", episodes=100, seed=SEED, cache=options.cache
    )
    table = _table(report)
    axes.plot(table.discounted_return, table.combined, "o")
    _against_truth(axes)
    return report.summary["accuracy"], table.reset_index().to_dict("records")


def _table(report: offline_lowrank.Report) -> pd.DataFrame:
    table = report.frame()
    return table.assign(covered=[words.covered(row) for _, row in table.iterrows()]).dropna(axis=1)


def _against_truth(axes: Axes) -> None:
    axes.axline((0, 0), slope=1, color="grey", linestyle=":")
    axes.set(xlabel="true discounted return", ylabel="combined estimate")
