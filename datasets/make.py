"""Log the replicas that README.md describes, from a folder of `.npz` policies named TASK_AGENT.npz."""

import argparse
import math
from pathlib import Path

import numpy as np

import offline_lowrank
from offline_lowrank.data.transitions import joined, some_rows

Part = tuple[str, int, float]  # a policy, its steps, and ε

_LOCOMOTION = {
    "hopper": ("Hopper-v4", "a2c", "sac"),
    "walker2d": ("Walker2d-v4", "a2c", "trpo"),
    "halfcheetah": ("HalfCheetah-v4", "trpo", "a2c"),
}
RECIPES: dict[str, tuple[str, list[Part]]] = {
    "lunarlander-noisy": ("LunarLander-v3", [("sb3_ppo", 100_000, 0.5)]),
    "mountaincar-noisy": ("MountainCar-v0", [("sb3_dqn", 100_000, 0.4)]),
    "cartpole-narrow": ("CartPole-v1", [("sb3_ppo", 10_000, 0.02)]),
}
for task, (env, *agents) in _LOCOMOTION.items():
    RECIPES[f"{task}-medium"] = env, [("d4rl_medium", 1_000_000, 0)]
    RECIPES[f"{task}-medium-expert"] = env, [("d4rl_medium", 500_000, 0), ("sb3_tqc", 500_000, 0)]
    RECIPES[f"{task}-stages"] = env, [(f"{stage:02}", 60_000, 0) for stage in range(1, 10, 2)]
    others = [(f"sb3_{agent}", 30_000, 0.0) for agent in agents]
    RECIPES[f"{task}-mixed"] = (
        env,
        [("uniform", 20_000, 0), *others, *(("d4rl_medium", 40_000, e) for e in (0.4, 0.2, 0.05))],
    )
for task in ("door", "pen"):
    env = f"gymnasium_robotics:AdroitHand{task.title()}-v1"
    RECIPES[f"{task}-expert"] = env, [("10", 200_000, 0)]
    RECIPES[f"{task}-mixed"] = env, [(f"{stage:02}", 50_000, 0) for stage in range(4)]


def logged(env: str, policy: str, steps: int, epsilon: float, rng: np.random.Generator) -> offline_lowrank.Transitions:
    """The fewest whole episodes that reach `steps`."""
    batches: list[offline_lowrank.Transitions] = []
    while (done := sum(map(len, batches))) < steps:
        episodes = math.ceil((steps - done) / (batches[-1].episode_lengths().mean() if batches else 1000))
        options = {"epsilon": epsilon, "episodes": episodes, "seed": int(rng.integers(2**31))}
        limit = {"max_episode_steps": 100} if "Pen-" in env else None  # D4RL's
        batches.append(offline_lowrank.collect(env, [policy], env_kwargs=limit, **options))
    data = joined(batches)
    return some_rows(data, np.flatnonzero(data.episode_ids <= data.episode_ids[steps - 1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(RECIPES)}")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in options.names or RECIPES:
        (env, parts), rng = RECIPES[name], np.random.default_rng(options.seed)
        files = {agent: str(options.policies / f"{name.split('-')[0]}_{agent}.npz") for agent, _, _ in parts}
        data = joined([logged(env, (files | {"uniform": "uniform"})[agent], *rest, rng) for agent, *rest in parts])
        offline_lowrank.convert(data, options.out / f"{name}.hdf5")
        print(f"{name}: {len(data):,} steps, mean return {data.returns().mean():.0f}")


if __name__ == "__main__":
    main()
