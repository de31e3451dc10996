"""The confounding that would overturn a verdict, and the size of an A/B test, where both are known by construction."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from scipy.special import expit
from scipy.stats import ttest_ind

from offline_lowrank import Transitions, evaluate, load, run
from offline_lowrank.context import Context
from offline_lowrank.envs.known import block_mdp
from offline_lowrank.ope.logs import Logs
from offline_lowrank.ope.sensitivity import ActionOdds, bias
from offline_lowrank.report import advice, words
from offline_lowrank.statistics import episodes_to_confirm


def calls(count=6000):
    """Calls change nothing. Unlogged good news triples their odds, bad news cuts them to a third, and news pays ±1."""
    rng = np.random.default_rng(0)
    news, region = rng.choice([-1, 1], count), rng.choice(["north", "south"], count)
    called = rng.random(count) < (chances := expit(np.log(3) * news))
    paid, propensity = news + rng.normal(0, 0.01, count), np.where(called, chances, 1 - chances)
    action = np.where(called, "call", "letter")
    return pd.DataFrame({"region": region, "action": action, "reward": paid, "propensity": propensity})


@pytest.mark.parametrize("factor", [1.0, 1.5, 6.0])
def test_the_bias_is_that_of_the_worst_weights_within_the_factor(factor):
    residuals = np.random.default_rng(0).exponential(size=200)
    worst = linprog(residuals / 200, A_eq=np.ones((1, 200)), b_eq=[200], bounds=(1 / factor, factor)).fun
    assert bias(factor, np.full(200, 1 / 200), residuals) == pytest.approx(residuals.mean() - worst, abs=1e-9)


def test_a_false_gain_is_overturned_just_short_of_the_true_confounding_and_the_headline_opens_with_that():
    result = run(calls().drop(columns="propensity"), model="tabular")
    assert result.improvement_verdict == "better" and 2.3 < result.confounding_to_overturn < 3
    for headline in (advice.headline(result), words.headline(result)):
        assert headline.startswith("If nothing unrecorded") and f"{result.confounding_to_overturn:.2f}" in headline
        assert "“region”, moves them by 1.0" in headline
    assert f"with {result.test_episodes} episodes in each arm" in advice.sureness(result)[-1]


def test_a_false_loss_has_the_same_condition_and_logged_probabilities_need_none():
    hidden = evaluate(calls().drop(columns="propensity"), [[[0.0, 1]] * 2], model="tabular")
    assert hidden.policies[0].improvement_verdict == "worse" and 2.3 < hidden.policies[0].confounding_to_overturn < 3
    assert words.headline(hidden).startswith("If nothing unrecorded")
    paying = calls().assign(reward=lambda log: log.reward + (log.action == "call"))
    row = evaluate(paying, [[[1.0, 0]] * 2], model="tabular").summary["policies"][0]
    assert (row["improvement_verdict"], row["confounding_to_overturn"]) == ("better", None)
    assert "probabilities" in row["confounding_to_overturn_reason"]


def test_the_strongest_feature_is_named_with_its_factor_on_the_odds():
    rng = np.random.default_rng(0)
    score, age, plan = rng.normal(size=5000), rng.normal(size=5000), rng.choice(["basic", "plus"], 5000)
    called = rng.random(5000) < expit(0.5 * score + np.log(4) * np.where(plan == "plus", 1, -1))
    data = load(pd.DataFrame({"score": score, "age": age, "plan": plan, "action": 1 * called, "reward": age**2}))
    found = ActionOdds(Logs(data, None, 0.9, 1, Context())).strongest
    assert (found.name, found.odds_factor) == ("plan", pytest.approx(4, rel=0.1))


def test_a_feature_that_only_decides_what_is_allowed_does_not_move_the_odds():
    rng = np.random.default_rng(0)
    plus, luck = rng.random(3000) < 0.5, rng.random(3000)
    mask = np.column_stack([plus | True, plus | True, plus])
    states, actions = np.column_stack([plus, rng.normal(size=3000)]), (luck * (2 + plus)).astype(int)
    data = Transitions(states, actions, luck, terminals=np.ones(3000), action_mask=mask)
    assert ActionOdds(Logs(data, None, 0.9, 1, Context())).strongest.odds_factor < 1.2


def test_half_a_deviation_takes_the_textbook_s_64_episodes_an_arm():
    assert episodes_to_confirm(0.5, 1 + 1) == 64


def test_a_simulated_test_of_that_size_confirms_the_gain_four_times_in_five():
    mdp, rng = replace(block_mdp(8, 3, 10, 1), reward_noise=np.full(8, 0.2)), np.random.default_rng(0)
    today, policy = mdp.uniform_policy(), 0.7 * mdp.uniform_policy() + 0.3 * mdp.best_policy()
    row = evaluate(mdp.sample(today, 1000, rng), [policy], model="tabular").policies[0]
    new, old = (mdp.sample(each, 5000, rng).returns() for each in (policy, today))
    new += row.improvement - (new.mean() - old.mean())
    arms = (rng.choice(returns, (2000, row.test_episodes)) for returns in (new, old))
    assert 0.74 < (ttest_ind(*arms, axis=1, equal_var=False).pvalue < 0.05).mean() < 0.86


def test_an_unknown_verdict_has_a_test_and_nothing_to_overturn():
    rng = np.random.default_rng(0)
    data = Transitions(np.zeros(400, int), rng.integers(2, size=400), rng.normal(size=400), terminals=np.ones(400))
    row = evaluate(data, [[[0.0, 1]]], model="tabular").policies[0]
    assert row.improvement_verdict == "unknown" and "no verdict" in row.confounding_to_overturn_reason
    assert row.test_episodes == pytest.approx(2 * 2.8**2 / row.improvement**2, rel=0.15)
