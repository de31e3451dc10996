"""OGBench's ids and raw files, against the loader and the environments of its own package."""

import functools
import importlib.util
import runpy
import shutil
import threading
import warnings
from dataclasses import replace
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from offline_lowrank import InputError, convert, datasets, inspect, load
from offline_lowrank.api import cell_job
from offline_lowrank.api.config import configure
from offline_lowrank.benchmark.suite import read_suite
from offline_lowrank.data.catalogue import ogbench_ids
from offline_lowrank.data.origin import EnvSpec
from offline_lowrank.data.sources import ogbench as source
from offline_lowrank.data.transitions import fingerprint
from offline_lowrank.envs.rollouts import roll_out
from offline_lowrank.envs.simulator import open_simulator
from offline_lowrank.policies.callables import as_policy
from offline_lowrank.workflows.score import learn_and_score

ROOT = Path(__file__).parents[1]
FILE, TASK = "pointmaze-medium-navigate-v0.npz", "pointmaze-medium-navigate-singletask-task{}-v0"
needs_ogbench = pytest.mark.skipif(not importlib.util.find_spec("ogbench"), reason="ogbench is not installed")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OGBENCH_DATASET_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def write_walks(folder, **changes):
    """Two walks in the medium maze. Task 1's goal is cell (6, 6), at x = y = 20, and is reached within 1."""
    x = [17, 18, 19.5, 20, 20.5, 22, 23, 24, 20.2, 18.5, 18, 19.8]
    places = np.column_stack([x, np.full(12, 20)]).astype(np.float32)
    arrays = {"observations": places, "qpos": places, "qvel": 0 * places, "terminals": np.isin(np.arange(12), [7, 11])}
    arrays |= {"actions": np.linspace(-1, 1, 24, dtype=np.float32).reshape(12, 2)} | changes
    folder.mkdir(exist_ok=True)
    np.savez(folder / FILE, **{key: each for key, each in arrays.items() if each is not None})
    return folder / FILE


@needs_ogbench
def test_a_task_s_id_gives_its_rewards_and_ends_an_episode_at_its_goal(cache):
    write_walks(cache)
    data = load(TASK.format(1))
    assert data.observations[:, 0] == pytest.approx([17, 18, 19.5, 22, 23, 20.2, 18.5, 18])
    assert data.next_observations[:, 0] == pytest.approx([18, 19.5, 20, 23, 24, 18.5, 18, 19.8])
    assert data.rewards.tolist() == [-1, -1, 0, -1, -1, 0, -1, -1]
    assert (np.flatnonzero(data.terminals).tolist(), np.flatnonzero(data.timeouts).tolist()) == ([2, 5], [4, 7])
    assert (data.origin.env.id, data.origin.findings[0].rows) == ("pointmaze-medium-singletask-task1-v0", (3, 4))
    assert (load(TASK.format(2)).rewards == -1).all()
    assert inspect(TASK.format(1))["mean_return"] is None
    assert [row["id"] for row in datasets() if row["source"] == "ogbench" and row["path"]] == [
        TASK.format(task) for task in range(1, 6)
    ]


@needs_ogbench
def test_an_id_without_a_number_has_the_default_task_and_is_scored_in_no_other(tmp_path):
    write_walks(tmp_path)
    data = load(path := tmp_path / "pointmaze-medium-navigate-singletask-v0")
    assert fingerprint(data) == fingerprint(load(tmp_path / TASK.format(1)))
    assert TASK.format(1) in data.origin.notes[0]
    convert(data, tmp_path / "copy.hdf5")
    for given in (path, tmp_path / "copy.hdf5"):
        with pytest.raises(InputError, match="has the rewards of pointmaze-medium-singletask-task1-v0"):
            inspect(given, env="pointmaze-medium-singletask-task2-v0")


@needs_ogbench
def test_the_file_s_trajectories_take_the_five_tasks_in_turn(tmp_path):
    data = load(write_walks(tmp_path))
    assert data.observations[:, 2:].tolist() == [[1, 0, 0, 0, 0]] * 5 + [[0, 1, 0, 0, 0]] * 3
    assert np.array_equal(data.observations[:, 2:], data.next_observations[:, 2:])
    assert data.rewards.tolist() == [-1, -1, 0, -1, -1, -1, -1, -1]  # the second walk passes task 1's goal unpaid
    convert(data, tmp_path / "copy.hdf5")
    assert load(tmp_path / "copy.hdf5").origin.env.id == "lowrank/pointmaze-medium-fivetasks-v0"


@needs_ogbench
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"qpos": None}, "lacks their qpos"),
        ({"qpos": np.zeros((12, 15))}, "its qpos has 15 columns, and the environment's has 2"),
        ({"qpos": np.full((12, 2), np.nan)}, "holds NaN"),
        ({"actions": np.zeros((11, 2))}, "one row for each of its 12 terminals"),
        ({"terminals": np.ones(12)}, "no trajectory of two rows"),
        ({}, "Cannot read"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, changes, words):
    path = write_walks(tmp_path, **changes)
    path.write_bytes(path.read_bytes()[: None if changes else 100])
    with pytest.raises(InputError, match=words) as refusal:
        load(path)
    assert FILE in str(refusal.value)


def test_what_is_missing_is_named(tmp_path, monkeypatch, cli):
    assert "Add --download, or set OGBENCH_DATASET_DIR" in cli("inspect", TASK.format(1))[2]
    assert f"is read from {tmp_path / FILE}, which" in cli("inspect", tmp_path / TASK.format(1))[2]
    assert f"Give one, as in {TASK.format(1)}" in cli("inspect", FILE.removesuffix(".npz"))[2]
    monkeypatch.setattr(source, "find_spec", lambda _: None)
    status, out, err = cli("inspect", write_walks(tmp_path))
    assert (status, out, "offline-lowrank[ogbench]" in err) == (2, "", True)


def test_a_file_of_that_name_with_rewards_of_its_own_keeps_them(tmp_path):
    assert load(write_walks(tmp_path, rewards=np.full(12, 7.0))).rewards.tolist() == [7] * 12


def test_a_suite_finds_each_task_s_file_in_its_data_folder(tmp_path):
    (tmp_path / "cube-single-play-v0.npz").touch()
    cells = read_suite(str(ROOT / "evaluation" / "ogbench.toml"), [tmp_path])
    assert {(cell.task["source"], cell.task["episodes"]) for cell in cells} == {
        (str(tmp_path / f"cube-single-play-singletask-task{task}-v0"), 50) for task in range(1, 6)
    }


@needs_ogbench
def test_a_task_s_file_is_downloaded_into_ogbench_s_cache(tmp_path, cache, monkeypatch):
    served = write_walks(tmp_path / "served")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=served.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OGBENCH_DATASET_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        try:
            assert len(load(TASK.format(2), download=True)) == 10
            with pytest.raises(InputError, match="answered 404"):
                load("scene-play-singletask-task1-v0", download=True)
        finally:
            server.shutdown()
    assert [(path.name, path.read_bytes()) for path in cache.iterdir()] == [(FILE, served.read_bytes())]


@needs_ogbench
def test_every_id_has_an_environment_in_ogbench():
    importlib.import_module("ogbench")
    assert {ogbench_ids.entry_of_id(name).env_id for name in ogbench_ids.ids()} <= set(gym.registry)


@needs_ogbench
def test_a_maze_s_episodes_follow_their_seed_and_leave_the_global_generator_alone(tmp_path):
    before = np.random.get_state()[1:3]
    load(write_walks(tmp_path))
    simulator = open_simulator(EnvSpec("pointmaze-medium-singletask-task1-v0", step_limit=2))
    policy = as_policy(lambda observations: 0 * observations)
    first, again, other = (roll_out(policy, simulator, 2, seed).observations for seed in (0, 0, 1))
    assert (np.array_equal(first, again), np.array_equal(first, other)) == (True, False)
    np.testing.assert_equal(np.random.get_state()[1:3], before)


@needs_ogbench
def test_the_score_is_the_percentage_of_episodes_that_succeed(tmp_path):
    write_walks(tmp_path)
    maze = open_simulator(EnvSpec("pointmaze-medium-singletask-task1-v0")).make().unwrapped

    def steer(places):
        """By OGBench's own shortest paths, to the goal at x = y = 20."""
        goal, places = np.full(2, 20.0), places[:, :2]
        aims = [maze.get_oracle_subgoal(at, goal)[0] if np.abs(at - goal).max() > 2 else goal for at in places]
        return (aims - places).clip(-1, 1)

    scores = []
    for name, episodes, policy in ((TASK.format(1), 2, steer), (TASK.format(1), 2, np.zeros_like), (FILE, 5, steer)):
        config = configure(algorithm=lambda data, seed, policy=policy: policy)
        task = cell_job.task_of({"source": str(tmp_path / name), "compare": [], "episodes": episodes}, config)
        result = learn_and_score(task, config)[0]
        scores.append((result.success_rate, result.normalized_score, result.mean_return > -1000))
    assert scores == [(1, 100, True), (0, 0, False), (0.2, 20, True)]  # the other four tasks have other goals


@needs_ogbench
@pytest.mark.slow
def test_the_recipe_s_cube_moves_and_gets_the_rewards_of_ogbench_s_own_loader(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        runpy.run_path(str(ROOT / "datasets" / "make_cube.py"))["main"]([str(tmp_path), "--episodes=2", "--steps=270"])
        arrays = dict(np.load(path := tmp_path / "cube-single-play-v0.npz"))
        cube = arrays["qpos"][:, 14:17]
        assert (cube[:, 2].reshape(2, 270).max(axis=1) > 0.1).all()  # in one of three attempts at least
        assert arrays["observations"][:, 19:22] == pytest.approx(10 * (cube - [0.425, 0, 0]), abs=1e-5)
        cube[40] = 0.425, -0.1, 0.02  # task 1's goal
        np.savez(path, **arrays)
        shutil.copy(path, tmp_path / "cube-single-play-v0-val.npz")
        name, ogbench = "cube-single-play-singletask-task1-v0", importlib.import_module("ogbench")
        theirs = ogbench.make_env_and_datasets(name, dataset_path=str(path))[1]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ours = load(tmp_path / name)
        roll_out(as_policy(lambda seen: np.zeros((1, 5))), open_simulator(replace(ours.origin.env, step_limit=1)), 1, 0)
    assert not caught
    for key in ("observations", "actions", "rewards", "next_observations"):
        assert np.array_equal(getattr(ours, key), theirs[key]), key
    assert np.flatnonzero(ours.terminals).tolist() == np.flatnonzero(theirs["masks"] == 0).tolist() == [40]
