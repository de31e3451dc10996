"""Time our Minari reader beside Minari's `iterate_episodes`, and measure the peak memory of loading. Linux only."""

import argparse
import multiprocessing
import os
import re
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import gymnasium as gym
import h5py
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer

import offline_lowrank
from offline_lowrank.data.transitions import COLUMNS
from offline_lowrank.files import write_files
from offline_lowrank.json_files import json_bytes

SHAPES = ((1000, 1000), (2000, 20), (10_000, 1000))  # episodes and steps, with hopper's columns
REPEATS = 3


def write(name: str, episodes: int, steps: int) -> None:
    rng, last = np.random.default_rng(0), np.arange(steps) == steps - 1
    buffers = (
        EpisodeBuffer(
            observations=rng.normal(size=(steps + 1, 11)).cumsum(axis=0),
            actions=rng.random((steps, 3), np.float32),
            rewards=rng.random(steps),
            terminations=last,
            truncations=last & False,
        )
        for _ in range(episodes)
    )
    spaces = gym.spaces.Box(-np.inf, np.inf, (11,), np.float64), gym.spaces.Box(0, 1, (3,))
    with warnings.catch_warnings(action="ignore"):
        minari.create_dataset_from_buffers(name, buffers, observation_space=spaces[0], action_space=spaces[1])


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def memory_ratio(source: str) -> float:
    """The rise in a fresh process's peak memory, over the size of the arrays returned."""

    def kilobytes(field: str) -> int:
        return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    load, before = offline_lowrank.load, kilobytes("VmRSS")
    data = load(source)
    return 1024 * (kilobytes("VmHWM") - before) / sum(getattr(data, name).nbytes for name in COLUMNS)


def measure(name: str, folder: str) -> dict[str, float]:
    pairs = [
        (
            seconds(lambda: offline_lowrank.load(name)),
            seconds(lambda: list(minari.load_dataset(name).iterate_episodes())),
        )
        for _ in range(REPEATS)
    ]
    ours, theirs = np.median(pairs, axis=0)
    data, flat = offline_lowrank.load(name), Path(folder, f"{name}.hdf5")
    with h5py.File(flat, "w") as file:
        file.update(
            {key: getattr(data, key) for key in ("observations", "actions", "rewards", "terminals", "timeouts")}
        )
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        ratios = pool.map(memory_ratio, [name, str(flat)], chunksize=1)
    return {"seconds": ours, "minari_seconds": theirs, "memory_ratio": ratios[0], "d4rl_memory_ratio": ratios[1]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results" / "loading.json")
    out, rows = parser.parse_args().out, []
    for episodes, steps in SHAPES:
        with tempfile.TemporaryDirectory() as os.environ["MINARI_DATASETS_PATH"]:
            write("set-v0", episodes, steps)
            rows.append({"episodes": episodes, "steps": steps} | measure("set-v0", os.environ["MINARI_DATASETS_PATH"]))
        print(rows[-1], flush=True)
    write_files(out.parent, {out.name: json_bytes({"format_version": 1, "minari": minari.__version__, "rows": rows})})


if __name__ == "__main__":
    main()
