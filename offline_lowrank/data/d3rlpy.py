"""The flat `.h5` files that d3rlpy wrote before its version 2, which include its public datasets."""

from pathlib import Path
from typing import Any

import numpy as np

from offline_lowrank.data.hdf5 import read_array
from offline_lowrank.data.origin import Origin
from offline_lowrank.data.transitions import Transitions


def read_d3rlpy(file: Any) -> Transitions:
    """Episodes end at `episode_terminals`; `terminals` says which of those ends are real."""
    observations, actions, rewards, terminals, ends = (
        read_array(file, key) for key in ("observations", "actions", "rewards", "terminals", "episode_terminals")
    )
    actions = actions.astype(np.int64 if read_array(file, "discrete_action") else np.float32)
    data = Transitions(observations, actions, rewards, timeouts=ends)
    flagged = Transitions(observations, actions, rewards, terminals=terminals).terminals
    last = ~data.next_known
    if "version" in file:
        # A terminal flag before the episode's last row repeats the one on that row.
        data.terminals = flagged & last
        data.timeouts = data.timeouts & ~data.terminals
    else:
        # The final observation has a row of its own, and row t + 1 holds the outcome of step t.
        rows = np.flatnonzero(~last)
        ended = data.timeouts[rows + 1]
        terminal = flagged[rows + 1] & ended
        data = Transitions(
            observations[rows], actions[rows], rewards[rows + 1], observations[rows + 1], terminal, ended & ~terminal
        )
    data.origin = Origin(Path(file.filename).name, "d3rlpy")
    return data
