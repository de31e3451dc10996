"""A table gives the tuples that it means, or a refusal that names the option which settles it."""

import json

import numpy as np
import pandas as pd
import pytest

from offline_lowrank import InputError, inspect, load, predict, run

ROLES = ["episode=customer", "action=offer", "reward=revenue"]
MONTHS = pd.date_range("2023-10-15 14:30", periods=6, freq=pd.DateOffset(months=1))


@pytest.fixture
def read(tmp_path):
    """Loads a frame, or rows that are separated by ` / `, as a CSV file."""

    def call(table, *roles):
        text = table.replace(" / ", "\n") if isinstance(table, str) else table.to_csv(index=False)
        (tmp_path / "log.csv").write_text(text, "utf-8")
        return load(tmp_path / "log.csv", columns=list(roles))

    return call


def customers(count=10, **columns):
    """Six rows each, oldest first, whose rewards count the rows."""
    rng = np.random.default_rng(0)
    log = {"customer": np.repeat([f"C{at}" for at in range(count)], 6), "usage": rng.random(6 * count).round(2)}
    log |= {"offer": rng.choice(["email", "none"], 6 * count), "revenue": np.tile(np.arange(6), count)}
    return pd.DataFrame(log | {name: np.resize(np.asarray(values), 6 * count) for name, values in columns.items()})


def in_order(data):
    return (data.rewards.reshape(-1, 6) == np.arange(6)).all() and data.next_known.sum() == 5 * data.episodes


TIMES = {
    form: MONTHS.strftime(form)
    for form in (
        *("%b-%y", "%B %Y", "%m/%Y", "%Y%m", "%Y%m%d", "%Y-%m", "%YM%m", "%A, %B %d, %Y", "%d-%b-%y", "%d.%m.%Y"),
        *("%m/%d/%Y %I:%M %p", "%a %dth %b %Y", "%Y/%m/%d %H:%M:%S", "%Y年%m月%d日", "%G-W%V", "%Y%m%dT%H%M%S"),
    )
} | {
    "unpadded": [f"{each.month}/15/{each.year} 2:30 PM" for each in MONTHS],
    "serials": (MONTHS - pd.Timestamp("1899-12-30")).days,
    "epoch seconds": (MONTHS - pd.Timestamp(0)).total_seconds().astype(int),
    "quarters": ["Q3 2023", "Q4 2023", "Q1 2024", "Q2 2024", "Q3 2024", "Q4 2024"],
}


@pytest.mark.parametrize("form", TIMES)
def test_a_log_with_its_newest_row_first_is_read_forwards(form, read):
    data = read(customers(month=TIMES[form]).iloc[::-1], *ROLES)
    assert in_order(data) and data.observation_names == ("usage",)


def test_times_order_the_rows_of_a_named_observation_too(read):
    log = customers(when=MONTHS).iloc[::-1]
    assert in_order(read(log, *ROLES, "observation=usage"))
    assert in_order(read(log.rename(columns={"usage": "obs"}), *ROLES))


def test_a_second_date_is_passed_over_if_it_is_fixed_or_agrees_and_else_asked_about(read):
    for other in (np.repeat(MONTHS, 6), MONTHS + pd.Timedelta(days=9)):
        assert in_order(read(customers(other=other, day=MONTHS).iloc[::-1], *ROLES))
    log = customers(renewal=MONTHS[[3, 1, 4, 0, 5, 2]], day=MONTHS).iloc[::-1]
    with pytest.raises(InputError, match=r"any of renewal, day\. Choose with --column step="):
        read(log, *ROLES)
    assert in_order(read(log, *ROLES, "step=day"))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("week", range(1, 7)),
        ("tenure", range(6)),
        ("Abrechnung", TIMES["serials"]),
        ("stage", [f"week {at}" for at in range(8, 14)]),
        ("time", ["8:00", "9:00", "10:00", "11:00", "12:00", "13:00"]),
        ("billed", [10, 11, 12, 1, 2, 3]),
        ("mois", ["oct.", "nov.", "déc.", "janv.", "févr.", "mars"]),
    ],
)
def test_any_other_sign_of_a_reversed_log_is_asked_about(name, values, read):
    log = customers(**{name: values})
    with pytest.raises(InputError, match=f"newest first .* step={name} .* order=file"):
        read(log.iloc[::-1], *ROLES)
    assert in_order(read(log, *ROLES, "order=file"))
    assert name in ("billed", "mois") or in_order(read(log.iloc[::-1], *ROLES, f"step={name}"))


def test_months_that_are_reversed_into_alphabetical_order_are_asked_about(read):
    log = customers(20, customer=np.arange(120) // 3, month=["Aug", "Jul", "Jun"])
    with pytest.raises(InputError, match="newest first"):
        read(log, *ROLES)


def test_a_short_rotation_is_no_calendar(read):
    assert in_order(read(customers(shift=["early", "late", "night"], crew=["yes", "no", ""]), *ROLES))


def test_endings_on_first_rows_show_a_reversed_log(read):
    with pytest.raises(InputError, match="newest first"):
        read(customers(left=[0] * 5 + [1]).iloc[::-1], *ROLES, "terminal=left")


def test_an_option_says_whether_the_day_comes_first_and_days_are_not_taken_for_years(read):
    log = customers(day=[f"01/{month:02}/2024" for month in range(1, 7)]).iloc[::-1]
    with pytest.raises(InputError, match="day_first=day or month_first=day"):
        read(log, *ROLES)
    assert in_order(read(log, *ROLES, "day_first=day"))
    with pytest.raises(InputError, match="no time"):
        read(customers(day=["Jan-29", "Jan-30", "Jan-31", "Feb-01", "Feb-02", "Feb-03"]), *ROLES)


def test_a_measurement_called_t_does_not_reorder_the_rows(read):
    log = customers(t=np.random.default_rng(0).normal(20, 3, 60))
    with pytest.raises(InputError, match="continuous=t"):
        read(log, *ROLES)
    assert in_order(read(log, *ROLES, "continuous=t"))


def episodes_of(lengths):
    ids = np.repeat(np.arange(len(lengths)), lengths)
    last = np.append(np.diff(ids) != 0, True)
    return pd.DataFrame({"episode": ids, "obs": np.cos(np.arange(len(ids))), "action": 0, "reward": 10 * last}), last


def test_episodes_of_uneven_lengths_have_ended(read):
    log, last = episodes_of(np.random.default_rng(0).integers(5, 31, 300))
    for data in (read(log), load({name: cells.to_numpy() for name, cells in log.items()})):
        assert np.array_equal(data.terminals, last)
    cut = read(log, "ends=timeout")
    assert np.array_equal(cut.timeouts, last) and not cut.terminals.any()


def test_episodes_that_reach_a_limit_or_the_log_s_last_day_are_cut_off(read):
    assert not read(episodes_of([6] * 9)[0]).terminals.any()
    assert read(episodes_of([6] * 9)[0], "ends=terminal").terminals.sum() == 9
    assert np.flatnonzero(read(episodes_of([2, 6, 6, 3, 6])[0]).terminals).tolist() == [1, 16]
    log = customers(3, day=MONTHS).drop(index=[4, 5, 6, 7, 8])  # one leaves early, and one joins late
    data = read(log, *ROLES)
    assert (np.flatnonzero(data.terminals).tolist(), np.flatnonzero(data.timeouts).tolist()) == ([3], [6, 12])


@pytest.mark.parametrize("name", ["state_tax", "s_score", "obs_count", "state", "S", "s1"])
def test_a_feature_named_like_the_observation_is_one_among_others(name, read):
    log = customers(month=MONTHS, **{name: [3, 1, 4, 1, 5]}).iloc[::-1]
    data = read(log, *ROLES)
    assert in_order(data) and data.observation_names == ("usage", name)
    log = log.rename(columns={"offer": "action", "revenue": "reward", "customer": "episode"})
    with pytest.raises(InputError, match=f"could be {name} alone, or take in usage"):
        read(log)
    assert read(log, "observation=*").observation_names == ("usage", name)


def test_arrays_ask_the_same():
    with pytest.raises(InputError, match="could be state_tax alone, or take in age"):
        load({"state_tax": [0.1, 0.2], "age": [30, 40], "action": [0, 1], "reward": [0, 1]})


@pytest.mark.parametrize(
    "actions", [("F", "N"), ("T", "Y"), ("No", "n"), ("007", "7"), ("1.0.2.0", "1.1.0.0"), ("no", "none", "yes")]
)
def test_actions_that_are_written_differently_stay_apart(actions, read):
    data = read(customers(offer=actions), *ROLES)
    assert sorted(data.origin.schema.actions[0].levels) == sorted(actions) and len(set(data.actions)) == len(actions)


@pytest.mark.parametrize("actions", [("1.1", "1.10"), ("1e3", "1000")])
def test_two_spellings_of_one_number_may_be_two_actions(actions, read):
    with pytest.raises(InputError, match=r"holds both .* categorical=offer"):
        read(customers(offer=actions), *ROLES)
    assert read(customers(offer=actions), *ROLES, "categorical=offer").origin.schema.actions[0].levels == actions


@pytest.mark.parametrize("ids", [("1.1", "1.10"), ("007", "7"), ("1e3", "1000"), (2**53, 2**53 + 1), ("NA", "nan")])
def test_episodes_that_are_written_differently_stay_apart(ids, read):
    assert read(customers(2, customer=np.repeat(ids, 6)), *ROLES).episodes == 2


@pytest.mark.parametrize("separator", [";", "\t", ","])
def test_a_point_that_may_group_thousands_is_asked_about(separator, read):
    text = "obs;action;reward / 0.5;0;950 / 0.5;1;1.050 / 0.5;0;2.300".replace(";", separator)
    with pytest.raises(InputError, match=r"'1\.050' at row 1, whose point .* decimal_comma=reward"):
        read(text)
    assert read(text, "decimal_comma=reward").rewards.tolist() == [950, 1050, 2300]
    assert read(text, "decimal_point=reward").rewards.tolist() == [950, 1.05, 2.3]


def test_an_id_does_not_show_the_decimal_mark_and_a_number_does(read):
    with pytest.raises(InputError, match="whose point may be decimal"):
        read("episode;obs;action;reward / 1.1;0;0;1.051 / 1.1;1;1;2.301")
    assert read("obs;action;reward / 0.5;0;1.051 / 1;1;2.301").rewards.tolist() == [1.051, 2.301]
    assert read("obs;action;reward / 0;0;1.234,5 / 1;1;1 000", "decimal_comma=*").rewards.tolist() == [1234.5, 1000]


@pytest.mark.parametrize(
    "form", ["₹{}", "USD {}", "{} kg", "{}kg", "{} €", "R$ {}", "Rs. {}", "{} m2", "CHF{}", "{}°C"]
)
@pytest.mark.parametrize("count", [3, 300])
def test_amounts_with_a_unit_do_not_become_labels(form, count, read):
    log = customers(50, weight=[form.format(12.75 + at) for at in range(count)])
    with pytest.raises(InputError, match=r"weight holds .* at row 0.* plain number .* categorical=weight"):
        read(log, *ROLES)


def test_a_few_whole_amounts_that_repeat_are_labels(read):
    data = read(customers(term=np.repeat(["36 months", "60 months"], 6)), *ROLES)
    assert data.observation_names == ("usage", "term is 36 months", "term is 60 months")


@pytest.mark.parametrize("roles", [[], ["observation=age,income"]])
@pytest.mark.parametrize("count", [60, 600])
def test_people_sorted_by_age_are_not_a_series(count, roles, read):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"age": np.sort(rng.integers(18, 80, count)), "income": rng.random(count), "reward": 1.0})
    log["action"] = rng.integers(2, size=count)
    with pytest.raises(InputError, match=r"rows=series .* rows=decisions"):
        read(log, *roles)
    assert read(log, *roles, "rows=decisions").terminals.all() and read(log, *roles, "rows=series").episodes == 1


IDS = {
    "email": [f"person{at}@example.org" for at in range(60)],
    "household": [f"family {chr(65 + at // 4)}{chr(65 + at // 2 % 2)}" for at in range(60)],
    "contact": [f"person{at}@example.org" if at % 3 else "unknown" for at in range(60)],
    "mobile": 7_700_900_000 + 17 * np.arange(60),
    "accountId": 9 + 17 * np.arange(60),
    "member": 4001 + np.arange(60),
}


def test_ids_are_no_features_and_every_column_is_accounted_for(read):
    fixed = IDS | {"salary": 30_000 + 137 * np.arange(60), "plan": np.resize(["basic", "plus"], 60)}
    log = customers(
        60, ticket=[f"T{at}" for at in range(360)], **{key: np.repeat(own, 6) for key, own in fixed.items()}
    )
    summary = inspect(read(log, *ROLES))
    assert summary["table"]["roles"]["observation"] == ["usage", "salary", "plan"]
    assert summary["table"]["left_out"] == dict.fromkeys(IDS, "an id") | {"ticket": "too many different labels"}
    assert "example.org" not in json.dumps(summary)
    named = inspect(read(log, *ROLES, "observation=usage"))["table"]
    assert {*named["left_out"], *(name for names in named["roles"].values() for name in names)} == set(log)


def test_ids_are_no_features_where_no_column_is_the_episode(read):
    log = customers(60, month=MONTHS, who=np.repeat([f"Person {at}" for at in range(60)], 6))
    assert read(log, *ROLES[1:]).observation_names == ("usage",)
    log = log.assign(who=np.repeat(IDS["email"], 6)).sample(frac=1, random_state=0)
    assert read(log, *ROLES[1:], "rows=decisions").observation_names == ("usage",)


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    """The best offer is 007 for light use, and 7 for heavy use."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("offers")
    log = customers(60, usage=rng.choice(["light", "heavy"], 360), offer=rng.choice(["007", "7"], 360))
    log = log.assign(revenue=1 * ((log.usage == "light") == (log.offer == "007")), email=np.repeat(IDS["email"], 6))
    log.to_csv(folder / "log.csv", index=False)
    run(folder / "log.csv", columns=ROLES, model="tabular", out=folder / "run")
    return folder / "run"


def test_no_private_value_reaches_a_run_s_files(learned):
    assert not [file.name for file in learned.rglob("*.*") if b"example.org" in file.read_bytes()]
    assert "email (an id)" in (learned / "report.html").read_text()


@pytest.mark.filterwarnings("ignore:The column usage")
def test_predict_gives_a_row_for_each_row_with_its_id_as_written(learned, tmp_path):
    (tmp_path / "new.csv").write_text("Customer,Usage\n0042,light\n,\n\n1.10,heavy\n,\n\n")
    predict(learned, tmp_path / "new.csv", out=tmp_path / "a.csv")
    wanted = ["Customer,offer,supported", "0042,007,True", ",,False", ",,False", "1.10,7,True", ",,False"]
    assert [",".join(line.split(",")[:3]) for line in (tmp_path / "a.csv").read_text().splitlines()] == wanted

    arrow, rows = pytest.importorskip("pyarrow"), {"customer": [2**53 + 1, None], "usage": ["light", "heavy"]}
    pytest.importorskip("pyarrow.parquet").write_table(arrow.table(rows), tmp_path / "new.parquet")
    lines = [json.dumps(dict(zip(rows, row, strict=True))) for row in zip(*rows.values(), strict=True)]
    (tmp_path / "new.jsonl").write_text("\n".join(lines))
    tables = [tmp_path / "new.parquet", tmp_path / "new.jsonl", pytest.importorskip("polars").DataFrame(rows)]
    for number, table in enumerate(tables):
        predict(learned, table, out=(out := tmp_path / f"{number}.csv"))
        assert [",".join(row.split(",")[:3]) for row in out.read_text().splitlines()[1:]] == [
            "9007199254740993,007,True",
            ",7,True",
        ]
