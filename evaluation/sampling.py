"""Time our sampler beside d3rlpy's replay buffer, on the same rows, in CPU time.

d3rlpy runs this file too, under the Python of its own venv, which holds d3rlpy==2.8.1.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

EPISODES, STEPS, SIZE, AHEAD, WINDOWS, LENGTH, REPEATS = 1000, 1000, 256, 5, 64, 20, 5


def microseconds(draw: Callable[[], object], calls: int = 100) -> list[float]:
    """Of one call, in each repeat."""

    def repeat() -> float:
        started = time.process_time()
        for _ in range(calls):
            draw()
        return round(1e6 * (time.process_time() - started) / calls, 1)

    draw()
    return [repeat() for _ in range(REPEATS)]


def columns() -> dict[str, np.ndarray]:
    """Hopper's shapes."""
    rng, rows = np.random.default_rng(0), EPISODES * STEPS
    shapes = {"observations": (rows, 11), "actions": (rows, 3), "rewards": (rows,)}
    values = {name: rng.random(shape, np.float32) for name, shape in shapes.items()}
    return values | {"terminals": np.arange(rows) % STEPS == STEPS - 1}


def ours() -> dict[str, list[float]]:
    from offline_lowrank import Transitions

    sampler = Transitions(**columns()).sampler()
    return {
        "batch": microseconds(lambda: sampler.batch(SIZE)),
        "n_steps": microseconds(lambda: sampler.batch(SIZE, AHEAD)),
        "windows": microseconds(lambda: sampler.windows(WINDOWS, LENGTH)),
    }


def theirs() -> dict[str, object]:
    import d3rlpy

    plain = d3rlpy.dataset.MDPDataset(**columns())
    ahead = d3rlpy.dataset.MDPDataset(
        **columns(), transition_picker=d3rlpy.dataset.MultiStepTransitionPicker(AHEAD, 0.99)
    )
    return {
        "version": d3rlpy.__version__,
        "batch": microseconds(lambda: plain.sample_transition_batch(SIZE)),
        "n_steps": microseconds(lambda: ahead.sample_transition_batch(SIZE)),
        "windows": microseconds(lambda: plain.sample_trajectory_batch(WINDOWS, LENGTH)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=".venv-d3rlpy/bin/python")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("results") / "sampling.json")
    parser.add_argument("--peer", action="store_true", help="time d3rlpy alone, in this Python")
    options = parser.parse_args()
    if options.peer:
        options.out.write_text(json.dumps(theirs()))
        return
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([options.python, __file__, "--peer", "--out", path := Path(folder, "peer.json")], check=True)
        peer, own = json.loads(path.read_text()), ours()
    options.out.write_text(
        json.dumps({"format_version": 1, "unit": "microseconds", "ours": own, "d3rlpy": peer}, indent=1) + "\n"
    )
    for name, times in own.items():
        print(f"{name}: {np.median(times):.0f} µs against {np.median(peer[name]):.0f} µs")


if __name__ == "__main__":
    main()
