"""Keeping the candidate with the highest lower bound: each term by hand, and then whole fits."""

import copy

import numpy as np
import pytest
import torch
from scipy.stats import norm
from tasks import BRIEF, logged, torch_threads

from offline_lowrank import Transitions, run
from offline_lowrank.algorithms.rep_lcb import RepLCB
from offline_lowrank.algorithms.representation import represent
from offline_lowrank.api.config import configure
from offline_lowrank.models.simulator import JUDGES, PLANNERS
from offline_lowrank.nn.mlp import MLP
from offline_lowrank.planning.acceptance import at_stake, failure_chances, gains_and_bounds, judged_steps, lower_bounds


def episodes(lengths, rewards, terminal=()):
    rows, last = np.arange(sum(lengths)), np.cumsum(lengths) - 1
    ends = np.isin(rows, last[list(terminal)])
    return Transitions(0.0 * rows, 0.0 * rows, rewards, terminals=ends, timeouts=np.isin(rows, last) & ~ends)


def test_a_bound_is_the_lower_judge_s_gain_less_its_losses_and_the_rollouts_error():
    """Every actor meets the same luck. The second gains 2 or 4, by the judge, and the third 5 ± 1, by the rollout."""
    luck = np.tile(np.random.default_rng(0).normal(0, 100, 4), (2, 1))
    returns = np.stack([luck, luck + np.array([[2], [4]]), luck + np.array([4, 6, 4, 6])])
    gains, bounds = gains_and_bounds(returns, np.array([0, 0.5, 0]))
    assert gains == pytest.approx([0, 2, 5])
    assert bounds == pytest.approx([0, 2 - 0.5, 5 - norm.isf(0.05 / 2) / np.sqrt(3)])


def test_where_no_actor_gains_one_time_in_twenty_has_a_bound_above_zero():
    rng = np.random.default_rng(0)
    tops = [gains_and_bounds(rng.normal(size=(6, 1, 200)), np.zeros(6))[1].max() for _ in range(2000)]
    assert 0.02 < np.mean(np.array(tops) > 0) < 0.06


@pytest.mark.parametrize(
    ("lengths", "terminal", "steps"), [([5, 20], [0], 20), ([5, 20], [1], 200), ([20, 20], [0], 20), ([900], [], 600)]
)
def test_policies_are_judged_up_to_the_step_limit_or_long_past_a_termination(lengths, terminal, steps):
    assert judged_steps(episodes(lengths, np.ones(sum(lengths)), terminal)) == steps


def test_all_above_a_failure_is_at_stake_unless_the_judges_agree_on_each_rollout():
    rollouts = np.array([[[80, 120], [120, 80]], [[80, 120], [81, 119]], [[0, 10], [10, 0]]])
    assert at_stake(rollouts, 30) == pytest.approx([100 - 30, 100 - 30, 0])
    assert at_stake(rollouts[1:2], 30) == pytest.approx([10 * 1])
    assert at_stake(rollouts[1:2] + np.array([0, 70])[:, None, None], 30) == pytest.approx([10, 20])


def test_a_failure_is_likelier_far_from_the_clone_in_a_rough_simulator_of_few_rows():
    def rates(distances, disagreement, rows_a_column):
        return -np.log1p(-failure_chances(np.array(distances), disagreement, rows_a_column))

    assert rates([0, 1, 2], 0.05, 2000) == pytest.approx([0, 0.5, 2])
    assert rates([1], 0.1, 2000) == pytest.approx(1) == rates([1], 0.05, 1000)
    assert rates([0, 0.5, 1], 0.05, 10**9) == pytest.approx([0, 0.1, 0.2])


@pytest.fixture(scope="module")
def levers():
    """The simulator of a log in which only the first of two actions pays, in episodes of ten steps."""
    rng = np.random.default_rng(0)
    actions = rng.uniform(-1, 1, (2000, 2))
    data = Transitions(rng.normal(size=2000), actions, actions[:, 0], timeouts=np.arange(2000) % 10 == 9)
    config = configure("gaussian", settings={"gaussian": {"ranks": [16], "steps": 800}})
    return represent(data, config).selection.model


@pytest.mark.parametrize("deluded", [[0, 1], [0, 1, 2]], ids=["the planners", "one judge too"])
def test_a_gain_that_only_some_members_show_is_not_accepted(levers, deluded):
    """Those members are made to believe that the second action pays too."""
    model = copy.copy(levers)
    model.members = list(levers.members)
    for number in deluded:
        network = copy.deepcopy(model.members[number].network)
        seen = {}

        def remember(_, inputs, seen=seen):
            seen["second"] = inputs[0][:, -1:]

        def pay(_, inputs, outputs, seen=seen):
            return outputs + seen["second"] * torch.eye(outputs.shape[1])[1]

        network.layers[0].register_forward_pre_hook(remember)
        network.layers[-1].register_forward_hook(pay)
        model.members[number] = model.members[number]._replace(network=network)
    still, real, imagined = (MLP([(torch.zeros(1, 2), torch.tensor(each))]) for each in ([0.0, 0], [0.8, 0], [0, 0.8]))
    states = torch.zeros(1, 1)
    assert model.step(states, imagined(states), PLANNERS).rewards > 0.5
    assert levers.step(states, imagined(states), JUDGES).rewards.abs() < 0.1
    clone = MLP([(torch.zeros(1, 4), torch.zeros(4))])
    (gains, bounds), (_, refused) = (
        lower_bounds([still, plan], [False, True], clone, model, 2000, configure()) for plan in (real, imagined)
    )
    assert gains[1] == pytest.approx(10 * 0.8, abs=0.5)
    assert refused[1] < bounds[0] == 0 < bounds[1] < gains[1]


def test_only_a_plan_pays_for_an_error_that_the_judges_may_share(levers):
    """The same actor is judged as a clone and as a plan. Luck is shared, so the rollouts' error is next to nothing."""
    still, real = (MLP([(torch.zeros(1, 2), torch.tensor(each))]) for each in ([0.0, 0], [0.8, 0]))
    clone = MLP([(torch.zeros(1, 4), torch.zeros(4))])
    gains, bounds = lower_bounds([still, real, real], [False, False, True], clone, levers, 2000, configure())
    assert gains[2] == pytest.approx(gains[1])
    assert bounds[2] < bounds[1] - 0.1 and bounds[1] == pytest.approx(10 * 0.8, abs=0.6)


@pytest.fixture(scope="module")
def slider():
    return logged("Slider-v0", 20)


def test_a_result_lists_the_candidates_and_its_policy_is_the_one_with_the_highest_bound(slider):
    result = run(slider, env="Slider-v0", settings=BRIEF, episodes=2)
    rows = result.summary["plan"]["candidates"]
    assert len({row["name"] for row in rows}) == len(rows) == 8
    assert (rows[0]["name"], rows[0]["gain"], rows[0]["lower_bound"]) == ("steadied clone", 0, 0)
    assert all(row["lower_bound"] <= row["gain"] for row in rows)
    (chosen,) = (row for row in rows if row["chosen"])
    assert chosen["lower_bound"] == max(row["lower_bound"] for row in rows)
    assert (result.summary["plan"]["kind"] == "cloning") == ("clone" in chosen["name"])


@pytest.mark.parametrize(("alpha", "kind"), [("auto", "cloning"), (1.0, "rollouts")])
def test_where_nothing_can_be_gained_it_clones_unless_a_given_alpha_asks_for_a_plan(slider, alpha, kind):
    flat = Transitions(slider.observations, slider.actions, np.ones(len(slider)), timeouts=slider.timeouts)
    fit = RepLCB().fit(flat, 0.9, configure("gaussian", "quick", alpha=alpha, settings=BRIEF))
    assert [each.gain for each in fit.candidates] == pytest.approx([0] * 8, abs=1e-4)
    assert (fit.plan["kind"], fit.candidates[fit.chosen].planned) == (kind, alpha != "auto")
    assert fit.policy is fit.candidates[fit.chosen].policy


@pytest.mark.parametrize("env", ["Pendulum-v1", "CartPole-v1"])
def test_the_number_of_threads_changes_no_candidate_and_no_bound(env):
    data, fits = logged(env, 40), []
    for threads in (1, 2):
        with torch_threads(threads):
            config = configure("gaussian", "quick", settings=BRIEF | {"gaussian": {"steps": 100}})
            fits.append(RepLCB().fit(data, 0.9, config))
    assert fits[0].plan == fits[1].plan
    for one, other in zip(*(fit.candidates for fit in fits), strict=True):
        assert all(np.array_equal(other.policy.tensors[name], values) for name, values in one.policy.tensors.items())


def odd_logs():
    rng = np.random.default_rng(0)
    seen, pushes, paid = rng.normal(size=(60, 2)), rng.uniform(-1, 1, (60, 1)), rng.normal(size=60)
    choices, last = rng.integers(2, size=60), np.arange(60) % 6 == 5
    return {
        "two rows": Transitions(seen[:2], pushes[:2], paid[:2], seen[1:3]),
        "two rows that terminate": Transitions(seen[:2], choices[:2], paid[:2], terminals=[1, 1]),
        "only terminal rows": Transitions(seen, pushes, paid, terminals=np.ones(60)),
        "one terminal row": Transitions(seen, choices, paid, terminals=np.arange(60) == 59, timeouts=last),
        "no rewards": Transitions(seen, pushes, 0 * paid, terminals=last),
        "one observation": Transitions(0 * seen, pushes, paid, timeouts=last),
        "one action": Transitions(seen, 0 * pushes, paid, timeouts=last),
        "finite observations": Transitions(rng.integers(3, size=60), pushes, paid, terminals=last),
        "only terminal rows of finite observations": Transitions(choices, pushes, paid, terminals=np.ones(60)),
    }


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", odd_logs())
def test_an_odd_log_gives_finite_bounds_and_logged_actions_and_every_stage_ends(name):
    data, latest = odd_logs()[name], {}
    options = {"model": "gaussian", "effort": "quick", "settings": BRIEF}
    result = run(data, progress=lambda stage, done, total: latest.update({stage: done / total}), **options)
    assert np.isfinite([[row["gain"], row["lower_bound"]] for row in result.summary["plan"]["candidates"]]).all()
    actions = result.policy(data.observations)
    assert data.actions.min() - 1e-6 <= actions.min() <= actions.max() <= data.actions.max() + 1e-6
    assert set(latest.values()) == {1}
