"""Reading logs as people keep them: with labels, blanks, times and no column called an observation."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from workplaces import WORKPLACES

from offline_lowrank import InputError, convert, inspect, load
from offline_lowrank.data.sources.tables import csv_files
from offline_lowrank.data.transitions import fingerprint

LOG = """customer,month,plan,age,offer,revenue
B,2024-02-01,plus,40,email,2
A,2024-01-01,basic,30,None,
B,2024-01-01,NA,n/a,discount,1.5
A,2024-02-01,,50,email,3
A,2024-03-01,basic,30,None,4
A,2024-06-01,basic,30,None,5
"""
ROLES = ["episode=customer", "action=offer", "reward=revenue"]


@pytest.fixture
def read(tmp_path):
    def call(text, *roles):
        (tmp_path / "log.csv").write_text(text, "utf-8")
        return load(tmp_path / "log.csv", columns=list(roles) or ROLES)

    return call


def found(data):
    return {each["kind"]: f"{each['message']} {each['remedy']}" for each in inspect(data)["findings"]}


def test_labels_blanks_and_times_give_the_arrays_worked_by_hand(read):
    data = read(LOG)
    names = ("age", "age is missing", "plan is NA", "plan is basic", "plan is plus", "plan is missing")
    assert data.observation_names == names
    assert data.observations.tolist() == [
        [30, 0, 0, 1, 0, 0],
        [50, 0, 0, 0, 0, 1],
        [30, 0, 0, 1, 0, 0],
        [30, 0, 0, 1, 0, 0],
        [30, 1, 1, 0, 0, 0],
        [40, 0, 0, 0, 1, 0],
    ]
    assert (data.actions.tolist(), data.rewards.tolist()) == ([0, 2, 0, 0, 1, 2], [0, 3, 4, 5, 1.5, 2])
    assert data.next_known.tolist() == [True, True, False, False, True, False]
    assert set(found(data)) == {"missing_steps", "missing_values", "blank_rewards", "episodes_ended"}


def test_every_kind_of_frame_and_a_file_read_in_parts_give_the_same_rows(read, monkeypatch):
    polars, arrow = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    frame = pd.read_csv(io.StringIO(LOG), keep_default_na=False, na_values=["", "n/a"], parse_dates=["month"])
    typed = frame.astype({"plan": "category", "age": "Int64"}).assign(month=frame.month.dt.to_period("M"))
    wanted = fingerprint(read(LOG))
    dated = polars.from_pandas(frame).with_columns(polars.col("month").dt.date())
    for given in (frame, typed, dated, arrow.Table.from_pandas(frame)):
        assert fingerprint(load(given, columns=ROLES)) == wanted
    monkeypatch.setattr(csv_files, "_CHUNK_ROWS", 1)
    assert fingerprint(read(LOG)) == wanted


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%Y-%m-%dT%H:%M:%S+02:00", "%d %b %Y"])
def test_times_order_the_rows_however_they_are_written(form):
    times = pd.date_range("2024-01-05 09:00", periods=40).strftime(form)
    frame = pd.DataFrame({"when": times, "x": np.arange(40.0) ** 2, "action": 0, "reward": np.arange(40)})
    data = load(frame.sample(frac=1, random_state=0))
    assert data.rewards.tolist() == list(range(40)) and data.next_known[:-1].all()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (",2\n", ",(114.75)\n", "revenue holds '.114.75.' at row 0, whose brackets"),
        (",40,", ",−40,", "age holds '−40' at row 0, whose minus is the Unicode sign"),
        (",40,", ",4O,", "age holds '4O' at row 0: no number"),
        (",40,", ",$40,", "currency"),
        (",5\n", ",5\nTotal,,,,,15.5\n", "Row 6 is a totals row"),
        (",5\n", ",5\n,,,,,15.5\n", "Row 6 is a totals row"),
        (",5\n", ",\n", "revenue is empty or NaN at row 5, the last of its episode"),
        ("discount", "", "offer is empty at row 2"),
        ("2024-03-01", "soon", "month holds 'soon' at row 4"),
    ],
)
def test_a_refusal_names_the_real_cause(read, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read(LOG.replace(old, new))


def test_labels_that_are_typed_differently_are_one_if_they_look_the_same_and_else_a_finding(read):
    data = read(LOG.replace("plus", "caf\u00e9").replace("NA", "cafe\u0301").replace("basic", "Basic.", 1))
    assert data.origin.schema.features[1].levels == ("Basic.", "basic", "caf\u00e9", None)
    assert "Basic., basic" in found(data)["labels_alike"]


def test_a_day_and_a_month_that_could_be_swapped_are_refused(read):
    with pytest.raises(InputError, match="either way round"):
        read("day,x,action,reward\n01/02/2024,1,0,0\n02/01/2024,2,0,0\n", "step=day")


def test_whole_numbers_with_few_levels_are_discrete_unless_the_user_says_otherwise():
    frame = pd.DataFrame({"x": [0.1, 0.2, 0.3], "dose": [0.0, 20.0, 5.0], "fluids": [1, 2, 1], "reward": 0})
    spaces = {
        "action=dose": "integers 0, 5, 20",
        "action=dose,fluids": "(integers 0, 5, 20; integers 1 to 2)",
        "action=dose,fluids continuous=dose": "(vectors of length 1; integers 1 to 2)",
        "action=fluids continuous=fluids": "vectors of length 1",
    }
    assert {roles: str(load(frame, columns=roles.split()).action_space) for roles in spaces} == spaces
    names = load(frame, columns=["action=dose", "categorical=fluids"]).observation_names
    assert names == ("x", "fluids is 1", "fluids is 2")


def test_an_environment_still_settles_what_the_actions_are():
    frame = pd.DataFrame({f"obs_{at}": np.linspace(0, 1, 6) for at in range(8)}).assign(reward=0.5)
    frame = frame.assign(action_0=[-1.0, 0, 1] * 2, action_1=[1, 0] * 3)
    pytest.importorskip("mujoco")
    assert inspect(frame, env="Swimmer-v5")["action_space"] == "vectors of length 2"


@pytest.fixture(scope="module")
def buildings():
    return WORKPLACES["heating"].log(0, count=12, hours=60)


def test_interleaved_series_have_their_id_named(buildings):
    roles = ["action=boiler_kw", "reward=score"]
    with pytest.raises(InputError, match="--column episode=building"):
        load(buildings, columns=roles)
    with pytest.raises(InputError, match="--column episode=building"):
        load(buildings.drop(columns="time"), columns=[*roles, "observation=inside_c"])
    steps = load(buildings.drop(columns="time").rename(columns={"inside_c": "obs"}), columns=roles)
    assert "--column episode=building" in found(steps)["episode_column"]
    assert load(buildings, columns=[*roles, "episode=building"]).episodes == 12


def test_independent_decisions_are_episodes_of_one_step_and_a_series_is_not(buildings):
    offers = WORKPLACES["retention"].log(0, count=500, months=1).drop(columns=["churned", "tenure"])
    for log in (offers, offers.drop(columns="month"), offers.drop(columns="propensity_score")):
        data = load(log, columns=["action=offer", "reward=revenue"])
        assert data.episodes == 500 and data.terminals.all() and "one_step_episodes" in found(data)
    series = WORKPLACES["heating"].log(0, count=1, hours=300).assign(propensity=0.5)
    assert load(series, columns=["action=boiler_kw", "reward=score"]).episodes == 1


def test_columns_that_give_away_the_action_or_the_outcome_are_named_and_can_be_ignored():
    work = WORKPLACES["retention"]
    log = work.log(0, count=300)
    assert "giveaway_column" not in found(load(log, columns=work.roles))
    log = log.assign(outlay=log.offer.map({"None": 0, "email": 0.5, "discount": 3}), with_tax=1.2 * log.revenue)
    warned = [each["message"] for each in inspect(load(log, columns=work.roles))["findings"]]
    assert "The column outlay all but gives away the action offer." in warned
    assert any(text.startswith("The column with_tax") and "the reward" in text for text in warned)
    assert "giveaway_column" not in found(load(log, columns=[*work.roles, "ignore=outlay,with_tax"]))


def test_what_is_no_feature_is_left_out_and_a_column_called_state_is_one_among_others():
    log = WORKPLACES["retention"].log(0, count=100).rename(columns={"region": "state"})
    data = load(log.assign(note=log.index.map("call {}".format), agent_id=7), columns=WORKPLACES["retention"].roles)
    assert data.origin.schema.roles["observation"] == ["plan", "state", "age", "logins", "tenure"]
    assert "note (too many different labels), agent_id (an id)" in found(data)["columns_left_out"]


def test_successors_share_their_features_levels(read):
    data = read("mood,x,action,reward,next_mood,next_x\nlow,1,0,0,high,2\nhigh,2,1,1,gone,\n", "reward=reward")
    assert data.observation_names == ("x", "x is missing", "mood is gone", "mood is high", "mood is low")
    assert data.next_observations.tolist() == [[2, 0, 0, 1, 0], [1, 1, 1, 0, 0]]


def test_roles_come_from_a_file_and_the_command_says_how_it_took_each_column(cli, tmp_path):
    (tmp_path / "log.csv").write_text(LOG)
    (tmp_path / "roles.toml").write_text('episode = "customer"\naction = ["offer"]\nreward = "revenue"\n')
    table = json.loads(cli("inspect", "log.csv", "--column", "roles.toml", "--json")[1])["table"]
    assert (table["roles"]["step"], table["roles"]["observation"]) == (["month"], ["plan", "age"])
    assert "offer (None, discount, email)" in cli("inspect", "log.csv", "--column", "roles.toml")[1]
    assert cli("inspect", "log.csv", "--column", "absent.toml")[0] == 2


@pytest.mark.parametrize("name", ["log.hdf5", "log.parquet", "log-v0"])
def test_a_converted_log_keeps_its_labels(name, tmp_path):
    data = load(WORKPLACES["dosing"].log(0, count=60), columns=WORKPLACES["dosing"].roles)
    convert(data, tmp_path / name)
    again = load(tmp_path / name)
    assert (fingerprint(again), again.origin.schema) == (fingerprint(data), data.origin.schema)
