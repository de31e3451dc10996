"""The commands. Each parses its options, calls one public function and prints the outcome."""

import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from offline_lowrank.cli import data, options
from offline_lowrank.errors import InputError

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(version("offline-lowrank"))
        raise typer.Exit


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """Offline RL on a CPU: a policy, which policies your data covers, and the gap to each."""
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


@app.command()
def run(
    dataset: options.Dataset = "demo",
    column: options.Columns = None,
    download: options.Download = False,
    env: options.Env = None,
    env_kwargs: Annotated[str | None, Option(metavar="JSON", help="Arguments for the environment.")] = None,
    references: Annotated[
        tuple[float, float] | None, Option(metavar="RANDOM EXPERT", help="The returns that score 0 and 100.")
    ] = None,
    compare: Annotated[
        list[str] | None, Option(metavar="X", help="A policy folder, module:callable or dataset. Repeatable.")
    ] = None,
    algorithm: Annotated[
        str, Option(metavar="NAME", help="rep-lcb, or a baseline: bc, bc-top10, iql, rep-lcb-untrained.")
    ] = "rep-lcb",
    model: Annotated[str, Option(metavar="NAME", help="auto, tabular, latent or gaussian.")] = "auto",
    alpha: Annotated[
        str, Option(metavar="A", help="Penalty weight: auto, theory or the paper's α. 0 turns pessimism off.")
    ] = "auto",
    penalty: Annotated[str, Option(metavar="TERMS", help="both, elliptical or support.")] = "both",
    gamma: Annotated[float | None, Option(metavar="G", help="Discount. Default: from the episode lengths.")] = None,
    effort: Annotated[str, Option(metavar="LEVEL", help="quick, default or thorough.")] = "default",
    episodes: Annotated[int, Option(metavar="N", help="Episodes to run each policy for.")] = 20,
    threshold: Annotated[
        float, Option(metavar="K", help="Covered means a condition number at most K times the floor.")
    ] = 10.0,
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same policy.")] = 0,
    device: Annotated[str, Option(metavar="NAME", help="cpu, cuda or cuda:N.")] = "cpu",
    out: Annotated[Path, Option(metavar="DIR", help="Where the report, result and policy go.")] = Path("lowrank-run"),
) -> None:
    """Learn a policy, measure coverage and write a report."""
    from offline_lowrank import api
    from offline_lowrank.cli.terminal import print_result, progress_bar

    options.allow_local_modules(env, *(compare or ()))
    with progress_bar() as progress:
        result = api.run(
            dataset,
            columns=options.roles(column),
            download=download,
            env=env,
            env_kwargs=options.env_kwargs(env_kwargs),
            references=references,
            compare=compare or (),
            algorithm=algorithm,
            model=model,
            alpha=options.alpha(alpha),
            penalty=penalty,
            gamma=gamma,
            effort=effort,
            episodes=episodes,
            threshold=threshold,
            seed=seed,
            device=device,
            out=out,
            progress=progress,
        )
    print_result(result.summary, out)


@app.command()
def export(
    folder: Annotated[Path, Argument(help="A folder that run wrote.", metavar="DIR")],
    out: Annotated[Path | None, Option(metavar="FILE", help="Default: DIR/policy.onnx.")] = None,
) -> None:
    """Write a saved policy as ONNX, from raw observations to actions."""
    from offline_lowrank import api

    out = out or folder / "policy.onnx"
    api.export(folder, out)
    typer.echo(out)


for command in (data.inspect, data.convert, data.datasets):
    app.command()(command)


def main() -> None:
    """Bad input exits with 2 and one message on stderr."""
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        sys.exit(app(standalone_mode=False, prog_name="offline-lowrank"))
    except InputError as error:
        message = str(error)
    except typer.TyperException as error:
        message = f"{error.format_message()} See --help."
    typer.echo(f"Error: {message}", err=True)
    sys.exit(2)
