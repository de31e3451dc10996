"""The MDPs with known answers, and logging in them."""

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.linalg import hadamard

from offline_lowrank import InputError, collect, load, register_envs
from offline_lowrank.data.origin import EnvSpec
from offline_lowrank.envs import known
from offline_lowrank.envs.simulator import open_simulator

OURS = [f"lowrank/{name}-v0" for name in ("Latent", "Block", "Lock", "ICUSepsis")]
TAXI = max(name for name in gym.registry if name.startswith("Taxi-"))


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("name", OURS)
def test_each_environment_passes_gymnasium_s_checker(name):
    register_envs()
    assert check_env(gym.make(name).unwrapped) is None  # it raises otherwise


@pytest.mark.parametrize("name", [*OURS, "FrozenLake-v1", "CliffWalkingSlippery-v1", TAXI])
def test_exact_values_agree_with_the_environment_s_own_episodes(name):
    mdp = open_simulator(EnvSpec(name, step_limit=30)).mdp
    data = collect(name, ["optimal"], env_kwargs={"max_episode_steps": 30}, epsilon=0.2, episodes=400)
    uniform = mdp.uniform_policy()
    if name == TAXI:  # whose random actions are among those that it allows
        allowed = np.array(list(map(gym.make(name).unwrapped.action_mask, range(500))))
        uniform = allowed / allowed.sum(axis=1, keepdims=True)
    exact, returns = mdp.value(0.8 * mdp.best_policy() + 0.2 * uniform, 0.95), data.returns(0.95)
    assert returns.mean() == pytest.approx(exact, abs=4 * returns.std() / 20)


def test_sepsis_has_its_published_values():
    mdp, clinicians = open_simulator(EnvSpec("Sepsis/ICU-Sepsis-v2")).mdp, known.sepsis()[1]
    values = [mdp.value(policy) for policy in (mdp.uniform_policy(), clinicians, mdp.best_policy())]
    assert values == pytest.approx([0.7801, 0.7818, 0.8751], abs=2e-4)


def test_the_lock_is_as_specified():
    mdp = known.lock_mdp(4)
    assert (mdp.value(mdp.best_policy()), mdp.value(mdp.uniform_policy())) == pytest.approx(
        (1, 1e-4 + 0.05 * (1 - 1e-4))
    )
    data = collect("lowrank/Lock-v0", env_kwargs={"horizon": 4}, episodes=400)
    assert set(data.returns()) == {0, 0.1}
    codes = data.observations @ hadamard(8).T / 8
    assert np.array_equal(codes[:, 3:].argmax(axis=1), data.steps())
    assert (codes - codes.round()).std() == pytest.approx(0.1, abs=0.005)


def test_a_mixture_picks_one_policy_an_episode_and_noise_is_logged_with_its_probability():
    policies = [np.eye(5)[np.full(100, action)] for action in (0, 4)]
    data = collect("lowrank/Latent-v0", policies, weights=[3, 1], epsilon=0.1, uniform_at=2, episodes=400)
    actions, chances = data.actions.reshape(400, 30), np.exp(data.action_log_probs).reshape(400, 30)
    usual = np.median(actions, axis=1, keepdims=True)
    assert (usual == 0).mean() == pytest.approx(0.75, abs=0.07)
    assert chances == pytest.approx(np.where(np.arange(30) == 2, 0.2, np.where(actions == usual, 0.92, 0.02)))
    assert (actions == usual).mean(axis=0)[[2, 3]] == pytest.approx([0.2, 0.92], abs=0.07)


@pytest.mark.filterwarnings("ignore")
def test_minari_opens_what_collect_wrote(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    assert cli("collect", "Pendulum-v1", "--episodes", "3", "--out", "swings-v0")[0] == 0
    dataset = minari.load_dataset("swings-v0")
    assert (dataset.total_steps, dataset.recover_environment().spec.id) == (600, "Pendulum-v1")
    assert np.array_equal(dataset[1].rewards, load("swings-v0").rewards[200:400])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"policies": ["optimal"]}, "known only for the known MDPs"),
        ({"policies": ["nothing.npz"]}, "is no policy"),
        ({"epsilon": 2}, "epsilon"),
        ({"weights": [1, 2]}, "a positive weight for each"),
    ],
)
def test_bad_collections_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        collect("CartPole-v1", **options)
