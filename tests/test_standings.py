"""What a leaderboard may claim: families, ranks, sweeps, selections, and the files for a paper."""

import base64
import itertools
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

from offline_lowrank import InputError, leaderboard
from offline_lowrank.benchmark import labels
from offline_lowrank.benchmark.suite import read_suite
from offline_lowrank.data.catalogue.d4rl_ids import entries
from offline_lowrank.data.origin import Origin
from offline_lowrank.report import plots
from offline_lowrank.report.leaderboard import aggregates, latex, sweeps
from offline_lowrank.report.leaderboard.evidence import evidence
from offline_lowrank.report.leaderboard.tables import tables

RELEASED = json.loads((Path(__file__).parent / "released" / "table-1" / "result.json").read_text())


def frame(**algorithms):
    """Each algorithm maps datasets to its seeds' scores."""
    rows = [
        (dataset, name, seed, score)
        for name, datasets in algorithms.items()
        for dataset, scores in datasets.items()
        for seed, score in enumerate(scores)
    ]
    return pd.DataFrame(rows, columns=["dataset", "algorithm", "seed", "score"])


def store(folder, score, dataset="lake", algorithm="a", seed=0, data_format="d4rl", cell=(), **fields):
    place = {"dataset": dataset, "algorithm": algorithm, "seed": seed} | dict(cell)
    own = {"cell": place, "normalized_score": score, "dataset": RELEASED["dataset"] | {"format": data_format}}
    (folder / f"{len(list(folder.iterdir()))}.json").write_text(json.dumps(RELEASED | own | fields))
    return place


def plan(folder, cells, **fields):
    (folder / "suite.plan.json").write_text(json.dumps({"format_version": 1, "kind": "plan", "cells": cells} | fields))


def table(board, key):
    return next(each for each in tables(board) if each.key == key).rows


def rows_of(fragment):
    return [line.removesuffix(r" \\").split(" & ") for line in fragment.splitlines() if line.endswith(r"\\")]


def test_toy_mdps_count_in_no_headline_and_families_stand_alone(tmp_path):
    for name, score in (("a", 100), ("b", 0)):
        store(tmp_path, score, algorithm=name, data_format="built-in")
    assert "Only toy MDPs" in tables(leaderboard(tmp_path))[0].caption
    scores = frame(a={"hopper-x": [10], "antmaze-x": [30]}, b={"hopper-x": [50], "antmaze-x": [20]})
    board = leaderboard([tmp_path, scores])
    assert [(row["name"], row["mean"]) for row in board["algorithms"]] == [("b", 35), ("a", 20)]
    assert {row[0].main: [cell.value for cell in row[1:]] for row in table(board, "families")} == {
        "locomotion": pytest.approx([50, 10]),
        "mazes": pytest.approx([20, 30]),
        "toy MDPs": pytest.approx([0, 100]),
    }
    assert [(row[0].main, row[2].main) for row in table(board, "trailing")] == [("antmaze-x", "a"), ("lake", "a")]


def test_a_replica_has_its_official_namesake_s_published_scores_in_a_column_of_their_own(tmp_path):
    (results := tmp_path / "results").mkdir()
    store(results, 50, "walker2d-medium", cell={"origin": "subset"})
    assert next(each for each in tables(leaderboard(results)) if each.key == "scores").headings == ["Dataset", "a"]
    for name in ("hopper-medium", "hopper-mixed", "maze2d-large"):
        store(results, 50, name, cell={"origin": "replica"})
    board = leaderboard(results, tmp_path)
    assert {row[0].main: row[-1][:2] for row in table(board, "scores")} == {  # as in CORL's README
        "walker2d-medium": ("n/a", ""),
        "hopper-medium": ("ReBRAC 102", "IQL 67.5, TD3+BC 60.4, BC 53.5; on hopper-medium-v2"),
        "hopper-mixed": ("n/a", ""),
        "maze2d-large": ("AWAC 216", "TD3+BC 97.1, ReBRAC 78.3, IQL 61.7, BC 2.26; on maze2d-large-v1"),
    }
    assert [(row["name"], row["mean"]) for row in board["algorithms"]] == [("a", 50)]
    assert "| Dataset | a | Published for the official file |" in (tmp_path / "leaderboard.md").read_text()
    page = (tmp_path / "leaderboard.html").read_text(encoding="utf-8")
    assert ('data-column="a"' in page, 'data-column="Published' in page) == (True, False)


@pytest.mark.parametrize(
    ("ours", "theirs", "best"),
    [([90, 91, 92], [10, 11, 12], True), ([60, 62], [50, 52], False), ([90], [10], False), ([5, 5], [5, 5], False)],
    ids=["apart", "apart only by the bootstrap", "one seed", "tied"],
)
def test_best_is_marked_only_where_intervals_over_seeds_are_apart(ours, theirs, best):
    board = leaderboard(frame(a={"lake": ours}, b={"lake": theirs}))
    assert [cell.style for cell in table(board, "scores")[0][1:]] == ["best" * best, ""]
    assert table(board, "overall")[0][1].detail == ("" if best else "unsettled")
    assert ("mathbf" in latex.fragment(board), "thin" in " ".join(evidence(board))) == (best, len(ours) == 1)


def test_the_mean_s_interval_is_welch_s():
    first, second = np.array([1.0, 4, 6]), np.array([20.0, 35, 22, 29])
    welch = stats.ttest_ind(first / 2, -second / 2, equal_var=False).confidence_interval()
    assert aggregates.mean_interval([first, second]) == pytest.approx(tuple(welch))
    assert aggregates.mean_interval([first, second[:1]]) is None


def test_the_expected_best_is_the_mean_over_every_way_to_draw():
    values = np.array([3.0, -1, 7, 3])
    drawn = [np.mean([max(each) for each in itertools.product(values, repeat=k)]) for k in (1, 2, 3, 4)]
    assert sweeps.expected_best(values) == pytest.approx(drawn)


@pytest.fixture
def swept(tmp_path):
    """The data favours the trial that scores 40, the best scores 90, and the default 20."""
    return [
        store(
            tmp_path,
            score + 2 * seed,
            seed=seed,
            cell={"trial": f"x={score}", "default": score == 20},
            offline_estimate=estimate,
            offline_estimate_interval=[estimate - 1, estimate + 1],
        )
        for score, estimate in ((20, 1), (40, 9), (90, 5))
        for seed in (0, 1)
    ]


def test_a_sweep_counts_by_its_default_and_chooses_by_its_estimates(tmp_path, swept):
    board = leaderboard([tmp_path, frame(b={"lake": [30, 30]})])
    assert [(row["name"], row["mean"], row["runs"]) for row in board["algorithms"]] == [("b", 30, 2), ("a", 21, 2)]
    best_of_two, best_of_three = (20 + 3 * 40 + 5 * 90) / 9 + 1, (20 + 7 * 40 + 19 * 90) / 27 + 1
    assert [cell.value for cell in table(board, "sweeps")[0][2:]] == pytest.approx(
        [21, 41, 51, best_of_two, best_of_three]
    )
    assert rows_of(latex.fragment(board))[1][2:] == [rf"${mean} \pm 1.4$" for mean in ("21.0", "41.0", "75.4")]


def test_a_sweep_follows_its_plan(tmp_path, swept):
    plan(tmp_path, swept[:4])
    assert table(leaderboard(tmp_path), "sweeps")[0][-1].value == pytest.approx((20 + 3 * 40) / 4 + 1)
    plan(tmp_path, [*swept, swept[-1] | {"trial": "x=new"}])
    (row,) = table(leaderboard(tmp_path), "sweeps")
    assert (row[2].value, {cell.value for cell in row[3:]}) == (21, {None})


def test_the_file_of_seeds_gives_the_same_standings(tmp_path, swept):
    board = leaderboard([tmp_path, frame(b={"lake": [30, None]})], tmp_path / "out")
    seeds = pd.read_csv(path := tmp_path / "out" / "leaderboard-seeds.csv")
    assert (len(seeds), list(seeds.status).count("failed")) == (8, 1)
    again = leaderboard(path)
    assert again["algorithms"] == board["algorithms"]
    assert table(again, "sweeps")[0][4:] == table(board, "sweeps")[0][4:]
    path.write_text("mine")
    with pytest.raises(InputError, match="was not written by"):
        leaderboard(tmp_path, tmp_path / "out")


def test_an_estimate_from_the_data_is_no_result(tmp_path):
    store(tmp_path, None, value_source="estimated", estimator="least_squares")
    cell = leaderboard(tmp_path)["datasets"][0]["cells"]["a"]
    assert (cell["mean"], cell["suboptimality"], cell["unscored"]) == (None, None, 1)


def test_a_trial_is_chosen_with_no_environment(tmp_path):
    for estimate in (1, 2):
        own = {"offline_estimate": estimate, "offline_estimate_interval": None, "estimator": "least_squares"}
        store(tmp_path, None, cell={"trial": f"x={estimate}", "default": estimate == 1}, **own)
    choice = table(leaderboard(tmp_path), "sweeps")[0][3]
    assert (choice.main, choice.detail.endswith("x=2 (1 seed)")) == ("unknown", True)


def test_selection_orders_and_the_fragment_averages(cli, tmp_path):
    first = {"hopper-x": [10, 16], "walker2d-x": [26, 34], "antmaze-x": [0, 0]}
    frame(a=first, b={"hopper-x": [50], "walker2d-x": [70]}, c=first).to_csv("scores.csv", index=False)
    wanted = "--algorithm a --algorithm B --dataset walker2d-x --dataset locomotion --out ."
    status, out, _ = cli("leaderboard", "scores.csv", *wanted.split())
    assert (status, "leaves out 1 algorithm and 1 dataset" in out) == (0, True)
    assert rows_of((tmp_path / "leaderboard-table.tex").read_text()) == [
        ["Dataset", "a", "b"],
        ["walker2d{-}x", r"$30.0 \pm 5.7$", "$70.0$"],
        ["hopper{-}x", r"$13.0 \pm 4.2$", "$50.0$"],
        ["Average", r"$21.5 \pm 3.5$", "$60.0$"],  # √(32 + 18) / 2
    ]
    status, _, err = cli("leaderboard", "scores.csv", "--dataset", "hoper")
    assert (status, "There are: hopper-x" in err) == (2, True)


def test_outside_results_come_as_a_mean_a_deviation_and_a_count(tmp_path):
    runs = np.array([48.0, 50, 55, 47])
    (path := tmp_path / "theirs.csv").write_text(
        f"dataset,algorithm,mean,std,n,source\nlake,b,50,{runs.std(ddof=1)},4,\nlake,c,99,2,5,A paper\n"
    )
    board = leaderboard([frame(a={"lake": runs}), path], algorithms=["a", "b", "c"])
    ours, theirs = (board["datasets"][0]["cells"][name] for name in "ab")
    assert (theirs["seeds"], theirs["interval"]) == (4, pytest.approx(ours["interval"]))
    assert rows_of(latex.fragment(board))[:2] == [
        ["Dataset", "a", "b", r"c$^\dagger$"],
        ["lake", r"$50.0 \pm 3.6$", r"$50.0 \pm 3.6$", r"$99.0 \pm 2.0$"],
    ]
    assert {run["algorithm"] for run in board["runs"]} == {"a"}
    with pytest.raises(InputError, match="other results"):
        leaderboard([frame(b={"lake": runs}).assign(seed=range(5, 9)), path])
    for wrong in ("-1,4", "1,0", "1,2.5"):
        path.write_text(f"dataset,algorithm,mean,std,n\nlake,b,50,{wrong}\n")
        with pytest.raises(InputError, match="needs a std"):
            leaderboard(path)


def test_a_replica_is_called_one_and_only_its_size_makes_a_file_official(tmp_path):
    plan(tmp_path, [store(tmp_path, 5)], datasets={"lake": {"family": "ponds", "origin": "replica"}})
    board = leaderboard(tmp_path)
    assert (table(board, "scores")[0][0].detail, "lake (replica)" in latex.fragment(board)) == ("ponds; replica", True)
    entry = min((each for each in entries().values() if each.bytes), key=lambda each: each.bytes)
    with (path := tmp_path / entry.file_name).open("wb") as file:
        for size, origin in ((entry.bytes, "official"), (entry.bytes - 1, "unverified")):
            file.truncate(size)
            assert labels.origin_of(str(path), Origin(entry.id, "d4rl")) == origin


def test_curves_reach_tensorboard(tmp_path):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_file_loader")
    point = {"step": 7, "seconds": 2.0, "mean_return": 3.0, "normalized_score": 25.0}
    store(tmp_path, 5, curves={"losses": {"critic": [[1, 0.5]]}, "policies": [point]})
    for _ in range(2):
        leaderboard(tmp_path, tensorboard=tmp_path / "events")
    (path,) = (tmp_path / "events" / "lake" / "a-0").iterdir()
    events = reader.RawEventFileLoader(str(path)).Load()
    read = [
        (value.tag, event.step, np.frombuffer(value.tensor.tensor_content, "f").tolist() or value.tensor.float_val[:])
        for event in map(reader.event_pb2.Event.FromString, events)
        for value in event.summary.value
    ]
    assert read == [("loss/critic", 1, [0.5]), ("score", 7, [25]), ("mean_return", 7, [3])]


def trained(folder, score, name, updates, rows=1_000_000, algorithm=None, **fields):
    curves = {"losses": {"critic": [[1, 1.0], [updates, 0.5]]}} if updates else {}
    for seed in (0, 1):
        store(folder, score + seed / 10, "lake", name, seed, transitions=rows, curves=curves, **fields)
        path = max(folder.glob("[0-9]*.json"), key=lambda path: int(path.stem))
        path.write_text(json.dumps(json.loads(path.read_text()) | {"algorithm": algorithm or name}))


def ranks(board):
    return {row["name"]: row["rank"] for row in board["algorithms"]}


@pytest.mark.parametrize(
    ("updates", "rows", "ranked"),
    [
        (1_000_000, 2_000_000, True),
        (250_000, 1_000_000, True),
        (30_000, 1_000_000, False),
        (20_000, 10_000, True),  # 500 passes, where the paper makes 256
        (1_000, 500, False),
        (None, 500, False),
    ],
)
def test_a_run_far_short_of_its_paper_s_budget_is_marked_and_has_no_rank(tmp_path, updates, rows, ranked):
    (results := tmp_path / "results").mkdir()
    trained(results, 90, "renamed", updates, rows, algorithm="iql")
    trained(results, 10, "bc", 2500, rows)
    board = leaderboard(results, tmp_path)
    expected = {"renamed": 1, "bc": 2} if ranked else {"bc": 1, "renamed": None}
    assert ranks(board) == ranks(leaderboard(tmp_path / "leaderboard-seeds.csv")) == expected
    budget = {row[0].main: row[-1] for row in table(board, "overall")}["renamed"]
    assert budget[:2] == (f"{updates:,} updates" if updates else "updates not recorded", "its paper: 1,000,000")
    cell = table(board, "scores")[0][1 + list(expected).index("renamed")]
    assert (cell.value, cell.style) == (pytest.approx(90.05), "best" if ranked else "short")
    assert (r"^\ast" in latex.fragment(board), "short" in " ".join(evidence(board))) == (not ranked, not ranked)
    assert pd.read_csv(tmp_path / "leaderboard.csv")["short"].sum() == 2 * (not ranked)


def test_a_suite_or_a_table_can_give_any_algorithm_s_paper_a_budget(tmp_path):
    trained(tmp_path, 90, "mine", 1000)
    assert ranks(leaderboard(tmp_path)) == {"mine": 1}
    mine = {"name": "mine", "learner": "mine:fit", "paper_updates": 500_000}
    cells = read_suite({"datasets": ["lake"], "algorithms": [mine], "seeds": [0, 1]}, [])
    assert cells[0].method == {"learner": "mine:fit"}  # so giving it makes no cell stale
    plan(tmp_path, [cell.place for cell in cells])
    given = frame(a={"lake": [5]}, b={"lake": [7]}).assign(updates=[900, 100], paper_updates=1000)
    assert ranks(leaderboard([tmp_path, given])) == {"a": 1, "mine": None, "b": None}


def test_a_run_that_was_never_planned_is_no_fault(tmp_path):
    cells = [store(tmp_path, 5, dataset, "a") for dataset in ("lake", "sea")]
    plan(tmp_path, [*cells, {"dataset": "lake", "algorithm": "b", "seed": 0}], datasets={"sea": {"origin": "subset"}})
    rows = {row[0].main: row for row in table(leaderboard(tmp_path), "scores")}
    assert [(rows[name][2].main, rows[name][2].style) for name in ("lake", "sea")] == [
        ("missing", "gap"),
        ("not run", "absent"),
    ]
    assert rows["sea"][0].detail.endswith("subset")


def test_markers_at_one_place_are_drawn_apart():
    rows = [{"seconds": 10, "interquartile_mean": mean, "interval": None} for mean in (50, 50, 50.1, 50, 0, 0, 90)]
    svg = base64.b64decode(plots.compute_plot({"algorithms": rows}).partition(",")[2]).decode()
    centres = np.array(re.findall(r'id="marker-\d".*?<use [^>]*? x="([\d.]+)" y="([\d.]+)"', svg, re.DOTALL), float)
    assert (len(centres), pdist(centres).min() > 15) == (7, True)  # a marker is 15 points wide
