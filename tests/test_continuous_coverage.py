"""Ĉ, the error ratio and support on continuous data, where the answers are known by construction."""

import numpy as np
import pytest
from tasks import BRIEF, logged

from offline_lowrank import Transitions, coverage, run
from offline_lowrank.concentrability.support import TreeSupport
from offline_lowrank.models.reduced import reduced_rank_regression, simplest_rank

SMALL = {"settings": BRIEF | {"gaussian": {"steps": 600, "ranks": [32]}}, "model": "gaussian", "history": 1}
GIVEN = {"settings": BRIEF, "effort": "quick"}  # a network is fitted only to run the uniform comparator


def steps(rows, width=1.0, shift=0.0, curve=0.0, seed=0, decay=lambda states: 0.5 * states):
    """Episodes of one step, from standard normal states. The second column gains `curve` times the action's square."""
    rng = np.random.default_rng(seed)
    states, actions = rng.normal(size=(rows, 2)), rng.normal(shift, width, (rows, 1))
    successors = decay(states) + np.hstack([actions, curve * actions**2]) + rng.normal(0, 0.1, states.shape)
    return Transitions(states, actions, -np.square(states).sum(axis=1), successors, timeouts=np.ones(rows))


def plain(observations, actions):
    return np.column_stack([np.ones(len(actions)), observations, actions])


@pytest.mark.parametrize("options", [SMALL, GIVEN | {"model": plain}])
def test_a_linear_system_has_its_true_condition_numbers(options):
    """Actions w times as wide have C = w². A shift of 1 has the top eigenvalue of [[1, 1], [1, 2]]."""
    report = coverage(steps(8000), [steps(8000, 1.5, seed=1), steps(8000, shift=1, seed=2)], **options)
    assert report.coverage.rank == 4
    assert [row.condition_number for row in report.given] == pytest.approx([2.25, (3 + 5**0.5) / 2], rel=0.1)
    for row in report.given:
        assert row.covered
        assert (row.error_ratio, row.measured_error_ratio) == pytest.approx((1.2, 1.2), abs=0.4)  # mostly noise


def test_a_curve_adds_one_feature_and_features_that_miss_it_show_in_the_measured_error():
    data, shifted = steps(8000, 0.5, curve=2), steps(8000, 0.1, 0.9, curve=2, seed=1)
    true = coverage(
        data, [shifted], model=lambda states, actions: np.hstack([plain(states, actions), actions**2]), **GIVEN
    )
    learned, missed = coverage(data, [shifted], **SMALL), coverage(data, [shifted], model=plain, **GIVEN)
    assert learned.coverage.rank == 5
    assert learned.given[0].condition_number == pytest.approx(true.given[0].condition_number, rel=0.15)
    assert missed.given[0].condition_number < 0.75 * true.given[0].condition_number
    # The line's errors are 2(a² − 1/4). Their mean square is 1/2 on the data, and 1.43 along the policy.
    assert missed.given[0].measured_error_ratio == pytest.approx(1.43 / 0.5, rel=0.3)


def test_a_curved_state_takes_the_place_of_the_linear_one_and_the_interval_spans_both():
    """States twice as wide have C = E tanh²(2s) / E tanh²(s) = 0.635 / 0.394. With s as a feature, it is over 4."""
    wide = steps(8000, seed=1)
    wide = Transitions(2 * wide.observations, wide.actions, wide.rewards, timeouts=wide.timeouts)
    report = coverage(steps(8000, decay=np.tanh), [wide], **SMALL)
    low, high = report.given[0].condition_number_interval
    assert report.coverage.rank == 4
    assert report.given[0].condition_number == pytest.approx(0.635 / 0.394, rel=0.15)
    assert 1 < low < 0.635 / 0.394 * 1.1 and high > 4


@pytest.mark.parametrize("rank", [0, 1, 3])
def test_the_simplest_rank_that_is_as_good_is_the_true_one(rank):
    rng = np.random.default_rng(rank)
    inputs = rng.normal(size=(4000, 5))
    targets = inputs @ rng.normal(size=(5, rank)) @ rng.normal(size=(rank, 5)) + rng.normal(size=inputs.shape)
    slopes, variates = reduced_rank_regression(inputs[:3000], targets[:3000])
    assert simplest_rank(targets[3000:] @ variates, inputs[3000:] @ slopes) == rank


@pytest.mark.parametrize("choices", [np.array([0, 1]), np.array([[-1.0], [1.0]])])
def test_an_action_is_supported_only_in_the_states_where_it_was_logged(choices):
    states, fresh = np.random.default_rng(0).uniform(-1, 1, (2, 2000, 20))
    states[:, 1] = fresh[:, 1] = 7
    data = Transitions(states, choices[1 * (states[:, 0] > 0)], np.zeros(2000), states, timeouts=np.ones(2000))
    support, own = TreeSupport(data, np.arange(2000) % 8), choices[1 * (fresh[:, 0] > 0)]
    assert support.outside(fresh, own).mean() < 0.01
    assert (support.outside(fresh, choices[np.ones(2000, int)]) == (fresh[:, 0] < 0)).mean() > 0.99
    assert support.outside(fresh + np.eye(20)[1] / 100, own).all()  # a column that never varied


def test_fewer_episodes_leave_a_policy_near_the_threshold_unknown():
    policy, verdicts, data = steps(4000, 0.1, 2.4, seed=1), [], steps(4000)
    columns = data.observations, data.actions, data.rewards, data.next_observations
    for episodes in (200, 20):
        cut = Transitions(*columns, timeouts=np.arange(4000) % 20 == 19)[: 20 * episodes]
        row = coverage(cut, [policy], model=plain, gamma=0.99, **GIVEN).given[0]
        verdicts.append((row.covered is True, "condition_number" in [each.test for each in row.failed_tests]))
    assert verdicts == [(True, False), (False, True)]


def test_run_takes_features_of_continuous_actions_and_its_candidates_are_the_frontier():
    result = run(
        logged("Slider-v0", 40),
        env="Slider-v0",
        model=plain,
        episodes=5,
        **GIVEN | {"settings": BRIEF | {"coverage": {}}},
    )
    assert (result.summary["model"], result.coverage.rank) == ("linear", 3)
    others = {each.name for each in result.plan.candidates if not each.chosen}
    assert {point.name for point in result.frontier.points if point.role == "searched"} == others != set()
