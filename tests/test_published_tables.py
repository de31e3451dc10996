"""The committed leaderboard, and the tables of the README and the manual, are what the result files give."""

import copy
import json
import runpy
from pathlib import Path
from statistics import fmean

import pandas as pd
import pytest
from test_standings import store

from offline_lowrank.report.leaderboard import latex
from offline_lowrank.report.leaderboard.tables import tables
from offline_lowrank.report.markup import markdown_rows

EVALUATION = Path(__file__).parents[1] / "evaluation"
SCRIPT = runpy.run_path(str(EVALUATION / "tables.py"))
STALE = "Run python evaluation/tables.py."


@pytest.fixture(scope="module")
def board():
    return SCRIPT["standings"]()


def test_the_committed_tables_are_current(board):
    apart = SCRIPT["standings_apart"]()
    for page in SCRIPT["PAGES"]:
        text = page.read_text(encoding="utf-8")
        assert "<!-- generated: " in text
        assert SCRIPT["filled"](text, board, apart) == text, STALE
    for suite, each in ({"": board} | apart).items():
        folder = EVALUATION / "leaderboard" / suite
        committed = (folder / "leaderboard.md").read_text(encoding="utf-8")
        assert all(markdown_rows(table) in committed for table in tables(each)), STALE
        assert (folder / "leaderboard-table.tex").read_text() == latex.fragment(each), STALE


def test_the_real_suite_gets_a_leaderboard_and_tables_of_its_own(board, tmp_path):
    (results := tmp_path / "real").mkdir()
    for seed, score in enumerate((10, 20, 60)):
        store(results, score, "hopper-10k", "a", seed, cell={"origin": "subset"})
    store(results, 50, "walker-10k", "a", cell={"origin": "subset"})
    store(results, 1, "walker-10k", "b", cell={"origin": "subset"})
    apart = SCRIPT["standings_apart"](tmp_path / "out", tmp_path)
    text = "".join(f"<!-- generated: {name} -->\n<!-- end -->\n" for name in ("real", "real-overall"))
    lines = SCRIPT["filled"](text, board, apart).splitlines()
    assert {"| hopper-10k (subset) | 30.0 (10.0 to 60.0) | not run |", "| Mean | 40.0 |  |"} <= set(lines)
    assert any(line.startswith("| a | 1 |") for line in lines)
    assert (tmp_path / "out" / "real" / "leaderboard.html").is_file()


def test_a_stale_table_is_written_anew_from_the_result_files(board):
    folder, scores = EVALUATION / "results" / "replicas", []
    for name in ("hopper-medium", "walker2d-medium", "halfcheetah-medium"):
        scores += [json.loads(path.read_text())["normalized_score"] for path in folder.glob(f"{name}/bc-[0-9]*.json")]
        scores += pd.read_csv(folder / "scores.csv").query(f"dataset == '{name}' and algorithm == 'bc'").score.tolist()
    mean = fmean(scores)
    assert len(scores) == 9
    text = SCRIPT["filled"]("Above\n<!-- generated: headline -->\n| bc | 999 |\n<!-- end -->\nBelow", board, {})
    assert (f"| bc | {mean:.0f} |" in text, "999" in text, text[:5], text[-5:]) == (True, False, "Above", "Below")


def test_the_headline_tells_a_failed_run_from_one_that_was_not_made(board):
    board = copy.deepcopy(board)
    hopper = next(dataset for dataset in board["datasets"] if dataset["name"] == "hopper-mixed")
    hopper["cells"]["bc"] |= {"failed": 1, "missing": 0, "gaps": 1}
    for dataset in board["datasets"]:
        if dataset["name"].endswith("-medium-expert"):
            dataset["cells"]["bc"] |= {"seeds": 0, "missing": 1, "gaps": 1}
    assert [cell.main for cell in SCRIPT["headline"](board).rows[-1][2:4]] == ["incomplete", "not run"]
