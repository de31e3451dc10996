"""Estimated returns and improvements, against sums worked by hand and MDPs whose values are known."""

from dataclasses import replace

import numpy as np
import pytest
from workplaces import WORKPLACES

from offline_lowrank import InputError, Transitions, evaluate, load, on_frames, run
from offline_lowrank.algorithms.preprocessing import preprocess
from offline_lowrank.api.config import configure
from offline_lowrank.api.task import resolve_task
from offline_lowrank.context import Context
from offline_lowrank.data.transitions import joined, some_rows
from offline_lowrank.envs.known import block_mdp
from offline_lowrank.ope.combined import combined
from offline_lowrank.ope.doubly_robust import doubly_robust
from offline_lowrank.ope.ensemble import Rollouts, value_of
from offline_lowrank.ope.held_out import held_out, with_best_estimator
from offline_lowrank.ope.least_squares import least_squares
from offline_lowrank.ope.logs import Logs, Target
from offline_lowrank.ope.paired import from_influence
from offline_lowrank.ope.policy_choice import Contender, best_guess, recommendation
from offline_lowrank.ope.policy_on_states import OnStates
from offline_lowrank.ope.stabilised_weights import SAW_MORE, confounding
from offline_lowrank.policies.compatibility import fitted_to
from offline_lowrank.policies.foreign import probability_table
from offline_lowrank.report import advice, words
from offline_lowrank.statistics import sample_mean

FINAL = np.arange(8) < 1
MDP = replace(block_mdp(8, 3, 10, 1), reward_noise=np.full(8, 0.5), final=FINAL, start=~FINAL / 7)
EVEN, BEST = MDP.uniform_policy(), MDP.best_policy()
WORST = replace(MDP, rewards=-MDP.rewards).best_policy()
GAIN = MDP.value(BEST) - MDP.value(EVEN)


def sample(episodes, seed=0, policy=EVEN):
    return MDP.sample(policy, episodes, np.random.default_rng(seed))


def target(data, policy, horizon=10):
    policy = policy if callable(policy) else probability_table(policy, np.random.default_rng(0))
    return Target("", fitted_to(data, "", policy), Logs(data, None, 0.9, horizon, Context()))


def decisions(count, seed=0, effect=0.0):
    """One decision an episode, in one of 20 states. Action 1 pays `effect` more."""
    rng = np.random.default_rng(seed)
    states, actions = rng.integers(20, size=count), rng.integers(2, size=count)
    return Transitions(states, actions, effect * actions + rng.normal(size=count), terminals=np.ones(count))


def test_a_paired_difference_is_the_paired_t_interval():
    first = np.random.default_rng(0).normal(size=400)
    second = first + np.tile([0.1, 0.3], 200)
    one, other = (
        from_influence(each.mean(), "log", (each - each.mean()) / np.sqrt(400 * 399)) for each in (first, second)
    )
    assert (other - one).interval() == pytest.approx(sample_mean(second - first).interval())
    assert (replace(other, log="another") - one).interval() == pytest.approx(
        (sample_mean(second) - sample_mean(first)).interval(), rel=0.01
    )
    assert (sample_mean(second) - one.widened(below=5)).interval()[1] > 5


@pytest.mark.parametrize("estimator", [least_squares, doubly_robust])
def test_an_interval_holds_as_often_as_it_says_and_pairing_narrows_it(estimator):
    policy, held = 0.7 * EVEN + 0.3 * BEST, 0
    for seed in range(60):
        own = target(sample(300, seed), policy)
        gain = (value := estimator(own, 1.0)) - (logged := own.logs.returns(1.0))
        held += gain.interval()[0] <= MDP.value(policy) - MDP.value(EVEN) <= gain.interval()[1]
    assert held >= 53 and gain.variance < (value.variance + logged.variance) / 2


def test_least_squares_on_vectors_finds_the_value_of_the_table():
    data, codes = sample(1500), np.eye(8, dtype=np.float32)
    vectors = Transitions(
        codes[data.observations],
        data.actions,
        data.rewards,
        codes[data.next_observations],
        data.terminals,
        data.timeouts,
    )
    for horizon in (10, 40):  # a fit for each step, and one for them all
        own = target(vectors, lambda seen: BEST.argmax(axis=1)[seen.argmax(axis=1)], horizon)
        value, true = least_squares(own, 0.9), replace(MDP, horizon=horizon).value(BEST, 0.9)
        assert value.mean == pytest.approx(true, rel=0.05)


def test_an_action_that_was_never_logged_gets_bounds_that_widen_with_its_share():
    data = decisions(4000)
    data = Transitions(data.observations * 0, data.actions * 2, data.rewards.clip(-1, 1), terminals=data.terminals)
    for share in (0.1, 0.5):
        value = least_squares(target(data, [[1 - share, share, 0]], 1), 1.0)
        assert (value.below, value.above) == pytest.approx((share, share), abs=0.02)
    row = evaluate(data, [[[0.0, 1, 0]]], model="tabular").summary["policies"][0]
    assert (row["improvement_interval"], row["improvement_verdict"]) == (None, "unknown")
    assert "not covered" in row["improvement_verdict_reason"]


def test_copies_of_the_episodes_do_not_narrow_an_interval():
    data = sample(300)
    data = some_rows(data, np.flatnonzero(data.episode_lengths()[data.episode_ids] >= 4))
    once, many = (
        joined(
            [
                Transitions(
                    data.observations[:, None] + 0.5, data.actions, data.rewards, None, data.terminals, data.timeouts
                )
            ]
            * copies
        )
        for copies in (1, 9)
    )
    once, many = (
        combined(target(each, lambda seen: np.zeros(len(seen), int)), 0.0).undiscounted for each in (once, many)
    )
    assert many.variance > once.variance / 3


def test_logged_probabilities_undo_what_the_log_does_not_show():
    """The sick, who are not marked, are treated more often. Treatment gains 1, but the treated do worse."""
    rng = np.random.default_rng(0)
    sick = rng.random(4000) < 0.5
    treated = rng.random(4000) < (chances := np.where(sick, 0.85, 0.15))
    logs = np.log(np.where(treated, chances, 1 - chances))
    data = Transitions(sick * 0, treated * 1, treated - 4.0 * sick, terminals=np.ones(4000), action_log_probs=logs)
    own = target(data, [[0.0, 1.0]], 1)
    value = combined(own, 0.0)
    low, high = (value.undiscounted - own.logs.returns(1.0)).interval()
    assert value.estimator == "doubly_robust" and 0 < low < 0.5 < high
    assert least_squares(own, 1.0).mean < own.logs.returns(1.0).mean


def hunches(kind, length, lasting=False, episodes=1500):
    """No action changes anything. A clerk who hears that money is coming calls more often, and logs the chance."""
    rng, shape = np.random.default_rng(0), (episodes, length)
    seen = rng.integers(3, size=shape)
    money = np.broadcast_to(rng.normal(size=(episodes, 1 if lasting else length)), shape).ravel()
    seen, rewards = seen.ravel(), money + seen.ravel() + rng.normal(0, 0.3, money.size)
    if kind == "continuous":
        actions = 0.5 * money + (noise := rng.normal(size=money.size))
        actions, logs = actions[:, None], -(noise**2) / 2 - np.log(2 * np.pi) / 2
    else:
        chances = 0.1 + 0.5 / (1 + np.exp(1 - 1.5 * money))
        actions = 1 * (rng.random(money.size) < chances)
        logs = np.log(np.where(actions, chances, 1 - chances))
    states = seen if kind == "finite" else seen[:, None] + rng.random((money.size, 1)) / 10
    ends = np.arange(money.size) % length == length - 1
    return Transitions(states, actions, rewards, timeouts=ends, action_log_probs=logs)


@pytest.mark.parametrize("lasting", [False, True])
@pytest.mark.parametrize("kind", ["finite", "vectors", "continuous"])
def test_with_logged_probabilities_a_hunch_is_no_gain_even_where_no_episode_follows_the_policy(kind, lasting):
    data = hunches(kind, 8, lasting)
    own = target(data, lambda seen: np.ones((len(seen), 1)) if kind == "continuous" else np.ones(len(seen), int), 8)
    logged, value = own.logs.returns(1.0), combined(own, 0.0)
    assert value.estimator == "weighted_least_squares" and own.logs.once(confounding).saw_more
    ends = (value.undiscounted - logged).interval()
    assert ends is None or ends[0] < 0 < ends[1]
    assert (least_squares(own, 1.0) - logged).interval()[0] > 0


def test_a_result_says_that_the_logging_policy_saw_more_only_if_it_did():
    hidden = evaluate(hunches("finite", 8), [[[0.0, 1]] * 3], model="tabular").summary
    plain = evaluate(sample(300, policy=0.7 * EVEN + 0.3 * BEST), [BEST], model="tabular").summary
    assert (SAW_MORE in hidden["notes"], hidden["policies"][0]["improvement_verdict"]) == (True, "unknown")
    assert SAW_MORE not in plain["notes"]


def test_an_estimate_without_an_interval_is_not_said_to_beat_the_log():
    result = run(hunches("finite", 8, lasting=True, episodes=40), model="tabular")
    assert result.improvement_interval_reason.startswith(SAW_MORE)
    assert words.standing(result.comparators[0], result) == "cannot be told apart from"
    assert "with no interval" in advice.gain(result)[0]


def test_probabilities_that_the_features_explain_cost_no_verdict():
    """Over 12 steps no episode follows the policy. Action 1 pays 1, and is taken more where the feature is high."""
    rng = np.random.default_rng(0)
    states = rng.normal(size=(6000, 2))
    actions = rng.random(6000) < (chances := 0.1 + 0.5 / (1 + np.exp(-states.sum(axis=1))))
    logs, ends = np.log(np.where(actions, chances, 1 - chances)), np.arange(6000) % 12 == 11
    data = Transitions(states, 1 * actions, actions + states[:, 0], terminals=ends, action_log_probs=logs)
    own = target(data, lambda seen: np.ones(len(seen), int), 12)
    low, high = (combined(own, 0.0).undiscounted - own.logs.returns(1.0)).interval()
    assert 4 < low < 12 * 0.65 < high and not own.logs.once(confounding).saw_more


def test_a_run_s_own_policy_is_chosen_over_a_worse_rule_by_bounds_that_hold_together(tmp_path):
    run(data := decisions(4000, effect=1.0), model="tabular", out=tmp_path)
    result = evaluate(data, {"rule": [[0.4, 0.6]] * 20, "run": tmp_path}, model="tabular").summary
    assert (result["picked"], result["recommended"]) == ("run", "run")
    for row, true in zip(result["policies"], (0.1, 0.5), strict=True):
        (least, most), (low, high) = row["improvement_bounds"], row["improvement_interval"]
        assert least < true < most and (most - least) / (high - low) == pytest.approx(2.241 / 1.960, rel=0.01)


def test_the_best_guess_has_the_highest_lower_bound_and_not_the_highest_estimate():
    sure, lucky = Contender("sure", True, 5, 5, (4, 6)), Contender("lucky", True, 7, 7, (-3, 17))
    assert best_guess([lucky, sure])[0] == "sure"
    assert recommendation([lucky, sure], "log")[::2] == (None, ("sure", "lucky"))


def test_earlier_actions_stand_in_for_tests_that_are_missing():
    work = WORKPLACES["dosing"]

    def strong(frame):
        return {"dose_mg": 10, "fluids": 0}

    task = resolve_task(
        load(work.log(0, count=1000), columns=work.roles), [on_frames(strong)], config := configure(history=1)
    )
    states = preprocess(task.data, config)
    own = Target("", OnStates(states)(task.comparators[0][1]), Logs(states.data, None, 0.9, 8, config))
    low, high = least_squares(own, 1.0).interval()
    assert low < work.value(lambda frame: frame.assign(**strong(frame))) < high < low + 12


def test_a_run_estimates_its_improvement_and_every_suboptimality():
    result = run(sample(4000), compare={"best": BEST, "worst": WORST}, model="tabular")
    summary, true = result.summary, MDP.value(np.eye(3)[result.policy(np.arange(8))])
    low, high = summary["improvement_interval"]
    assert 0 < low < high < low + GAIN / 4
    assert summary["improvement"] == pytest.approx(true - MDP.value(EVEN), abs=high - low)
    assert (summary["improvement_verdict"], summary["value_source"], summary["normalized_score"]) == (
        "better",
        "estimated",
        None,
    )
    for row, policy in zip(summary["comparators"][-2:], (BEST, WORST), strict=True):
        low, high = row["suboptimality_interval"]
        assert row["suboptimality_source"] == "estimated" and high - low < GAIN / 4
        assert row["suboptimality"] == pytest.approx(MDP.value(policy) - true, abs=high - low)


def test_a_policy_is_not_judged_on_the_episodes_that_it_was_fitted_on(tmp_path):
    """No action matters, so the policy's gain on its own rows is all luck."""
    result = run(data := decisions(400, seed=1), model="tabular", alpha=0, out=tmp_path)
    policies = {"saved": tmp_path, "in memory": result.policy, "a copy": result.policy.probabilities(np.arange(20))}
    saved, in_memory, copy = evaluate(data, policies, model="tabular").summary["policies"]
    assert (result.summary["improvement_verdict"], copy["improvement_verdict"]) == ("unknown", "better")
    for row in (saved, in_memory):
        assert (row["fitted_on_this_data"], row["estimates"]["combined_interval"]) == (True, None)
        assert row["improvement_interval"] == result.summary["improvement_interval"]
    fresh = evaluate(decisions(400, seed=2), [tmp_path], model="tabular").summary["policies"][0]
    assert not fresh["fitted_on_this_data"] and fresh["improvement_interval"][0] < 0 < fresh["improvement_interval"][1]


def test_a_folder_of_checkpoints_is_ranked_and_one_is_picked(tmp_path):
    data, folder = sample(1000), tmp_path / "checkpoints"
    folder.mkdir()
    for step, policy in ((2, WORST), (10, BEST), (30, EVEN)):
        np.save(folder / f"step-{step}.npy", policy)
    (folder / "notes.txt").write_text("no policy")
    summary = evaluate(data, [folder], model="tabular").summary
    assert [row["improvement_verdict"] for row in summary["policies"]] == ["worse", "better", "unknown"]
    assert summary["picked"] == summary["recommended"] == str(folder / "step-10.npy")
    assert summary["policies"][1]["improvement"] == pytest.approx(GAIN, rel=0.15)
    (tmp_path / "pickled").mkdir()
    (tmp_path / "pickled" / "actor.pt").write_bytes(b"")
    with pytest.raises(InputError, match="can run code"):
        evaluate(data, [tmp_path / "pickled"])


def test_what_an_ensemble_does_not_agree_on_earns_little_and_widens_the_interval():
    data = Transitions(np.zeros(200), np.zeros(200), np.tile([1.0, 3], 100), timeouts=np.arange(200) % 100 == 99)
    ones = np.ones((100, 4, 8))

    def value(leaves_at):
        return value_of(
            Rollouts(ones, 3 * ones, 1e9 * ones * (np.arange(100) >= leaves_at)[:, None, None]),
            data,
            1.0,
            100,
            np.zeros(8, int),
        )

    within, late, early = value(100), value(80), value(20)
    assert (within.mean, late.mean, early.mean) == pytest.approx((300, 80 * 3 + 20 * 2, 20 * 3 + 80 * 2))
    assert within.variance < late.variance and early.interval() is None


def test_a_rare_prize_that_an_ensemble_is_unsure_of_stays_within_the_interval():
    data = Transitions(np.zeros(1000), np.zeros(1000), 100.0 * (np.arange(1000) == 999), timeouts=np.ones(1000))
    ones = np.ones((100, 4, 8))
    last = ones * (np.arange(100) == 99)[:, None, None]
    value = value_of(Rollouts(ones, 100 * last, np.log(2) * last), data, 1.0, 100, np.arange(8))
    assert value.mean == pytest.approx(75) and value.interval()[1] > 100


def test_a_termination_that_an_ensemble_does_not_agree_on_bounds_nothing():
    """Every rollout ends after 20 of 100 steps, of which the models dispute the last or none."""
    ends = np.arange(200) % 100 == 99
    data = Transitions(np.zeros(200), np.zeros(200), np.ones(200), terminals=ends)
    steps = np.arange(100)[:, None, None] * np.ones((4, 8))
    agreed, disputed = (
        value_of(
            Rollouts(1.0 * (steps < 20), np.ones_like(steps), surprise * (steps == 19)),
            data,
            1.0,
            100,
            np.zeros(8, int),
        )
        for surprise in (0, 1e9)
    )
    assert agreed.interval() == (20, 20) and disputed.interval() is None


def play(gain, count, noise, rng, luck=0.0):
    """Episodes of a spring under a controller with `noise`. Its rewards have some `luck` in them."""
    states, rows = rng.uniform(-1, 1, (count, 2)), []
    for step in range(50):
        pushes = (-gain * states.sum(axis=1) + noise * rng.normal(size=count)).clip(-2, 2)
        after = states + 0.1 * np.column_stack([states[:, 1], pushes - np.sin(states[:, 0])])
        rewards = 3 - np.square(states).sum(axis=1) + luck * rng.normal(size=count)
        rows.append((states, pushes[:, None], rewards, after, np.zeros(count), np.full(count, step == 49)))
        states = after
    parts = zip(*rows, strict=True)
    return Transitions(*(np.stack(part, axis=1).reshape(50 * count, *part[0].shape[1:]) for part in parts))


def test_where_chance_hides_the_simulator_s_lead_least_squares_answers_and_the_held_out_error_is_that_chance():
    data = play(0.2, 100, 0.7, np.random.default_rng(0), luck=3.0)
    logs = with_best_estimator(Logs(data, None, 0.9, 50, Context(effort="quick", budget_share=0.3)))
    found = logs.once(held_out)
    assert not logs.by_ensemble and found.own_share < 0.4 and found.member.std() == pytest.approx(3, rel=0.1)


@pytest.mark.slow
def test_an_ensemble_values_controllers_of_a_spring_whose_returns_are_known(tmp_path):
    rng = np.random.default_rng(0)
    policies = {
        gain: lambda seen, gain=gain: (-gain * seen.sum(axis=1, keepdims=True)).clip(-2, 2) for gain in (0.0, 0.2, 1.0)
    }
    summary = evaluate(play(0.2, 300, 0.7, rng), policies, effort="quick").summary
    assert summary["ranking"] == ["1.0", "0.2", "0.0"]
    for gain, row in zip(policies, summary["policies"], strict=True):
        low, high = row["estimated_return_interval"]
        assert row["estimator"] == "ensemble" and low < play(gain, 4000, 0, rng).returns().mean() < high

    result = run(play(0.2, 300, 0.7, rng), effort="quick", algorithm="bc", out=tmp_path).summary
    low, high = result["improvement_interval"]
    gain = play(0.2, 4000, 0, rng).returns().mean() - result["comparators"][0]["mean_return"]
    assert result["estimator"] == "ensemble" and low < gain < high
