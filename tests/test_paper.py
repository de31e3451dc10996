"""The paper's algorithms and claims, where the answer is known."""

import json

import numpy as np
import onnxruntime
import pytest
from tasks import BRIEF, NO_SEARCH, SLIDER_BEST, logged

from offline_lowrank import (
    Candidates,
    InputError,
    coverage,
    evaluate,
    explore,
    export,
    fit,
    load,
    load_policy,
    represent,
    run,
)
from offline_lowrank.algorithms.rep_ucb import roll_in
from offline_lowrank.data.origin import EnvSpec
from offline_lowrank.envs.known import latent_mdp
from offline_lowrank.envs.simulator import open_simulator
from offline_lowrank.policies.foreign import ProbabilityTable

MDP = latent_mdp(states=30, actions=3, rank=3)


def logs(episodes, seed=0):
    return MDP.sample(MDP.uniform_policy(), episodes, np.random.default_rng(seed))


def table(policy):
    return np.eye(3)[policy(np.arange(30))]


def suboptimality(policy):
    best = MDP.value(MDP.best_policy())
    return (best - MDP.value(table(policy))) / (best - MDP.value(MDP.uniform_policy()))


def test_suboptimality_falls_at_least_as_one_over_root_n():
    few, many = (np.mean([suboptimality(fit(logs(size, seed))) for seed in range(3)]) for size in (10, 640))
    assert many < few / 8


def test_the_pessimistic_value_lies_below_the_true_one_and_closes_in():
    gaps = []
    for episodes in (30, 3000):
        policy = fit(data := logs(episodes), gamma=0.9)
        bound = evaluate(data, [policy], gamma=0.9).summary["policies"][0]["estimates"]["pessimistic"]
        gaps.append(MDP.value(table(policy), 0.9) - bound)
    assert 0 < gaps[1] < gaps[0] / 5


def test_a_table_s_pessimistic_value_holds_with_two_rows_to_a_pair():
    for seed in range(5):
        options = {"gamma": 0.9, "model": "tabular"}
        policy = fit(data := logs(6, seed), **options)
        bound = evaluate(data, [policy], **options).summary["policies"][0]["estimates"]["pessimistic"]
        assert bound < MDP.value(table(policy), 0.9)


def test_the_rank_is_found_with_six_rows_to_a_pair():
    mdp = latent_mdp(states=300, rank=6)
    data = mdp.sample(mdp.uniform_policy(), 300, np.random.default_rng(0))
    assert represent(data).rank == 6


def test_the_likeliest_candidate_is_the_true_model():
    others = [latent_mdp(states=30, actions=3, rank=rank, instance=1) for rank in (2, 3)]
    data = logs(100)
    result = run(data, model=Candidates([(each.features, each.emissions) for each in (others[0], MDP, others[1])]))
    likelihoods = [row["log_likelihood"] for row in result.summary["held_out"]["candidates"]]
    direct = np.log((MDP.features @ MDP.emissions)[data.observations, data.actions, data.next_observations]).mean()
    assert (np.argmax(likelihoods), likelihoods[1]) == (1, pytest.approx(direct))
    assert suboptimality(result.policy) < 0.05


def test_a_model_class_of_one_s_own_gives_the_exact_condition_number_and_a_good_policy():
    class Oracle:
        def fit(self, data, seed):
            return lambda states, actions: MDP.features[states, actions]

    options = {"env": "lowrank/Latent-v0", "env_kwargs": {"states": 30, "actions": 3, "rank": 3}, "model": Oracle()}
    options["settings"] = BRIEF
    optimal = coverage(logs(300), **options).summary["comparators"][-1]
    assert optimal["condition_number"] == pytest.approx(optimal["exact_condition_number"], rel=1e-3)
    result = run(logs(300), **options | {"model": "linear"})
    assert (result.summary["model"], suboptimality(result.policy) < 0.1) == ("linear", True)


def test_given_features_plan_by_least_squares():
    def bumps(places, actions):
        nearness = np.exp(-((places - np.linspace(-2, 2, 15)) ** 2) / 0.1)
        return (np.eye(3)[actions][:, :, None] * nearness[:, None]).reshape(len(actions), -1)

    result = run(logged("DiscreteSlider-v0", 300), env="DiscreteSlider-v0", model=bumps, settings=NO_SEARCH)
    assert result.mean_return > 0.9 * SLIDER_BEST
    with pytest.raises(InputError, match=r"shape \(rows, d\)"):
        run(logs(10), model=lambda states, actions: states)


def test_the_lock_is_opened_offline_and_its_policy_exports(tmp_path):
    result = run(data := load("lock-10"), model="latent", settings=NO_SEARCH, out=tmp_path)
    assert result.summary["dataset"]["mean_return"] < 0.1 < 0.9 < result.summary["mean_return"]
    export(tmp_path, tmp_path / "policy.onnx")
    observations = data.observations[:500]
    actions = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, {"observations": observations})[0]
    assert np.array_equal(actions, load_policy(tmp_path)(observations))


def test_the_roll_in_draws_states_from_the_exact_occupancy():
    rng, simulator = np.random.default_rng(0), open_simulator(EnvSpec("FrozenLake-v1", step_limit=12))
    policy = rng.dirichlet(np.ones(4), 16)
    episodes, first, second = roll_in(ProbabilityTable(policy, rng), simulator, 0.85, 8000, rng)
    exact = simulator.mdp.visits(policy, 0.85).sum(axis=1)
    assert first.sum() / 8000 == pytest.approx(0.15 * exact.sum(), abs=0.02)  # the others outlasted their episodes
    assert np.bincount(episodes.observations[first], minlength=16) / first.sum() == pytest.approx(
        exact / exact.sum(), abs=0.02
    )
    assert np.bincount(episodes.actions[first | second]) / (first | second).sum() == pytest.approx(0.25, abs=0.02)


@pytest.mark.slow
def test_rep_ucb_opens_a_lock_that_epsilon_greedy_does_not(cli, tmp_path):
    options = ["lowrank/Lock-v0", "--env-kwargs", '{"horizon": 5}', "--budget", "6000", "--batch", "750"]
    assert (
        cli("explore", *options, "--out", "ucb")[0]
        == cli("explore", *options, "--epsilon", "0.1", "--out", "greedy")[0]
        == 0
    )
    ucb, greedy = (json.loads((tmp_path / name / "result.json").read_text()) for name in ("ucb", "greedy"))
    assert greedy["mean_return"] < 0.1 < 0.9 < ucb["mean_return"]
    assert ucb["mixture_return"] == pytest.approx(np.mean([point["last_return"] for point in ucb["curve"]]))
    assert load(tmp_path / "ucb" / "data.hdf5").episodes == ucb["episodes"] == 6000
    mixture = coverage("ucb/data.hdf5", ["ucb/mixture"], model="latent", episodes=300).summary["comparators"][-1]
    assert mixture["mean_return"] == pytest.approx(ucb["mixture_return"], abs=0.1)


def test_the_literal_round_adds_one_sample_and_counts_restarts():
    summary = explore("FrozenLake-v1", budget=40, batch=1, model="tabular", gamma=0.8).summary
    assert set(np.diff([point["samples"] for point in summary["curve"]])) == {1}
    assert summary["rounds"] < summary["episodes"] == 40
