"""The combination lock, offline and online."""

import time
from argparse import Namespace
from collections.abc import Iterator
from itertools import count, product
from typing import Any

from matplotlib.axes import Axes
from studies.common import Findings, curves, mean_and_interval

import offline_lowrank
from offline_lowrank.algorithms.rep_ucb import rep_ucb
from offline_lowrank.api.config import configure
from offline_lowrank.data.origin import EnvSpec
from offline_lowrank.envs import built_in
from offline_lowrank.envs.rollouts import roll_out
from offline_lowrank.envs.simulator import open_simulator

LOCK_EPISODES = 200
LOCK_SECONDS = 600
LOCK_BATCH = 5000
SOLVED = 0.9


def lock_offline(options: Namespace, axes: Axes) -> Findings:
    """The lock from the optimal policy with ε = 1/H and a uniform action at step H/2."""
    rows = []
    for seed, (horizon, episodes) in product(range(options.seed, options.seed + 3), ((10, 5000), (25, 20_000))):
        data = built_in.logged("lock", built_in.lock_recipe(horizon, episodes, instance=seed), seed)
        summary = offline_lowrank.run(data, episodes=LOCK_EPISODES, seed=seed).summary
        labels = {"horizon": horizon, "seed": seed, "model": f"{summary['model']} {summary['rank']}"}
        rows.append(labels | {"policy": "learned", "return": summary["mean_return"]})
        rows.append(labels | {"policy": "behaviour", "return": summary["dataset"]["mean_return"]})
    return curves(axes, rows, "horizon", "return", "policy"), rows


def lock_online(options: Namespace, axes: Axes) -> Findings:
    """REP-UCB against ε-greedy on the same model, at H = 10."""
    rows, finals = [], {}
    for seed, (name, epsilon) in product(range(options.seed, options.seed + 3), (("REP-UCB", None), ("ε-greedy", 0.1))):
        settings = {"env_kwargs": {"horizon": 10, "instance": seed}, "budget": 100_000, "epsilon": epsilon}
        summary = offline_lowrank.explore("lowrank/Lock-v0", episodes=100, seed=seed, **settings).summary
        finals.setdefault(name, []).append(summary)
        for point, (line, key) in product(
            summary["curve"], (("last policy", "last_return"), ("mixture", "mixture_return"))
        ):
            rows.append({"line": f"{name}, {line}", "seed": seed, "episodes": point["episodes"], "return": point[key]})
    curves(axes, rows, "episodes", "return", "line")
    keys = ("mean_return", "mixture_return", "fit_seconds")
    return {
        name: {key: mean_and_interval([run[key] for run in runs]) for key in keys} for name, runs in finals.items()
    }, rows


def lock_longest(options: Namespace, axes: Axes) -> Findings:
    """The longest lock, in tens of steps, that one seed of REP-UCB solves in ten minutes, 5,000 episodes a round."""
    rows, solved = [], 0
    for horizon in count(30, 10):
        rows += (points := list(_until_solved(horizon, options.seed)))
        if points[-1]["last_return"] < SOLVED:
            break
        solved = horizon
    curves(axes, rows, "seconds", "last_return", "H")
    return {"longest_solved": solved}, rows


def _until_solved(horizon: int, seed: int) -> Iterator[dict[str, Any]]:
    simulator = open_simulator(EnvSpec("lowrank/Lock-v0", {"horizon": horizon, "instance": seed}))
    rounds = rep_ucb(simulator, 1 - 1 / horizon, configure("latent", seed=seed), [LOCK_BATCH] * 1000)
    started = time.perf_counter()
    for number, done in enumerate(rounds, start=1):
        if (seconds := time.perf_counter() - started) > LOCK_SECONDS:
            return
        value = roll_out(done.policy, simulator, LOCK_EPISODES, seed).returns().mean()
        yield {"H": f"H = {horizon}", "episodes": number * LOCK_BATCH, "seconds": seconds, "last_return": value}
        if value >= SOLVED:
            return
