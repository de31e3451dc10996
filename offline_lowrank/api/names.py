"""From what a user typed or passed to the dataset or policy that it stands for."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from offline_lowrank.api.argument_types import Comparators, Compared, Dataset, Location
from offline_lowrank.context import Progress, silent
from offline_lowrank.data.catalogue import d4rl_ids, locations
from offline_lowrank.data.catalogue.download import fetch
from offline_lowrank.data.formats.numpy_files import open_npz
from offline_lowrank.data.limits import within_memory
from offline_lowrank.data.sources.folders import by_numbers
from offline_lowrank.data.sources.registry import read_dataset
from offline_lowrank.data.sources.roles import Columns, by_role
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.envs import built_in, demo
from offline_lowrank.envs.finite import KnownTask
from offline_lowrank.errors import InputError
from offline_lowrank.policies import store
from offline_lowrank.policies.callables import as_policy
from offline_lowrank.policies.foreign import probability_table
from offline_lowrank.policies.foreign_files import read_policy_file
from offline_lowrank.policies.protocol import Policy
from offline_lowrank.registry import imported

BUILT_IN = (demo.NAME, *built_in.RECIPES)
_WEIGHTS = "weights:"
_CHECKPOINTS = (".pt", ".pth", ".ckpt", ".zip", ".d3")


def dataset(
    source: Dataset,
    columns: Columns | None = None,
    download: bool = False,
    progress: Progress = silent,
    columns_required: bool = True,
    whole_frames: bool = False,
) -> tuple[Transitions, KnownTask | None]:
    """The rows and, for the demo, its known MDP. Without `columns_required`, a file with no columns ignores them."""
    with within_memory(typed(source) or "the dataset"):
        roles, text = by_role(columns), typed(source)
        if isinstance(source, Transitions):
            return source, None
        if isinstance(source, str) and source == demo.NAME:
            return demo.demo_task()
        if text in built_in.RECIPES and not os.path.isfile(text):
            return built_in.logged(text, built_in.RECIPES[text]), None
        if text is not None and download:
            fetch(text, progress)
        given = source if text is None else locations.locate(text, BUILT_IN)
        data = read_dataset(given, roles, columns_required, whole_frames)
        if text in d4rl_ids.entries() and not os.path.exists(text):
            data.origin = d4rl_ids.as_id(data.origin, text)
        return data, None


def policy(given: Compared, rng: np.random.Generator | None, weights: bool) -> Policy | None:
    """The policy that was given, or None if it may be a dataset.

    With `weights`, or after `weights:`, a D4RL file is the policy inside it.
    """
    if callable(given):
        return as_policy(given)
    if isinstance(given, np.ndarray | list):
        return probability_table(given, rng)
    if (text := typed(given)) is None:
        return None
    if text.startswith(_WEIGHTS) and not os.path.exists(text):
        if (inside := policy(locations.locate(text.removeprefix(_WEIGHTS)), rng, weights=True)) is None:
            raise InputError(f"{text.removeprefix(_WEIGHTS)} holds no policy under metadata/policy.")
        return inside
    path = Path(os.path.expanduser(text))
    if store.holds_policy(path):
        return store.read_policy(path)
    if re.fullmatch(r"[\w.]+:[\w.]+", text) and not os.path.exists(path):
        found = imported(text, "policy")
        if not callable(found):
            raise InputError(f"{text} is a {type(found).__name__}, not a callable.")
        return as_policy(found)
    path = path if os.path.exists(path) else locations.cache_path(text) or path
    with within_memory(path):
        return read_policy_file(path, rng, weights) if os.path.isfile(path) else None


def with_checkpoints(policies: Comparators) -> Comparators:
    """A folder that is neither a policy nor a dataset stands for the policy files and the runs' folders in it."""
    listed = [(name, given, _checkpoints(given)) for name, given in named(policies)]
    if not isinstance(policies, Mapping):
        return [each for _, given, inside in listed for each in inside or [given]]
    found: dict[str, Compared] = {}
    for name, given, inside in listed:
        found |= {f"{name}/{path.name}": path for path in inside} or {name: given}
    return found


def _checkpoints(given: Compared) -> list[Any]:
    """The policies in a folder of checkpoints, in the order of the numbers in their names."""
    path = Path(os.path.expanduser(typed(given) or ""))
    if not typed(given) or not os.path.isdir(path) or os.path.exists(path / store.MANIFEST):
        return []
    try:
        inside = [each for each in path.iterdir() if not each.name.startswith(".")]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    found = [each for each in inside if os.path.exists(each / store.MANIFEST) or _is_policy_file(each)]
    if not found:  # so that the refusal says what to do with them
        found = [each for each in inside if each.suffix.lower() in _CHECKPOINTS]
    return sorted(found, key=lambda each: by_numbers(each.name))


def _is_policy_file(path: Path) -> bool:
    if path.suffix.lower() == ".npz":
        with open_npz(path) as arrays:
            return "n_layers" in arrays or len(arrays) == 1
    return path.suffix.lower() in (".onnx", ".npy")


def named(compare: Comparators, noun: str = "policy") -> list[tuple[str, Compared]]:
    """Each policy or dataset with its name in a result: its key, what was typed, or else the `noun` and a number."""
    if isinstance(compare, Mapping):
        return [(str(name), given) for name, given in compare.items()]
    if isinstance(compare, str) or not isinstance(compare, Sequence):
        raise InputError("Give policies or datasets as a list, or as a mapping from their names.")
    return [(typed(given) or f"{noun} {number}", given) for number, given in enumerate(compare, start=1)]


def typed(source: object) -> str | None:
    """What a user would type for this on the command line, if anything."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def folder(given: Location | None) -> Path | None:
    return None if given is None else Path(given).expanduser()
