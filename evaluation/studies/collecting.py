"""Following a report's advice on what to log, and measuring coverage again with a new fit."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from studies.common import Findings, resumed
from studies.finite_coverage import partly_covered, policy_of
from studies.known_condition import System

import offline_lowrank
from offline_lowrank import Transitions
from offline_lowrank.arrays import Array
from offline_lowrank.data.origin import EnvSpec
from offline_lowrank.data.transitions import joined
from offline_lowrank.envs.demo import demo_task
from offline_lowrank.envs.finite import FiniteMDP
from offline_lowrank.envs.known import block_mdp
from offline_lowrank.envs.simulator import open_simulator

SEEDS = 2


class Case(NamedTuple):
    """`log` and `own` give episodes of the logging policy and of the uncovered one, and `step` gives single steps."""

    name: str
    episodes: int
    log: Callable[[int], Transitions]
    own: Callable[[int], Transitions]
    step: Callable[[Array, Array], tuple[Array, Array, Array]]
    options: dict[str, Any]


def finite_case(
    name: str, mdp: FiniteMDP, behaviour: Array, policy: Array, episodes: int, seed: int, **options: Any
) -> Case:
    rng = np.random.default_rng(seed)

    def step(states: Array, actions: Array) -> tuple[Array, Array, Array]:
        successors, rewards = mdp.step(states, actions, rng)
        return rewards, successors, ~mdp.live[successors]

    return Case(name, episodes, *(partial(mdp.sample, each, rng=rng) for each in (behaviour, policy)), step, options)


def pendulum_case(seed: int) -> Case:
    """The log damps the swing, with noise. The other policy pumps it a little, and so goes faster."""
    env, rng = gym.make("Pendulum-v1").unwrapped, np.random.default_rng(seed)

    def episodes(gain: float, noise: float, count: int) -> Transitions:
        def policy(seen: Array) -> Array:
            return (gain * seen[:, 2:] + rng.normal(0, noise, (len(seen), 1))).clip(-2, 2)

        return offline_lowrank.collect("Pendulum-v1", [policy], episodes=count, seed=int(rng.integers(2**30)))

    def step(observations: Array, actions: Array) -> tuple[Array, Array, Array]:
        outcomes = []
        for (cosine, sine, speed), action in zip(observations, actions, strict=True):
            env.state = np.array([np.arctan2(sine, cosine), speed])
            successor, reward, *_ = env.step(action)
            outcomes.append((reward, successor, False))
        return tuple(map(np.array, zip(*outcomes, strict=True)))

    return Case("pendulum", 100, partial(episodes, -0.1, 0.7), partial(episodes, 0.1, 0.3), step, {"effort": "quick"})


def linear_case(seed: int) -> Case:
    """The other policy's actions are shifted by three of the log's deviations."""
    system = System("linear, 4 states", seed)

    def step(states: Array, actions: Array) -> tuple[Array, Array, Array]:
        return -np.square(states).sum(axis=1), system.step(states, actions), np.zeros(len(states), bool)

    return Case("linear", 200, system.episodes, partial(system.episodes, shift=3), step, {"effort": "quick"})


def cases(seed: int) -> Iterator[Case]:
    rng = np.random.default_rng(seed)
    yield finite_case("rare action", partly_covered(rng), policy_of(rng, 5, 0.005), policy_of(rng, 2, 0.5), 1000, seed)
    task = demo_task(seed)[1]
    yield finite_case(
        "demo, long shots", task.mdp, task.behaviour, 0.7 * task.behaviour + 0.3 * np.eye(6)[4], 1000, seed
    )
    yield finite_case("demo, optimal", task.mdp, task.behaviour, task.mdp.best_policy(), 1000, seed)
    lake = open_simulator(EnvSpec("FrozenLake-v1")).exact
    yield finite_case("frozenlake", lake, lake.uniform_policy(), lake.best_policy(), 5000, seed)
    block = block_mdp(instance=seed)
    best = block.best_policy()
    yield finite_case("seldom the best", block, 0.01 * best + 0.33 * (1 - best), best, 1000, seed, model="tabular")
    yield pendulum_case(seed)
    yield linear_case(seed)


def designed(case: Case, data: Transitions, collect: dict[str, Any]) -> Transitions:
    """The rows that the result asks for, each as an episode of one step."""
    counts = [step["rows"] for step in collect["steps"]]
    observations, actions = (
        np.repeat([step[part] for step in collect["steps"]], counts, axis=0).reshape(-1, *like.shape[1:])
        for part, like in (("observation", data.observations), ("action", data.actions))
    )
    rewards, successors, terminals = case.step(observations, actions)
    return Transitions(observations, actions, rewards, successors, terminals, ~terminals)


def _followed(case: Case, seed: int, options: Namespace) -> list[dict[str, Any]]:
    """No row if the policy gets no advice."""
    data, policy = case.log(case.episodes), case.own(min(case.episodes, 1000))

    def judged(*more: Transitions) -> dict[str, Any]:
        report = offline_lowrank.coverage(
            joined([data, *more]), [policy], seed=seed, cache=options.cache, **case.options
        )
        return report.summary["comparators"][-1]

    if not (collect := (before := judged()).get("collect")):
        return []
    row = {"task": case.name, "seed": seed, "failed": [test["test"] for test in before["failed_tests"]]}
    row |= {"advised_episodes": (advised := collect["episodes"]), "Ĉ, before": before["condition_number"]}
    row["Ĉ, after the design"] = judged(designed(case, data, collect))["condition_number"]
    for label, count in (("those", advised), ("a quarter", max(round(advised / 4), 1))):
        row[f"covered after {label}"] = judged(case.own(count))["covered"] is True
    return [row]


def collection(options: Namespace, axes: Axes) -> Findings:
    """An uncovered policy's verdict after the advised episodes and a quarter of them, and its Ĉ after the design."""
    rows = [
        row
        for seed in range(options.seed, options.seed + SEEDS)
        for case in cases(seed)
        for row in resumed(options, ("collection", case.name, seed), partial(_followed, case, seed, options))
    ]
    table = pd.DataFrame(rows)
    means = table.drop(columns=["seed", "failed"]).groupby("task", sort=False).mean()
    means.filter(like="Ĉ").plot.barh(ax=axes, logx=True, xlabel="Ĉ")
    over = table[["condition_number" in failed for failed in table.failed]]
    return {
        "cases": len(table),
        "covered": table.filter(like="covered after").sum().to_dict(),
        "cases_over_the_limit_on_Ĉ": len(over),
        "mean_share_of_Ĉ_removed_by_the_design": (1 - over["Ĉ, after the design"] / over["Ĉ, before"]).mean(),
        "by_task": means.to_dict("index"),
    }, rows
