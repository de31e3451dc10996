"""Verdicts on coverage, where the right one is known by construction."""

import numpy as np
import pytest
from tasks import logged

from offline_lowrank import Candidates, Transitions, coverage
from offline_lowrank.report import words


def by_name(report):
    return {row["name"]: row for row in report.summary["comparators"]}


def without_action_one(rows, length, vectors, seed=0):
    """Observations that tell nothing, and actions 0 and 2 at even odds."""
    rng = np.random.default_rng(seed)
    states = rng.normal(size=(rows + 1, 3)) if vectors else rng.permutation(rows + 1) % 4
    actions = 2 * (rng.permutation(rows) % 2)
    last = np.arange(rows) % length == length - 1
    return Transitions(states[:-1], actions, rng.normal(size=rows), states[1:], timeouts=last)


@pytest.mark.parametrize("vectors", [False, True])
@pytest.mark.parametrize(("rows", "length"), [(2, 2), (7, 3), (30, 10), (100, 20), (600, 10)])
def test_a_small_log_never_covers_an_unlogged_action_nor_fails_its_own_policy(rows, length, vectors):
    rng = np.random.default_rng(0)
    policies = {"own": lambda states: 2 * rng.integers(2, size=len(states)), "new": lambda states: [1] * len(states)}
    found = by_name(coverage(without_action_one(rows, length, vectors), policies, effort="quick"))
    assert True not in (found["uniform"]["covered"], found["new"]["covered"])
    assert False not in (found["behaviour"]["covered"], found["own"]["covered"])
    if rows == 600:
        assert [found[name]["covered"] for name in ("behaviour", "own", "uniform", "new")] == [True, True, False, False]


def test_two_rows_are_too_few_to_judge():
    report = coverage(without_action_one(2, 2, vectors=True), effort="quick")
    assert {row["covered"] for row in report.summary["comparators"]} == {None}
    assert "too small to judge" in by_name(report)["behaviour"]["covered_reason"]
    assert any("too small to judge" in sentence for sentence in words.verdict(report))


@pytest.mark.slow
def test_the_floor_and_the_verdicts_do_not_follow_the_seed():
    data, floors = logged("CartPole-v1", 60), []
    given = {"fresh": logged("CartPole-v1", 100, seed=1), "foreign": logged("CartPole-v1", 20, balance, seed=2)}
    for seed in range(3):
        report = coverage(data, given, env="CartPole-v1", seed=seed, effort="quick")
        assert [by_name(report)[name]["covered"] for name in ("behaviour", *given)] == [True, True, False]
        floors.append(report.summary["coverage"]["floor"]["condition_number"])
    assert max(floors) < 1.5 * min(floors)


def balance(state, rng):
    """Keeps the pole up for long, while the cart drifts far from where random episodes end."""
    return int(state[2] + 0.2 * state[3] > 0.02)


def heating(days, seed):
    """A clock, a price that follows it, and a room that a noisy thermostat heats."""
    rng, hours = np.random.default_rng(seed), np.arange(25) % 24
    states, actions = np.empty((days, 25, 3)), np.empty((days, 24), int)
    states[:, :, 0], states[:, :, 1] = hours, np.where((hours >= 7) & (hours < 22), 0.3, 0.1)
    states[:, 0, 2] = rng.normal(20, 1, days)
    for hour in range(24):
        actions[:, hour] = thermostat(states[:, hour], rng)
        states[:, hour + 1, 2] = 0.9 * states[:, hour, 2] + 1.5 + actions[:, hour] + rng.normal(0, 0.2, days)
    before, after, actions = states[:, :-1].reshape(-1, 3), states[:, 1:].reshape(-1, 3), actions.ravel()
    return Transitions(before, actions, -actions * before[:, 1], after, timeouts=before[:, 0] == 23)


def thermostat(states, rng):
    return (rng.random(len(states)) < np.where(states[:, 2] < 20, 0.8, 0.2)).astype(int)


@pytest.mark.parametrize("model", ["auto", "gaussian"])
@pytest.mark.slow
def test_the_logging_policy_is_covered_beside_a_clock_and_a_price(model):
    rng = np.random.default_rng(1)
    given = {"thermostat": lambda states: thermostat(states, rng), "always on": lambda states: [1] * len(states)}
    found = by_name(coverage(heating(200, 0), given | {"fresh": heating(200, 1)}, model=model, effort="quick"))
    assert [found[name]["covered"] for name in ("thermostat", "fresh", "always on")] == [True, True, False]
    assert found["thermostat"]["unsupported_mass"] == pytest.approx(found["fresh"]["unsupported_mass"], abs=0.03)


def test_a_given_model_keeps_its_features_for_pairs_that_were_never_logged():
    # Every pair leads to either state at even odds, through features that tell the two actions apart.
    features, emissions = np.tile(np.eye(2), (2, 1, 1)), np.full((2, 2), 0.5)
    states = np.random.default_rng(0).integers(2, size=4001)
    actions = (states[:-1] == 0) & (np.arange(4000) % 5 == 0)  # action 1 is never logged in state 1
    data = Transitions(states[:-1], actions * 1, np.zeros(4000), states[1:], timeouts=np.arange(4000) % 10 == 9)
    only_there = Transitions(np.ones(200, int), np.ones(200, int), np.zeros(200), timeouts=np.arange(200) % 10 == 9)
    rows = coverage(data, [only_there, [[0.0, 1.0]] * 2], model=Candidates([(features, emissions)])).summary
    for row in rows["comparators"][-2:]:
        assert row["condition_number"] == pytest.approx(1 / actions.mean(), rel=1e-3)


def test_held_out_rows_take_no_part_in_the_codebooks_that_they_judge():
    from offline_lowrank.models.block_mdp import decoded_trial

    # Four points, and a fifth that the held-out rows alone visit.
    rng, held_out = np.random.default_rng(0), np.arange(1000) >= 900
    before, after = (np.where(held_out, 9, rng.integers(4, size=1000))[:, None] * np.ones(2) for _ in range(2))
    data = Transitions(before, rng.integers(2, size=1000), np.zeros(1000), after, timeouts=np.ones(1000))
    ranks = [candidate["rank"] for candidate in decoded_trial(data, held_out, [16], 0).candidates]
    assert max(ranks) == 4 + 1  # the end of an episode is one more
