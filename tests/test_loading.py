import json
import shutil
import subprocess
import sys

import gymnasium as gym
import h5py
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer
from tasks import write_d4rl

from offline_lowrank import InputError, load

DOOR = "D4RL/door/human-v2"


def ten_rows():
    rows = np.arange(10)
    return {
        "observations": rows[:, None].astype(float),
        "actions": np.zeros((10, 1)),
        "rewards": rows.astype(float),
        "terminals": np.isin(rows, [2, 7]),
        "timeouts": np.isin(rows, [5, 7]),
    }


def test_back_to_back_episodes_give_only_true_pairs_and_keep_every_reward(tmp_path):
    data = load(write_d4rl(tmp_path / "ten.hdf5", **ten_rows()))
    pairs = np.hstack([data.observations, data.next_observations])
    assert pairs[data.next_known].tolist() == [[0, 1], [1, 2], [3, 4], [4, 5], [6, 7], [8, 9]]
    assert pairs[~data.next_known].tolist() == [[2, 2], [5, 5], [7, 7], [9, 9]]
    assert data.returns().tolist() == [3, 12, 13, 17]
    assert np.flatnonzero(data.terminals).tolist() == [2, 7]


def test_stored_successors_are_used(tmp_path):
    columns = ten_rows()
    data = load(write_d4rl(tmp_path / "ten.hdf5", **columns, next_observations=columns["observations"] + 0.5))
    assert data.next_known.all()
    assert (data.next_observations - data.observations == 0.5).all()


def test_column_rewards_float_flags_and_metadata_change_nothing(tmp_path):
    columns = ten_rows()
    untidy = columns | {"rewards": columns["rewards"][:, None], "terminals": columns["terminals"] * 1.0}
    untidy |= {"metadata/algorithm": "SAC", "metadata/policy/fc0/weight": np.eye(3), "infos": np.zeros(10)}
    clean, other = load(write_d4rl(tmp_path / "a.hdf5", **columns)), load(write_d4rl(tmp_path / "b.hdf5", **untidy))
    for key in (*columns, "next_observations", "episode_ids"):
        assert np.array_equal(getattr(clean, key), getattr(other, key))


def test_a_d4rl_id_gives_the_file_the_environment_and_the_references(public, monkeypatch):
    monkeypatch.setenv("D4RL_DATASET_DIR", str(public / "d4rl"))
    for source in ("hopper-medium-v2", public / "d4rl" / "hopper_medium-v2.hdf5"):
        origin = load(source).origin
        assert (origin.name, origin.env.id) == ("hopper-medium-v2", "Hopper-v4")
        assert (origin.references.random, origin.references.expert) == pytest.approx((-20.272305, 3234.3))


def test_a_mistyped_id_gets_the_nearest():
    with pytest.raises(InputError, match="Did you mean hopper-medium-v2"):
        load("hoper-medium-v2")


def assert_agrees_with_minari(name, flatten=lambda observations: observations):
    data, episodes = load(name), list(minari.load_dataset(name).iterate_episodes())
    assert data.episodes == len(episodes)
    for number, episode in enumerate(episodes):
        rows = data.episode_ids == number
        observations = np.float32(flatten(episode.observations))
        assert np.array_equal(data.observations[rows], observations[:-1])
        assert np.array_equal(data.next_observations[rows], observations[1:])
        assert np.array_equal(data.actions[rows], episode.actions.astype(data.actions.dtype))
        assert np.array_equal(data.rewards[rows], episode.rewards)
        assert np.array_equal(data.terminals[rows], episode.terminations)
        assert np.array_equal(data.timeouts[rows], episode.truncations)
    return data


@pytest.mark.filterwarnings("ignore")
def test_the_door_dataset_agrees_with_minari(public, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(public / "minari"))
    data = assert_agrees_with_minari(DOOR)
    assert (len(data), data.returns().mean()) == (6729, pytest.approx(802.81, abs=0.01))


@pytest.mark.filterwarnings("ignore")
def test_dict_observations_agree_with_minari_past_ten_episodes(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    rng = np.random.default_rng(0)
    buffers = [
        EpisodeBuffer(
            observations={"z": rng.random((steps + 1, 2), np.float32), "a": rng.integers(3, size=steps + 1)},
            actions=rng.integers(2, 4, size=steps),
            rewards=rng.random(steps),
            terminations=np.arange(steps) == steps - steps % 2,
            truncations=np.arange(steps) == steps - 1 + steps % 2,
        )
        for steps in range(1, 13)
    ]
    space = gym.spaces.Dict(z=gym.spaces.Box(0, 1, (2,)), a=gym.spaces.Discrete(3))
    minari.create_dataset_from_buffers(
        "mine/mixed-v0", buffers, observation_space=space, action_space=gym.spaces.Discrete(2, start=2)
    )
    assert_agrees_with_minari("mine/mixed-v0", lambda parts: np.hstack([np.eye(3)[parts["a"]], parts["z"]]))


@pytest.mark.parametrize(
    ("name", "mean_return"),
    [("cartpole_random_v1.1.0.h5", 22), ("cartpole_v1.1.0.h5", 63), ("pendulum_random_v1.1.0.h5", -1224)],
)
def test_d3rlpy_files_have_their_known_returns_and_one_terminal_an_episode(public, name, mean_return):
    data = load(public / "d3rlpy" / name)
    assert data.returns().mean() == pytest.approx(mean_return, abs=1)
    assert not (data.terminals & data.next_known).any()


def test_the_older_d3rlpy_layout_obeys_cartpole_physics(public):
    data = load(public / "d3rlpy" / "cartpole_v0_layout.h5")
    position, speed = data.observations[:, 0], data.observations[:, 1]
    assert np.allclose(data.next_observations[:, 0], position + 0.02 * speed, atol=1e-5)
    assert ((data.next_observations[:, 1] > speed) == (data.actions == 1)).all()


def test_a_link_to_another_file_is_not_followed(tmp_path):
    other = write_d4rl(tmp_path / "other.hdf5", rewards=np.zeros(10))
    path = write_d4rl(tmp_path / "linked.hdf5", **ten_rows() | {"rewards": h5py.ExternalLink(other, "rewards")})
    with pytest.raises(InputError, match="links are not followed"):
        load(path)


def test_a_declared_size_past_the_limit_is_refused_unread(tmp_path):
    with h5py.File(tmp_path / "huge.hdf5", "w") as file:
        file.create_dataset("observations", (10**12, 4), "f4", chunks=(1000, 4))
    with pytest.raises(InputError, match="the limit is 16 GiB"):
        load(tmp_path / "huge.hdf5")


def test_a_module_that_a_dataset_names_is_not_imported(public, tmp_path, cli):
    folder = shutil.copytree(public / "minari" / DOOR, tmp_path / "door", copy_function=shutil.copyfile)
    metadata = json.loads((folder / "data" / "metadata.json").read_text())
    metadata["env_spec"] = metadata["eval_env_spec"] = json.dumps({"id": "named:Door-v0", "entry_point": "named:Door"})
    (folder / "data" / "metadata.json").write_text(json.dumps(metadata))
    (tmp_path / "named.py").write_text("open('imported', 'w').close()")
    sys.path.append(str(tmp_path))
    status, out, _ = cli("run", folder, "--effort", "quick")
    assert (status, (tmp_path / "imported").exists()) == (0, False)
    assert "no score" in out


def test_loading_and_help_leave_torch_alone(tmp_path):
    program = (
        "import sys, offline_lowrank, offline_lowrank.cli.main;"
        "offline_lowrank.load(sys.argv[1]); sys.exit('torch' in sys.modules)"
    )
    path = write_d4rl(tmp_path / "ten.hdf5", **ten_rows())
    assert subprocess.run([sys.executable, "-c", program, path]).returncode == 0
