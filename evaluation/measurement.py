"""A run's wall time, peak memory and hardware. Linux only."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from offline_lowrank.arrays import Array
from offline_lowrank.policies.protocol import Policy


@dataclass
class Measured:
    fields: dict[str, Any]

    def time_actions(self, policy: Policy, observations: Array) -> None:
        """The median time for a batch of one observation."""
        seconds = []
        for observation in observations[:1000]:
            started = time.perf_counter()
            policy(observation[None])
            seconds.append(time.perf_counter() - started)
        self.fields["action_seconds"] = float(np.median(seconds))


@contextmanager
def measure(jobs: int) -> Iterator[Measured]:
    """`jobs` is the number of runs that share the machine."""
    processor = _field("/proc/cpuinfo", "model name")
    measured = Measured(
        {"processor": processor, "cores": os.cpu_count(), "threads": torch.get_num_threads(), "jobs": jobs}
    )
    started = time.perf_counter()
    yield measured
    measured.fields["wall_seconds"] = time.perf_counter() - started
    measured.fields["peak_memory_bytes"] = 1024 * int(_field("/proc/self/status", "VmHWM").split()[0])


def _field(path: str, name: str) -> str:
    return re.findall(rf"^{name}\s*:\s*(.*)", Path(path).read_text(), re.MULTILINE)[0]
