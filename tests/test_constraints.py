"""Allowed actions, costs and budgets."""

import gymnasium as gym
import h5py
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tasks import LIGHT

import offline_lowrank as ol
from offline_lowrank import InputError, Transitions
from offline_lowrank.algorithms.preprocessing import preprocess
from offline_lowrank.api.config import configure
from offline_lowrank.data.transitions import state_masks
from offline_lowrank.policies.learned import NetworkPolicy
from offline_lowrank.policies.onnx_export import onnx_bytes
from offline_lowrank.policies.preprocessed import preprocessed

JOBS = np.array(["replace", "service", "wait"])
ROLES = {"episode": "machine", "action": "job", "reward": "profit"}
TAXI = max(name for name in gym.registry if name.startswith("Taxi-"))


def jobs(count=1200, seed=0):
    """A job earns 3, 2 or 1 times the load, and costs 4, 1 or 0. Waiting is always allowed."""
    rng = np.random.default_rng(seed)
    mask = rng.random((count, 3)) < [0.5, 0.7, 1]
    job, load = (rng.random((count, 3)) + mask).argmax(axis=1), rng.uniform(1, 2, count).round(2)
    frame = pd.DataFrame({"machine": np.arange(count) // 3, "load": load, "job": JOBS[job]})
    frame["allowed"] = ["|".join(JOBS[row]) for row in mask]
    return frame.assign(profit=(3 - job) * load + rng.normal(0, 0.1, count), cost=np.array([4, 1, 0])[job]), mask


def kinds(data):
    return {finding["kind"] for finding in ol.inspect(data)["findings"]}


FORMS = {
    "labels": lambda row: " | ".join(JOBS[row][::-1]),
    "list of labels": lambda row: JOBS[row].tolist(),
    "text of a list": lambda row: str(JOBS[row].tolist()),
    "mask": lambda row: row.tolist(),
    "text of a mask": lambda row: str(row * 1),
    "mask with bars": lambda row: "|".join(map(str, row * 1)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_the_column_gives_the_mask_in_the_rows_order(form, tmp_path):
    frame, mask = jobs(60)
    frame = frame.assign(allowed=list(map(FORMS[form], mask)), step=np.arange(60) % 3).sample(frac=1, random_state=0)
    frame.to_csv(tmp_path / "log.csv", index=False)
    for source in (frame, tmp_path / "log.csv"):
        data = ol.load(source, columns=ROLES)
        order = [frame.index[np.isclose(frame.profit, reward, rtol=0, atol=1e-9)][0] for reward in data.rewards]
        assert np.array_equal(data.action_mask, mask[order]) and data.observation_names == ("load",)
        assert data.costs.tolist() == frame.cost[order].tolist()


@pytest.mark.parametrize(
    ("allowed", "message"),
    [
        (lambda row: "yes", "categorical=allowed"),
        (lambda row: row[::-1].tolist(), "in the order replace, service, wait"),
        (lambda row: [*row, True], "4 flags, for 3 actions"),
    ],
)
def test_a_column_that_cannot_be_the_allowed_actions_is_refused(allowed, message):
    frame, mask = jobs(60)
    with pytest.raises(InputError, match=message):
        ol.load(frame.assign(allowed=list(map(allowed, mask))), columns=ROLES)


def test_a_log_that_breaks_its_own_mask_gets_a_finding():
    frame = jobs(60)[0]
    assert "action_not_allowed" not in kinds(ol.load(frame, columns=ROLES))
    frame.loc[[4, 9], ["job", "allowed"]] = [["replace", "wait|overhaul"], ["wait", None]]
    found = {each["kind"]: each for each in ol.inspect(ol.load(frame, columns=ROLES))["findings"]}
    assert found["action_not_allowed"]["rows"] == [4, 9] and "overhaul" in found["unseen_actions"]["message"]


@pytest.mark.parametrize("name", ["log.hdf5", "log.parquet", "log-v0"])
def test_a_converted_dataset_keeps_masks_and_costs(name, tmp_path):
    data = ol.load(jobs(60)[0], columns=ROLES)
    ol.convert(data, tmp_path / name)
    again = ol.load(tmp_path / name)
    assert np.array_equal(again.action_mask, data.action_mask) and np.array_equal(again.costs, data.costs)
    assert again.origin.schema == data.origin.schema


def test_dsrl_s_costs_are_read(tmp_path):
    rng = np.random.default_rng(0)
    arrays = {key: rng.normal(size=(20, 2)) for key in ("observations", "actions")} | {"rewards": np.ones(20)}
    with h5py.File(tmp_path / "dsrl.hdf5", "w") as file:
        file.update(arrays | {"costs": np.arange(20.0), "terminals": np.zeros(20), "timeouts": np.arange(20) % 5 == 4})
    assert ol.load(tmp_path / "dsrl.hdf5").costs.tolist() == list(range(20))


def test_a_cost_alone_is_minimised_and_one_named_as_the_reward_is_pointed_out():
    frame, roles = jobs(60)[0].drop(columns="profit"), {"episode": "machine", "action": "job"}
    assert ol.load(frame, columns=roles | {"cost": "cost"}).rewards.tolist() == (-frame.cost).tolist()
    assert "cost_as_reward" in kinds(ol.load(frame, columns=roles | {"reward": "cost"}))
    with pytest.raises(InputError, match="No column holds the rewards"):
        ol.load(frame, columns=roles)
    assert "cost" in ol.load(jobs(60)[0], columns=ROLES | {"continuous": "cost"}).observation_names


@settings(max_examples=40, deadline=None, database=None, derandomize=True)
@given(st.integers(2, 40), st.integers(1, 2), st.booleans(), st.floats(0.05, 0.95), st.integers(0, 999))
def test_no_policy_breaks_a_mask_and_each_state_holds_its_own(count, history, finite, share, seed):
    """Whatever the weights, in NumPy and in ONNX, and on masks that the log never had."""
    rng = np.random.default_rng(seed)
    logged, new = (rng.random((2, 50, count)) < share) | np.eye(count, dtype=bool)[rng.integers(count, size=(2, 50))]
    seen = np.arange(50) % 4 if finite else rng.normal(size=(50, 2)).astype(np.float32)
    data = Transitions(seen, logged.argmax(axis=1), np.zeros(50), timeouts=np.arange(50) % 5 == 4, action_mask=logged)
    states = preprocess(data, configure(history=history))
    assert np.array_equal(state_masks(states.data)(states.data.observations), logged)
    assert np.array_equal(state_masks(states.data)(states.data.next_observations[:4]), logged[1:5])

    space = states.data.observation_space
    layer = {"weight.0": rng.normal(0, 1e3, (space.width, count)), "bias.0": rng.normal(size=count)}
    tensors = space.encoder(states.data.observations).tensors() | {k: v.astype(np.float32) for k, v in layer.items()}
    policy = preprocessed(NetworkPolicy(space, data.action_space, tensors), states.preprocessor)
    actions = policy(seen, action_mask=new)
    memory = {"memory": np.zeros((50, policy.memory_width), np.float32)} if history > 1 else {}
    graph = onnxruntime.InferenceSession(onnx_bytes(policy))
    assert new[np.arange(50), actions].all()
    assert np.array_equal(graph.run(None, {"observations": seen, "action_mask": new} | memory)[0], actions)


def test_an_environment_s_masks_are_logged_kept_to_and_planned_with():
    data = ol.collect(TAXI, ["optimal"], epsilon=0.5, episodes=150)
    taxi = gym.make(TAXI).unwrapped
    masks = np.array([taxi.action_mask(state) for state in range(500)], bool)
    assert np.array_equal(data.action_mask, masks[data.observations]) and "action_not_allowed" not in kinds(data)
    shares = np.exp(data.action_log_probs) - 0.5 / data.action_mask.sum(axis=1)
    assert np.isclose(shares[:, None], [0, 0.5]).any(axis=1).all()
    policy = ol.fit(data, alpha=0)
    assert masks[np.arange(500), policy(np.arange(500), action_mask=masks)].all()
    with pytest.raises(InputError, match="needs an action_mask"):
        policy(np.arange(500))


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    out = tmp_path_factory.mktemp("jobs")
    return ol.run(jobs()[0], columns=ROLES, settings=LIGHT, effort="quick", out=out), out


def test_recommendations_are_the_best_allowed_action(learned, tmp_path):
    (result, out), (frame, mask) = learned, jobs(200, seed=1)
    assert (ol.predict(out, frame).job == JOBS[mask.argmax(axis=1)]).all()
    assert result.improvement_verdict == "better"
    low, high = result.mean_return_interval
    assert low - 0.1 < 3 * 1.5 * (0.5 * 3 + 0.35 * 2 + 0.15) < high + 0.1
    with pytest.raises(InputError, match="lacks allowed"):
        result.policy.predict(frame.drop(columns="allowed"))
    with pytest.warns(UserWarning, match="No action is given"):
        assert result.policy.predict(frame[:2].assign(allowed=["overhaul", "wait"])).job.isna().tolist() == [
            True,
            False,
        ]


def test_a_policy_that_would_break_the_mask_is_not_valued():
    rules = {
        "always": ol.on_frames(lambda rows: "replace"),
        "where allowed": ol.on_frames(lambda rows: np.where(rows.allowed.str.contains("replace"), "replace", "wait")),
    }
    result = ol.evaluate(ol.load(jobs()[0], columns=ROLES), rules, settings=LIGHT, effort="quick")
    always, careful = result.summary["policies"]
    assert always["improvement"] is None and "not allowed on" in always["improvement_reason"]
    assert careful["estimated_return"] == pytest.approx(3 * 1.5 * 2, abs=0.4) and result.ranking[0] == "where allowed"
