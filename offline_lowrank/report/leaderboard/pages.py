"""A leaderboard as HTML, Markdown, LaTeX and CSV. Users' names stay text in each."""

import csv
import io

from offline_lowrank.report.formatting import Fields
from offline_lowrank.report.html import template
from offline_lowrank.report.leaderboard import curves, latex
from offline_lowrank.report.leaderboard.budgets import BUDGET_COLUMNS
from offline_lowrank.report.leaderboard.evidence import evidence
from offline_lowrank.report.leaderboard.tables import tables
from offline_lowrank.report.markup import csv_text, markdown_section

_SEED_COLUMNS = "dataset,algorithm,seed,score,return,fit_seconds,status,sweep_trial,sweep_default,family,origin"
OPENINGS = {"leaderboard-table.tex": latex.FRAGMENT_OPENING, "leaderboard-seeds.csv": _SEED_COLUMNS}
"""How the files for a paper begin, by which they are known for ours."""


def files(board: Fields) -> dict[str, bytes]:
    made, said = tables(board), evidence(board)
    labels = [[dataset[key] for key in ("name", "family", "origin")] for dataset in board["datasets"]]
    parts = {"evidence": said, "labels": labels, "curves": curves.plotted(board), "losses": curves.losses(board)}
    captioned = [made[0]._replace(caption=" ".join([made[0].caption, *said])), *made[1:]]
    pages = {
        ".html": template("leaderboard").render(board=board, tables=made, **parts),
        ".md": "# Leaderboard\n" + "".join(map(markdown_section, captioned)),
        ".tex": latex.document(captioned),
        ".csv": _csv(board),
        "-table.tex": latex.fragment(board),
        "-seeds.csv": _seeds_csv(board),
    }
    return {f"leaderboard{ending}": page.encode(errors="replace") for ending, page in pages.items()}


def _seeds_csv(board: Fields) -> str:
    """One row for each run that finished or failed, in columns that `leaderboard` reads."""
    datasets = {dataset["name"]: dataset for dataset in board["datasets"]}
    writer = csv.writer(page := io.StringIO(), lineterminator="\n")
    writer.writerow([*_SEED_COLUMNS.split(","), *BUDGET_COLUMNS, "effort", "success_rate"])
    for run in (run for run in board["runs"] if run["status"] != "missing"):
        figures = [run[key] for key in ("seed", "score", "mean_return", "seconds", "status")]
        swept = [None, None] if run["trial"] is None else [csv_text(run["trial"]), run["default"]]
        labels = [csv_text(datasets[run["dataset"]][key]) for key in ("family", "origin")]
        budget = [*(run[key] for key in BUDGET_COLUMNS), csv_text(run["effort"] or "")]
        names = [csv_text(run["dataset"]), csv_text(run["algorithm"])]
        writer.writerow([*names, *figures, *swept, *labels, *budget, run["success_rate"]])
    return page.getvalue()


def _csv(board: Fields) -> str:
    """One row for each dataset and algorithm."""
    keys = ("failed", "missing", "condition_number", "covered", "suboptimality", "unscored", "short", "success_rate")
    writer = csv.writer(page := io.StringIO(), lineterminator="\n")
    writer.writerow(["dataset", "algorithm", "rank", "scale", "value", "low", "high", "seeds", *keys])
    for dataset in board["datasets"]:
        for algorithm in board["algorithms"]:
            cell, labels = dataset["cells"][algorithm["name"]], [csv_text(dataset["name"]), csv_text(algorithm["name"])]
            cell = cell | {"short": cell["budget"]["short"], "success_rate": (cell["success_rate"] or {}).get("mean")}
            if cell["assessed"] and cell["covered"] is None:
                cell = cell | {"covered": "unknown"}
            figures = [cell["mean"], *(cell["interval"] or (None, None)), cell["seeds"]]
            writer.writerow([*labels, algorithm["rank"], dataset["scale"], *figures, *(cell[key] for key in keys)])
    return page.getvalue()
