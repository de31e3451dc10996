"""Coverage on the replicas."""

from argparse import Namespace

import pandas as pd
from matplotlib.axes import Axes
from studies.common import SEED, TASKS, Findings

import offline_lowrank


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
