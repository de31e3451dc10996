"""The command as users type it."""

import json

import numpy as np
import pytest
from tasks import BRIEF, columns_of, logged, write_d4rl

from offline_lowrank import load_policy
from offline_lowrank.workflows import run as workflow

BRIEFLY = "--effort", "quick", "--settings", json.dumps(BRIEF)


def result_in(folder):
    return json.loads((folder / "result.json").read_text(), parse_constant=pytest.fail)


@pytest.fixture
def no_fitting(monkeypatch):
    monkeypatch.setattr(workflow, "preprocess", lambda *_: pytest.fail("fitting began"))


@pytest.fixture(scope="module")
def columns():
    return columns_of(logged("Slider-v0", 12))


def test_the_demo_writes_the_contract_s_files_and_fields(cli, tmp_path):
    status, out, err = cli("run", "--out", "here")
    result = result_in(tmp_path / "here")
    assert (status, err) == (0, "")
    assert "beats the policy that logged the data" in out
    files = {path.name for path in (tmp_path / "here").iterdir()}
    assert files == {"report.html", "result.json", "policy.json", "policy.safetensors"}
    assert (result["format_version"], result["transitions"], result["episodes"]) == (1, 40_000, 1000)
    random, expert = result["references"]["random"], result["references"]["expert"]
    assert result["normalized_score"] == pytest.approx(100 * (result["mean_return"] - random) / (expert - random))
    for row in (row for row in result["comparators"] if row["name"] != "best tenth"):
        assert row["suboptimality"] == pytest.approx(row["mean_return"] - result["mean_return"])


@pytest.mark.slow
def test_the_door_dataset_needs_no_flags_for_its_environment(cli, tmp_path, public, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(public / "minari"))
    assert cli("run", "D4RL/door/human-v2", *BRIEFLY)[0] == 0
    result = result_in(tmp_path / "lowrank-run")
    assert (result["environment"]["id"], result["environment"]["step_limit"]) == ("AdroitHandDoor-v1", 200)
    assert len(result["returns"]) == 20
    assert result["normalized_score"] is not None


@pytest.mark.slow
def test_kitchen_is_scored_in_its_stand_in_and_its_logged_sums_are_not(cli, tmp_path, public):
    status, _, _ = cli("run", next((public / "d4rl").glob("mini_kitchen_*")), "--episodes", 2, *BRIEFLY)
    result = result_in(tmp_path / "lowrank-run")
    assert (status, result["normalized_score"]) == (0, pytest.approx(25 * result["mean_return"]))
    assert result["comparators"][0]["mean_return"] is None
    assert "lowrank/Kitchen-Slider-v0 is a stand-in" in " ".join(result["notes"])
    assert result["comparators"][0]["covered"]
    assert load_policy(tmp_path / "lowrank-run")(np.zeros((3, 60))).shape == (3, 9)


@pytest.mark.slow
def test_under_ten_episodes_there_is_a_score_and_a_warning_but_no_interval(cli, tmp_path, public):
    status, _, err = cli("run", public / "d4rl" / "hopper_medium-v2.hdf5", *BRIEFLY)
    result = result_in(tmp_path / "lowrank-run")
    assert (status, result["mean_return_interval"]) == (0, None)
    assert result["normalized_score"] == pytest.approx(100 * (result["mean_return"] + 20.272305) / 3254.572305)
    assert "under ten episodes" in err


def test_comparators_come_from_folders_modules_and_datasets(cli, tmp_path):
    cli("run", "--out", "first")
    (tmp_path / "own_policies.py").write_text("def zeros(observations):\n    return 0 * observations\n")
    assert cli("run", "--compare", "first", "--compare", "own_policies:zeros", "--compare", "demo")[0] == 0
    saved, zeros, logs = result_in(tmp_path / "lowrank-run")["comparators"][-3:]
    assert (saved["name"], saved["suboptimality"]) == ("first", 0)
    assert (zeros["name"], zeros["suboptimality_source"]) == ("own_policies:zeros", "exact")
    assert (logs["name"], logs["suboptimality_source"], logs["covered"]) == ("demo", "logged", True)


@pytest.mark.slow
def test_an_environment_without_a_step_limit_is_capped(cli, tmp_path, columns):
    (tmp_path / "endless.py").write_text("import gymnasium, tasks\ngymnasium.register('Endless-v0', tasks.Slider)\n")
    path = write_d4rl(tmp_path / "data.hdf5", **columns)
    status, _, err = cli("run", path, "--env", "endless:Endless-v0", "--episodes", "2", *BRIEFLY)
    assert (status, result_in(tmp_path / "lowrank-run")["environment"]["step_limit"]) == (0, 1000)
    assert "cut at 1000 steps" in err


def assert_refused(outcome, cause):
    status, out, err = outcome
    assert (status, out) == (2, "")
    assert cause in err
    assert len(err.splitlines()) <= 2


def spoil(values, value):
    spoiled = values.copy()
    spoiled[7] = value
    return spoiled


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda c: c | {"observations": spoil(c["observations"], np.nan)}, "observations holds NaN at row 7"),
        (lambda c: c | {"rewards": spoil(c["rewards"], -np.inf)}, "rewards holds an infinite value at row 7"),
        (lambda c: c | {"actions": c["actions"][1:]}, "unequal lengths"),
        (lambda c: {key: values[:0] for key, values in c.items()}, "empty"),
        (lambda c: {key: values for key, values in c.items() if key != "rewards"}, "has no 'rewards'"),
    ],
)
def test_bad_contents_are_refused(cli, tmp_path, columns, no_fitting, change, cause):
    assert_refused(cli("run", write_d4rl(tmp_path / "data.hdf5", **change(columns))), cause)


def test_bad_files_are_refused(cli, tmp_path, columns, no_fitting):
    path = write_d4rl(tmp_path / "data.hdf5", **columns)
    path.write_bytes(path.read_bytes()[:3000])
    assert_refused(cli("run", path), "truncated")
    path.write_text("<html>Not found</html>")
    assert_refused(cli("run", path), "not an HDF5 file")
    assert_refused(cli("run", "nowhere.hdf5"), "does not exist")
    assert_refused(cli("run", tmp_path), "not a Minari dataset")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--env CartPole-v1", "does not fit the data"),
        ("--env DiscreteSlider-v0", "does not fit the data"),
        ("--env Nothing-v0", "Cannot make the environment"),
        ("--env Slider-v0 --env-kwargs {", "not valid JSON"),
        ("--gamma 1", "gamma"),
        ("--gamma nan", "gamma"),
        ("--alpha -1", "alpha"),
        ("--alpha much", "alpha"),
        ("--episodes 0", "episodes"),
        ("--seed -1", "seed"),
        ("--seed one", "--seed"),
        ("--threshold 0.5", "threshold"),
        ("--effort heroic", "effort"),
        ("--algorithm dqn", "algorithm"),
        ("--model tabular", "needs discrete"),
        ("--device cuda:99", "not available"),
        ("--compare demo", "does not fit the data"),
        ("--compare nothing:here", "Cannot import"),
        ("--out data.hdf5", "Cannot write"),
        ("--colour", "No such option"),
    ],
)
def test_bad_options_are_refused(cli, tmp_path, columns, no_fitting, options, cause):
    assert_refused(cli("run", write_d4rl(tmp_path / "data.hdf5", **columns), *options.split()), cause)
    assert not (tmp_path / "lowrank-run").exists()
