"""How fast a large table loads."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

_LOAD = """
import json, sys, time
from pathlib import Path
started = time.perf_counter()
import offline_lowrank
data = offline_lowrank.load(sys.argv[1], columns=["episode=customer", "action=offer", "reward=revenue"])
seconds = time.perf_counter() - started
peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
print(json.dumps({"rows": len(data), "seconds": seconds, "peak_gigabytes": peak * 1024 / 1e9}))
"""


def mixed_table(rows, seed):
    """30 columns: an id, a time, an action, a reward, 14 measurements, 5 counts, 5 of labels and 2 flags, shuffled."""
    rng, order = np.random.default_rng(seed), np.random.default_rng(seed).permutation(rows)
    days = pd.date_range("2024-01-01", periods=50).strftime("%Y-%m-%d %H:%M").to_numpy()
    columns = {"customer": pd.Series(order // 50).map("C{:06}".format), "when": days[order % 50]}
    columns |= {"offer": rng.choice(["none", "email", "discount"], rows), "revenue": rng.normal(20, 5, rows).round(2)}
    for at in range(14):
        columns[f"measure_{at}"] = pd.Series(rng.normal(50, 20, rows).round(2)).mask(rng.random(rows) < 0.05 * (at < 4))
    columns |= {f"count_{at}": rng.poisson(20, rows) for at in range(5)}
    columns |= {f"group_{at}": rng.choice([f"level {each}" for each in range(3 + at)], rows) for at in range(5)}
    return pd.DataFrame(columns | {f"flag_{at}": rng.choice(["yes", "no"], rows) for at in range(2)})


def table_loading(options, axes):
    """The time and the peak memory of a new process that loads a CSV file of 30 mixed columns. Linux only."""
    rows = []
    for count in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            mixed_table(count, options.seed).to_csv(path := Path(folder, "log.csv"), index=False)
            runs = [json.loads(subprocess.check_output([sys.executable, "-c", _LOAD, path])) for _ in range(3)]
        rows.append(sorted(runs, key=lambda run: run["seconds"])[1])
    axes.loglog([row["rows"] for row in rows], [row["seconds"] for row in rows], marker="o")
    axes.set(xlabel="Rows", ylabel="Seconds")
    ratios = {f"{key}_ratio": rows[1][key] / rows[0][key] for key in ("seconds", "peak_gigabytes")}
    return rows[1] | ratios, rows
