"""Other tools' policy files. Some of these suffixes hold datasets too, so a reader gives None for one of those."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.formats.hdf5 import Group, open_hdf5
from offline_lowrank.data.formats.numpy_files import open_npz, read_npy
from offline_lowrank.data.limits import check_size
from offline_lowrank.data.sources.tables.text import parse_number
from offline_lowrank.errors import InputError
from offline_lowrank.json_files import malformed
from offline_lowrank.policies.foreign import ACTIVATIONS, OUTPUTS, Perceptron, probability_table
from offline_lowrank.policies.onnx_import import OnnxPolicy
from offline_lowrank.policies.protocol import Policy

_PICKLES = (".pt", ".pth", ".pkl", ".pickle", ".zip", ".d3", ".ckpt")
_D4RL_OUTPUTS = {"tanh_gaussian": "tanh", "gaussian": "clip", "deterministic": "clip"}


def read_policy_file(path: Path, rng: np.random.Generator | None, weights: bool) -> Policy | None:
    """The policy in a file, if any. Without `weights`, a D4RL file with both rows and a policy counts as a dataset."""
    suffix = path.suffix.lower()
    if suffix in _PICKLES:
        raise InputError(
            f"{path} is a checkpoint, and opening one can run code. Load it in a module of your own and give "
            "module:callable, or export it as ONNX."
        )
    if suffix == ".onnx":
        return OnnxPolicy(path, rng)
    if suffix in (".hdf5", ".h5"):
        with open_hdf5(path) as file:
            root = Group(file["/"].id)
            wanted = "metadata/policy" in root and (weights or "observations" not in root)
            return _from_d4rl(root, path, rng) if wanted else None
    if suffix == ".npy":
        return probability_table(read_npy(path), rng)
    if suffix == ".npz":
        with open_npz(path) as arrays:
            if len(arrays) == 1:
                return probability_table(next(iter(arrays.values())), rng)
            return _from_arrays(arrays, path, rng) if "n_layers" in arrays else None
    try:
        table = _grid(path) if suffix in (".csv", ".tsv") else None
    except (OSError, UnicodeError, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {str(error).rstrip('.')}.") from error
    return None if table is None else probability_table(table, rng)


def _grid(path: Path) -> Array | None:
    """A CSV file's numbers, less a header line and a column of state numbers. None if it names a reward."""
    check_size(path.stat().st_size, path)
    with path.open(encoding="utf-8-sig") as file:
        if "rew" in (head := file.read(2**16)).casefold() or "done" in head.casefold():
            return None
        separator = next((mark for mark in ";\t" if mark in head), ",")
        file.seek(0)
        rows = [[text.replace(",", ".") for text in row] for row in csv.reader(file, delimiter=separator) if any(row)]
    for start in (0, 1):
        try:
            table = np.array([[parse_number(text.strip()) for text in row] for row in rows[start:]], dtype=float)
        except (ValueError, OverflowError):
            continue
        if table.ndim == 2 and table.shape[1] > 2 and np.array_equal(table[0], np.arange(table.shape[1])):
            table = table[1:]
        numbered = table.ndim == 2 and len(table) > 2 and np.array_equal(table[:, 0], np.arange(len(table)))
        return table[:, 1:] if numbered else table
    return None


def _from_arrays(arrays: Mapping[str, Array], path: Path, rng: np.random.Generator | None) -> Perceptron:
    with malformed(path):
        names = {"low": "act_low", "high": "act_high", "mean": "obs_mean", "deviation": "obs_std", "clip": "obs_clip"}
        optional: dict[str, Any] = {name: np.float32(arrays[key]) for name, key in names.items() if key in arrays}
        layers = [(arrays[f"W{index}"], arrays[f"b{index}"]) for index in range(int(arrays["n_layers"]))]
        noise = (arrays["W_log_std"], arrays["b_log_std"]) if "W_log_std" in arrays else arrays.get("log_std")
        policy = Perceptron(layers, str(arrays["activation"]), str(arrays["output"]), noise, rng=rng, **optional)
        return _tried(policy)


def _from_d4rl(root: Group, path: Path, rng: np.random.Generator | None) -> Perceptron:
    group = root.group("metadata/policy")

    def stored(name: str) -> tuple[Array, Array]:
        return group.array(f"{name}/weight").read(np.float32), group.array(f"{name}/bias").read(np.float32)

    with malformed(f"The policy in {path}"):
        activation, form = (group.array(key).read_objects().decode() for key in ("nonlinearity", "output_distribution"))
        hidden = sorted((name for name in group if name.startswith("fc")), key=lambda name: (len(name), name))
        layers = [stored(name) for name in (*hidden, "last_fc", *["last_fc_log_std"] * (form == "tanh_gaussian"))]
        # The cloned Adroit sets store (in, out). A square weight does not show it, so the others decide for it.
        if any(len(weight) != len(bias) for weight, bias in layers):
            layers = [(weight.T, bias) for weight, bias in layers]
        noise: Array | tuple[Array, Array] | None = None
        if form == "tanh_gaussian":
            noise = layers.pop()
        elif form == "gaussian" and "infos/action_log_std" in root:  # its own log-std layer is a copy of `last_fc`
            noise = root.array("infos/action_log_std").read(np.float32)[0]
        return _tried(Perceptron(layers, activation, _D4RL_OUTPUTS[form], noise, rng=rng))


def _tried(policy: Perceptron) -> Perceptron:
    """Raises a `ValueError` if the layers do not join."""
    if policy.activation not in ACTIVATIONS or policy.output not in OUTPUTS or not policy.layers:
        raise ValueError(f"activation {policy.activation!r}, output {policy.output!r}, {len(policy.layers)} layers")
    if policy.layers[0][0].ndim != 2:
        raise ValueError("the first weight is no matrix")
    policy(np.zeros((1, policy.inputs), np.float32))
    return policy
