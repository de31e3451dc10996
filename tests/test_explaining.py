"""Each row's gain, the segments, the rules and exploring, on logs whose truth is known by construction."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import truncnorm

import offline_lowrank
from offline_lowrank import InputError, load, load_policy, on_frames, run
from offline_lowrank.algorithms.preprocessing import preprocess
from offline_lowrank.api.config import configure
from offline_lowrank.ope.ensemble import Rollouts, value_of
from offline_lowrank.ope.paired import from_influence
from offline_lowrank.ope.row_gains import fitted_gains
from offline_lowrank.policies.compatibility import fitted_to
from offline_lowrank.policies.exploring import explored
from offline_lowrank.policies.gains import feature_values
from offline_lowrank.policies.onnx_export import onnx_bytes
from offline_lowrank.spaces.box import Box
from offline_lowrank.spaces.quantities import Grid, Quantities
from offline_lowrank.workflows.rules import RowSample, imitating_rules, rules_policy
from offline_lowrank.workflows.segments import segments

PAYS = pd.DataFrame({"call": [9, 1], "mail": [3, 4], "none": [0, 7]}, index=["new", "old"])
ALL = "call|mail|none"


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    """Today's offer is uniform among those allowed, which are all of them for a new customer."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("offers")
    old, offer = rng.integers(2, size=3000), rng.integers(3, size=3000)
    offer = np.where(old, rng.integers(1, 3, size=3000), offer)
    log = pd.DataFrame({"kind": PAYS.index[old], "action": PAYS.columns[offer], "may": np.where(old, "mail|none", ALL)})
    log["reward"] = PAYS.to_numpy()[old, offer] + rng.normal(size=3000)
    return run(log, columns={"allowed": "may"}, model="tabular", out=folder), folder


def test_a_row_has_its_gain_over_the_usual_offer_and_the_next_best_one(learned):
    rows = pd.DataFrame({"kind": ["new", "old", "old"], "may": [ALL, "mail|none", "mail"]})
    answer = offline_lowrank.predict(learned[1], rows)
    assert answer.action.tolist() == ["call", "none", "mail"]
    assert answer.expected_gain[:2].tolist() == pytest.approx([9 - 4, 7 - 5.5], abs=0.25)
    assert answer.runner_up.fillna("").tolist() == ["mail", "mail", ""]


def test_a_gain_has_its_error_and_can_be_a_loss(learned):
    """About 500 rows of unit noise stand behind the first gain. Only mail is left to the second, and it loses."""
    rows, policy = pd.DataFrame({"kind": ["new", "old"], "may": [ALL, "mail"]}), learned[0].policy
    assert policy.predict(rows).expected_gain_error[0] == pytest.approx(500**-0.5, rel=0.5)
    assert policy.predict(rows).expected_gain[1] < 0


def test_an_ensemble_s_gain_is_split_by_where_its_rollouts_start():
    """Today earns 0. The rollouts start as half of the episodes, and earn 1 from one size and 5 from the other."""
    data = load(pd.DataFrame({"size": np.arange(400) % 2, "action": 0, "reward": 0, "done": True}))
    ones, episodes = np.ones((1, 4, 200)), np.arange(200)
    ours = value_of(Rollouts(ones, ones + 4 * (episodes % 2), 0 * ones), data, 1.0, 1, episodes)
    found = segments(ours, lambda: ours, from_influence(0, data, np.zeros(400)), data, data.origin.schema)
    assert [each.gain for each in found] == pytest.approx([1, 5]) and found[0].gain_interval[1] < 3


def test_each_segment_s_interval_holds_its_own_gain_and_not_the_other_s(learned):
    new, old = learned[0].advice.segments
    assert (new.where[0].among, old.where[0].among) == (("new",), ("old",))
    assert 1.5 < new.gain_interval[0] < 5 < new.gain_interval[1]
    assert old.gain_interval[0] < 1.5 < old.gain_interval[1] < 5


def test_an_estimate_that_is_not_by_episode_gives_no_segments():
    """Its difference from the logged returns would otherwise rank the segments by those returns alone."""
    data = load(pd.DataFrame({"size": np.arange(200) % 2, "action": 0, "reward": np.arange(200) % 2, "done": True}))
    ours, today = (from_influence(0.5, data, each * (data.rewards - 0.5) / 200, 0.01) for each in (0, 1))
    assert segments(today, lambda: today, today, data, data.origin.schema)
    assert "can be split" in segments(ours, lambda: today, today, data, data.origin.schema).reason


def test_the_rules_are_a_policy_with_an_estimate_and_go_with_their_run(learned, tmp_path):
    result, folder = learned
    low, high = result.advice.rules_value.improvement_interval
    assert low < (5 + 1.5) / 2 < high and result.advice.rules_agreement == 1
    rows = pd.DataFrame({"kind": ["new", "old", "new"], "may": [ALL, "mail|none", "none"]})
    assert load_policy(folder / "rules").predict(rows).action.tolist() == ["call", "none", "none"]
    result.save(tmp_path)
    offline_lowrank.fit("demo", model="tabular", out=tmp_path)
    assert not list(tmp_path.glob("rules/*"))


def test_exploring_keeps_to_what_is_allowed_and_writes_the_chances_that_it_used(learned, cli, tmp_path):
    pd.DataFrame({"kind": ["new", "old"] * 3000, "may": [ALL, "mail|none"] * 3000}).to_csv("new.csv", index=False)
    assert cli("predict", learned[1], "new.csv", "--explore", 0.3, "--seed", 0, "--out", "drawn.csv")[0] == 0
    drawn = pd.read_csv("drawn.csv").assign(kind=["new", "old"] * 3000).groupby(["kind", "action"]).propensity
    assert drawn.mean().tolist() == pytest.approx([0.8, 0.1, 0.1, 0.15, 0.85])
    assert (drawn.size() / 3000).tolist() == pytest.approx(drawn.mean().tolist(), abs=0.02)
    with pytest.raises(InputError, match="from 0 to 1"):
        offline_lowrank.predict(learned[1], "new.csv", explore=2)


@pytest.mark.parametrize("grid", [None, Grid(step=2), Grid(levels=(0, 1, 4, 10))])
def test_an_explored_amount_has_its_density_or_its_probability(grid):
    space, ends = Quantities((1,), grids=(grid,)) if grid else Box((1,)), np.array([[0.0], [10.0]])
    drawn, chances = explored(np.full((20_000, 1), 4.0), space, None, ends, 0.3, np.random.default_rng(0))
    if grid is None:
        assert chances == pytest.approx(truncnorm.pdf(drawn[:, 0], -4 / 3, 2, 4, 3), rel=1e-4)
    else:
        _, firsts, counts = np.unique(drawn, return_index=True, return_counts=True)
        assert counts / 20_000 == pytest.approx(chances[firsts], abs=0.01)


def test_a_gain_counts_later_rewards_and_logged_chances_undo_confounding():
    """A repair costs 1, and earns 3 a step later if the part was worn. Clerks also repair when a bonus is coming."""
    rng, count = np.random.default_rng(0), 6000
    worn, bonus = rng.integers(2, size=(2, count))
    chance = 0.2 + 0.6 * bonus
    repair = 1 * (rng.random(count) < chance)
    first = pd.DataFrame({"state": worn, "action": repair, "reward": 4.0 * bonus - repair, "step": 0})
    first["propensity"] = np.where(repair, chance, 1 - chance)
    second = pd.DataFrame({"state": 2 + worn * repair, "action": 0, "reward": 3.0 * worn * repair, "step": 1})
    data = load(pd.concat([first, second.assign(propensity=1.0)]).rename_axis("episode").reset_index())
    values = feature_values(np.arange(2), data.origin.schema)
    gains = fitted_gains(data, data.origin.schema, 2).of_each_action(values)
    assert gains == pytest.approx(np.array([[0.5, -0.5], [-1, 1]]), abs=0.2)


def test_rules_for_an_amount_recover_its_formula_and_export():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"shop": rng.choice(["big", "small"], 2000), "stock": rng.uniform(0, 10, 2000)})
    log = log.assign(noise=rng.normal(size=2000), action=rng.uniform(0, 40, 2000), reward=0.0)
    data = load(log)
    ordering = on_frames(lambda rows: np.where(rows.shop == "big", 35, 20) - 1.5 * rows.stock)
    sample = RowSample(preprocess(data, configure()), data.origin.schema)
    rules = imitating_rules(sample, wanted := sample.actions(fitted_to(data, "", ordering)))
    assert (sorted(rules.bases[:, 0]), rules.slopes[rules.slopes != 0].tolist()) == ([20, 35], [-1.5])
    policy = rules_policy(rules, sample)
    assert policy(data.observations) == pytest.approx(wanted, abs=1e-4)
    session = pytest.importorskip("onnxruntime").InferenceSession(onnx_bytes(policy))
    assert session.run(None, {"observations": data.observations})[0] == pytest.approx(wanted, abs=1e-4)
