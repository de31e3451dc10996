"""The commands. Each lists its options, calls the public function of its name, and prints the outcome."""

import json
import os
import sys
from collections import Counter
from collections.abc import Callable
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any

import typer

import offline_lowrank
from offline_lowrank.cli.options import OPTIONS, Spec, argument, option, several, switch
from offline_lowrank.errors import InputError

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

_READING = "columns download"
_JUDGING = "deterministic model history gamma effort episodes threshold seed device settings cache out"
_ASSESSING = f"{_READING} env env_kwargs offline {_JUDGING}"
_ONLY_FOR_ASSESSING = ("compare", "deterministic", "references", "episodes", "threshold")
_ENV = argument(str, "ENV", "A Gymnasium id or module:Id.")
_OUT_FILE = option(Path, "PATH", "A .hdf5 file, a .parquet file, or a folder for Minari.", Parameter.empty)


def _command(name: str, text: str, options: str, work: Callable[..., None], **own: Any) -> None:
    """Add a command, which calls `work` with its `options`. `own` gives one a `Spec` or a default of its own."""
    specs = {key: OPTIONS[key] for key in options.split()}
    specs |= {key: each if isinstance(each, Spec) else specs[key]._replace(default=each) for key, each in own.items()}

    def command(**given: Any) -> None:
        sys.path.append(os.getcwd())  # a user's module:name may be in the working folder, which is searched last
        work(**{key: specs[key].parse(value) for key, value in given.items()})

    parameters = [
        Parameter(key, Parameter.KEYWORD_ONLY, default=spec.default, annotation=spec.kind)
        for key, spec in specs.items()
    ]
    vars(command)["__signature__"] = Signature(parameters)
    command.__annotations__ = {key: spec.kind for key, spec in specs.items()}
    app.command(name, help=text)(command)


def _call(name: str, **keywords: Any) -> Any:
    with _terminal().progress_bar() as progress:
        return getattr(offline_lowrank, name)(**keywords, progress=progress)


def _terminal() -> Any:
    from offline_lowrank.cli import terminal  # `--help` needs none of it

    return terminal


def _reporting(name: str, text: str, options: str, out: str, **own: Any) -> None:
    def work(**keywords: Any) -> None:
        _terminal().print_result(_call(name, **keywords), keywords["out"])

    _command(name, text, options, work, out=Path(out), **own)


def _run(no_assessment: bool, out: Path, **keywords: Any) -> None:
    if not no_assessment:
        return _terminal().print_result(_call("run", out=out, **keywords), out)
    for name in _ONLY_FOR_ASSESSING:
        if keywords.pop(name) not in (OPTIONS[name].default, []):
            raise InputError(f"--{name} is for the assessment, so it cannot go with --no-assessment.")
    _call("fit", out=out, **keywords)
    typer.echo(f"Policy: {out / 'policy.json'}")


def _bench(out: Path, **keywords: Any) -> None:
    cells = _call("bench", out=out, **keywords)
    for cell in cells:
        if cell["status"] == "failed":
            title = cell["algorithm"] + (f" ({cell['trial']})" if "trial" in cell else "")
            typer.echo(f"Failed: {title} on {cell['dataset']}, seed {cell['seed']}: {cell['error']}", err=True)
            typer.echo(f"  Its output and traceback: {cell['files']}", err=True)
    counts = Counter(cell["status"] for cell in cells)
    typer.echo(f"{out}: {counts['done']} cells run, {counts['kept']} kept, {counts['failed']} failed")
    raise typer.Exit(int(counts["failed"] > 0))


def _leaderboard(results: list[Path], out: Path, **keywords: Any) -> None:
    from offline_lowrank.report.leaderboard.evidence import evidence
    from offline_lowrank.report.leaderboard.tables import tables

    overall = tables(board := offline_lowrank.leaderboard(results, out, **keywords))[0]
    rows = [[f"{text.main} ({text.detail})" if text.detail else text.main for text in row] for row in overall.rows]
    _terminal().print_table([overall.headings, *rows])
    typer.echo(" ".join(evidence(board)))
    typer.echo(f"Leaderboard: {out / 'leaderboard.html'}")


def _export(folder: Path, out: Path | None) -> None:
    offline_lowrank.export(folder, out := out or folder / "policy.onnx")
    typer.echo(out)


def _predict(folder: Path, table: Path, out: Path, **drawing: Any) -> None:
    actions = offline_lowrank.predict(folder, table, out=out, **drawing)
    typer.echo(f"{out}: {len(actions):,} rows, of which the data supports {actions['supported'].sum():,}")


def _inspect(dataset: str, env: str | None, as_json: bool, **reading: Any) -> None:
    with _terminal().progress_bar() as progress:
        summary = offline_lowrank.inspect(offline_lowrank.load(dataset, **reading, progress=progress), env=env)
    if as_json:
        typer.echo(json.dumps(summary, indent=1, allow_nan=False))
    else:
        _terminal().print_inspection(summary)


def _datasets(text: str, local: bool, as_json: bool) -> None:
    wanted = text.casefold()
    rows = [row for row in offline_lowrank.datasets() if wanted in row["id"].casefold() or wanted == row["family"]]
    rows = [row for row in rows if not local or row["path"] or row["source"] == "built-in"]
    if as_json:
        return typer.echo(json.dumps(rows, indent=1))
    width, families = (max((len(row[key] or "?") for row in rows), default=0) for key in ("id", "family"))
    for row in rows:
        size = "?" if row["megabytes"] is None else f"{row['megabytes']:.1f} MB"
        line = f"{row['id']:{width}}  {row['source']:8}  {row['family'] or '?':{families}}  {size:>9}"
        typer.echo(f"{line}  {row['result'] or '?':6}  {row['path'] or ''}".rstrip())
    for family, scoring in {row["family"]: row["scoring"] for row in rows if row["family"]}.items():
        typer.echo(f"{family}: {scoring}", err=True)


def _convert(dataset: str, out: Path, to: str | None, **reading: Any) -> None:
    from offline_lowrank.data.writers import format_of

    format_of(out.expanduser(), to)
    losses = offline_lowrank.convert(data := _call("load", source=dataset, whole_frames=True, **reading), out, to=to)
    repairs = [f"{found.message} {found.remedy}" for found in data.origin.findings if found.repaired]
    _terminal().print_notes([*repairs, *losses])
    typer.echo(out)


def _collect(out: Path, **keywords: Any) -> None:
    data = _call("collect", out=out, **keywords)
    typer.echo(f"{out}: {len(data):,} steps in {data.episodes:,} episodes, mean return {data.returns().mean():.4g}")


_command(
    "run",
    "Learn a policy, measure coverage and write a report.",
    f"dataset {_READING} env env_kwargs references compare algorithm alpha penalty seconds budget {_JUDGING}",
    _run,
    dataset="demo",
    out=Path("lowrank-run"),
    no_assessment=switch("--no-assessment", "Learn and save the policy, and evaluate nothing."),
)
_reporting(
    "coverage",
    "Say which policies the data covers, and what it lacks.",
    f"dataset compare {_ASSESSING}",
    "lowrank-coverage",
    episodes=100,
)
_reporting(
    "evaluate",
    "Rank policies from the data alone, and recommend one.",
    f"dataset policies {_ASSESSING}",
    "lowrank-evaluation",
)
_reporting(
    "matrix",
    "Show the coverage of several policies by several datasets.",
    f"datasets compare {_ASSESSING}",
    "lowrank-matrix",
    episodes=100,
)
_reporting(
    "card",
    "Describe datasets for those who publish or choose them.",
    f"datasets {_ASSESSING.replace(' deterministic', '')}",
    "lowrank-card",
    effort="quick",
    episodes=100,
)
_command(
    "bench",
    "Run a suite of datasets, algorithms and seeds.",
    "suite data download force workers scheduler cache out",
    _bench,
    out=Path("lowrank-bench"),
)
_command(
    "leaderboard",
    "Write a leaderboard as HTML, Markdown, LaTeX and CSV.",
    "results out tensorboard",
    _leaderboard,
    out=Path("lowrank-leaderboard"),
    algorithms=several(str, "--algorithm", "NAME", "Only these, in this order."),
    datasets=several(str, "--dataset", "NAME", "Only these datasets or families, in this order."),
)
_command(
    "export",
    "Write a saved policy as ONNX.",
    "folder",
    _export,
    out=option(Path | None, "FILE", "Default: DIR/policy.onnx."),
)
_command(
    "predict",
    "Write a saved policy's actions for each row of a table.",
    "folder",
    _predict,
    table=argument(Path, "TABLE", "A CSV, JSON Lines or Parquet file with the log's features."),
    out=option(Path, "FILE", "A .csv file that does not exist yet.", Parameter.empty),
    explore=option(float | None, "E", "Depart from the policy at random by this much, and write each probability."),
    seed=option(int | None, "N", "For those draws. Default: new ones each time."),
)
_command("inspect", "Describe a dataset, and list its faults and repairs.", f"dataset {_READING} env as_json", _inspect)
_command("datasets", "List known and local dataset ids.", "text local as_json", _datasets)
_command("convert", "Write a dataset in another format.", f"dataset out to {_READING}", _convert, out=_OUT_FILE)
_command(
    "collect",
    "Log policies in an environment as a dataset.",
    "env out policies weights env_kwargs epsilon uniform_at deterministic episodes seed",
    _collect,
    env=_ENV,
    out=_OUT_FILE,
    policies=several(
        str, "--policy", "P", "A policy file, folder or module:callable; uniform; or optimal.", ["uniform"]
    ),
    episodes=option(int, "N", "Episodes to log.", 100),
)
_reporting(
    "explore",
    "Learn online by REP-UCB, and keep the data.",
    "env env_kwargs budget batch epsilon model alpha gamma episodes seed settings out",
    "lowrank-exploration",
    env=_ENV,
    budget=option(int, "N", "Episodes to learn from, restarts included.", 10_000),
    epsilon=option(float | None, "E", "Explore ε-greedily instead, as a baseline."),
    gamma=option(float | None, "G", "Discount. Default: 1 - 1/(the step limit)."),
)
