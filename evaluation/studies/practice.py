"""Speed, memory, and whether the data's units matter."""

import json
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from argparse import Namespace
from pathlib import Path
from typing import Any

import gymnasium as gym
import h5py
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from studies.common import RESULTS, SEED, Findings

import offline_lowrank
from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import COLUMNS
from offline_lowrank.files import json_bytes


def timed(*arguments: object) -> dict[str, Any]:
    """A whole command, from its start to its exit. Linux only."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "offline_lowrank", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return {"seconds": time.perf_counter() - started, "peak_gigabytes": usage.ru_maxrss * 1024 / 1e9}


def speed(options: Namespace, axes: Axes) -> Findings:
    """Wall time and peak memory of whole commands, on all cores. Run nothing else beside it."""
    cheetah, rows = options.data / "halfcheetah-medium.hdf5", []  # the slowest replica: it plans twice
    with tempfile.TemporaryDirectory() as name:
        out = ["--cache", Path(name, "cache"), "--out", name]
        rows.append({"what": "--help"} | timed("--help"))
        rows.append({"what": "demo"} | timed("run", *out))
        with h5py.File(cheetah) as source, h5py.File(tiled := Path(name, "tiled.hdf5"), "w") as file:
            for key, values in source.items():
                copies, once = file.create_dataset(key, (10 * len(values), *values.shape[1:]), values.dtype), values[()]
                for copy in range(10):
                    copies[copy * len(once) : (copy + 1) * len(once)] = once
        for path, env in (
            (options.data / "lunarlander-noisy.hdf5", "LunarLander-v3"),
            (options.data / "pendulum_random_v1.1.0.h5", "Pendulum-v1"),
            (cheetah, "HalfCheetah-v4"),
            (tiled, "HalfCheetah-v4"),
        ):
            row = timed("run", path, "--env", env, "--cache", "none", "--out", name)
            result = json.loads(Path(name, "result.json").read_text())
            rows.append(
                {"what": f"run {path.stem}"} | row | {key: result[key] for key in ("fit_seconds", "transitions")}
            )
        policy, started = offline_lowrank.load_policy(name), time.perf_counter()
        for _ in range(1000):
            policy(np.zeros((1, 17)))
        rows.append({"what": "one action", "seconds": (time.perf_counter() - started) / 1000})
    axes.barh([row["what"] for row in rows], [row["seconds"] for row in rows])
    axes.set(xlabel="seconds")
    processor = Path("/proc/cpuinfo").read_text().partition("model name")[2].splitlines()[0].strip("\t :")
    return {"processor": processor, "cores": os.cpu_count()}, rows


def evaluate_speed(options: Namespace, axes: Axes) -> Findings:
    """`evaluate` on 300,000 transitions with no environment and nothing saved, for eleven policies and for one."""
    policies, rows = sorted(options.policies.glob("halfcheetah_[0-9][0-9].npz")), []
    with tempfile.TemporaryDirectory() as name:
        command = ["evaluate", options.data / "halfcheetah-stages.hdf5", "--offline", "--cache", "none", "--out", name]
        for some in (policies, policies[-1:]):
            rows.append({"what": f"{len(some)} policies"} | timed(*command, *(f"--policy={path}" for path in some)))
    further = (rows[0]["seconds"] - rows[1]["seconds"]) / (len(policies) - 1)
    return _medians(rows, axes) | {"each further policy": further}, rows


def coverage_speed(options: Namespace, axes: Axes) -> Findings:
    """Coverage of ten policies on a million transitions, from 20 episodes of each that are logged beforehand."""
    data, policies = options.data / "halfcheetah-medium.hdf5", sorted(options.policies.glob("halfcheetah_*.npz"))
    with tempfile.TemporaryDirectory() as name:
        logs = [Path(name, f"{seed}.hdf5") for seed in range(10)]
        for seed, path in enumerate(logs):
            offline_lowrank.collect(
                "HalfCheetah-v4", [policies[seed % len(policies)]], episodes=20, seed=seed, out=path
            )
        command = ["coverage", data, *(f"--compare={path}" for path in logs), "--cache", name, "--out", name]
        rows = [{"what": what} | timed(*command) for what in ("first", *["saved"] * 3)]
        for _ in range(3):
            started = time.perf_counter()
            offline_lowrank.coverage(data, logs, cache=name)
            rows.append({"what": "saved, in Python", "seconds": time.perf_counter() - started})
    return _medians(rows, axes), rows


def suite_speed(options: Namespace, axes: Axes) -> Findings:
    """The `quick` suite and its leaderboard, and a leaderboard of 10,000 copies of a result with random scores."""
    rng = np.random.default_rng(options.seed)
    result = json.loads((RESULTS / "replicas" / "hopper-medium" / f"rep-lcb-{SEED}.json").read_text())
    with tempfile.TemporaryDirectory() as name:
        quick, many, board = (Path(name, part) for part in ("quick", "many", "board"))
        command = ["bench", "quick", "--cache", Path(name, "cache"), "--out", quick]
        rows = [{"what": what} | timed(*command) for what in ("bench quick", "bench quick again")]
        rows.append({"what": "its leaderboard"} | timed("leaderboard", quick, "--out", board))
        many.mkdir()
        for number, (dataset, algorithm, seed) in enumerate(np.ndindex(100, 20, 5)):
            cell = {"dataset": f"dataset {dataset}", "algorithm": f"algorithm {algorithm}", "seed": seed}
            copy = result | {"cell": cell, "normalized_score": rng.uniform(0, 100)}
            (many / f"{number}.json").write_bytes(json_bytes(copy))
        rows.append({"what": "a leaderboard of 10,000"} | timed("leaderboard", many, "--out", board))
    return _medians(rows, axes), rows


def _medians(rows: list[dict[str, Any]], axes: Axes) -> dict[str, Any]:
    seconds = pd.DataFrame(rows).groupby("what", sort=False).seconds.median()
    seconds.plot.barh(ax=axes, xlabel="seconds", ylabel="")
    return seconds.to_dict()


def disguised(observations: Array) -> Array:
    scaled = observations * np.resize(np.float32([1000, 0.001, 30]), observations.shape[-1])
    return np.concatenate([scaled, np.full_like(scaled[..., :1], 7)], axis=-1)


def units(options: Namespace, axes: Axes) -> Findings:
    """Classic control with rewards times 1,000, columns rescaled and a constant one added."""
    rows = []
    for entry in tomllib.loads((RESULTS.parent / "replicas.toml").read_text())["datasets"]:
        if isinstance(entry, str) or entry["env"].endswith("-v4"):
            continue
        data, env = offline_lowrank.load(options.data / entry["source"]), entry["env"]
        columns = {name: getattr(data, name) for name in COLUMNS} | {"rewards": 1000 * data.rewards}
        columns |= {name: disguised(columns[name]) for name in ("observations", "next_observations")}
        space = gym.spaces.Box(-np.inf, np.inf, columns["observations"].shape[1:])

        def make(env: str = env, space: gym.Space[Any] = space) -> gym.Env[Any, Any]:
            return gym.wrappers.TransformObservation(gym.make(env), disguised, space)

        gym.register(changed := f"changed/{len(rows)}{env}", make, max_episode_steps=gym.spec(env).max_episode_steps)
        found = offline_lowrank.run(offline_lowrank.Transitions(**columns), env=changed, seed=SEED).summary
        plain = json.loads((RESULTS / "replicas" / entry["name"] / f"rep-lcb-{SEED}.json").read_text())
        returns = {"plain": plain["mean_return"], "changed": found["mean_return"]}
        rows.append({"dataset": entry["name"], "interval": plain["mean_return_interval"]} | returns)
    for key, marker in (("plain", "o"), ("changed", "x")):
        axes.plot([row[key] for row in rows], [row["dataset"] for row in rows], marker, label=key)
    axes.legend(frameon=False)
    return {"within_interval": sum(row["interval"][0] <= row["changed"] <= row["interval"][1] for row in rows)}, rows
