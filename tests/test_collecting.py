"""Why a policy is not covered, and whether logging what the result asks for helps."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from tasks import BRIEF, logged
from test_chain import CORNERS, wandering

from offline_lowrank import Transitions, coverage, load, on_frames, run
from offline_lowrank.concentrability.design import optimal_design
from offline_lowrank.data.transitions import joined
from offline_lowrank.envs.known import block_mdp
from offline_lowrank.report import lacks
from offline_lowrank.results.reading import parse_result
from offline_lowrank.workflows.row_groups import RowGroups


def failed(row):
    return [test["test"] for test in row["failed_tests"]]


def asked_for(collect):
    counts = [step["rows"] for step in collect["steps"]]
    return (np.repeat([step[part] for step in collect["steps"]], counts, axis=0) for part in ("observation", "action"))


def test_a_design_levels_the_ratios_of_separate_cells():
    """With 100 rows in each cell, 300 more bring shares of 0.6 and 0.4 to one ratio at 200 and 100."""
    rows = optimal_design(np.eye(3) / 10, np.array([0.6, 0.4, 0.01]) / 100, 300, 10)
    assert rows == pytest.approx([200, 100, 0], abs=15)


def test_the_design_beats_more_of_the_log_threefold_and_the_advised_episodes_cover_the_policy():
    rng, mdp = np.random.default_rng(1), block_mdp(6, 3, 10)
    best = mdp.best_policy()
    behaviour = 0.02 * best + 0.49 * (1 - best)
    data, policy = mdp.sample(behaviour, 2000, rng), mdp.sample(best, 500, rng)

    def judged(*more):
        return coverage(joined([data, *more]), [policy], model="tabular").summary["comparators"][-1]

    before = judged()
    assert (before["covered"], failed(before)) == (False, ["condition_number"])
    states, actions = (values[:, 0] for values in asked_for(before["collect"]))
    assert len(states) == before["collect"]["rows"] == pytest.approx(len(data) / 10, abs=5)
    successors, rewards = mdp.step(states, actions, rng)
    designed = Transitions(states, actions, rewards, successors, timeouts=np.ones(len(states)))
    after = [judged(more)["condition_number"] for more in (designed, mdp.sample(behaviour, 200, rng))]
    assert before["condition_number"] - after[0] > 3 * abs(before["condition_number"] - after[1])
    assert after[0] < 1.1 / 0.1  # which new rows alone would give, if they matched its occupancy
    advised = before["collect"]["episodes"]
    assert [judged(mdp.sample(best, round(advised * times), rng))["covered"] is True for times in (0.25, 1)] == [0, 1]


@pytest.mark.slow
def test_under_a_network_too_the_design_lowers_the_condition_number_threefold():
    def homing(place, rng):
        return np.float32(-place + rng.normal(0, 0.2, 1)).clip(-1, 1)

    data, policy = logged("Slider-v0", 100, homing), logged("Slider-v0", 100, lambda place, rng: np.float32([0.1]))

    def judged(*more):
        return coverage(joined([data, *more]), [policy], effort="quick").summary["comparators"][-1]

    places, pushes = asked_for((before := judged())["collect"])
    designed = Transitions(
        places, pushes, 1 - abs(places), (places + 0.2 * pushes).clip(-3, 3), timeouts=np.ones(len(places))
    )
    drops = [
        before["condition_number"] - judged(more)["condition_number"]
        for more in (designed, logged("Slider-v0", 10, homing, 1))
    ]
    assert drops[0] > max(3 * drops[1], 0.8 * before["condition_number"])


def test_the_failed_test_and_the_steps_to_log_are_in_the_table_s_own_labels():
    rng = np.random.default_rng(0)
    mood = rng.choice(["low", "high"], 3000)
    advice = np.where((mood == "high") & (rng.random(3000) < 0.5), "walk", "rest")
    log = pd.DataFrame({"mood": mood, "action": advice, "reward": rng.random(3000)})
    result = coverage(log, [on_frames(lambda frame: ["walk"] * len(frame))], model="tabular").summary
    row = result["comparators"][-1]
    assert (row["covered"], failed(row)) == (False, ["unsupported_mass"])
    assert row["failed_tests"][0]["value"] == pytest.approx((mood == "low").mean())
    assert (row["collect"]["observation_columns"], row["collect"]["action_columns"]) == (["mood"], ["action"])
    first = row["collect"]["steps"][0]
    assert (first["observation"], first["action"], first["rows"]) == (["low"], ["walk"], pytest.approx(300, abs=5))
    examples = [lacks.example(example) for example in parse_result(result).comparators[-1].least_covered]
    assert [text for text in examples if "never" in text] == ["mood = low with action = walk was never logged."]


def tour(seen):
    """Round all four sides. It comes to the last, which the log never takes, with 5% of its discount left."""
    x, y = seen.T
    corner = np.select([(x < 1) & (y < 4.4), (y >= 4) & (x < 4.4), (x >= 4) & (y > 0.6)], [1, 2, 3], 0)
    return (3 * (CORNERS[corner] - seen)).clip(-1, 1)


def test_a_corridor_that_was_never_logged_counts_however_late_a_route_comes_to_it():
    report = coverage(wandering(any_goal=False), [tour], env="Ring-v0", model="gaussian", episodes=5, settings=BRIEF)
    row = report.summary["comparators"][-1]
    assert (row["covered"], failed(row)) == (False, ["unlogged_routes"])
    x, y = row["collect"]["steps"][0]["observation"]
    assert (1 < x < 4, y < 1) == (True, True)


@pytest.mark.slow
def test_a_policy_on_a_chain_is_covered_only_while_its_routes_were_logged(tmp_path):
    settings = {"chain": {"follower_width": 32}, "gaussian": {"ranks": [32], "steps": 1500}}  # one that knows the walls
    data, options = wandering(any_goal=False), {"settings": BRIEF | settings, "episodes": 12}
    policy = run(data, env="Ring-v0", cache=tmp_path, **options).policy
    straight = replace(policy, tensors=policy.tensors | {"waypoints": np.full_like(policy.tensors["waypoints"], -1)})

    def judged(**where):
        return coverage(data, [policy, straight], cache=tmp_path, **where, **options).summary["comparators"][-2:]

    for own, other in (judged(env="Ring-v0"), judged(model="gaussian")):
        assert (own["covered"], other["covered"], "unlogged_routes" in failed(other)) == (True, False, True)
    # From the log's starts it soon waits at the goal, in one latent of 120, which the chain's own Ĉ shows.
    own, other = judged()
    assert (failed(own), other["covered"], "unlogged_routes" in failed(other)) == (["condition_number"], False, True)


def test_a_table_s_examples_are_groups_of_customers_and_quote_no_salary(tmp_path):
    """Sixty customers of six rows each. Heavy users never got the discount."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"episode": range(60), "salary": rng.integers(2000, 9000, 60) * 10 + 7})
    log = people.assign(usage=np.tile(["light", "heavy"], 30)).loc[np.arange(360) // 6]
    offers = np.where((log.usage == "light") & (rng.random(360) < 0.5), "discount", "none")
    log = log.assign(offer=offers, reward=rng.normal(size=360) + (offers == "none") * (log.salary > 50_000))
    policy = on_frames(lambda frame: ["discount"] * len(frame))
    options = {"algorithm": "bc", "effort": "quick", "history": 1, "model": "linear", "out": tmp_path}
    result = run(log, columns=["action=offer"], compare=[policy], **options).summary
    row, page = result["comparators"][-1], (tmp_path / "report.html").read_text()
    assert "usage = heavy with offer = discount was never logged." in page
    shown = json.dumps([result["comparators"], result["coverage"]["learned_policy"], result["advice"]]) + page
    assert not [each for each in people.salary if re.search(rf"(?<![\w.+/])({each}|{each:,})(?![\w+/])", shown)]
    for group in (*row["least_covered"], *row["collect"]["steps"], *result["advice"]["rules"]):
        members = people.assign(usage=np.tile(["light", "heavy"], 30))
        for rule in group["where"]:
            values = members[rule["column"]]
            if "among" in rule:
                members = members[values.isin(rule["among"])]
            else:
                members = members[(values > rule.get("above", 0)) & (values <= rule.get("up_to", np.inf))]
        assert len(members) >= 10


@pytest.mark.parametrize("kind", ["categorical", "quantity", "continuous"])
def test_an_example_counts_the_rows_that_took_its_action_whatever_the_action_s_columns_hold(kind):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"age": rng.integers(20, 80, 400), "dose": 5 * rng.integers(3, size=400), "reward": 1.0})
    log = log.assign(fluids=rng.integers(2, size=400), episode=np.arange(400) // 2)
    data = load(log, columns=["action=dose,fluids", f"{kind}=dose,fluids"])
    groups = RowGroups(data, data.origin.schema)
    for row in range(5):
        where, _, count = groups.example(data.observations[row], data.actions[row])
        near = log.age.isin(ages) if (ages := where[0].among) else log.age.between(*ends_of(where[0]), "right")
        assert count == (near & (log.dose == log.dose[row]) & (log.fluids == log.fluids[row])).sum() > 0


def ends_of(condition):
    return condition.above or 0, condition.up_to or np.inf
