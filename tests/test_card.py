"""A card's figures against values that are known by construction."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from test_leaderboard import NASTY

import offline_lowrank
from offline_lowrank import InputError, Transitions
from offline_lowrank.data.diversity import effective_rank, unexplained_share
from offline_lowrank.results.reading import read_result
from offline_lowrank.spaces.box import Box


def logged(chance_of_one, episodes=4000):
    """Five steps among four equally likely states. Only action 1 in state 0 pays."""
    rng, rows = np.random.default_rng(0), 5 * episodes
    states, actions = rng.integers(4, size=rows), (rng.random(rows) < chance_of_one).astype(int)
    return Transitions(
        states,
        actions,
        (states == 0) * actions,
        timeouts=np.arange(rows) % 5 == 4,
        action_log_probs=np.log(np.where(actions, chance_of_one, 1 - chance_of_one)),
    )


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder, wide = tmp_path_factory.mktemp("card"), logged(0.5)
    other = Transitions(wide.observations, wide.actions + 2 * wide.observations, wide.observations, None, wide.timeouts)
    datasets = {"wide": wide, "narrow": logged(0.01), "=" + "".join(NASTY): other}
    return offline_lowrank.card(datasets, model="tabular", out=folder), folder


def test_a_description_has_the_logging_policy_s_own_figures(made):
    wide, _, other = made[0].descriptions.values()
    assert (wide.transitions, wide.episodes, wide.states.most) == (20_000, 4000, 4)
    assert wide.mean_return_interval[0] < 5 / 8 < wide.mean_return_interval[1]
    assert wide.success_rate_interval[0] < 1 - (7 / 8) ** 5 < wide.success_rate_interval[1]
    assert (wide.states.effective_rank, wide.actions.effective_rank) == pytest.approx((4, 2), rel=0.01)
    assert (wide.action_entropy, wide.unexplained_action_share) == pytest.approx((np.log(2), 1), rel=0.02)
    assert "two values" in other.success_rate_reason and "not logged" in other.action_entropy_reason


def test_the_wide_dataset_covers_the_narrow_one_and_not_the_reverse(made):
    card, folder = made
    table = pd.read_csv(folder / "card.csv", index_col="dataset")
    assert (table.loc["wide", "covers narrow"], table.loc["narrow", "covers wide"]) == ("yes", "no")
    assert table.loc["wide", "condition_number of narrow"] == pytest.approx(0.99 / 0.5, rel=0.25)
    assert table.loc["narrow", "condition_number of wide_high"] > 0.5 / 0.01
    assert table["mean_return"].tolist() == pytest.approx(card.frame()["mean_return"].tolist())
    assert (
        f"| narrow | wide | {card.datasets['narrow'].given[0].collect.episodes} |" in (folder / "card.md").read_text()
    )
    assert read_result(folder / "result.json").descriptions == card.descriptions


def test_names_stay_text_and_another_s_file_is_kept(made, tmp_path):
    folder = made[1]
    assert not any("<script" in (folder / name).read_text() for name in ("report.html", "card.md", "card.tex"))
    assert pd.read_csv(folder / "card.csv")["dataset"][2].startswith("'=")
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / "card.tex").write_text("mine")
    with pytest.raises(InputError, match=r"card\.tex was not written by"):
        offline_lowrank.card("demo", out=tmp_path)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles(made, tmp_path):
    body = (made[1] / "card.tex").read_text()
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{start}\n{body}\\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True, check=True)


def test_diversity_counts_directions_and_finds_the_noise_in_a_policy():
    rng = np.random.default_rng(0)
    states = rng.normal(size=(2000, 2))
    assert effective_rank(np.hstack([states, 50 * states, 0 * states]), Box((6,))) == pytest.approx(2, rel=0.01)
    actions = np.sign(states[:, :1]) + 0.5 * rng.normal(size=(2000, 1))
    data = Transitions(states, actions, np.zeros(2000), timeouts=np.arange(2000) % 20 == 19)
    assert unexplained_share(data) == pytest.approx(0.25 / 1.25, abs=0.06)
