"""The half of peer_d3rlpy.py that runs in d3rlpy's venv. Arguments: a folder with data.npz, seconds, a seed."""

import json
import resource
import sys
import time
from pathlib import Path

import d3rlpy
import numpy as np
import torch

BATCH = 256


def main(folder: Path, seconds: float, seed: int) -> None:
    """The settings are those of d3rlpy's own IQL reproduction. The actor's cosine schedule follows the clock."""
    d3rlpy.seed(seed)
    dataset = d3rlpy.dataset.MDPDataset(**np.load(folder / "data.npz"))
    scaler = d3rlpy.preprocessing.ReturnBasedRewardScaler(multiplier=1000.0)
    config = d3rlpy.algos.IQLConfig(
        batch_size=BATCH, weight_temp=3.0, max_weight=100.0, expectile=0.7, reward_scaler=scaler
    )
    learner = config.create(device="cpu:0")
    scaler.fit_with_transition_picker(dataset.episodes, dataset.transition_picker)
    learner.build_with_dataset(dataset)
    (actor_group,) = learner.impl.modules.actor_optim.optim.param_groups

    started, updates = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < seconds:
        actor_group["lr"] = config.actor_learning_rate * (1 + np.cos(np.pi * elapsed / seconds)) / 2
        learner.update(dataset.sample_transition_batch(BATCH))
        updates += 1
    learner.save_policy(str(folder / "policy.pt"))
    training = {
        "seconds": elapsed,
        "updates": updates,
        "d3rlpy": d3rlpy.__version__,
        "threads": torch.get_num_threads(),
        "peak_memory_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    }
    (folder / "training.json").write_text(json.dumps(training))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]))
