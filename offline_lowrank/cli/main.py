"""The commands. Each parses its options, calls one public function and prints the outcome."""

import json
import os
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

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
    dataset: Annotated[str, Argument(help="A path, a Minari id, a D4RL id, or demo.", metavar="[DATASET]")] = "demo",
    env: Annotated[
        str | None, Option(metavar="ID", help="Gymnasium id or module:Id to evaluate in. Default: the dataset's.")
    ] = None,
    env_kwargs: Annotated[str | None, Option(metavar="JSON", help="Arguments for the environment.")] = None,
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

    if any(":" in typed for typed in (env or "", *(compare or ()))):
        sys.path.append(os.getcwd())  # a user's module:name may be beside them, as with `python -m`
    with progress_bar() as progress:
        result = api.run(
            dataset,
            env=env,
            env_kwargs=_json_object(env_kwargs),
            compare=compare or (),
            algorithm=algorithm,
            model=model,
            alpha=_alpha(alpha),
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


def _alpha(text: str) -> float | Literal["auto", "theory"]:
    try:
        return float(text)
    except ValueError:
        return text  # type: ignore[return-value]  # `Config` refuses any other word


def _json_object(text: str | None) -> dict[str, Any] | None:
    try:
        parsed = json.loads("{}" if text is None else text)
    except ValueError as error:
        raise InputError(f"--env-kwargs is not valid JSON: {error}.") from error
    if not isinstance(parsed, dict):
        raise InputError("--env-kwargs must be a JSON object, such as '{\"is_slippery\": false}'.")
    return parsed or None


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
