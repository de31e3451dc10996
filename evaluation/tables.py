"""Write the leaderboard, and the marked tables of the README and of docs/results.md, from the result files.

A marked table lies between the lines `<!-- generated: NAME -->` and `<!-- end -->`. NAME is `locomotion`, or the key
of one of the leaderboard's tables, such as `overall`, `families` or `trailing`.
"""

import re
from pathlib import Path
from statistics import fmean

import offline_lowrank
from offline_lowrank.report.formatting import Fields
from offline_lowrank.report.leaderboard.pages import markdown_rows
from offline_lowrank.report.leaderboard.tables import Table, Text, tables

HERE = Path(__file__).parent
PAGES = (HERE.parent / "README.md", HERE.parent / "docs" / "results.md")
SUITES = ("replicas", "exact")
_LEVELS = ("medium", "mixed", "medium-expert")
_MARKED = re.compile(r"(<!-- generated: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def standings(out: Path | None = None) -> Fields:
    return offline_lowrank.leaderboard([HERE / "results" / suite for suite in SUITES], out)


def locomotion(board: Fields) -> Table:
    """Each algorithm's mean score over the three tasks, at each level of the data."""
    cells = {dataset["name"]: dataset["cells"] for dataset in board["datasets"]}

    def mean(name: str, level: str) -> Text:
        own = [cells[f"{task}-{level}"][name] for task in ("hopper", "walker2d", "halfcheetah")]
        return Text("n/a" if any(cell["gaps"] for cell in own) else f"{fmean(cell['mean'] for cell in own):.0f}")

    rows = [[Text(row["name"]), *(mean(row["name"], level) for level in _LEVELS)] for row in board["algorithms"]]
    return Table("locomotion", "", "", ["Mean score, 0 to 100", *_LEVELS], rows)


def filled(text: str, board: Fields) -> str:
    made = {table.key: markdown_rows(table) for table in (*tables(board), locomotion(board))}
    return _MARKED.sub(lambda found: f"{found[1]}\n{made[found[2]]}\n{found[3]}", text)


if __name__ == "__main__":
    board = standings(HERE / "leaderboard")
    for page in PAGES:
        page.write_text(filled(page.read_text(encoding="utf-8"), board), encoding="utf-8")
