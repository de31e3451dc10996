"""A leaderboard in LaTeX: all its tables as a document, and its scores as one table for a paper."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from offline_lowrank.benchmark.labels import REPLICA, SUBSET
from offline_lowrank.report.formatting import Fields
from offline_lowrank.report.leaderboard.labels import seed_range
from offline_lowrank.report.leaderboard.spellings import folded
from offline_lowrank.report.markup import WITHIN_PAGE, latex_cell, latex_text
from offline_lowrank.report.tables import Table

FRAGMENT_OPENING = "% A table of scores from offline-lowrank."


def document(made: list[Table]) -> str:
    """All the tables as a document. Each is cut into pieces that fit a page, and scaled down if still too wide."""
    lines = [r"\documentclass{article}", r"\usepackage{booktabs,graphicx}"]
    lines.append(r"\usepackage[landscape,margin=15mm]{geometry}")
    lines.append(r"\begin{document}")
    for table in made:
        lines += [rf"\section*{{{latex_text(table.title)}}}", latex_text(table.caption), ""]
        rows = [[latex_cell(cell) for cell in row] for row in table.rows]
        for first in range(1, len(table.headings), 8):
            columns = [0, *range(first, min(first + 8, len(table.headings)))]
            kinds = ["p{5cm}" if table.rows[0][column].style == "words" else "r" for column in columns[1:]]
            for top in range(0, len(rows), 14):
                lines += [
                    rf"\medskip\noindent{WITHIN_PAGE}{{\small\begin{{tabular}}{{l{''.join(kinds)}}}",
                    r"\toprule",
                ]
                lines += [" & ".join(latex_text(table.headings[column]) for column in columns) + r" \\ \midrule"]
                lines += [" & ".join(row[column] for column in columns) + r" \\" for row in rows[top : top + 14]]
                lines += [r"\bottomrule", r"\end{tabular}}", ""]
    return "\n".join([*lines, r"\end{document}", ""])


class _Column(NamedTuple):
    """A column of the paper's table. `figures` has a mean and a deviation, or None, for each dataset's name."""

    heading: str
    figures: dict[str, Fields | None]


def fragment(board: Fields) -> str:
    """A booktabs `tabular` to `\\input`. Its first lines are comments with what a caption should say."""
    columns = [*(each for row in board["algorithms"] for each in _own(board, row["name"])), *_published(board)]
    counted = [dataset for dataset in board["datasets"] if dataset["name"] in board["headline"]]
    others = [dataset for dataset in board["datasets"] if dataset["name"] not in board["headline"]]
    families = [each for each in board["families"] if each["datasets"][0] in board["headline"]]
    averages = [(f"Average, {each['name']}", each["datasets"]) for each in families if len(families) > 1]
    averages += [("Average", board["headline"])] if counted else []
    blocks = [
        [" & ".join(["Dataset", *(column.heading for column in columns)])],
        [_row(dataset, columns) for dataset in counted],
        [
            " & ".join([latex_text(title), *(_average(column, names) for column in columns)])
            for title, names in averages
        ],
        [_row(dataset, columns) for dataset in others],
    ]
    body = "\\midrule\n".join("".join(f"{row} \\\\\n" for row in block) for block in blocks if block)
    notes = "".join(f"% {note}\n" for note in _notes(board, bool(others)))
    opening = f"{FRAGMENT_OPENING} It needs booktabs.\n{notes}\\begin{{tabular}}{{l{'r' * len(columns)}}}"
    return f"{opening}\n\\toprule\n{body}\\bottomrule\n\\end{{tabular}}\n"


def _notes(board: Fields, has_others: bool) -> list[str]:
    cells = [cell for dataset in board["datasets"] for cell in dataset["cells"].values()]
    seeds = [cell["seeds"] for cell in cells if cell["seeds"]] or [0]
    sources = dict.fromkeys(row["source"] for row in board["published"] if row["given"])
    return [
        f"Mean and sample standard deviation over {seed_range(seeds)}. One seed has no deviation.",
        "Bold: its 95 percent interval over seeds lies above every other algorithm's. A dash: a run is lacking.",
        "An average's deviation is that of an average of one run on each dataset, taken as independent.",
        *["Asterisk: stopped far short of its paper's budget."] * any(cell["budget"]["short"] for cell in cells),
        *["The rows below the averages count in none of them."] * has_others,
        *["A swept algorithm's own column is its default. Best of k is an expectation, and needs k online trials."]
        * any(cell["sweep"] for cell in cells),
        *(f"Dagger: not run here, but from {latex_text(source)}." for source in sources),
    ]


def _own(board: Fields, name: str) -> list[_Column]:
    cells = {dataset["name"]: dataset["cells"][name] for dataset in board["datasets"]}
    columns = [_Column(latex_text(name), {key: None if cell["gaps"] else cell for key, cell in cells.items()})]
    if sweeps := {key: cell["sweep"] for key, cell in cells.items() if cell["sweep"]}:
        budget = min(sweep["trials"] for sweep in sweeps.values())
        bests = {key: sweep["expected_best"][budget - 1] for key, sweep in sweeps.items() if not sweep["gaps"]}
        choices = {key: sweep["offline_choice"] for key, sweep in sweeps.items()}
        columns += [_Column(latex_text(f"{name}, offline choice"), choices)]
        columns += [_Column(latex_text(f"{name}, best of {budget} online"), bests)]
    return columns


def _published(board: Fields) -> list[_Column]:
    """The columns of published scores from the user's own tables."""
    scored = {folded(dataset["name"]): dataset["name"] for dataset in board["datasets"] if dataset["scale"] == "score"}
    columns: dict[tuple[str, str], _Column] = {}
    for row in board["published"]:
        if row["given"] and row["score"] is not None and (name := scored.get(folded(row["dataset"]))):
            new = _Column(latex_text(row["algorithm"]) + r"$^\dagger$", {})
            figures = columns.setdefault((row["algorithm"], row["source"]), new).figures
            figures[name] = {"mean": row["score"], "std": row["std"]}
    return list(columns.values())


def _row(dataset: Fields, columns: Sequence[_Column]) -> str:
    marks = [dataset["origin"]] * (dataset["origin"] in (REPLICA, SUBSET)) + ["raw return"] * (
        dataset["scale"] != "score"
    )
    figures = [column.figures.get(dataset["name"]) for column in columns]
    largest = max((abs(each["mean"]) for each in figures if each), default=0)
    digits = 1 if dataset["scale"] == "score" or not largest else max(1, 2 - math.floor(math.log10(largest)))
    title = dataset["name"] + (f" ({', '.join(marks)})" if marks else "")
    return " & ".join([latex_text(title), *(_figure(each, digits) for each in figures)])


def _average(column: _Column, names: Sequence[str]) -> str:
    figures = [each for name in names if (each := column.figures.get(name))]
    if len(figures) < len(names):
        return _figure(None)
    deviations = [each["std"] for each in figures]
    deviation = None if None in deviations else math.hypot(*deviations) / len(names)
    mean, short = sum(each["mean"] for each in figures) / len(names), any(map(_is_short, figures))
    return _figure({"mean": mean, "std": deviation, "budget": {"short": short}})


def _is_short(figure: Fields) -> bool:
    return "budget" in figure and figure["budget"]["short"] > 0


def _figure(figure: Fields | None, digits: int = 1) -> str:
    if figure is None:
        return "--"
    mean = f"{figure['mean']:z.{digits}f}"
    deviation = "" if figure["std"] is None else rf" \pm {figure['std']:.{digits}f}"
    return (
        "$" + (rf"\mathbf{{{mean}}}" if figure.get("best") else mean) + deviation + r"^\ast" * _is_short(figure) + "$"
    )
