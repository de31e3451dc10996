"""Opening and exporting saved policies."""

from pathlib import Path

import numpy as np

from offline_lowrank.api import names, outputs
from offline_lowrank.api.argument_types import Location
from offline_lowrank.errors import InputError
from offline_lowrank.policies import store
from offline_lowrank.policies.protocol import Policy


def load_policy(source: Location, *, deterministic: bool = False, seed: int = 0) -> Policy:
    """A callable from a batch of raw observations to a batch of actions.

    `source` is a folder that `run` wrote, an ONNX file, a D4RL file with its behaviour policy, an `.npz` file of
    weights or a table of probabilities. A stochastic policy is sampled from `seed`, unless `deterministic`.
    """
    path = Path(source).expanduser()
    if path.is_dir():
        return store.read_policy(path, seed)
    policy = names.policy(source, None if deterministic else np.random.default_rng(seed), weights=True)
    if policy is None:
        raise InputError(f"{path} {'holds no policy' if path.exists() else 'does not exist'}.")
    return policy


def export(folder: Location, out: Location) -> None:
    """Write the policy that `run` saved in `folder` as an ONNX file, from raw observations to actions."""
    from offline_lowrank.policies.onnx_export import onnx_bytes

    path = Path(out).expanduser()
    if path.suffix != ".onnx":
        raise InputError(f"The file to write must end in .onnx, and {path} does not.")
    outputs.write_outputs(path.parent, {path.name: onnx_bytes(store.read_policy(Path(folder).expanduser()))})
