"""A representation on disk: one safetensors file, whose metadata says what the numbers mean."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from offline_lowrank.api.predictors import ChainPredictor, Predictor, TablePredictor
from offline_lowrank.arrays import Array
from offline_lowrank.data.limits import check_size
from offline_lowrank.errors import InputError
from offline_lowrank.files import write_files
from offline_lowrank.json_files import check_version, malformed
from offline_lowrank.policies.inputs import stored_names
from offline_lowrank.policies.preprocessing import Preprocessor, saved_preprocessor
from offline_lowrank.spaces.factored import within
from offline_lowrank.spaces.parsing import parse_space
from offline_lowrank.tensor_files import read_fields, read_tensors, tensor_bytes

FORMAT_VERSION = 1
_KEY = "representation"


class Parts(NamedTuple):
    """A representation's fields, in their order."""

    model: str
    covariance: Array
    ridge: float
    steps: Preprocessor
    predictor: Predictor
    names: Sequence[str] | None


def write(representation: Parts, path: Path) -> None:
    steps, predictor = representation.steps, representation.predictor
    tensors = {f"model.{name}": values for name, values in predictor.tensors().items()}
    tensors["covariance"] = representation.covariance
    tensors |= steps.tensors()
    fields = {
        "format_version": FORMAT_VERSION,
        "kind": predictor.kind,
        "model": representation.model,
        "ridge": representation.ridge,
        "observation_space": steps.observation_space.whole.describe(),
        "action_space": steps.action_space.describe(),
        "observation_names": representation.names,
    }
    if os.path.lexists(path) and not (path.is_file() and read_fields(path, _KEY)):
        raise InputError(f"{path} is not a saved representation, and is not replaced.")
    write_files(path.parent, {path.name: tensor_bytes(_KEY, fields | steps.fields(), tensors)})


def read(path: Path) -> Parts:
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    if (fields := read_fields(path, _KEY)) is None:
        raise InputError(f"{path} cannot be read as a saved representation.")
    with malformed(path):
        check_version(fields, FORMAT_VERSION, path)
        check_size(path.stat().st_size, path)
        spaces = parse_space(fields["observation_space"]), parse_space(fields["action_space"])
        steps = saved_preprocessor(spaces, tensors := read_tensors(path, fields), fields)
        predictor = _predictor(fields["kind"], steps, within(tensors, "model."))
        names = stored_names(fields["observation_names"], f"The observation_names in {path}")
        return Parts(fields["model"], tensors["covariance"], float(fields["ridge"]), steps, predictor, names)


def _predictor(kind: str, steps: Preprocessor, tensors: Mapping[str, Array]) -> Predictor:
    if kind == ChainPredictor.kind:
        return ChainPredictor(tensors)
    if kind == TablePredictor.kind:
        return TablePredictor(steps.state_space, steps.choice_space, tensors)
    from offline_lowrank.api.network_predictor import NetworkPredictor

    if kind != NetworkPredictor.kind:
        raise ValueError(f"kind {kind!r}")
    return NetworkPredictor(steps.state_space, steps.choice_space, tensors)
