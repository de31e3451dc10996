"""Any program as a learner: it is given a dataset file, a seed and a folder, and leaves `policy.onnx` there."""

import csv
import json
import os
import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import h5py

from offline_lowrank.algorithms.protocol import Config, Fit, Learner
from offline_lowrank.arrays import last_rows
from offline_lowrank.context import Loss, Reporter, Snapshot
from offline_lowrank.data.transitions import COLUMNS, Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.policies.compatibility import fitted_to
from offline_lowrank.policies.onnx_import import OnnxPolicy

POLICY_FILES = ("policy.onnx", "policy.onnx.data")  # torch's newer exporter puts the weights in the second
_FORMAT_VERSION = 1
_ADAPTERS = Path(__file__).with_name("adapters")

running: set["subprocess.Popen[bytes]"] = set()
"""The programs that this process has started, so that it can end them before it ends."""


class ProgramLearner(Learner):
    """A learner that runs a command, and reads the ONNX policy that it leaves.

    `recorded` is how a result has the command and its `options`. `files` holds the first fit's policy.
    """

    name = "command"
    takes_states = False

    def __init__(self, command: Sequence[str], options: Mapping[str, Any], recorded: Mapping[str, Any]) -> None:
        self._command, self._options, self._recorded = list(map(located, command)), options, recorded
        self.files: dict[str, bytes] = {}
        if not shutil.which(self._command[0]):
            raise InputError(f"The program {self._command[0]} is not there, or cannot be run.")
        if not find_spec("onnxruntime"):
            raise InputError("A command leaves an ONNX policy, which needs onnxruntime: install the 'onnx' extra.")

    @property
    def takes_seconds(self) -> bool:
        return True

    def fields(self) -> dict[str, Any]:
        return dict(self._recorded) | {"alpha": None, "penalty": None}

    def check(self, data: Transitions, config: Config) -> None:
        """What it needs of the data is not known."""

    def check_options(self, flag: str, config: Config) -> None:
        """Run the program with its options and this flag, and with no data."""
        words = [*self._command, flag, *self._flags(config)]
        done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        if done.returncode:
            said = (done.stderr or done.stdout).strip().rpartition("\n")[2]
            raise InputError(f"The command's {flag} ended with status {done.returncode}. {said}".strip())

    def fit(self, data: Transitions, gamma: float, config: Config) -> Fit:
        """Run the program in a new folder, so that no earlier policy can pass for this fit's."""
        is_first = not self.files  # later fits, to parts of the data, serve only to estimate the first one's return
        with tempfile.TemporaryDirectory() as scratch:
            _write_data(path := Path(scratch, "data.hdf5"), data, gamma)
            (folder := Path(scratch, "out")).mkdir()
            started = time.time()
            try:
                self._run([*self._command, str(path), str(config.seed), str(folder), *self._flags(config)])
            finally:
                if is_first:
                    ignore = shutil.ignore_patterns(*POLICY_FILES)
                    shutil.copytree(folder, config.report.folder, ignore=ignore, dirs_exist_ok=True)
            if not (folder / POLICY_FILES[0]).is_file():
                raise InputError(f"The command left no {POLICY_FILES[0]} in its folder.")
            if is_first:
                self.files = {name: (folder / name).read_bytes() for name in POLICY_FILES if (folder / name).exists()}
                _read_reports(folder, started, config.report)
            return Fit(fitted_to(data, POLICY_FILES[0], OnnxPolicy(folder / POLICY_FILES[0])))

    def _flags(self, config: Config) -> list[str]:
        options = ({"seconds": config.seconds} if config.seconds else {}) | dict(self._options)
        return [f"--{name}={each if isinstance(each, str) else json.dumps(each)}" for name, each in options.items()]

    def _run(self, words: list[str]) -> None:
        with subprocess.Popen(words, stdin=subprocess.DEVNULL) as process:
            running.add(process)
        running.discard(process)
        if process.returncode:
            raise InputError(f"The command ended with status {process.returncode}.")


def located(word: str) -> str:
    """A word of a command, in which `{adapters}` stands for the folder of those that this package ships."""
    return word.replace("{adapters}", os.fspath(_ADAPTERS))


def _write_data(path: Path, data: Transitions, gamma: float) -> None:
    """Write the program's dataset, which names no environment. It is uncompressed, as writing counts in the time."""
    last = last_rows(data.episode_ids)
    columns = {name: getattr(data, name) for name in COLUMNS} | {"timeouts": last & ~data.terminals}
    counts = {"observation_count": data.observation_space.count, "action_count": data.action_space.count}
    with h5py.File(path, "w") as file:
        file.update(columns)
        file.attrs.update({"format_version": _FORMAT_VERSION, "gamma": gamma} | counts)


def _read_reports(folder: Path, started: float, report: Reporter) -> None:
    """Add the policies and the losses that a program left to the `report`.

    `policy-STEP.onnx` is timed by when it was written. `losses.csv` has a column of steps, and one for each loss.
    """
    for path in folder.glob("policy-*.onnx"):
        if (step := path.stem.removeprefix("policy-")).isdecimal():
            report.snapshots.append(Snapshot(int(step), path.stat().st_mtime - started, OnnxPolicy(path)))
    report.snapshots.sort(key=lambda each: each.seconds)
    if (path := folder / "losses.csv").exists():  # a fault in it is not worth the fit
        try:
            for row in csv.DictReader(path.read_text(encoding="utf-8").splitlines()):
                at = int(row.pop("step"))
                report.losses += [Loss(at, 0.0, name, float(value)) for name, value in row.items() if value]
        except (KeyError, TypeError, ValueError) as error:
            warnings.warn(f"losses.csv needs a column step, and numbers: {error!r}.", stacklevel=1)
