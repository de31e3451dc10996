"""A representation on disk: one safetensors file, whose metadata says what the numbers mean."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from offline_lowrank.api.predictors import ChainPredictor, Predictor, TablePredictor
from offline_lowrank.arrays import Array
from offline_lowrank.data.history import MAX_HISTORY
from offline_lowrank.data.limits import check_size
from offline_lowrank.errors import InputError
from offline_lowrank.files import check_version, malformed, write_files
from offline_lowrank.parsing import parse_json
from offline_lowrank.policies.embedding import saved_embedding
from offline_lowrank.policies.inputs import stored_names
from offline_lowrank.policies.preprocessing import Preprocessor
from offline_lowrank.spaces.factored import within
from offline_lowrank.spaces.parsing import parse_space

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
    tensors = {name: np.array(values, order="C") for name, values in tensors.items()}
    fields = {
        "format_version": FORMAT_VERSION,
        "kind": predictor.kind,
        "model": representation.model,
        "ridge": representation.ridge,
        "observation_space": steps.observation_space.whole.describe(),
        "action_space": steps.action_space.describe(),
        "observation_names": representation.names,
        "history": steps.history,
        "extractors": steps.embedding and [extractor.kind for extractor in steps.embedding.extractors],
        "sha256": _digest(tensors),
    }
    if os.path.lexists(path):
        try:
            _fields(path)
        except InputError:
            raise InputError(f"{path} is not a saved representation, and is not replaced.") from None
    write_files(path.parent, {path.name: safetensors.numpy.save(tensors, {_KEY: json.dumps(fields)})})


def read(path: Path) -> Parts:
    fields = _fields(path)
    with malformed(path):
        check_version(fields, FORMAT_VERSION, path)
        check_size(path.stat().st_size, path)
        if _digest(tensors := safetensors.numpy.load_file(path)) != fields["sha256"]:
            raise InputError(f"{path} is damaged.")
        if not (isinstance(history := fields["history"], int) and 1 <= history <= MAX_HISTORY):
            raise ValueError(f"history {history!r}")
        observed, acted = parse_space(fields["observation_space"]), parse_space(fields["action_space"])
        kinds = fields["extractors"]
        embedding = saved_embedding(observed, kinds, within(tensors, "embedding.")) if kinds else None
        steps = Preprocessor(
            observed, acted, embedding, history, tensors.get("combinations"), mask_code=tensors.get("mask_code")
        )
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


def _fields(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    try:
        with safetensors.safe_open(path, "np") as file:
            return parse_json(file.metadata()[_KEY], path)
    except (OSError, KeyError, TypeError, safetensors.SafetensorError):
        raise InputError(f"{path} cannot be read as a saved representation.") from None


def _digest(tensors: Mapping[str, Array]) -> str:
    return hashlib.sha256(b"".join(tensors[name].tobytes() for name in sorted(tensors))).hexdigest()
