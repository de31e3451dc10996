"""From a log to recommendations for new rows, and what the report says of them."""

import json

import numpy as np
import pandas as pd
import pytest
from tasks import BRIEF, HALF_SIZE, LIGHT, NO_SEARCH
from workplaces import WORKPLACES, one_offer

import offline_lowrank
from offline_lowrank import InputError, Transitions, load, load_policy, on_frames, run
from offline_lowrank.context import Context
from offline_lowrank.data.trees import grown_tree
from offline_lowrank.models.levels import categorical_variables
from offline_lowrank.models.outcomes import Outcomes
from offline_lowrank.nn.batches import Batches
from offline_lowrank.policies.compatibility import fitted_to, logs_fitted_to
from offline_lowrank.policies.logged_support import logged_support

BANNERS = one_offer()
NEW = pd.DataFrame({"visits": [3, 1, 2], "other": "x", "device": ["phone", "desktop", "desktop"]}, index=[7, 5, 9])


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("banners")
    return run(BANNERS.log(0), columns=BANNERS.roles, settings=LIGHT, out=folder), folder


def moods(count=600, best=("=rest", "<b>walk</b>")):
    """One feature, so that the fit is a table. Each mood has its best action."""
    rng = np.random.default_rng(0)
    mood, choice = rng.integers(2, size=(2, count))
    log = {"mood": np.array(["low", "high"])[mood], "action": np.array(best)[choice], "reward": 1 * (mood == choice)}
    return pd.DataFrame(log | {"propensity": 0.5})


def test_predict_selects_by_name_and_answers_in_the_log_s_labels(learned):
    wanted = pd.DataFrame({"banner": ["app", "plain", "plain"], "supported": True}, index=NEW.index)
    for policy in (learned[0].policy, load_policy(learned[1])):
        pd.testing.assert_frame_equal(policy.predict(NEW).iloc[:, :2], wanted, check_dtype=False)
    assert policy.predict(pytest.importorskip("polars").from_pandas(NEW)).banner.tolist() == wanted.banner.tolist()
    assert policy.predict(NEW.iloc[:0]).columns.tolist() == [
        "banner",
        "supported",
        "expected_gain",
        "expected_gain_error",
        "expected_gain_reason",
        "runner_up",
    ]
    with pytest.raises(InputError, match="lacks visits"):
        policy.predict(NEW.drop(columns="visits"))


def test_a_row_unlike_the_log_s_is_reported_and_not_guessed_at(learned):
    rows = pd.DataFrame({"device": ["watch", "phone", "phone", "phone"], "visits": [3, np.nan, 90, 3]})
    with pytest.warns(UserWarning, match="never") as caught:
        answer = learned[0].policy.predict(rows)
    assert "blank at row 1" in str(caught[0].message) and "'watch' at row 0" in str(caught[1].message)
    assert (answer.banner.isna().tolist(), answer.supported.tolist()) == ([1, 1, 0, 0], [0, 0, 0, 1])


@pytest.mark.parametrize("action", [int, float])
def test_an_action_is_supported_only_where_it_was_logged(action):
    rng = np.random.default_rng(0)
    seen = rng.uniform(-1, 1, (2000, 2))
    data = Transitions(seen, ((seen[:, 0] > 0) * rng.integers(2, size=2000)).astype(action), np.zeros(2000))
    asked = np.float32([[-0.5, 0], [-0.5, 0], [0.5, 0], [0.5, 3]]), data.action_space.flatten(np.array([0, 1, 1, 1]))
    assert logged_support(data).supported(*asked, data.action_space).tolist() == [True, False, True, False]


def test_the_command_writes_the_same_and_replaces_nothing(learned, cli, tmp_path):
    (tmp_path / "new.csv").write_text("Week 3\nDevice;visits\nphone;3,0\ndesktop;2\n")
    assert cli("predict", learned[1], "new.csv", "--out", "actions.csv")[0] == 0
    assert pd.read_csv(tmp_path / "actions.csv").iloc[:, :2].values.tolist() == [["app", True], ["plain", True]]
    assert cli("predict", learned[1], "new.csv", "--out", "new.csv")[0] == 2
    assert cli("predict", learned[1], "absent.csv", "--out", "more.csv")[0] == 2
    BANNERS.log(1).to_csv(tmp_path / "later.csv", index=False)
    assert "banner (app, club, plain)" in cli("inspect", "later.csv", "--column", learned[1] / "policy.json")[1]


def test_labels_stay_text_in_the_page_and_in_the_file(tmp_path):
    result = run(moods(), out=tmp_path / "run")
    assert "<b>walk" not in (tmp_path / "run" / "report.html").read_text()
    offline_lowrank.predict(tmp_path / "run", pd.DataFrame({"mood": ["low", "high"]}), out=tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")[["action", "runner_up"]].values[0].tolist() == ["'=rest", "<b>walk</b>"]
    rules = {
        rule["where"][0]["among"][0]: rule["recommended"][0]["shares"] for rule in result.summary["advice"]["rules"]
    }
    assert rules == {"low": [["=rest", 1.0]], "high": [["<b>walk</b>", 1.0]]}
    low, high = result.summary["improvement_interval"]
    assert low < 0.5 < high and result.summary["improvement_verdict"] == "better"


def test_a_policy_that_needs_no_levels_stays_in_the_first_format(tmp_path):
    for name, log in (("1", moods(best=(0, 1)).assign(mood=np.arange(600) % 2)), ("2", moods(best=(5, 20)))):
        policy = run(log.rename(columns={"mood": "state"}) if name == "1" else log, out=tmp_path / name).policy
        assert json.loads((tmp_path / name / "policy.json").read_text())["format_version"] == int(name)
    assert policy.predict(pd.DataFrame({"mood": ["low", "high"]})).action.tolist() == [5, 20]


def test_several_action_columns_are_predicted_and_exported_with_their_levels(tmp_path):
    runtime, work = pytest.importorskip("onnxruntime"), WORKPLACES["dosing"]
    log = work.log(0, count=60).sort_values("patient", kind="stable")
    run(data := load(log, columns=work.roles), algorithm="bc", settings=BRIEF, out=tmp_path)
    answer = offline_lowrank.predict(tmp_path, log)
    assert answer.columns.tolist()[:5] == ["patient", "given_at", "dose_mg", "fluids", "supported"]
    assert set(answer.dose_mg) <= {0, 5, 10, 20}
    offline_lowrank.export(tmp_path, tmp_path / "policy.onnx")
    session = runtime.InferenceSession(str(tmp_path / "policy.onnx"))
    assert np.array_equal(session.run(None, {"observations": data.observations})[0], answer[["dose_mg", "fluids"]])
    table = json.loads(session.get_modelmeta().custom_metadata_map["table"])
    assert (table["features"][-1]["levels"], table["actions"][0]["levels"]) == (["impaired", "normal"], [0, 5, 10, 20])


def test_a_policy_with_a_history_reads_each_episode_s_earlier_rows_and_logged_actions():
    """The logging policy never repeats its last action, which no observation shows."""
    rng, steps = np.random.default_rng(0), np.tile(np.arange(20), 100)
    pushes = np.array(["left", "right"])[(steps + np.repeat(rng.integers(2, size=100), 20)) % 2]
    log = pd.DataFrame({"episode": np.arange(2000) // 20, "step": steps, "x": rng.random(2000), "action": pushes})
    policy = run(log.assign(reward=0.0), algorithm="bc", history=2, effort="quick", model="gaussian").policy
    new = log.assign(action=log.action.mask(log.step == 19)).sample(frac=1, random_state=0)
    assert (policy.predict(new).action == log.action[new.index])[new.step > 0].all()
    with pytest.raises(InputError, match="earlier rows and actions"):
        policy.predict(new.drop(columns="action"))


RULES = {
    "labels": lambda frame: np.where(frame.device == "phone", "app", "plain"),
    "columns": lambda frame: {"banner": frame.device.map({"phone": "app", "desktop": "plain"})},
    "reordered": lambda frame: frame.sort_values("visits").device.map({"phone": "app", "desktop": "plain"}),
    "probabilities": lambda frame: pd.DataFrame({"plain": frame.device != "phone", "app": frame.device == "phone"}),
}


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_is_written_against_names(rule):
    data = load(log := BANNERS.log(0, count=200), columns=BANNERS.roles)
    actions = fitted_to(data, rule, on_frames(RULES[rule]))(data.observations)
    assert np.array_equal(actions, np.where(log.device == "phone", 0, 2))


def test_a_rule_sees_the_log_s_own_cells_and_may_give_only_its_labels():
    work, frames = WORKPLACES["dosing"], []
    data = load(log := work.log(0, count=30).sort_values("patient", kind="stable"), columns=work.roles)
    fitted_to(data, "rule", on_frames(lambda frame: frames.append(frame) or work.good_rule(frame)))(data.observations)
    pd.testing.assert_frame_equal(frames[-1], log[frames[-1].columns].reset_index(drop=True), check_dtype=False)
    with pytest.raises(InputError, match="7, which is not among the integers 0, 5, 10, 20"):
        fitted_to(data, "rule", on_frames(lambda frame: {"dose_mg": 7, "fluids": 0}))


def test_another_table_s_labels_are_matched_by_name_and_not_by_place(learned):
    log = BANNERS.log(1, count=900)
    data, fewer = load(log, columns=BANNERS.roles), load(log[log.banner != "app"], columns=BANNERS.roles)
    assert np.array_equal(logs_fitted_to(data, "fewer", fewer).actions, data.actions[log.banner != "app"])
    wider = load(log.assign(banner=log.banner.mask(log.index == 0, "a new one")), columns=BANNERS.roles)
    policy = learned[0].policy
    assert np.array_equal(fitted_to(wider, "saved", policy)(wider.observations), policy(data.observations) + 1)


def test_the_estimated_improvement_is_the_simulator_s(learned):
    result = learned[0]
    logging, ours, rule = (BANNERS.value(each, 100_000) for each in (None, result.policy.predict, BANNERS.good_rule))
    low, high = result.summary["improvement_interval"]
    assert 0 < low < ours - logging < high and ours - logging > (rule - logging) / 2
    assert "does better than today" in (learned[1] / "report.html").read_text()


@pytest.mark.parametrize(
    ("changed", "why"),
    [
        (lambda log: log.assign(propensity=0.2), "do not match how often"),
        (lambda log: log.assign(bonus=2 * log.reward), "gives away"),
        (lambda log: log.iloc[:19], "Under 20 episodes"),
    ],
)
def test_without_evidence_the_verdict_is_unknown(changed, why):
    summary = run(changed(moods()), model="latent").summary
    assert (summary["improvement_interval"], summary["improvement_verdict"]) == (None, "unknown")
    assert why in summary["improvement_verdict_reason"]


@pytest.mark.parametrize(
    "changed",
    [
        lambda log: log.drop(columns="propensity"),
        lambda log: log.assign(propensity=0.9),
        lambda log: log.assign(episode=log.index // 20),
    ],
)
def test_without_usable_probabilities_least_squares_finds_the_improvement(changed):
    summary = run(changed(moods())).summary
    low, high = summary["improvement_interval"]
    assert 0 < low < 0.5 * summary["horizon"] < high and "least squares" in summary["improvement_method"]


def test_with_a_known_mdp_the_improvement_is_exact():
    summary = run("demo").summary
    assert summary["improvement"] == pytest.approx(summary["mean_return"] - summary["comparators"][0]["mean_return"])
    assert (summary["improvement_verdict"], summary["improvement_source"]) == ("better", "exact")


@pytest.mark.parametrize(
    ("series", "rows", "horizon"), [(1, 4000, 200), (12, 1200, 400), (20, 2400, 400), (20, 100, 100)]
)
def test_long_series_give_an_interval_for_the_improvement(series, rows, horizon):
    """Action 1 pays 1 more than action 0, and each is logged half the time."""
    rng, steps = np.random.default_rng(0), np.arange(series * rows)
    log = pd.DataFrame({"episode": steps // rows, "state": steps % 3, "action": rng.integers(2, size=len(steps))})
    summary = run(log.assign(reward=log.action + rng.random(len(steps))), model="tabular").summary
    assert (summary["horizon"], summary["episodes"]) == (horizon, len(steps) // horizon)
    low, high = summary["comparators"][0]["mean_return_interval"]
    assert low < horizon < high
    low, high = summary["improvement_interval"]
    assert 0 < low < horizon / 2 < high


def test_a_tree_finds_the_rule_behind_its_targets():
    values = np.random.default_rng(0).integers(10, size=(500, 3)).astype(float)
    tree = grown_tree(values, 1.0 * ((values[:, 2] > 2) & (values[:, 0] <= 4))[:, None], 8, 5)
    assert {0: (-np.inf, 4), 2: (2, np.inf)} in tree.bounds() and len(tree.splits) == 2


def test_an_hour_drives_its_tariff_and_a_building_keeps_its_walls():
    data = load(WORKPLACES["heating"].log(0, count=3, hours=400), columns=WORKPLACES["heating"].roles)
    certain = [each for each in categorical_variables(data) if (np.count_nonzero(each.moves, axis=1) == 1).all()]
    driven = {data.observation_names[at].split()[0] for variable in certain for at in variable.columns}
    assert driven == {"hour", "occupied", "tariff"}
    outcomes = Outcomes(batches := Batches(data, Context()))
    states, actions, wild = batches.states([0]), batches.actions([0]), batches.normal(1, outcomes.width)
    walls = np.char.startswith(data.observation_names, "walls")
    assert walls.sum() == 3
    assert (outcomes.expected(states, actions, wild)[0] == states)[0, walls].all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["heating", "retention", "dosing"])
def test_a_workplace_s_log_gives_half_of_a_good_rule_s_gain(name, cli, tmp_path):
    work, settings = WORKPLACES[name], NO_SEARCH if name == "heating" else HALF_SIZE  # heating needs the whole network
    work.log(0).to_csv(tmp_path / "log.csv", index=False)
    options = *work.options, "--effort", "quick", "--settings", json.dumps(settings)
    assert cli("run", "log.csv", *options, "--out", "run")[0] == 0
    logging, ours, rule = (work.value(each) for each in (None, load_policy(tmp_path / "run").predict, work.good_rule))
    assert ours - logging > (rule - logging) / 2
    verdict = json.loads((tmp_path / "run" / "result.json").read_text())["improvement_verdict"]
    assert verdict != "worse"
