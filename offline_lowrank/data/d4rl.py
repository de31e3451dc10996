"""D4RL's layout: one flat HDF5 file with episodes back to back."""

from pathlib import Path
from typing import Any

import numpy as np

from offline_lowrank.data.catalogue import entry_for_file
from offline_lowrank.data.hdf5 import member, read_array
from offline_lowrank.data.origin import Origin
from offline_lowrank.data.transitions import Transitions


def read_d4rl(file: Any) -> Transitions:
    """Every row of an open file. Stored successors are used; without them, none crosses an episode's end."""
    columns = {key: read_array(file, key) for key in ("observations", "actions", "rewards", "terminals")}
    columns |= {key: read_array(file, key) for key in ("next_observations", "timeouts") if key in file}
    log_probs = None
    if "infos" in file and hasattr(infos := member(file, "infos"), "keys") and "action_log_probs" in infos:
        log_probs = read_array(infos, "action_log_probs")
        if np.size(log_probs) != np.size(columns["rewards"]):
            log_probs = None
    data = Transitions(
        columns["observations"],
        columns["actions"],
        columns["rewards"],
        columns.get("next_observations"),
        columns["terminals"],
        columns.get("timeouts"),
        action_log_probs=log_probs,
    )
    name = Path(file.filename).name
    entry = entry_for_file(name)
    data.origin = entry.origin() if entry else Origin(name, "d4rl")
    return data
