"""Writing a dataset as Minari, in D4RL's layout or as Parquet. Each writer says what its format cannot hold."""

import json
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from gymnasium import registry

from offline_lowrank.arrays import Array, last_rows
from offline_lowrank.data.catalogue.locations import is_minari_id, minari_id_at
from offline_lowrank.data.checks.continuity import chained
from offline_lowrank.data.checks.findings import numbered
from offline_lowrank.data.formats import manifest
from offline_lowrank.data.formats.arrow import import_pyarrow
from offline_lowrank.data.origin import WRAPPERS, EnvSpec
from offline_lowrank.data.sources import d4rl
from offline_lowrank.data.sources.minari.in_hdf5 import FILE
from offline_lowrank.data.sources.minari.reader import METADATA
from offline_lowrank.data.transitions import Transitions, extra_columns
from offline_lowrank.errors import InputError

_SUFFIXES = {".hdf5": "d4rl", ".h5": "d4rl", ".parquet": "parquet"}


def format_of(path: Path, given: str | None) -> str:
    """The format to write, checked before any reading."""
    if given not in (None, *_WRITERS):
        raise InputError(f"The format must be one of {', '.join(_WRITERS)}, not {given!r}.")
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and is not overwritten. Remove it or choose another name.")
    form = given or _SUFFIXES.get(path.suffix.lower()) or ("" if path.suffix else "minari")
    if not form or (form == "parquet") != (path.suffix.lower() == ".parquet"):
        raise InputError(f"Name {path} for its format: .hdf5 for D4RL's layout, .parquet, or a folder for Minari.")
    return form


def write(data: Transitions, path: Path, form: str) -> list[str]:
    """Write under a temporary name, then rename. Gives a sentence for each thing that the format cannot hold."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as staging:
            losses = _WRITERS[form](data, Path(staging, path.name))
            os.rename(Path(staging, path.name), path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    return losses


def file_bytes(data: Transitions, form: str) -> bytes:
    """The dataset's contents, in a format that is one file."""
    with tempfile.TemporaryDirectory() as folder:
        _WRITERS[form](data, path := Path(folder, "data"))
        return path.read_bytes()


def _write_d4rl(data: Transitions, path: Path) -> list[str]:
    last = last_rows(data.episode_ids)
    columns = {key: getattr(data, key) for key in ("observations", "actions", "rewards", "terminals", "timeouts")}
    columns |= {key if key == "costs" else f"infos/{key}": values for key, values in _extras(data).items()}  # as DSRL
    losses = _flat_losses(data, "D4RL's layout")
    # Leaving successors out, as most D4RL files do, says just which are unknown.
    if (
        not np.array_equal(data.next_known, ~last)
        or not chained(data.next_observations, data.observations)[~last].all()
    ):
        columns["next_observations"] = data.next_observations
        losses += _unknown_losses(data, "D4RL's layout")
    if len(unflagged := np.flatnonzero((last & ~data.terminals & ~data.timeouts)[:-1])):
        columns["infos/episode_ids"] = data.episode_ids
        losses.append(
            f"D4RL's layout has no episode ids, and no flag ends the episodes at {numbered('row', unflagged)}. "
            "Other tools will join them to the next; the ids are in infos/episode_ids."
        )
    with h5py.File(path, "w") as file:
        for key, values in columns.items():
            file.create_dataset(key, data=values, compression="gzip", compression_opts=1)
        file[d4rl.MANIFEST] = manifest.manifest_text(data)
    return losses


def _write_parquet(data: Transitions, path: Path) -> list[str]:
    pyarrow = import_pyarrow()

    def column(values: Array) -> Any:
        if values.ndim == 1:
            return pyarrow.array(values)
        return pyarrow.FixedSizeListArray.from_arrays(pyarrow.array(values.ravel()), values.shape[1])

    keys = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")
    columns = {"episode": data.episode_ids, "step": data.steps()} | {key: getattr(data, key) for key in keys}
    table = pyarrow.table({key: column(values) for key, values in (columns | _extras(data)).items()})
    pyarrow.parquet.write_table(table.replace_schema_metadata({manifest.KEY: manifest.manifest_text(data)}), path)
    return _flat_losses(data, "Parquet")


def _write_minari(data: Transitions, path: Path) -> list[str]:
    last, extras = last_rows(data.episode_ids), _extras(data)
    broken = ~chained(data.next_observations, data.observations) & data.next_known & ~last
    if broken.any():
        raise InputError(
            "Minari stores an episode as one chain of observations, and the successor is not the next row at "
            f"{numbered('row', np.flatnonzero(broken))}. Write Parquet or D4RL's layout instead."
        )
    (folder := path / "data").mkdir(parents=True)
    with h5py.File(folder / FILE, "w") as file:
        for number, (start, length) in enumerate(zip(data.episode_starts(), data.episode_lengths(), strict=True)):
            rows, group = slice(start, start + length), file.create_group(f"episode_{number}")
            group.attrs.update(id=number, total_steps=length)
            observations = np.concatenate([data.observations[rows], data.next_observations[rows][-1:]])
            _store(group, "observations", data.observation_space.unflatten(observations))
            _store(group, "actions", data.action_space.unflatten(data.actions[rows]))
            group["rewards"] = data.rewards[rows]
            group["terminations"], group["truncations"] = data.terminals[rows], data.timeouts[rows]
            if extras:
                _store(group, "infos", {key: values[rows] for key, values in extras.items()})
    name = minari_id_at(path.parent.parent / path.name)  # where it will lie, once out of its temporary folder
    metadata = _minari_metadata(data, name, (folder / FILE).stat().st_size)
    (folder / METADATA).write_text(json.dumps(metadata, indent=1))
    losses = _unknown_losses(data, "Minari")
    if not is_minari_id(path.name):
        losses.append(f"Minari opens only folders whose name ends in a version, such as {path.name}-v0.")
    if data.origin.env and "env_spec" not in metadata:
        losses.append(
            f"Minari cannot recover the environment {data.origin.env.id}, because no installed package registers it "
            "with an entry point that can be stored. This package still finds it."
        )
    return losses


def _minari_metadata(data: Transitions, name: str, size: int) -> dict[str, Any]:
    metadata = {
        "dataset_id": name,
        "total_episodes": data.episodes,
        "total_steps": len(data),
        "dataset_size": round(size / 1e6, 1),
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "minari_version": "0.5.3",
        "observation_space": json.dumps(data.observation_space.describe_for_minari(data.observations)),
        "action_space": json.dumps(data.action_space.describe_for_minari(data.actions)),
        manifest.KEY: manifest.manifest_text(data),
    }
    if references := data.origin.references:
        metadata |= {"ref_min_score": references.random, "ref_max_score": references.expert}
    if spec := data.origin.env and _minari_env(data.origin.env):
        metadata["env_spec"] = json.dumps(spec)
    return metadata


def _minari_env(env: EnvSpec) -> dict[str, Any] | None:
    """Minari builds the environment from this alone, so it needs the registered defaults too."""
    registered = registry.get(env.id)
    if registered is None or not isinstance(registered.entry_point, str):  # which is never taken on a file's word
        return None
    if not set(env.wrappers) <= set(WRAPPERS):
        return None
    # A default that JSON cannot hold is left to the environment's constructor.
    defaults = {key: value for key, value in registered.kwargs.items() if _is_json(value)}
    return {
        "id": env.id,
        "entry_point": registered.entry_point,
        "max_episode_steps": env.step_limit or registered.max_episode_steps,
        "kwargs": defaults | dict(env.kwargs),
        "additional_wrappers": [{"name": name, "entry_point": WRAPPERS[name], "kwargs": {}} for name in env.wrappers],
    }


def _is_json(value: Any) -> bool:
    try:
        json.dumps(value)
    except (TypeError, ValueError):
        return False
    return True


def _store(group: Any, key: str, values: Any) -> None:
    if isinstance(values, tuple):
        values = {f"_index_{index}": part for index, part in enumerate(values)}
    if isinstance(values, Mapping):
        inner = group.create_group(key)
        for name, part in values.items():
            _store(inner, name, part)
    else:
        group.create_dataset(key, data=values, dtype=h5py.string_dtype() if isinstance(values, list) else None)


def _extras(data: Transitions) -> dict[str, Array]:
    return ({} if data.next_known.all() else {"next_known": data.next_known}) | extra_columns(data)


def _flat_losses(data: Transitions, form: str) -> list[str]:
    spaces = {"observations": data.observation_space, "actions": data.action_space}
    losses = [
        f"{form} holds flat arrays, so the {name} {space} are stored flattened, with integers one-hot."
        for name, space in spaces.items()
        if space.nested
    ]
    if data.spaces_declared or data.origin.env or data.origin.references:
        losses.append(f"{form} has no place for spaces, an environment or references; only this package reads ours.")
    return losses


def _unknown_losses(data: Transitions, form: str) -> list[str]:
    if data.next_known.all():
        return []
    return [
        f"{form} cannot leave a successor unknown, as it is at {numbered('row', np.flatnonzero(~data.next_known))}. "
        "Other tools will see a false transition there unless they read infos/next_known."
    ]


_WRITERS: dict[str, Callable[[Transitions, Path], list[str]]] = {
    "minari": _write_minari,
    "d4rl": _write_d4rl,
    "parquet": _write_parquet,
}
