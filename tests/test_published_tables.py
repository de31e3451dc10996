"""The committed leaderboard, and the tables of the README and the manual, are what the result files give."""

import copy
import json
import runpy
from pathlib import Path
from statistics import fmean

import pytest

from offline_lowrank.report.leaderboard import latex, pages
from offline_lowrank.report.leaderboard.tables import tables

EVALUATION = Path(__file__).parents[1] / "evaluation"
SCRIPT = runpy.run_path(str(EVALUATION / "tables.py"))
STALE = "Run python evaluation/tables.py."


@pytest.fixture(scope="module")
def board():
    return SCRIPT["standings"]()


def test_the_committed_tables_are_current(board):
    for page in SCRIPT["PAGES"]:
        text = page.read_text(encoding="utf-8")
        assert "<!-- generated: " in text
        assert SCRIPT["filled"](text, board) == text, STALE
    committed = (EVALUATION / "leaderboard" / "leaderboard.md").read_text(encoding="utf-8")
    assert all(pages.markdown_rows(table) in committed for table in tables(board)), STALE
    assert (EVALUATION / "leaderboard" / "leaderboard-table.tex").read_text() == latex.fragment(board), STALE


def test_a_stale_table_is_written_anew_from_the_result_files(board):
    tasks = [
        EVALUATION.glob(f"results/replicas/{task}-medium/iql-*.json") for task in ("hopper", "walker2d", "halfcheetah")
    ]
    mean = fmean(fmean(json.loads(path.read_text())["normalized_score"] for path in paths) for paths in tasks)
    text = SCRIPT["filled"]("Above\n<!-- generated: headline -->\n| iql | 999 |\n<!-- end -->\nBelow", board)
    assert (f"| iql | {mean:.0f} |" in text, "999" in text, text[:5], text[-5:]) == (True, False, "Above", "Below")


def test_the_headline_tells_a_failed_run_from_one_that_was_not_made(board):
    board = copy.deepcopy(board)
    hopper = next(dataset for dataset in board["datasets"] if dataset["name"] == "hopper-mixed")
    hopper["cells"]["d3rlpy-cql"] |= {"failed": 1, "missing": 0, "gaps": 1}
    assert "| incomplete | not run | not run | not run |" in pages.markdown_rows(SCRIPT["headline"](board))
