"""The stand-ins for D4RL's environments, against its files and its published numbers."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from tasks import BRIEF, write_d4rl
from test_generated_files import drifting

from offline_lowrank import InputError, convert, evaluate, inspect, load, run
from offline_lowrank.data.catalogue.d4rl_ids import entries, references_for_env
from offline_lowrank.envs.simulator import fit_to, open_simulator

pytestmark = pytest.mark.filterwarnings("ignore")
check = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "evaluation" / "check_stand_ins.py")))
QUICK = {"effort": "quick", "episodes": 2, "settings": BRIEF}
SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    "name",
    ["medium-diverse", *(pytest.param(name, marks=SLOW) for name in ("umaze", "umaze-diverse", "medium-play"))],
)
def test_antmaze_repeats_logged_steps_by_the_walls_too(public, name):
    replay = check.replay_antmaze(public / "d4rl" / f"antmaze-{name}-v0.hdf5")
    assert len(replay["by_walls"]) > 5
    assert max(np.median(replay["errors"]), np.median(replay["by_walls"])) < 0.01
    assert replay["agree"].mean() >= 0.99


@pytest.mark.parametrize(
    ("name", "cell", "limit"),
    [("umaze-v2", (0, 8), 700), ("large-play-v1", (32, 24), 1000), ("eval-medium-play-v0", (20, 0), 1000)],
)
def test_an_ant_starts_at_the_origin_and_is_paid_once_beyond_its_goal_cell_s_centre(name, cell, limit):
    env = check.stand_in(f"antmaze-{name}")
    start, ant = env.reset(seed=0)[0], env.unwrapped
    assert (env.spec.max_episode_steps, abs(start[:2]).max() <= 0.1) == (limit, True)
    assert np.all((cell <= ant.goal) & (ant.goal <= np.add(cell, 1.5)))
    for distance, paid in ((0.7, False), (0.3, True)):
        ant.set_state(np.append(ant.goal - [distance, 0], ant.model.qpos0[2:]), np.zeros(14))
        assert env.step(np.zeros(8))[1:3] == (paid, paid)


def test_the_point_has_d4rl_s_frame_mass_and_rewards():
    """A ball of radius 0.1 and density 1,000, with a force of 100 and a damping of 1, for 0.01 s."""
    sparse, dense = (check.stand_in(f"maze2d-large{kind}-v1").unwrapped for kind in ("", "-dense"))
    speed = 0.01 * 100 / (4 / 3 * np.pi + 0.01)
    for env, reward in ((sparse, 1), (dense, np.exp(-0.4 - 0.01 * speed))):
        env.set_state(np.array([7, 9.4]), np.zeros(2))
        state, paid, ended, *_ = env.step(np.array([0, 1]))
        assert (*state, paid, ended) == pytest.approx((7, 9.4 + 0.01 * speed, 0, speed, reward, False))
    sparse.set_state(np.ones(2), np.zeros(2))
    for _ in range(100):
        state = sparse.step(-np.ones(2))[0]
    assert state[:2] == pytest.approx([0.4, 0.4], abs=0.01)  # D4RL's ball is at 1.2, and the walls' faces at 1.5


@SLOW
@pytest.mark.parametrize("name", ["umaze-v0", "umaze-v1", "medium-dense-v1", "large-v1", "eval-large-dense-v1"])
def test_d4rl_s_controller_earns_its_published_return_in_maze2d(name):
    mean, error = check.steer_maze2d(f"maze2d-{name}")
    assert mean == pytest.approx(entries()[f"maze2d-{name}"].expert, abs=2 * error)


def test_the_open_maze_is_not_scored_against_references_that_it_does_not_meet():
    entry = entries()["maze2d-open-v0"]
    assert check.steer_maze2d(entry.id, 5)[0] > 4 * entry.expert
    assert (entry.origin().references, references_for_env(entry.origin().env.id)) == (None, None)


@SLOW
def test_kitchen_follows_whole_demonstrations_to_within_their_noise(public):
    path = next((public / "d4rl").glob("mini_kitchen_*"))
    errors, returns = check.replay_kitchen(path)
    assert np.percentile(errors, 99) < 0.011  # the logged positions are up to 0.01 from the true ones
    assert returns.tolist() == [[4, 4]] * 19
    assert check.stand_in("kitchen-complete-v0").reset()[0][30:] == pytest.approx(load(path).observations[0, 30:])


@SLOW
def test_a_kitchen_subtask_pays_once_and_only_where_it_is_asked_for():
    for name, paid in (("mixed", [1, 0]), ("partial", [0, 0])):
        env = check.stand_in(f"kitchen-{name}-v0").unwrapped
        env.reset(seed=0)
        env.data.qpos[11:13] = -0.88, -0.005  # the bottom burner's knob and flame
        assert [env.step(np.zeros(9))[1] for _ in range(2)] == paid


def test_every_d4rl_id_has_a_registered_stand_in_or_an_environment_or_a_reason():
    for entry in entries().values():
        origin = entry.origin()
        assert origin.env or "No faithful environment" in origin.why_no_env
        if entry.task in ("antmaze", "maze2d", "kitchen"):
            assert check.stand_in(entry.id).spec.max_episode_steps == origin.env.step_limit
            assert references_for_env(origin.env.id) == origin.references


@SLOW
@pytest.mark.parametrize("how", ["by name", "converted", "by --env", "offline"])
def test_sums_logged_at_the_goal_are_never_set_beside_the_environment_s_returns(how, tmp_path):
    path = tmp_path / ("walks.hdf5" if how == "by --env" else "antmaze-umaze-v2.hdf5")
    write_d4rl(path, **drifting([30] * 12, 29, 8))
    if how == "converted":
        convert(path, path := tmp_path / "walks.parquet")
    if how == "offline":
        summary = evaluate(
            path, policies=[lambda states: np.zeros((len(states), 8))], offline=True, effort="quick", settings=BRIEF
        ).summary
        assert summary["references"] is None
        return
    summary = run(path, env="lowrank/AntMaze-UMaze-v0" if how == "by --env" else None, **QUICK).summary
    assert (summary["environment"]["id"], summary["normalized_score"]) == ("lowrank/AntMaze-UMaze-v0", 0)
    assert any("is a stand-in for D4RL's antmaze" in note for note in summary["notes"])
    behaviour = summary["comparators"][0]
    assert (summary["dataset"]["mean_return"], behaviour["mean_return"], behaviour["suboptimality"]) == (None,) * 3
    assert "scale of 0 to 1" in behaviour["suboptimality_reason"]


def test_an_ant_gets_contact_forces_only_where_its_log_has_them(public):
    for name, kwargs, padding in (("ant_medium", {"use_contact_forces": True}, 0), ("ant_random-v1", {}, 84)):
        data = load(public / "d4rl" / f"{name}.hdf5")
        simulator = fit_to(data, open_simulator(data.origin.env))[1]
        assert (simulator.spec.kwargs, simulator.padding, simulator.observation_space.width) == (kwargs, padding, 111)


def test_a_longhorizon_id_has_its_own_limit_though_it_shares_a_file(tmp_path, monkeypatch):
    monkeypatch.setenv("D4RL_DATASET_DIR", str(tmp_path))
    write_d4rl(tmp_path / "door-human-v1.hdf5", **drifting([9], 39, 28))
    for name, limit in (("door-human-v1", 200), ("door-human-longhorizon-v1", 300)):
        found = inspect(name)
        assert found["name"] == name
        assert found["environment"]["step_limit"] == found["references"]["step_limit"] == limit


def test_a_stand_in_refuses_data_of_another_shape(tmp_path):
    with pytest.raises(InputError, match="does not fit the data"):
        inspect(write_d4rl(tmp_path / "walks.hdf5", **drifting([9], 5, 2)), env="lowrank/Maze2D-UMaze-v1")


@SLOW
def test_every_official_d4rl_file_gets_a_score(public):
    files = [path for path in sorted((public / "d4rl").glob("*.hdf5")) if "third_party" not in path.name]
    cheapest = QUICK | {"algorithm": "bc", "model": "linear", "history": 1, "episodes": 1}
    summaries = {path.name: run(path, **cheapest).summary for path in files}
    assert len(files) > 30
    assert [name for name, summary in summaries.items() if summary["normalized_score"] is None] == []
