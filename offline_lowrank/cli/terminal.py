"""What commands show on the terminal: progress and notes on stderr, results on stdout."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import Progress as Bar
from rich.table import Table
from rich.text import Text

from offline_lowrank.context import Progress
from offline_lowrank.report import advice, inspection, notes, words
from offline_lowrank.report.short_tables import short_table
from offline_lowrank.results.kinds import Assessed, Reported, RunFields
from offline_lowrank.results.tables import Table as TableFields


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """One bar that shows the current stage, only on a terminal. What an environment prints goes to stderr."""
    console = Console(stderr=True)
    with redirect_stdout(sys.stderr), Bar(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Reading the data", total=None)

        def advance(stage: str, done: int, total: int) -> None:
            if stage != bar.tasks[0].description:
                bar.reset(task, total=total, description=stage)
            bar.update(task, completed=done, total=total)

        yield advance


def print_result(result: Reported, folder: Path) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if isinstance(result, Assessed) and result.table:
        for role, text in advice.columns(result.table).items():
            print_notes([text], f"{role} column")
    if isinstance(result, RunFields) and result.advice:
        console.print(advice.headline(result), style="bold")
        console.print(" ".join([*advice.sureness(result), advice.overview(result.advice)]), end="\n\n")
    else:
        console.print(words.headline(result), style="bold")
    for sentence in words.verdict(result):
        console.print(sentence)
    print_table(short_table(result))
    console.print(f"Report: {folder / 'report.html'}", soft_wrap=True)
    print_notes(notes.notes(result))


def print_table(lines: list[list[str]]) -> None:
    """The first line is the headings."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, heading in enumerate(lines[0]):
        table.add_column(Text(heading), justify="right" if index else "left", overflow="fold")
    for row in lines[1:]:
        table.add_row(*map(Text, row))
    Console(highlight=False, emoji=False).print(table)


def print_inspection(summary: dict[str, Any]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    table = Table(box=None, show_header=False, pad_edge=False)
    table.add_column(style="bold")
    table.add_column(overflow="fold")
    lines = inspection.description(summary)
    if "table" in summary:
        lines = {label: text for label, text in lines.items() if label not in ("Observations", "Actions")}
        lines |= {
            f"{role} column": text for role, text in advice.columns(TableFields.from_json(summary["table"])).items()
        }
    for label, text in lines.items():
        table.add_row(label, Text(text))
    console.print(table)
    console.print(f"\nFindings: {len(summary['findings']) or 'none'}", style="bold")
    for found in summary["findings"]:
        label = "Repaired" if found["repaired"] else "Remedy"
        console.print(f"- {found['kind']}: {found['message']}\n  {label}: {found['remedy']}", soft_wrap=True)
    print_notes(summary["notes"])


def print_notes(texts: list[str], label: str = "Note") -> None:
    for note in texts:
        Console(stderr=True, markup=False, highlight=False, emoji=False).print(f"{label}: {note}", soft_wrap=True)
