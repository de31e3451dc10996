"""One of d3rlpy's Q-learning algorithms as a suite's command. It runs in d3rlpy's own venv, and needs onnx there.

Any other --name=value is a field of the algorithm's config. A scaler is given by its type, as in
--reward_scaler=standard, and any other part as d3rlpy's params.json has it.
"""

import argparse
import csv
import dataclasses
import json
import math
import time
from functools import partial
from pathlib import Path
from typing import Any

import d3rlpy  # type: ignore[import-not-found, unused-ignore]
import h5py
import numpy as np
import torch

_REPORTS, _POLICIES = 100, 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for name, kind in (("data", Path), ("seed", int), ("folder", Path)):
        parser.add_argument(name, type=kind, nargs="?")
    parser.add_argument("--algorithm", required=True, help="a class of d3rlpy.algos, such as CQL or DiscreteBCQ")
    parser.add_argument("--steps", type=int, default=500_000, help="updates, unless --seconds is given")
    parser.add_argument("--seconds", type=float, help="how long to train")
    parser.add_argument("--cosine_actor", type=json.loads, default=False, help="anneal the actor's learning rate")
    parser.add_argument("--check", action="store_true", help="only check the options")
    given, others = parser.parse_known_args()
    try:
        config = _config(given.algorithm, dict(word.removeprefix("--").split("=", 1) for word in others))
    except (AssertionError, KeyError, TypeError, ValueError) as error:
        parser.error(str(error))
    if not given.check:
        _fit(config, given)


def _config(algorithm: str, options: dict[str, str]) -> Any:
    if (kind := getattr(d3rlpy.algos, f"{algorithm}Config", None)) is None:
        raise ValueError(f"d3rlpy has no algorithm {algorithm}")
    if unknown := set(options) - {field.name for field in dataclasses.fields(kind)}:
        raise ValueError(f"{algorithm} has no option {', '.join(sorted(unknown))}")
    values = {
        name: {"type": text, "params": {}} if name.endswith("_scaler") and "{" not in text else json.loads(text)
        for name, text in options.items()
    }
    return kind.deserialize_from_dict(kind().serialize_to_dict() | values)


def _fit(config: Any, given: argparse.Namespace) -> None:
    d3rlpy.seed(given.seed)
    torch.onnx.export = partial(torch.onnx.export, dynamo=False)  # the newer exporter refuses d3rlpy's traced policy
    dataset = _dataset(given.data)
    learner = config.create(device="cpu:0")
    d3rlpy.algos.utility.assert_action_space_with_dataset(learner, dataset.dataset_info)
    d3rlpy.algos.utility.build_scalers_with_transition_picker(learner, dataset)
    learner.build_with_dataset(dataset)
    annealed = learner.impl.modules.actor_optim.optim.param_groups if given.cosine_actor else []

    started, step, done, rows = time.perf_counter(), 0, 0.0, []
    while done < 1:
        for group in annealed:
            group["lr"] = config.actor_learning_rate * (1 + math.cos(math.pi * done)) / 2
        losses, step, before = learner.update(dataset.sample_transition_batch(config.batch_size)), step + 1, done
        done = (time.perf_counter() - started) / given.seconds if given.seconds else step / given.steps
        if int(done * _REPORTS) > int(before * _REPORTS):
            rows.append({"step": step} | losses)
        if int(done * _POLICIES) > int(before * _POLICIES) and done < 1:
            paused = time.perf_counter()
            _save(learner, given.folder / f"policy-{step}.onnx")
            started += time.perf_counter() - paused  # an export takes none of the time to train
    _save(learner, given.folder / "policy.onnx")
    with (given.folder / "losses.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)
    print(f"d3rlpy {d3rlpy.__version__}: {step} updates of {config}")  # noqa: T201


def _save(learner: Any, path: Path) -> None:
    """d3rlpy unfreezes every parameter after an export, so those that were frozen are frozen again."""
    modules = [each for each in vars(learner.impl.modules).values() if isinstance(each, torch.nn.Module)]
    frozen = [weight for module in modules for weight in module.parameters() if not weight.requires_grad]
    learner.save_policy(str(path))
    for weight in frozen:
        weight.requires_grad_(False)


def _dataset(path: Path) -> Any:
    with h5py.File(path) as file:
        columns = {name: file[name][:] for name in ("observations", "actions", "rewards", "terminals", "timeouts")}
        count = int(file.attrs["action_count"])
    columns["observations"] = columns["observations"].astype(np.float32).reshape(len(columns["rewards"]), -1)
    space = d3rlpy.ActionSpace.DISCRETE if count else d3rlpy.ActionSpace.CONTINUOUS
    return d3rlpy.dataset.MDPDataset(**columns, action_space=space, action_size=count or None)


if __name__ == "__main__":
    main()
