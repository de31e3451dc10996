"""Values without a simulator are for one stated horizon, and match sums worked by hand."""

import gymnasium as gym
import numpy as np
import pytest
from tasks import BRIEF, LIGHT, Slider, logged

from offline_lowrank import Transitions, collect, coverage, evaluate, run
from offline_lowrank.report import words
from offline_lowrank.results.reading import parse_result

UNBIASED = ("combined", "model", "fitted_q", "importance_sampling", "doubly_robust")
EVEN = np.full((3, 2), 0.5)


def paid_by_the_step(lengths, terminal=(), vectors=False, seed=0):
    """Reward 1, observations that tell nothing, and two actions at even odds. The `terminal` episodes terminate."""
    rng, rows = np.random.default_rng(seed), int(np.sum(lengths))
    before, after = rng.normal(size=(2, rows, 2)) if vectors else rng.integers(3, size=(2, rows))
    last = np.cumsum(lengths) - 1
    within = np.setdiff1d(np.arange(rows), last)
    after[within] = before[within + 1]
    terminals = np.isin(np.arange(rows), last[list(terminal)])
    timeouts = np.isin(np.arange(rows), last) & ~terminals
    actions, chances = rng.integers(2, size=rows), np.full(rows, np.log(0.5))
    return Transitions(before, actions, np.ones(rows), after, terminals, timeouts, action_log_probs=chances)


def coin(observations, rng=np.random.default_rng(0)):  # noqa: B008
    return rng.integers(2, size=len(observations))


def geometric(gamma, steps):
    return (1 - gamma**steps) / (1 - gamma)


@pytest.mark.parametrize("vectors", [False, True])
def test_one_terminal_row_does_not_move_the_horizon(vectors):
    data = paid_by_the_step([20] * 100, terminal=[0], vectors=vectors)
    summary = evaluate(data, [coin if vectors else EVEN], gamma=0.99, effort="quick").summary
    estimates = summary["policies"][0]["estimates"]
    assert geometric(0.99, 20) == pytest.approx(18.2, abs=0.01)
    for name in UNBIASED[:3] if vectors else UNBIASED:
        assert estimates[name] == pytest.approx(18.2, rel=0.03), name
    assert (summary["horizon"], summary["horizon_source"]) == (20, "the longest logged episode")
    assert "at most 20 steps" in words.verdict(parse_result(summary))[-1]


def test_terminals_beside_a_cut_off_give_every_estimator_the_same_question():
    lengths = np.random.default_rng(0).geometric(0.03, 1500)
    data = paid_by_the_step(lengths.clip(max=24), terminal=np.flatnonzero(lengths <= 24))
    summary, true = evaluate(data, [EVEN], gamma=0.99).summary, geometric(0.99 * 0.97, 24)
    for name in UNBIASED:
        assert summary["policies"][0]["estimates"][name] == pytest.approx(true, rel=0.03), name
    assert summary["logging_policy"]["discounted_return"] == pytest.approx(true, rel=0.03)


def test_a_timeout_is_missing_data_and_no_termination():
    summary = evaluate(paid_by_the_step([20, 5] * 100), [EVEN], gamma=0.95).summary
    assert geometric(0.95, 20) == pytest.approx(12.83, abs=0.005)
    for name in UNBIASED:
        assert summary["policies"][0]["estimates"][name] == pytest.approx(12.83, abs=0.02), name
    assert summary["logging_policy"]["mean_return"] == pytest.approx(20)


def test_the_logged_return_s_interval_holds_when_episodes_are_cut_off():
    from offline_lowrank.ope.logged_return import logged_return

    held = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        lives, cuts = rng.geometric(0.05, 60), np.where(rng.random(60) < 0.5, 20, rng.integers(1, 20, 60))
        data = paid_by_the_step(np.minimum(lives, cuts), terminal=np.flatnonzero(lives <= cuts))
        low, high = logged_return(data, np.arange(len(data)), 1.0, 20).interval()
        held += low <= geometric(0.95, 20) <= high
    assert 180 <= held < 200


@pytest.mark.slow
def test_a_log_that_stops_short_of_the_step_limit_has_no_return():
    full = logged("Slider-v0", 30)
    rows = full.steps() < 5
    early = Transitions(
        full.observations[rows], full.actions[rows], full.rewards[rows], timeouts=full.steps()[rows] == 4
    )
    summary = run(early, env="Slider-v0", effort="quick", settings=BRIEF, episodes=2).summary
    own = summary["comparators"][0]
    assert (own["mean_return"], own["suboptimality"]) == (None, None)
    assert "cut off by step 5" in own["mean_return_reason"]
    assert "cannot be compared" in words.headline(parse_result(summary))


@pytest.mark.slow
def test_a_single_terminal_row_does_not_make_the_model_end_episodes():
    data = paid_by_the_step([12] * 200, terminal=[0], vectors=True)
    estimates = evaluate(data, [coin], gamma=0.98, model="gaussian", settings=LIGHT).summary["policies"][0]["estimates"]
    assert geometric(0.98, 12) == pytest.approx(10.8, abs=0.05)
    assert estimates["model"] == pytest.approx(10.8, rel=0.02)
    assert (estimates["model_interval"], "error of the fit" in estimates["model_interval_reason"]) == (None, True)


@pytest.mark.slow
def test_the_model_ends_cartpole_when_the_environment_does():
    policies = {"left": lambda states: np.zeros(len(states), int), "coin": coin}
    options = {"model": "gaussian", "settings": LIGHT}
    table = evaluate(logged("CartPole-v1", 100), policies, env="CartPole-v1", episodes=300, **options).frame()
    assert table["model"].tolist() == pytest.approx(table["discounted_return"].tolist(), rel=0.15)


def one_decision(rng, episodes, worth):
    """One state, and episodes of ten steps whose two actions are taken at even odds and pay `worth` on average."""
    actions = rng.integers(2, size=10 * episodes)
    rewards = np.take(worth, actions) + rng.normal(size=len(actions))
    states, last = np.zeros_like(actions), np.arange(len(actions)) % 10 == 9
    return Transitions(states, actions, rewards, states, timeouts=last)


def test_the_logging_policy_is_always_a_contender():
    data = one_decision(np.random.default_rng(0), 400, [23.7, 26.3])
    worse = evaluate(data, {"worse": [[1.0, 0.0]]}).summary
    assert (worse["policies"][0]["covered"], worse["recommended"], worse["keep_logging_policy"]) == (True, None, True)
    assert worse["logging_policy"]["mean_return"] == pytest.approx(250, abs=1)
    assert "the data recommends keeping the logging policy." in words.headline(parse_result(worse))
    same = evaluate(data, {"same": [[0.5, 0.5]]}).summary
    assert (same["recommended"], sorted(same["contenders"])) == (None, ["behaviour", "same"])
    assert evaluate(data, {"better": [[0.0, 1.0]]}).summary["recommended"] == "better"


def test_the_luckiest_episodes_are_given_no_value():
    data = one_decision(np.random.default_rng(0), 200, [1, 1])
    own, lucky = coverage(data).summary["comparators"][:2]
    assert own["mean_return"] == pytest.approx(10, abs=0.5)
    assert (lucky["name"], lucky["mean_return"], lucky["suboptimality"]) == ("best tenth", None, None)
    assert "luck" in lucky["mean_return_reason"]


def test_evaluation_never_starts_where_a_collected_episode_did():
    starts = []

    def still(places):
        starts.extend(places[:, 0])
        return np.zeros_like(places)

    data = collect("Slider-v0", episodes=40)
    starts.clear()
    coverage(data, [still], episodes=20, effort="quick", settings=BRIEF)
    evaluated = set(starts[2:])  # the first two rows check the policy
    assert len(evaluated) == 20
    assert not evaluated & set(data.observations[data.episode_starts(), 0])


def test_returns_from_another_task_are_not_compared():
    data = collect("DiscreteSlider-v0", episodes=30)
    if "Tilted-v0" not in gym.registry:
        gym.register("Tilted-v0", lambda: gym.wrappers.TransformReward(gym.make("DiscreteSlider-v0"), lambda r: 9 * r))
    summary = run(data, env="Tilted-v0", effort="quick", settings=BRIEF, episodes=3).summary
    assert summary["comparators"][0]["suboptimality"] is None
    assert "another task" in summary["comparators"][0]["suboptimality_reason"]
    assert "beats" not in words.headline(parse_result(summary))


def test_an_environment_that_cuts_episodes_itself_is_run_as_long_as_the_logs():
    if "Undeclared-v0" not in gym.registry:
        gym.register("Undeclared-v0", lambda: gym.wrappers.TimeLimit(Slider(discrete=True), 20))
    summary = coverage(logged("DiscreteSlider-v0", 30), env="Undeclared-v0", model="latent", episodes=2).summary
    assert (summary["horizon"], summary["comparators"][0]["value_source"]) == (20, "logged")


def test_a_policy_that_writes_to_its_input_leaves_the_data_alone():
    def overwriting(states):
        states[:] = 0
        return states

    data = paid_by_the_step([20] * 20)
    before = data.observations.copy()
    evaluate(data, [overwriting])
    assert np.array_equal(data.observations, before)
