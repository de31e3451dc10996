"""The best covered policy, against frontiers that are known some other way."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linprog
from tasks import LIGHT, logged

from offline_lowrank import Transitions, run
from offline_lowrank.api.config import configure
from offline_lowrank.api.options import Options
from offline_lowrank.api.task import resolve_task
from offline_lowrank.envs.finite import KnownTask
from offline_lowrank.envs.known import block_mdp
from offline_lowrank.report import words
from offline_lowrank.report.short_tables import short_table
from offline_lowrank.results.reading import parse_result
from offline_lowrank.workflows.run import learn_and_assess

GAMMA = 0.8


def searched(result):
    return [point for point in result["frontier"]["points"] if point["role"] == "searched"]


def test_a_seldom_logged_arm_is_pulled_as_often_as_the_limit_allows():
    """One row in 50 takes the arm that pays, so taking it with chance p has Ĉ = 50p, and returns p."""
    arms = (np.random.default_rng(0).permutation(20_000) < 400) * 1
    result = run(Transitions(0 * arms, arms, arms, terminals=np.ones(20_000)), model="tabular").summary
    assert len(searched(result)) == 6
    for point in searched(result):
        assert point["mean_return"] == pytest.approx(point["condition_number"] / 50, abs=0.01)
    limit, best = 10 * result["coverage"]["floor"]["condition_number"], result["best_covered"]
    assert (best["role"], best["covered"]) == ("searched", True)
    assert best["suboptimality"] == pytest.approx(limit / 50 - 1, abs=0.02)
    assert words.headline(parse_result(result)).endswith("The data does not cover the learned policy.")
    assert "goes beyond the policies that the data is known to cover" in " ".join(words.verdict(parse_result(result)))
    own, covered = short_table(parse_result(result))[-2:]
    assert (own[:4:2], covered[:4:2]) == (["learned policy", "no"], [f"best covered: {best['name']}", "yes"])


def exact_frontier(mdp, shares, level):
    """Over the visits of every step of the horizon, so over policies that depend on the step too."""
    (states, actions), horizon = mdp.rewards.shape, mdp.horizon
    moves, leaving = (mdp.features @ mdp.emissions).reshape(-1, states).T, np.kron(np.eye(states), np.ones(actions))
    flows = np.kron(np.eye(horizon), leaving) - np.kron(np.eye(horizon, k=-1), moves)
    discounts = GAMMA ** np.arange(horizon)
    occupancy = np.kron(discounts, np.eye(states * actions))
    starts, bounds = np.pad(mdp.start, (0, len(flows) - states)), level * shares * discounts.sum()
    return -linprog(-mdp.rewards.ravel() @ occupancy, occupancy, bounds, flows, starts).fun


@pytest.mark.parametrize("known", [True, False])
def test_the_frontier_is_within_a_twentieth_of_the_exact_one(known):
    mdp, rng, config = block_mdp(6, 3, 10), np.random.default_rng(0), configure("tabular")
    best = mdp.optimal_policy(GAMMA)
    data = mdp.sample(0.03 * best + 0.97 * (1 - best) / 2, 4000, rng)
    task = replace(resolve_task(data, (), config, Options(gamma=GAMMA)), known=KnownTask(mdp) if known else None)
    result = learn_and_assess(task, config).result.to_json()
    shares = np.bincount(3 * data.observations + data.actions) / len(data)
    tolerance = 0.05 * (mdp.value(best, GAMMA) - mdp.value(mdp.uniform_policy(), GAMMA))
    assert len(searched(result)) >= 5
    for point in searched(result):
        exact = exact_frontier(mdp, shares, point["condition_number"])
        assert point["discounted_return"] == pytest.approx(exact, abs=tolerance)
    limit = 10 * result["coverage"]["floor"]["condition_number"]
    assert result["best_covered"]["discounted_return"] == pytest.approx(
        exact_frontier(mdp, shares, limit), abs=tolerance
    )
    assert result["best_covered"]["discounted_return"] < mdp.value(best, GAMMA) - tolerance


def test_an_offline_search_does_not_pass_luck_off_as_a_gap():
    """Every policy is worth the same, but the model's best at a Ĉ of 4 would seem to gain about 0.15."""
    rng = np.random.default_rng(0)
    states, actions = rng.integers(100, size=16_000), rng.integers(4, size=16_000)
    data = Transitions(states, actions, rng.normal(size=16_000), terminals=np.ones(16_000))
    result = run(data, model="tabular").summary
    assert result["best_covered"]["suboptimality"] < 0.04
    assert {point["suboptimality_interval"] for point in searched(result)} == {None}


def test_the_search_can_be_turned_off_and_the_comparators_still_count():
    result = run(model="tabular", settings={"coverage": {"frontier_effort": 0}}).summary
    assert (result["frontier"]["search"], searched(result)) == (None, [])
    assert result["best_covered"]["name"] == "best supported"


@pytest.mark.slow
def test_a_looser_rung_goes_further_from_the_data_than_a_tighter_one():
    def timid(place, rng):
        return np.float32(-0.3 * place + rng.normal(0, 0.25, 1)).clip(-1, 1)

    result = run(logged("Slider-v0", 300, timid), env="Slider-v0", settings=LIGHT | {"coverage": {}}).summary
    rungs = {point["name"]: point for point in searched(result)}
    others = [row["name"] for row in result["plan"]["candidates"] if not row["chosen"]]
    assert (result["frontier"]["search"], set(rungs)) == ("ladder", set(others))
    tight, loose = rungs[others[0]], rungs[others[-1]]
    assert loose["condition_number"] > tight["condition_number"]
    assert loose["mean_return"] > tight["mean_return"]
