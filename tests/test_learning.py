"""The neural learners, on tasks whose best policy is known."""

import numpy as np
import pytest
import torch
from tasks import BRIEF, LIGHT, SLIDER_BEST, columns_of, logged

from offline_lowrank import Transitions, fit, run
from offline_lowrank.algorithms.registry import LEARNERS

pytestmark = pytest.mark.slow
GOOD = 0.95 * SLIDER_BEST  # uniform actions return about 9


@pytest.fixture(scope="module")
def slider():
    return logged("Slider-v0", 300)


@pytest.fixture(scope="module")
def discrete_slider():
    return logged("DiscreteSlider-v0", 300)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def light(slider, cache):
    return run(slider, env="Slider-v0", settings=LIGHT, cache=cache)


def test_continuous_actions_are_learned_from_uniform_ones_at_the_defaults(slider):
    learned = run(slider, env="Slider-v0")
    assert learned.summary["dataset"]["mean_return"] < 11
    assert learned.summary["mean_return"] > GOOD
    assert learned.summary["held_out"]["next_observation_r2"] > 0.99


@pytest.mark.parametrize("model", ["gaussian", "latent"])
def test_discrete_actions_are_learned_from_uniform_ones(discrete_slider, model):
    result = run(discrete_slider, env="DiscreteSlider-v0", model=model, settings=LIGHT)
    assert result.summary["model"] == model
    assert result.policy([[-0.9], [-0.4], [0.4], [0.9]]).tolist() == [2, 2, 0, 0]
    assert result.summary["mean_return"] > 0.93 * SLIDER_BEST  # whole steps stop up to 0.1 from the centre


def test_it_learns_as_well_without_stored_successors(slider, light):
    data = Transitions(**columns_of(slider, without=["next_observations"]))
    assert (~data.next_known).sum() == 300
    found = run(data, env="Slider-v0", settings=LIGHT).summary["mean_return"]
    assert found == pytest.approx(light.summary["mean_return"], abs=0.2)
    assert found > GOOD


def test_units_and_constant_columns_do_not_matter(slider, light):
    def disguise(observations):
        return np.hstack([1000 * np.asarray(observations) + 50, np.full((len(observations), 1), 7.0)])

    columns = columns_of(slider) | {"rewards": 0.001 * slider.rewards}
    columns |= {key: disguise(columns[key]) for key in ("observations", "next_observations")}
    policy = fit(Transitions(**columns), settings=LIGHT)
    returns = logged("Slider-v0", 50, lambda observation, _: policy(disguise([observation]))[0]).returns()
    expected = logged("Slider-v0", 50, lambda observation, _: light.policy([observation])[0]).returns()
    assert returns.mean() == pytest.approx(expected.mean(), abs=0.2)


def test_the_seed_alone_decides_the_policy_and_nothing_global_changes(slider, capfd):
    def state():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), torch.get_num_threads()

    before = state()
    first, again, other = (
        run(slider, settings=BRIEF, seed=seed, env=env).policy(slider.observations)
        for seed, env in ((1, "Slider-v0"), (1, "Slider-v0"), (2, "Slider-v0"))
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert state() == before
    assert capfd.readouterr() == ("", "")


def test_a_fit_never_consults_the_environment(discrete_slider):
    with_env, without = (run(discrete_slider, env=env, settings=BRIEF).policy for env in ("DiscreteSlider-v0", None))
    assert all(np.array_equal(with_env.tensors[name], values) for name, values in without.tensors.items())


def test_the_data_covers_its_own_policy_and_not_another():
    def near_centre(observation, rng):
        return np.float32(-observation + rng.normal(0, 0.1, 1)).clip(-1, 1)

    compare = {"same": logged("Slider-v0", 50, near_centre, seed=1), "away": lambda observations: np.sign(observations)}
    summary = run(logged("Slider-v0", 300, near_centre), env="Slider-v0", compare=compare, settings=LIGHT).summary
    same, away = summary["comparators"][-2:]
    assert (same["covered"], away["covered"]) == (True, False)
    assert away["condition_number"] > 100 * same["condition_number"]
    assert (same["suboptimality_source"], away["suboptimality_source"]) == ("logged", "rollout")


@pytest.mark.parametrize("alpha", ["auto", 1000.0])
@pytest.mark.parametrize("discrete", [True, False])
def test_the_penalty_does_not_make_ending_the_episode_a_refuge(alpha, discrete):
    # Each step pays 1, and an action below 0 ends the episode. Going on drifts to states that are seldom logged.
    rng, rows = np.random.default_rng(0), []
    for _ in range(1500):
        position, falls = 0.0, False
        while not falls:
            action = rng.uniform(-0.4, 1)
            falls = action < 0
            successor = position + 1 + rng.normal(0, 0.1)
            rows.append(([position, 0.0], int(not falls) if discrete else action, 1.0, [successor, falls * 1.0], falls))
            position = successor
    data = Transitions(*map(np.array, zip(*rows, strict=True)))
    policy = fit(data, alpha=alpha, model="gaussian", settings=LIGHT)
    assert (policy([[step, 0.0] for step in range(12)]) > 0).all()


def test_cloning_copies_the_likeliest_action_and_the_best_tenth_copies_the_best():
    def mostly_left(observation, rng):
        return 0 if rng.random() < 0.8 else 2

    def homing(observation, rng):
        return 0 if observation[0] > 0 else 2

    parts = (
        columns_of(logged("DiscreteSlider-v0", 270, mostly_left)),
        columns_of(logged("DiscreteSlider-v0", 30, homing)),
    )
    data = Transitions(**{key: np.concatenate([part[key] for part in parts]) for key in parts[0]})
    assert fit(data, algorithm="bc", settings=LIGHT)([[-0.8], [0.8]]).tolist() == [0, 0]
    assert fit(data, algorithm="bc-top10", settings=LIGHT)([[-0.8], [0.8]]).tolist() == [2, 0]


@pytest.mark.parametrize("algorithm", sorted(set(LEARNERS) - {"bc", "rep-lcb", "rep-lcb-kernel"}))
def test_every_baseline_that_reads_rewards_improves_on_uniform_actions(slider, algorithm, cache):
    changes = LIGHT | {name: {"width": 64, "batch_size": 64, "steps": 1000} for name in ("iql", "td3-bc", "rebrac")}
    summary = run(slider, env="Slider-v0", algorithm=algorithm, settings=changes, cache=cache).summary
    behaviour = summary["comparators"][0]
    assert summary["algorithm"] == algorithm
    assert behaviour["suboptimality_interval"][1] < 0


def test_with_constant_rewards_and_no_ends_the_policy_is_the_clone(discrete_slider):
    flat = Transitions(**columns_of(discrete_slider) | {"rewards": np.ones(len(discrete_slider))})
    flat.actions = (flat.observations[:, 0] < 0) * 2
    policy = fit(flat, model="gaussian", settings=LIGHT)
    assert policy(np.array([[-1.0], [-0.3], [0.3], [1.0]])).tolist() == [2, 2, 0, 0]


def test_progress_reaches_the_end_of_every_stage(slider):
    latest = {}
    run(
        slider,
        env="Slider-v0",
        settings=BRIEF,
        progress=lambda stage, done, total: latest.update({stage: done / total}),
    )
    assert {"Fitting the model", "Planning", "Running the learned policy"} <= set(latest)
    assert set(latest.values()) == {1}
