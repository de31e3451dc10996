"""A learned policy on disk: `policy.safetensors` for the numbers, `policy.json` for what they mean."""

import hashlib
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.numpy

from offline_lowrank.arrays import Array
from offline_lowrank.data.limits import check_size, within_memory
from offline_lowrank.errors import InputError
from offline_lowrank.files import whole_files
from offline_lowrank.json_files import json_bytes, read_json, read_versioned
from offline_lowrank.policies.inputs import stored_names
from offline_lowrank.policies.learned import LearnedPolicy, Mixture
from offline_lowrank.policies.learned_from import LearnedFrom, learned_from, remember
from offline_lowrank.policies.preprocessed import KINDS, PreprocessedPolicy, saved_preprocessed
from offline_lowrank.policies.table_use import parse_table_use
from offline_lowrank.spaces.parsing import parse_space

FORMAT_VERSION = 3
MANIFEST, WEIGHTS = "policy.json", "policy.safetensors"


def policy_files(policy: LearnedPolicy | Mixture) -> dict[str, bytes]:
    """File names and contents."""
    counted = {}
    if isinstance(policy, Mixture):  # whose members are all of one kind
        members = policy.members
        policy, counted = members[0], {"members": len(members)}
        tensors = {f"{index}/{name}": part for index, each in enumerate(members) for name, part in each.tensors.items()}
    else:
        tensors = policy.tensors | (policy.table.tensors() if policy.table else {})
    weights = safetensors.numpy.save({name: values.copy(order="C") for name, values in tensors.items()})
    manifest = {
        "format_version": policy.stored_version,
        "kind": policy.kind,
        "observation_space": policy.observation_space.describe(),
        "action_space": policy.action_space.describe(),
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
    }
    named = {"observation_names": policy.observation_names} if policy.observation_names else {}
    table = {"table": policy.table.fields()} if policy.table else {}
    rows = {"learned_from": origin.fingerprint} if (origin := learned_from(policy)) else {}
    return {WEIGHTS: weights, MANIFEST: json_bytes(manifest | policy.fields() | named | counted | table | rows)}


def holds_policy(folder: Path) -> bool:
    with whole_files(folder):
        return os.path.exists(folder / MANIFEST)


def read_policy(folder: Path, seed: int = 0) -> LearnedPolicy | Mixture:
    with within_memory(folder), whole_files(folder):
        policy = _read(folder, manifest := read_versioned(folder / MANIFEST, FORMAT_VERSION), seed)
    _remember_rows(policy, manifest, folder)
    return policy


def _remember_rows(policy: LearnedPolicy | Mixture, manifest: dict[str, Any], folder: Path) -> None:
    """The manifest says which rows the policy was learned from, and else the result beside it may."""
    rows, result = manifest.get("learned_from"), None
    with suppress(InputError, KeyError, TypeError):
        result = read_json(folder / "result.json") if (folder / "result.json").is_file() else {}
        rows = rows or result["dataset"]["fingerprint"]
    if isinstance(rows, str):
        remember(policy, LearnedFrom(rows, result))


def _read(folder: Path, manifest: dict[str, Any], seed: int) -> LearnedPolicy | Mixture:
    names = stored_names(manifest.get("observation_names"), f"The observation_names in {folder / MANIFEST}")
    try:
        check_size((folder / WEIGHTS).stat().st_size, folder / WEIGHTS)
        weights = (folder / WEIGHTS).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {folder / WEIGHTS}: {error.strerror}.") from error
    if hashlib.sha256(weights).hexdigest() != manifest.get("weights_sha256"):
        raise InputError(f"{folder / WEIGHTS} is damaged, or belongs to another {MANIFEST}.")
    try:
        spaces = parse_space(manifest["observation_space"]), parse_space(manifest["action_space"])
        tensors = safetensors.numpy.load(weights)
        table = parse_table_use(manifest["table"], tensors) if "table" in manifest else None

        def policy(tensors: dict[str, Array]) -> LearnedPolicy:
            if manifest["kind"] == PreprocessedPolicy.kind:
                return saved_preprocessed(spaces, tensors, names, manifest)
            return KINDS[manifest["kind"]](*spaces, tensors, names)

        if "members" not in manifest:
            return replace(policy(tensors), table=table)
        members: dict[int, dict[str, Array]] = {}
        for key, values in tensors.items():
            index, name = key.split("/")
            members.setdefault(int(index), {})[name] = values
        return Mixture([policy(members[index]) for index in range(manifest["members"])], seed)
    except (AttributeError, KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise InputError(f"{folder / MANIFEST} has a missing or malformed field: {error}.") from error
