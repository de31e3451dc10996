"""Run the benchmark: one result file for each dataset, method and seed. Files that exist are kept, so it resumes."""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from changes import changed
from measurement import measure
from suite import CHANGES, ENVS, GROUPS, METHODS, RESULTS, TILED, Job, find

import offline_lowrank
from offline_lowrank.data.transitions import joined
from offline_lowrank.files import json_bytes, write_files


def run_job(job: Job, source: Path, results: Path, jobs: int, cache: Path | None) -> str:
    """Meant for a process of its own, whose peak memory is then this run's."""
    if jobs > 1:
        torch.set_num_threads(max(1, torch.get_num_threads() // jobs))
    with measure(jobs) as measured:
        data, env = offline_lowrank.load(source), ENVS[job.dataset]
        if job.method in CHANGES:
            data, env = changed(data, env, job.method)
        elif job.method == TILED:
            data = joined([data] * 10)
        result = offline_lowrank.run(data, env=env, seed=job.seed, cache=cache, **METHODS.get(job.method, {}))
        measured.time_actions(result.policy, data.observations)
    path = job.path(results)
    write_files(path.parent, {path.name: json_bytes(result.summary | {"benchmark": job._asdict() | measured.fields})})
    return f"{job}: return {result.summary['mean_return']:.0f}, fit {result.summary['fit_seconds']:.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", help="folders that hold the datasets")
    parser.add_argument("--group", action="append", choices=GROUPS, help="default: all")
    parser.add_argument("--dataset", action="append", choices=ENVS, help="default: all")
    parser.add_argument("--seed", action="append", type=int, help="default: all")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time; above 1, their times are not reported")
    parser.add_argument("--cache", type=Path, help="share fitted representations between methods through this folder")
    parser.add_argument("--out", type=Path, default=RESULTS)
    options = parser.parse_args()
    pending = [
        (job, find(job.dataset, options.data))
        for group in options.group or GROUPS
        for job in GROUPS[group]
        if job.dataset in (options.dataset or ENVS) and job.seed in (options.seed or [job.seed])
        if not job.path(options.out).exists()
    ]
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for future in [
            pool.submit(run_job, job, source, options.out, options.jobs, options.cache) for job, source in pending
        ]:
            print(future.result(), flush=True)


if __name__ == "__main__":
    main()
