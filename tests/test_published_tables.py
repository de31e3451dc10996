"""The committed leaderboard, and the tables of the manual, are what the result files give."""

import runpy
from pathlib import Path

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
    text = "".join(f"<!-- generated: {name} -->\n<!-- end -->\n" for name in ("subsets", "real-overall"))
    lines = SCRIPT["filled"](text, board, apart).splitlines()
    assert {"| hopper-10k (subset) | 30.0 (10.0 to 60.0) | not run |", "| Mean | 40.0 |  |"} <= set(lines)
    assert any(line.startswith("| a | 1 |") for line in lines)
    assert (tmp_path / "out" / "real" / "leaderboard.html").is_file()


def test_a_stale_table_is_written_anew(board):
    stale = "Above\n<!-- generated: published-locomotion -->\n| hopper-medium-replay-v2 | 999 |\n<!-- end -->\nBelow"
    text = SCRIPT["filled"](stale, board, {})
    in_corl_s_readme = "| hopper-medium-replay-v2 | 29.8 | 70.4 | 64.4 | 97.4 | 95.0 | 100.3 |"
    assert (in_corl_s_readme in text, "999" in text, text[:5], text[-5:]) == (True, False, "Above", "Below")
