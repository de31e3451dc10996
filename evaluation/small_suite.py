"""Fit and score the small suite: nine real subsets of D4RL, five logs of other tasks, and two business tables.

Each fit is one line of results/small-suite.jsonl. A fit that is there already is skipped, so a run can be resumed.
"""

import argparse
import json
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import h5py
import pandas as pd
import torch

import offline_lowrank
from offline_lowrank.algorithms.preprocessing import preprocess
from offline_lowrank.api.config import configure
from offline_lowrank.api.options import Options
from offline_lowrank.api.task import resolve_task
from offline_lowrank.envs.rollouts import roll_out
from offline_lowrank.policies.preprocessed import preprocessed
from offline_lowrank.workflows.run import learn, with_table
from offline_lowrank.workflows.task import Task
from offline_lowrank.workflows.threads import one_blas_thread

sys.path.append(str(Path(__file__).parents[1] / "datasets"))
import business_logs

RESULTS = Path(__file__).parent / "results" / "small-suite.jsonl"
ENVS = {"hopper": "Hopper-v4", "walker2d": "Walker2d-v4", "halfcheetah": "HalfCheetah-v4"}
SUBSETS = [f"{task}-{level}-10k" for task in ENVS for level in ("medium", "medium-replay", "medium-expert")]
LOGS = ["pick-and-place", "double-pendulum", "reacher", "mountaincar", "lander"]
OTHERS = {
    "pen-mixed": ("pen-mixed.hdf5", "gymnasium_robotics:AdroitHandPen-v1"),
    "door-expert": ("door-expert.hdf5", "gymnasium_robotics:AdroitHandDoor-v1"),
    "kitchen-complete": ("mini_kitchen_microwave_kettle_light_slider-v0.hdf5", None),
    "cartpole-random": ("cartpole_random_v1.1.0.h5", "CartPole-v1"),
    "pendulum-random": ("pendulum_random_v1.1.0.h5", "Pendulum-v1"),
}
"""With their files and environments. These and the locomotion replicas are fitted only when `--sets` names them."""
TABLES = {"maintenance": "job", "inventory": "order_qty"}  # with their action columns
LEARNERS: dict[str, dict[str, Any]] = {
    "rep-lcb": {},
    "bc": {"algorithm": "bc"},
    "bc-top10": {"algorithm": "bc-top10"},
    "untrained features": {"algorithm": "rep-lcb-untrained"},
    "no uncertainty term": {"penalty": "support"},
}
_LONG_EPISODES, _SHORT_EPISODES, _CASES = 10, 30, 4000
_SCORING_SEED = 999


def opened(name: str, folder: Path, seed: int) -> Task:
    """A table is logged anew for each seed. The other sets are files."""
    if name in TABLES:
        roles = dict(role.split("=") for role in business_logs.ROLES[name])
        data = offline_lowrank.load(getattr(business_logs, name)(seed=seed, log=True), columns=roles)
        return resolve_task(data, (), configure(), Options())
    if name in OTHERS:
        return resolve_task(folder / OTHERS[name][0], (), configure(), Options(env=OTHERS[name][1]))
    with h5py.File(path := folder / f"{name}.hdf5") as file:
        env = file.attrs.get("env") or ENVS[name.split("-")[0]]
    return resolve_task(path, (), configure(), Options(env=env))


def scored(name: str, task: Task, policy: Any, seed: int) -> float | None:
    """D4RL's score, a raw return, or for a table the share of a good rule's gain. None is the logging policy."""
    if name in TABLES:
        ours = policy and (lambda rows: policy.predict(rows)[TABLES[name]].to_numpy())
        logged, good, own = (
            getattr(business_logs, name)(each, n=_CASES, seed=_SCORING_SEED)["ret"]
            for each in (None, business_logs.RULES[name], ours)
        )
        return (own - logged) / (good - logged)
    if policy is None and task.why_another_task(task.data):
        return None
    episodes = _LONG_EPISODES if name.split("-")[0] in ENVS else _SHORT_EPISODES
    mean = float((roll_out(policy, task.simulator, episodes, seed) if policy else task.data).returns().mean())
    return mean if name in LOGS or not task.references else task.references.score(mean)


@one_blas_thread()
def fitted(name: str, seed: int, learner: str, options: argparse.Namespace) -> dict[str, Any]:
    warnings.filterwarnings("ignore")
    torch.set_num_threads(options.threads)
    task, config = (
        opened(name, options.data, seed),
        replace(configure(seed=seed, **LEARNERS[learner]), cache=options.cache),
    )
    fit, seconds = learn(states := preprocess(task.data, config), task.gamma, config)

    def score(policy: Any) -> float | None:
        found = scored(name, task, policy and with_table(policy, task), seed)
        return found and round(found, 3)

    row = {"dataset": name, "seed": seed, "learner": learner, "seconds": round(seconds, 1), "log": score(None)}
    row |= {"score": score(fit.policy), "chosen": fit.candidates[fit.chosen].name if fit.candidates else None}
    for at, each in enumerate(fit.candidates if options.candidates else ()):
        policy = replace(preprocessed(each.policy, states.preprocessor), observation_names=task.data.observation_names)
        own = {"score": row["score"] if at == fit.chosen else score(policy)}
        row.setdefault("candidates", {})[each.name] = own | {
            "gain": round(each.gain, 2),
            "bound": round(each.lower_bound, 2),
        }
    with options.out.open("a") as file:
        print(json.dumps(row), file=file)
    return row


def read(path: Path) -> pd.DataFrame:
    return pd.read_json(path, lines=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the subsets and the logs")
    parser.add_argument("--sets", nargs="+", default=[*SUBSETS, *LOGS, *TABLES])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=["rep-lcb"])
    parser.add_argument("--candidates", action="store_true", help="also score the candidates that were not chosen")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1, help="for each worker")
    parser.add_argument("--cache", type=Path, help="a folder in which learners share their simulators")
    parser.add_argument("--out", type=Path, default=RESULTS)
    options = parser.parse_args()
    done = (
        set(read(options.out)[["dataset", "seed", "learner"]].itertuples(index=False)) if options.out.exists() else ()
    )
    jobs = [(name, seed, learner) for seed, learner, name in product(options.seeds, options.learners, options.sets)]
    with ProcessPoolExecutor(options.workers) as pool:
        for future in [pool.submit(fitted, *job, options) for job in jobs if job not in done]:
            print(json.dumps(future.result()), flush=True)
    print(read(options.out).pivot_table("score", "dataset", "learner", sort=False).round(2))


if __name__ == "__main__":
    main()
