"""Write the leaderboard, and the marked tables of the README and of docs/results.md, from the result files.

A marked table lies between the lines `<!-- generated: NAME -->` and `<!-- end -->`. NAME is the key of a table here, or
of one of the leaderboard's, such as `overall`, `families` or `trailing`.
"""

import json
import re
from pathlib import Path
from statistics import fmean

import pandas as pd

import offline_lowrank
from offline_lowrank.report.formatting import Fields
from offline_lowrank.report.leaderboard.pages import markdown_rows
from offline_lowrank.report.leaderboard.tables import Table, Text, tables

HERE = Path(__file__).parent
PAGES = (HERE.parent / "README.md", HERE.parent / "docs" / "results.md")
SUITES = ("replicas", "exact")
_TASKS = ("hopper", "walker2d", "halfcheetah")
_LEVELS = ("medium", "mixed", "medium-expert")
_MARKED = re.compile(r"(<!-- generated: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def standings(out: Path | None = None) -> Fields:
    return offline_lowrank.leaderboard([HERE / "results" / suite for suite in SUITES], out)


def locomotion(board: Fields) -> Table:
    """Each algorithm's mean score over the three tasks, at each level of the data."""
    cells = {dataset["name"]: dataset["cells"] for dataset in board["datasets"]}

    def mean(name: str, level: str) -> Text:
        own = [cells[f"{task}-{level}"][name] for task in _TASKS]
        return Text("n/a" if any(cell["gaps"] for cell in own) else f"{fmean(cell['mean'] for cell in own):.0f}")

    rows = [[Text(row["name"]), *(mean(row["name"], level) for level in _LEVELS)] for row in board["algorithms"]]
    return Table("locomotion", "", "", ["Mean score, 0 to 100", *_LEVELS], rows)


def _rows(study: str) -> pd.DataFrame:
    return pd.DataFrame(json.loads((HERE / "results" / "studies" / f"{study}.json").read_bytes())["rows"])


def by_dataset(study: str) -> Table:
    """Each learner's mean over the seeds, with the lowest and the highest."""
    rows, lines = _rows(study), []

    def figure(scores: pd.Series) -> str:
        digits = 2 if 0 < scores.abs().max() < 1 else 1
        ends = f" ({scores.min():.{digits}f} to {scores.max():.{digits}f})" if len(scores) > 1 else ""
        return f"{scores.mean():.{digits}f}{ends}" if len(scores) else ""

    for dataset, own in rows.groupby("dataset", sort=False):
        ours = own[own.learner == "rep-lcb"]
        scores = [figure(own.score[own.learner == learner]) for learner in rows.learner.unique()]
        seconds = f"{ours.cpu_seconds.mean():.0f}" if ours.cpu_seconds.notna().any() else ""
        plans = ", ".join(ours.plan.fillna("rollouts").unique())
        lines.append([Text(str(each)) for each in (dataset, len(ours), *scores, plans, seconds)])
    return Table(study, "", "", ["Dataset", "Seeds", *rows.learner.unique(), "REP-LCB's plan", "Its seconds"], lines)


def by_level() -> Table:
    scores = _rows("fresh-locomotion").query("learner == 'rep-lcb'").groupby("dataset").score.mean()
    lines = [[Text(task), *(Text(f"{scores[f'{task}-{level}']:.0f}") for level in _LEVELS)] for task in _TASKS]
    return Table("fresh-levels", "", "", ["REP-LCB", *_LEVELS], lines)


def filled(text: str, board: Fields) -> str:
    studies = *map(by_dataset, ("fresh-locomotion", "beyond-locomotion", "beyond-ablations")), by_level()
    made = {table.key: markdown_rows(table) for table in (*tables(board), locomotion(board), *studies)}
    return _MARKED.sub(lambda found: f"{found[1]}\n{made[found[2]]}\n{found[3]}", text)


if __name__ == "__main__":
    board = standings(HERE / "leaderboard")
    for page in PAGES:
        page.write_text(filled(page.read_text(encoding="utf-8"), board), encoding="utf-8")
