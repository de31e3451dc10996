"""Coverage and offline evaluation, against exact answers."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import spearmanr
from tasks import BRIEF, LIGHT, logged

from offline_lowrank import InputError, Transitions, coverage, evaluate, matrix, run
from offline_lowrank.algorithms import representation
from offline_lowrank.api.config import configure
from offline_lowrank.concentrability.condition import average_condition_number, condition_interval
from offline_lowrank.concentrability.occupancy import logged_occupancy
from offline_lowrank.concentrability.shift import DataDistribution
from offline_lowrank.envs.demo import demo_task
from offline_lowrank.ope.importance_sampling import Weights
from offline_lowrank.ope.policy_choice import rank_correlation

DATA, KNOWN = demo_task()
SUPPORTED = KNOWN.mdp.optimal_policy(0.95, KNOWN.behaviour > 0.01)
OPTIMAL = KNOWN.mdp.optimal_policy(0.95)


def blend(share):
    return share * SUPPORTED + (1 - share) * KNOWN.behaviour


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


def test_the_average_case_by_hand():
    assert average_condition_number(np.diag([4.0, 1.0]), np.diag([1.0, 2.0]), 0) == pytest.approx(2.25)
    assert average_condition_number(np.array([4.0, 1.0]), np.array([1.0, 2.0]), 0) == pytest.approx(2.25)


@pytest.mark.parametrize("true", [1.0, 5.0])
def test_intervals_hold_the_population_value_even_where_every_direction_ties(true):
    rng, held = np.random.default_rng(0), 0
    for _ in range(30):
        target, data = rng.normal(size=(20, 30, 8)) * np.sqrt([true] + [1] * 7), rng.normal(size=(32, 100, 8))
        moments = [np.einsum("gnd,gne->gde", features, features) for features in (target, data)]
        low, high = condition_interval(moments[0], np.full(20, 30), moments[1], np.full(32, 100), 1e-9)
        held += low <= true <= high
        assert high < 2 * low
    assert held >= 24


def test_every_route_finds_the_exact_condition_number(cache):
    episodes = KNOWN.mdp.sample(SUPPORTED, 500, np.random.default_rng(1))
    known = coverage("demo", [SUPPORTED, episodes], cache=cache).summary["comparators"][-2:]
    modelled = coverage("demo", [SUPPORTED], offline=True, cache=cache).summary["comparators"][-1]
    rows = [*known, modelled]
    assert [row["occupancy_source"] for row in rows] == ["known MDP", "its own episodes", "learned model"]
    for row in rows:
        assert row["covered"]
        assert row["condition_number"] == pytest.approx(known[0]["exact_condition_number"], rel=0.1)
        assert row["average_condition_number"] < row["condition_number"]


def test_a_policy_that_leaves_the_model_is_uncovered_and_the_gap_is_shown(cache):
    row = coverage(DATA, [OPTIMAL], cache=cache).summary["comparators"][-1]
    assert (row["occupancy_source"], row["covered"], row["least_covered"][0]["ratio"]) == ("learned model", False, None)
    assert KNOWN.behaviour[row["least_covered"][0]["observation"], row["least_covered"][0]["action"]] < 0.01
    assert 0 <= row["leaves_data_at_step"] <= 2


def near_centre(observation, rng):
    return np.float32(-observation + rng.normal(0, 0.1, 1)).clip(-1, 1)


@pytest.mark.slow
def test_a_neural_model_covers_what_stays_and_names_the_column_of_what_leaves(cache):
    options = {"effort": "quick", "cache": cache}
    data = logged("Slider-v0", 300, near_centre)
    data.observation_names, data.action_names = ("place",), ("push",)
    policies = {"stays": lambda places: -places, "leaves": lambda places: np.ones_like(places)}
    stays, leaves = coverage(data, policies, **options).summary["comparators"][-2:]
    assert (stays["covered"], leaves["covered"], stays["leaves_data_at_step"]) == (True, False, None)
    # The model vouches only for the push that leads out of the data; the environment shows where it ends.
    run_out = coverage(data, policies, env="Slider-v0", **options).summary["comparators"][-1]
    for row, name in ((leaves, "push"), (run_out, "place")):
        column = row["least_covered"][0]["unusual_columns"][0]
        assert (column["column"], column["value"] > column["usual"][1]) == (name, True)


def test_a_runaway_rollout_is_unsupported_and_leaves_the_condition_number_alone():
    data = logged("Slider-v0", 100)
    distribution = DataDistribution(representation.represent(data, configure("linear")), data, 0.9)
    own = logged_occupancy(data, np.arange(len(data)), 0.9, "")
    lost = own.episodes < 10
    runaway = replace(own, observations=own.observations + np.float32(50) * lost[:, None])
    assert distribution.shift(runaway).condition_number > 100
    marked, plain = distribution.shift(replace(runaway, extrapolated=lost)), distribution.shift(own)
    assert marked.condition_number == pytest.approx(plain.condition_number, rel=0.1)
    assert marked.unsupported_mass.mean == pytest.approx(plain.unsupported_mass.mean + 0.1, abs=0.003)


@pytest.mark.parametrize("source", ["demo", "Slider-v0", "DiscreteSlider-v0"])
@pytest.mark.slow
def test_a_saved_representation_is_reused_and_changes_nothing(source, tmp_path, monkeypatch):
    data = source if source == "demo" else logged(source, 30)
    options = {"effort": "quick", "cache": tmp_path, "model": "latent" if source.startswith("Discrete") else "auto"}
    options["settings"] = BRIEF
    first = run(data, **options)
    monkeypatch.setattr(representation, "select_model", lambda *_: pytest.fail("fitted again"))
    again = run(data, **options)
    assert all(np.array_equal(values, again.policy.tensors[name]) for name, values in first.policy.tensors.items())
    assert again.summary["comparators"] == first.summary["comparators"]
    assert coverage(data, **options).summary["representation_reused"]


@pytest.mark.slow
def test_one_fit_serves_with_and_without_the_environment(tmp_path):
    options = {"effort": "quick", "settings": BRIEF, "cache": tmp_path}
    coverage(data := logged("Slider-v0", 30), env="Slider-v0", **options)
    assert -1 < data.actions.min() < data.actions.max() < 1
    assert coverage(data, offline=True, **options).summary["representation_reused"]


def test_a_damaged_or_foreign_representation_is_fitted_again(tmp_path):
    coverage("demo", cache=tmp_path, model="tabular")
    assert not coverage("demo", cache=tmp_path, model="tabular", seed=1).summary["representation_reused"]
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:100])
    assert not coverage("demo", cache=tmp_path, model="tabular").summary["representation_reused"]


def test_importance_sampling_by_hand():
    # Ratios 2 then 1 in an episode of two steps, and 0.5 in one of one step, which keeps its weight once it is over.
    data = Transitions([0.0, 1.0, 2.0], [0, 0, 0], [1, 10, 3], terminals=[0, 1, 1])
    weights = Weights(data, np.log([2, 1, 0.5]), gamma=0.5, horizon=5)
    assert weights.per_decision().mean == pytest.approx((2 * 1 + 0.5 * 3) / 2.5 + 0.5 * 2 * 10 / 2.5)
    exact = np.array([1 + 0.5 * 10, 10, 3])
    assert weights.doubly_robust(exact, exact).mean == pytest.approx((6 + 3) / 2)


def test_rank_correlation_is_scipy_s():
    first, second = np.array([1, 2, 2, 5, 0.0]), np.array([3, 1, 4, 4, 2.0])
    assert rank_correlation(first, second) == pytest.approx(spearmanr(first, second).statistic)


@pytest.mark.parametrize("logged_probabilities", [True, False])
def test_every_estimator_finds_the_exact_value(logged_probabilities, cache):
    data = DATA if logged_probabilities else demo_task()[0]
    data.action_log_probs = data.action_log_probs if logged_probabilities else None
    estimates = evaluate(data, [blend(0.15)], cache=cache).summary["policies"][0]["estimates"]
    true = KNOWN.mdp.value(blend(0.15), 0.95)
    assert true > KNOWN.mdp.value(KNOWN.behaviour, 0.95) + 0.3
    for name in ("combined", "model", "fitted_q", "importance_sampling", "doubly_robust"):
        low, high = estimates[f"{name}_interval"]
        assert estimates[name] == pytest.approx(true, abs=high - low)
        assert high - low < 0.5
    assert estimates["pessimistic"] < true


def test_it_recommends_the_best_covered_policy_or_says_that_it_cannot(cache):
    def decide(**policies):
        return evaluate("demo", policies, cache=cache).summary

    clear = decide(poor=blend(0), good=blend(1), fair=blend(0.5))
    assert (clear["recommended"], clear["ranking"]) == ("good", ["good", "fair", "poor"])
    assert (clear["accuracy"]["combined"]["rank_correlation"], clear["accuracy"]["combined"]["regret"]) == (1, 0)
    close = decide(one=blend(0.5), other=blend(0.51), poor=blend(0))
    assert (close["recommended"], sorted(close["contenders"])) == (None, ["one", "other"])
    assert "covers none" in decide(optimal=OPTIMAL)["recommended_reason"]


@pytest.mark.parametrize("env", ["Slider-v0", "DiscreteSlider-v0"])
@pytest.mark.slow
def test_neural_estimates_are_near_the_truth(env):
    def homing(speed):
        if env == "Slider-v0":
            return lambda places: (-speed * places).clip(-1, 1)
        return lambda places: np.where(np.abs(places[:, 0]) > 1 - speed / 5.5, 1 - np.sign(places[:, 0]), 1)

    policies = {f"speed {speed}": homing(speed) for speed in (0, 5)}
    table = evaluate(logged(env, 300), policies, env=env, episodes=200, model="gaussian", settings=LIGHT).frame()
    assert list(table.index) == ["speed 5", "speed 0"]
    for name in ("model", "fitted_q"):
        assert table[name].tolist() == pytest.approx(table["discounted_return"].tolist(), rel=0.15)


def test_a_matrix_sets_datasets_against_policies(cache, tmp_path):
    wide = KNOWN.mdp.sample(np.full_like(OPTIMAL, 1 / 6), 1000, np.random.default_rng(0))
    report = matrix({"<narrow>": DATA, "wide": wide}, {"optimal": OPTIMAL, "own": blend(0)}, cache=cache, out=tmp_path)
    assert [cell["covered"] for cell in report.summary["cells"][:2]] == [False, True]
    assert (list(report.frame().index), list(report.frame().columns)) == (["<narrow>", "wide"], ["optimal", "own"])
    assert report.frame().loc["<narrow>", "own"] == pytest.approx(1, abs=0.15)  # the floor has sampling noise too
    assert "&lt;narrow&gt;" in (tmp_path / "report.html").read_text()


def test_the_commands_write_their_results(cli, tmp_path):
    np.save("best.npy", SUPPORTED), np.savetxt("own.csv", KNOWN.behaviour, delimiter=",")
    assert "covers “best.npy”" in cli("coverage", "demo", "--compare", "best.npy")[1]
    row = json.loads((tmp_path / "lowrank-coverage" / "result.json").read_text())["comparators"][-1]
    assert (row["name"], row["covered"], row["suboptimality"]) == ("best.npy", True, None)
    assert (
        "recommends “best.npy”"
        in cli("evaluate", "demo", "--policy", "own.csv", "--policy", "best.npy", "--offline")[1]
    )
    result = json.loads((tmp_path / "lowrank-evaluation" / "result.json").read_text())
    assert (result["representation_reused"], result["accuracy"]) == (True, {})
    assert "1 of 1 pairs" in cli("matrix", "demo", "--compare", "own.csv")[1]


def test_contradictory_requests_are_refused():
    with pytest.raises(InputError, match="not both"):
        evaluate(DATA, [OPTIMAL], env="Slider-v0", offline=True)
    with pytest.raises(InputError, match="at least one policy"):
        evaluate(DATA, [])
