"""Allowed actions, costs and budgets."""

import gymnasium as gym
import h5py
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import offline_lowrank as ol
from offline_lowrank import InputError, Transitions
from offline_lowrank.algorithms.kernel_choice import suits_kernel
from offline_lowrank.algorithms.preprocessing import preprocess
from offline_lowrank.api.cell_job import config_of
from offline_lowrank.api.config import configure
from offline_lowrank.api.task import resolve_task
from offline_lowrank.benchmark.suite import read_suite
from offline_lowrank.data.allowed_actions import state_masks
from offline_lowrank.models.action_ridge import ActionRidge
from offline_lowrank.ope.combined import combined
from offline_lowrank.ope.logs import Logs, Target
from offline_lowrank.planning.unlogged import unlogged_regions
from offline_lowrank.policies.learned import NetworkPolicy
from offline_lowrank.policies.onnx_export import onnx_bytes
from offline_lowrank.policies.preprocessed import preprocessed
from offline_lowrank.policies.protocol import FunctionPolicy
from offline_lowrank.workflows.score import learn_and_score

JOBS = np.array(["replace", "service", "wait"])
ROLES = {"episode": "machine", "action": "job", "reward": "profit"}
TINY = {"gaussian": {"steps": 100, "ranks": [8]}, "cloning": {"steps": 20}, "coverage": {"frontier_effort": 0}}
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


def test_exploring_keeps_to_an_environment_s_masks(tmp_path):
    found = ol.explore(TAXI, budget=12, batch=6, gamma=0.9, model="tabular", episodes=2, out=tmp_path)
    taxi, states = gym.make(TAXI).unwrapped, np.arange(500)
    masks = np.array([taxi.action_mask(state) for state in states], bool)
    assert masks[found.data.observations, found.data.actions].all()
    for policy in (ol.load_policy(tmp_path), ol.load_policy(tmp_path / "mixture")):
        assert masks[states, policy(states, action_mask=masks)].all()


def test_a_uniform_log_bars_nothing_however_many_columns_it_has():
    rng, allowed = np.random.default_rng(0), np.ones(300, bool)
    logs = [(rng.normal(size=(300, 100)), rng.random(300) < 0.5) for _ in range(20)]
    assert not any(list(unlogged_regions(*log, allowed, rng)) for log in logs)


def test_an_action_is_not_recommended_where_it_was_never_logged(tmp_path):
    """A replacement seems to earn more the higher the load, but was only ever tried up to a load of 1.5."""
    frame = jobs(3000)[0].drop(columns="allowed").query("job != 'replace' or load < 1.5")
    loads, roles = pd.DataFrame({"load": np.float32([1.1, 1.45, 1.55, 1.9])}), {"action": "job", "reward": "profit"}
    options = {"columns": roles | {"ignore": "machine", "rows": "decisions"}, "algorithm": "rep-lcb-kernel"}
    assert ol.fit(frame, **options, alpha=0).predict(loads).job[2] == "replace"
    policy = ol.fit(frame, **options, out=tmp_path)
    assert ol.predict(tmp_path, loads).job.tolist() == ["replace", "replace", "service", "service"]
    graph = onnxruntime.InferenceSession(onnx_bytes(policy))
    assert graph.run(None, {"observations": loads.to_numpy()})[0].tolist() == [0, 0, 1, 1]


def true_figures(policy):
    """An episode's mean cost and return, on new rows."""
    frame, mask = jobs(6000, seed=1)
    job = pd.Index(JOBS).get_indexer(policy.predict(frame).job)
    assert mask[np.arange(len(job)), job].all()
    return 3 * np.array([4, 1, 0])[job].mean(), 3 * ((3 - job) * frame.load).mean()


def test_recommendations_are_the_best_allowed_action(tmp_path):
    policy, (frame, mask) = ol.fit(jobs()[0], columns=ROLES, out=tmp_path), jobs(200, seed=1)
    assert (ol.predict(tmp_path, frame).job == JOBS[mask.argmax(axis=1)]).all()
    with pytest.raises(InputError, match="lacks allowed"):
        policy.predict(frame.drop(columns="allowed"))
    with pytest.warns(UserWarning, match="No action is given"):
        assert policy.predict(frame[:2].assign(allowed=["overhaul", "wait"])).job.isna().tolist() == [True, False]


def test_a_policy_that_would_break_the_mask_is_not_valued():
    rules = {
        "always": ol.on_frames(lambda rows: "replace"),
        "where allowed": ol.on_frames(lambda rows: np.where(rows.allowed.str.contains("replace"), "replace", "wait")),
    }
    result = ol.evaluate(ol.load(jobs()[0], columns=ROLES), rules, settings=TINY, effort="quick", history=1)
    always, careful = result.summary["policies"]
    assert always["improvement"] is None and "not allowed on" in always["improvement_reason"]
    assert (careful["estimated_return"], careful["mean_cost"]) == pytest.approx((3 * 1.5 * 2, 3 * 2), abs=0.4)
    assert result.ranking[0] == "where allowed"


def test_a_budget_buys_the_best_that_it_can_and_the_report_says_so(tmp_path):
    """Of the 4.5 that waiting earns, a service adds the load for 1, so a budget of 1.05 services the upper half."""
    result = ol.run(jobs()[0], columns=ROLES, budget=1.05, settings=TINY, effort="quick", history=1, out=tmp_path)
    cost, earned = true_figures(result.policy)
    assert 0.85 < cost < 1.1 and earned == pytest.approx(4.5 + 1.75 * cost, abs=0.1)
    assert result.mean_cost_interval[0] < cost < result.mean_cost_interval[1] and result.budget.met
    assert result.mean_cost == pytest.approx(cost, abs=0.1)
    assert result.comparators[0].mean_cost == pytest.approx(3 * jobs()[0].cost.mean())
    page = (tmp_path / "report.html").read_text()
    assert "What more or less budget would earn" in page and "--budget 1.05" in page


@pytest.mark.parametrize(("budget", "share"), [(0.9, 0.5), (1.1, 1)])
def test_the_gain_under_a_budget_is_the_saved_plan_s_though_refits_take_another(budget, share):
    """A call costs 1, and earns 4 of one kind of customer and 2 of another. Today a third of them are called."""
    rng = np.random.default_rng(0)
    kinds, calls = np.arange(3000) % 2, 1 * (rng.random(3000) < 1 / 3)
    rewards = calls * (4 - 2 * kinds) + rng.normal(size=3000)
    data = Transitions(kinds, calls, rewards, terminals=np.ones(3000), costs=calls)
    result = ol.run(data, budget=budget, model="tabular", settings=TINY)
    assert result.improvement == pytest.approx(2 * share, abs=0.15)
    assert result.mean_cost == pytest.approx(share, abs=0.03) and result.improvement_verdict == "better"


def test_a_suite_s_cell_keeps_to_a_budget():
    data = ol.collect("FrozenLake-v1", episodes=60)
    data.costs = 1.0 * (data.actions > 0)
    config = config_of({"budget": 2, "model": "tabular", "alpha": 0})
    result, policy = learn_and_score(resolve_task(data, [], config), config)
    assert result.budget.met and policy([0, 4, 8]).tolist() == [0, 0, 0]
    assert read_suite({"datasets": ["demo"], "algorithms": [{"budget": 5}]}, [])[0].method["budget"] == 5


def test_a_budget_that_nothing_fits_gives_the_cheapest_plan_and_one_without_costs_is_refused():
    frame = jobs(300)[0]
    with pytest.warns(UserWarning, match="No plan was found"):
        assert true_figures(ol.fit(frame.assign(cost=frame.cost + 1), columns=ROLES, budget=2, history=1))[0] == 0
    with pytest.raises(InputError, match="needs a cost"):
        ol.fit(frame.drop(columns="cost"), columns=ROLES, budget=2)


def test_the_ridge_by_blocks_is_the_ridge_on_all_the_features():
    rng = np.random.default_rng(0)
    states, actions, targets = rng.normal(size=(40, 3)), rng.integers(3, size=40), rng.normal(size=40)
    ridge = ActionRidge(states, actions, 4)

    def features(actions):
        return np.hstack([states, (np.eye(4)[actions][:, :, None] * states[:, None]).reshape(40, -1)])

    inverse = np.linalg.inv(features(actions).T @ features(actions) + np.diag([0.1] * 3 + [1] * 12))
    for action in range(4):
        own = features(np.full(40, action))
        assert states @ ridge.weights(targets)[:, action] == pytest.approx(
            own @ inverse @ features(actions).T @ targets
        )
        assert ridge.widths(states)[:, action] ** 2 == pytest.approx(np.diag(own @ inverse @ own.T))


@pytest.mark.parametrize("ridge", [1, 16])
def test_the_ridge_is_tuned_to_the_prior_that_the_actions_effects_were_drawn_from(ridge):
    rng = np.random.default_rng(0)
    states, actions = rng.normal(size=(4000, 5)), rng.integers(40, size=4000)
    effects = rng.normal(0, ridge**-0.5, (40, 5))
    (fit := ActionRidge(states, actions, 40)).tune((states * effects[actions]).sum(axis=1) + rng.normal(size=4000))
    assert fit.ridge == ridge


def test_the_kernel_takes_only_what_it_predicts_as_well_as_trees_and_latents_do():
    frame, config = jobs()[0].drop(columns="allowed"), configure()
    assert suits_kernel(ol.load(frame, columns=ROLES), config)
    striped = np.where(frame.load * 10 % 2 > 1, "service", "wait")
    assert not suits_kernel(ol.load(frame.assign(job=striped), columns=ROLES), config)
    assert not suits_kernel(ol.collect("lowrank/Block-v0", ["uniform"], episodes=60), config)


def test_steps_that_share_a_fit_leave_a_final_outcome_its_own():
    """Each push adds 1 to a level, which is paid after 20 steps. Too few episodes reach a step for a fit of its own."""
    pushes = np.random.default_rng(0).integers(2, size=(200, 20))
    levels, ends = pushes.cumsum(axis=1).ravel(), np.arange(4000) % 20 == 19
    data = Transitions((levels - pushes.ravel())[:, None] * 1.0, pushes.ravel(), levels * ends, terminals=ends)
    policy = FunctionPolicy(lambda seen: (seen[:, 0] < 12) * 1)
    value = combined(Target("up to 12", policy, Logs(data, None, 0.99, 20, configure())), 0).undiscounted
    assert 10 < value.interval()[0] < 12 < value.interval()[1] < 15  # the log earns 10


def test_an_estimate_over_many_actions_allows_for_which_states_each_one_suits():
    """Even actions earn x and odd ones −x, so on average all are alike, and choosing by the sign earns 1."""
    rng = np.random.default_rng(0)
    signs, actions = rng.choice([-1.0, 1.0], 4000), rng.integers(160, size=4000)
    data = Transitions(signs, actions, signs * (-1.0) ** actions + rng.normal(0, 0.1, 4000), terminals=np.ones(4000))
    policy = FunctionPolicy(lambda seen: (seen[:, 0] < 0) * 1)
    value = combined(Target("by sign", policy, Logs(data, None, 0.9, 1, configure())), 0).undiscounted
    assert value.mean == pytest.approx(1, abs=0.15) and value.interval()[0] < 1 < value.interval()[1] < 2
