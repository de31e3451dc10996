"""D4RL's layout: one flat HDF5 file with episodes back to back."""

import math
from pathlib import Path
from typing import Any

from offline_lowrank.data.catalogue.d4rl_ids import entries, entry_for_file
from offline_lowrank.data.checks.repairs import repaired
from offline_lowrank.data.formats import manifest
from offline_lowrank.data.formats.hdf5 import Group, Stored, open_hdf5
from offline_lowrank.data.limits import check_size
from offline_lowrank.data.masks import MASK
from offline_lowrank.data.origin import Origin, References
from offline_lowrank.data.sources.arrays import read_mapping
from offline_lowrank.data.sources.protocol import Source
from offline_lowrank.data.sources.roles import Roles
from offline_lowrank.data.transitions import Transitions

MANIFEST = f"metadata/{manifest.KEY}"
_VECTORS = ("observations", "next_observations", "actions")
_OPTIONAL = ("next_observations", "timeouts", "costs")


class D4rlFile(Source):
    def recognises(self, given: Any) -> bool:
        return isinstance(given, Path)

    def read(self, given: Path, roles: Roles) -> Transitions:
        with open_hdf5(given) as file:
            return _read(Group(file["/"].id), given)


class D4rlEnvironment(Source):
    def recognises(self, given: Any) -> bool:
        return hasattr(given, "get_dataset")

    def read(self, given: Any, roles: Roles) -> Transitions:
        name = str(getattr(getattr(given, "spec", None), "id", "d4rl environment"))
        random, expert = getattr(given, "ref_min_score", None), getattr(given, "ref_max_score", None)
        references = None
        if random is not None and expert is not None and random < expert:
            references = References(float(random), float(expert), "the d4rl environment")
        origin = entries()[name].origin() if name in entries() else Origin(name, "d4rl", references=references)
        return read_mapping(given.get_dataset(), origin)


def _read(root: Group, path: Path) -> Transitions:
    """Every row of an open file. Stored successors are used; without them, none crosses an episode's end."""
    own = MANIFEST in root
    stored = {}
    for key in ("observations", "actions", "rewards", "terminals", *_OPTIONAL):
        if key in root or key not in _OPTIONAL:
            stored[key] = root.array(key)
            check_size(sum(array.nbytes for array in stored.values()), path)
    for key in ("action_log_probs", *(("next_known", "episode_ids") if own else ())):
        if f"infos/{key}" in root and _one_a_row(member := root.member(f"infos/{key}"), stored["rewards"]):
            assert isinstance(member, Stored)
            stored[key] = member
    columns = {key: array.read_vectors() if key in _VECTORS else array.read() for key, array in stored.items()}
    for key in (MASK, f"infos/{MASK}") if columns["actions"].dtype.kind in "iub" else ():
        if key in root:
            check_size((mask := root.array(key)).nbytes, path)
            columns[MASK] = mask.read()
    if own:
        return manifest.restored(columns, root.array(MANIFEST).read_objects(), "d4rl", path)
    entry = entry_for_file(path.name)
    return repaired(columns, entry.origin() if entry else Origin(path.name, "d4rl"))


def _one_a_row(member: Group | Stored, rewards: Stored) -> bool:
    return isinstance(member, Stored) and math.prod(member.shape) == math.prod(rewards.shape)
