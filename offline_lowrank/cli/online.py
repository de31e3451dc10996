"""The commands that act in an environment."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import offline_lowrank
from offline_lowrank.cli import options
from offline_lowrank.cli.forwarding import call, forward

Env = Annotated[str, Argument(help="A Gymnasium id or module:Id.", metavar="ENV")]


def collect(
    env: Env,
    out: Annotated[Path, Option(metavar="PATH", help="A folder for Minari, a .hdf5 file or a .parquet file.")],
    policy: Annotated[
        list[str],
        Option(metavar="P", help="A policy file, folder or module:callable; uniform; or optimal. Repeatable."),
    ] = ["uniform"],  # noqa: B006  (Typer shows it, and nothing changes it)
    weight: Annotated[list[float] | None, Option(metavar="W", help="Each policy's share of the episodes.")] = None,
    env_kwargs: options.EnvKwargs = None,
    epsilon: Annotated[float, Option(metavar="E", help="The chance of a uniform action instead.")] = 0.0,
    uniform_at: Annotated[int | None, Option(metavar="STEP", help="A step, from 0, with a uniform action.")] = None,
    deterministic: options.Deterministic = False,
    episodes: Annotated[int, Option(metavar="N", help="Episodes to log.")] = 100,
    seed: options.Seed = 0,
) -> None:
    """Log policies in an environment as a dataset."""
    data = call(offline_lowrank.collect, locals())
    typer.echo(f"{out}: {len(data):,} steps in {data.episodes:,} episodes, mean return {data.returns().mean():.4g}")


def explore(
    env: Env,
    env_kwargs: options.EnvKwargs = None,
    budget: Annotated[int, Option(metavar="N", help="Episodes to learn from, restarts included.")] = 10_000,
    batch: Annotated[
        int | None,
        Option(metavar="N", help="Episodes between refits; 1 is the paper's. Default: a 40th of the budget."),
    ] = None,
    epsilon: Annotated[float | None, Option(metavar="E", help="Explore ε-greedily instead, as a baseline.")] = None,
    model: options.Model = "auto",
    alpha: Annotated[str, Option(metavar="A", help="Bonus weight: auto, theory or the paper's α.")] = "auto",
    gamma: Annotated[float | None, Option(metavar="G", help="Discount. Default: 1 - 1/(the step limit).")] = None,
    episodes: options.Episodes = 20,
    seed: options.Seed = 0,
    out: options.Out = Path("lowrank-exploration"),
) -> None:
    """Learn online by REP-UCB, and keep the data."""
    forward(offline_lowrank.explore, locals())
