"""What policies do with labelled columns, and with values that are not finite."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pytest

from offline_lowrank import InputError, Transitions, export, load, load_policy, run
from offline_lowrank.files import write_files
from offline_lowrank.policies import store
from offline_lowrank.policies.learned import Mixture

TESTS = Path(__file__).parent
QUERY = pd.DataFrame({"x": [1.0, 0.0], "y": [0.0, 1.0]})
BEST = [1, 0]


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    """One policy in every form. The log pays for the action that equals x, and y is 1 - x."""
    folder, (x, actions) = tmp_path_factory.mktemp("run"), np.random.default_rng(0).integers(2, size=(2, 400))
    log = pd.DataFrame({"x": 1.0 * x, "y": 1.0 - x, "action": actions, "reward": x == actions})
    data = load(log.assign(episode=np.arange(400) // 10), columns={"observation": ["x", "y"]})
    learned = run(data, model="latent", effort="quick", gamma=0.5).policy
    write_files(folder, store.policy_files(learned))
    write_files(folder / "mixture", store.policy_files(Mixture([learned, learned])))
    export(folder, folder / "policy.onnx")
    paths = {"saved": folder, "mixture": folder / "mixture", "onnx": folder / "policy.onnx"}
    return {"learned": learned, "folder": folder} | {kind: load_policy(path) for kind, path in paths.items()}


@pytest.fixture(params=["learned", "saved", "mixture", "onnx"])
def policy(named, request):
    return named[request.param]


def test_columns_are_selected_by_name(policy):
    swapped = QUERY[["y", "x"]].assign(note="spare")
    forms = (swapped.to_dict("list"), swapped.to_dict("records"), swapped.to_records(), pyarrow.table(swapped))
    for given in (swapped, QUERY, QUERY.to_numpy(), pd.DataFrame(QUERY.to_numpy()), *forms):
        assert policy(given).tolist() == BEST
    assert policy(swapped.iloc[0]).tolist() == policy([swapped.iloc[0]]).tolist() == BEST[:1]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (QUERY.rename(columns={"y": "z"}), "columns x, y, and y is missing"),
        (QUERY[["x", "y", "x"]], "Two columns are named x"),
        (QUERY.assign(y="1_0"), "column y must hold numbers"),
        (QUERY.assign(y=[0, np.nan]), "NaN at row 1, column y"),
        (QUERY.assign(y=pd.array([0, None], "Int64")), "NaN at row 1, column y"),
        ([[0, None]], "NaN at row 0, column y"),
        (np.float32([[0, 0], [-np.inf, 0]]), "infinite.* at row 1, column x"),
        ([[1e300, 0]], "beyond float32, at row 0, column x"),
    ],
)
def test_columns_that_cannot_be_acted_on_are_refused(policy, given, cause):
    with pytest.raises(InputError, match=cause):
        policy(given)


def with_names(folder, tmp_path, names):
    path = shutil.copytree(folder, tmp_path / "run") / "policy.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"observation_names": names}))
    return path.parent


@pytest.fixture(params=["saved", "npz", "onnx"])
def unnamed(request, named, tmp_path):
    """A policy without column names, and a batch for it."""
    if request.param == "saved":
        return load_policy(with_names(named["folder"], tmp_path, None)), QUERY.to_numpy(copy=True)
    batch = np.random.default_rng(0).normal(size=(3, 4))
    if request.param == "onnx":
        return load_policy(TESTS / "d3rlpy" / "dcql.onnx"), batch
    np.savez(tmp_path / "net.npz", n_layers=1, W0=np.eye(4), b0=np.zeros(4), activation="none", output="argmax")
    return load_policy(tmp_path / "net.npz"), batch


def test_a_policy_without_names_takes_only_columns_labelled_by_position(unnamed):
    policy, batch = unnamed
    frame = pd.DataFrame(batch)
    assert np.array_equal(policy(frame), policy(batch))
    for given in (frame.add_prefix("obs_"), frame.iloc[:, ::-1]):
        with pytest.raises(InputError, match="cannot check the order"):
            policy(given)


def test_a_policy_without_names_refuses_nan_by_position(unnamed):
    policy, batch = unnamed
    batch[1, 1] = np.nan
    with pytest.raises(InputError, match="NaN at row 1, column 1"):
        policy(batch)


def test_a_table_policy_finds_its_one_column():
    states, actions = np.random.default_rng(0).integers(2, size=(2, 400))
    log = pd.DataFrame({"state": states, "action": actions, "reward": states == actions, "ep": np.arange(400) // 10})
    policy, query = run(log, model="tabular", gamma=0.5).policy, pd.DataFrame({"other": [0, 1], "state": [1, 0]})
    assert policy(query).tolist() == policy(query.state).tolist() == BEST
    with pytest.raises(InputError, match="state is missing"):
        policy(query[["other"]])


def test_frames_and_dicts_of_columns_keep_their_names():
    data = Transitions(QUERY, [0, 1], [0, 0], next_observations=QUERY[["y", "x"]])
    assert (data.observation_names, data.next_observations.tolist()) == (("x", "y"), [[1, 0], [0, 1]])
    columns = QUERY.add_prefix("obs_").to_dict("list") | {"action": [0, 1], "reward": [0, 0]}
    assert load(columns).observation_names == ("obs_x", "obs_y")


def test_the_same_columns_in_another_order_are_refused():
    from offline_lowrank.data.conforming import check_column_order

    check_column_order(("x", "y"), ("x", "y"), "observation")
    with pytest.raises(InputError, match="--column observation=x,y"):
        check_column_order(("x", "y"), ("y", "x"), "observation")


def test_malformed_names_in_a_saved_policy_are_refused(named, tmp_path):
    with pytest.raises(InputError, match="list of strings"):
        load_policy(with_names(named["folder"], tmp_path, "xy"))
