"""The benchmark's datasets, and the runs made on them."""

from pathlib import Path
from typing import NamedTuple

RESULTS = Path(__file__).parent / "results"
SEED = 10  # the first seed; no default was tuned on it or on the next two

TASKS = {"hopper": "Hopper-v4", "walker2d": "Walker2d-v4", "halfcheetah": "HalfCheetah-v4"}
LOCOMOTION = {f"{task}-{kind}": env for kind in ("medium", "mixed", "medium-expert") for task, env in TASKS.items()}
CLASSIC = {
    "cartpole_random_v1.1.0": "CartPole-v1",
    "pendulum_random_v1.1.0": "Pendulum-v1",
    "lunarlander-noisy": "LunarLander-v3",
    "mountaincar-noisy": "MountainCar-v0",
    "cartpole-narrow": "CartPole-v1",
}
ENVS = LOCOMOTION | CLASSIC
ABLATED = ("hopper-medium", "walker2d-mixed", "lunarlander-noisy")

METHODS: dict[str, dict[str, str]] = {
    "rep-lcb": {},
    "bc": {"algorithm": "bc"},
    "bc-top10": {"algorithm": "bc-top10"},
    "iql": {"algorithm": "iql"},
    "no-elliptical": {"penalty": "support"},
    "no-support": {"penalty": "elliptical"},
    "untrained": {"algorithm": "rep-lcb-untrained"},
    "quick": {"effort": "quick"},
    "thorough": {"effort": "thorough"},
}
"""The options of `offline_lowrank.run` behind each method's name."""

CHANGES = ("rewards-x1000", "columns-rescaled", "constant-column")
"""Methods that are `rep-lcb` on the same data in other units."""

TILED = "tiled-x10"
"""The method that is `rep-lcb` on ten copies of the data."""


class Job(NamedTuple):
    dataset: str
    method: str
    seed: int

    def path(self, results: Path) -> Path:
        return results / self.dataset / f"{self.method}-{self.seed}.json"


def _seeds(dataset: str) -> range:
    return range(SEED, SEED + (3 if dataset in CLASSIC or dataset.endswith("-medium") else 1))


GROUPS = {
    "main": [Job(dataset, "rep-lcb", seed) for dataset in ENVS for seed in _seeds(dataset)],
    "cloning": [Job(dataset, "bc", seed) for dataset in ENVS for seed in _seeds(dataset)],
    "ablations": [
        Job(dataset, method, SEED) for dataset in ABLATED for method in ("no-elliptical", "no-support", "untrained")
    ],
    "units": [Job(dataset, change, SEED) for dataset in CLASSIC for change in CHANGES],
    "scale": [Job("hopper-medium", method, SEED) for method in ("quick", "thorough", TILED)],
    "baselines": [Job(dataset, method, SEED) for method in ("bc-top10", "iql") for dataset in ENVS],
}


def find(dataset: str, folders: list[Path]) -> Path:
    for path in (folder / f"{dataset}{suffix}" for folder in folders for suffix in (".hdf5", ".h5")):
        if path.exists():
            return path
    raise SystemExit(f"No {dataset}.hdf5 or {dataset}.h5 in {', '.join(map(str, folders))}. See datasets/README.md.")
