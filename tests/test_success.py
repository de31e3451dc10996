"""Success rates: which episodes count, their interval, and where they are shown."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from test_standings import store, table

from offline_lowrank import collect, leaderboard, run
from offline_lowrank.data.origin import META_WORLD, EnvSpec
from offline_lowrank.envs.rollouts import roll_out
from offline_lowrank.envs.simulator import open_simulator
from offline_lowrank.envs.success import Successes, SuccessTally
from offline_lowrank.policies.callables import as_policy


class Target(gym.Env):
    """A step pays 1 and succeeds if its action is the digit that it shows. An episode has up to three steps."""

    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)

    def __init__(self, key="success"):
        self.key = key

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.draw(), {}

    def draw(self):
        self.digit = int(self.np_random.random() < 0.7)
        return self.digit

    def step(self, action):
        hit = action == self.digit
        return self.draw(), float(hit), self.np_random.random() < 0.3, False, {self.key: hit}


gym.register("Target-v0", Target, max_episode_steps=3)


def tallied(spec, policy, episodes):
    tally = SuccessTally(spec.id, episodes)
    logs = roll_out(as_policy(policy), open_simulator(spec), episodes, 0, tally=tally)
    return logs, tally.successes()


def test_success_counts_at_any_step_and_is_success_at_the_last():
    (logs, anywhere), (_, at_the_end), (_, unreported) = (
        tallied(EnvSpec("Target-v0", {"key": key}), lambda seen: np.zeros(len(seen), int), 60)
        for key in ("success", "is_success", "other")
    )
    assert (anywhere.count, anywhere.episodes, unreported) == ((logs.returns() > 0).sum(), 60, None)
    assert 0 < at_the_end.count == logs.rewards[np.cumsum(logs.episode_lengths()) - 1].sum() < anywhere.count < 60


@pytest.mark.parametrize(("env_id", "held"), [("AdroitHandPen-v1", 20), ("gymnasium_robotics:AdroitHandDoor-v1", 25)])
def test_a_hand_must_hold_its_goal(env_id, held):
    tally = SuccessTally(env_id, 2)
    for step in range(50):
        tally.add(np.arange(2), [{"success": step < held}, {"success": np.float32(step <= held)}])
    assert (tally.successes().rate, f"more than {held}" in tally.successes().criterion) == (0.5, True)


@pytest.mark.parametrize("value", [0.4, "no", [True], np.ones(2), None])
def test_a_value_that_is_no_flag_gives_no_rate(value):
    (tally := SuccessTally("Mine-v0", 1)).add(np.arange(1), [{"success": value}])
    assert tally.successes() is None


@pytest.mark.parametrize("count", [0, 1, 17, 50])
def test_the_interval_is_scipy_s_exact_one(count):
    assert Successes(count, 50, "").interval() == pytest.approx(tuple(binomtest(count, 50).proportion_ci()))


def test_a_stand_in_maze_succeeds_where_it_pays():
    pytest.importorskip("gymnasium_robotics")
    logs, found = tallied(EnvSpec("lowrank/Maze2D-UMaze-v1", step_limit=3), lambda seen: np.zeros((len(seen), 2)), 20)
    assert 0 < found.count == (logs.returns() > 0).sum() < 20


@pytest.mark.parametrize(
    ("package", "spec", "width", "when"),
    [
        ("metaworld", EnvSpec(META_WORLD, {"task": "push"}, 2), 4, "any"),
        ("gymnasium_robotics", EnvSpec("FetchReach-v4", step_limit=2), 4, "last"),
        ("gymnasium_robotics", EnvSpec("AdroitHandDoor-v1", step_limit=2), 28, "more than 25"),
        ("gymnasium_robotics", EnvSpec("PointMaze_UMaze-v3", step_limit=2), 2, "any"),
        ("gymnasium_robotics", EnvSpec("lowrank/AntMaze-UMaze-v0", step_limit=2), 8, "any"),
        ("ogbench", EnvSpec("pointmaze-medium-singletask-task1-v0", step_limit=2), 2, "any"),
    ],
)
def test_each_family_reports_that_two_idle_steps_fail(package, spec, width, when):
    pytest.importorskip(package)
    found = tallied(spec, lambda seen: np.zeros((len(seen), width)), 1)[1]
    assert (found.count, when in found.criterion) == (0, True)


def test_a_run_records_and_shows_each_policy_s_success_rate(tmp_path):
    data = collect("Target-v0", ["uniform"], episodes=100)
    options = {"model": "tabular", "episodes": 30, "compare": {"wrong": lambda seen: 1 - seen}, "cache": None}
    summary = run(data, out=tmp_path / "run", **options).summary
    rows = {row["name"]: row for row in summary["comparators"]}
    assert (summary["success_rate"], rows["wrong"]["success_rate"]) == (1, 0)
    assert summary["success_rate_interval"] == pytest.approx([0.025 ** (1 / 30), 1])
    assert (rows["behaviour"]["success_rate"], "environment" in rows["behaviour"]["success_rate_reason"]) == (
        None,
        True,
    )
    page = (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert "at any of its steps. Its success rate is 100% (88.4% to 100%)." in page
    assert "success rate 0% (0% to 11.6%)" in page
    assert table(leaderboard(tmp_path / "run"), "successes")[0][1][:2] == ("100", "88.4 to 100; 1 seed")
    silent = run(data, env="Target-v0", env_kwargs={"key": "other"}, **options).summary
    assert (silent["success_rate"], "reported no success" in silent["success_rate_reason"]) == (None, True)


def test_a_leaderboard_gives_rates_over_seeds_and_over_ogbench_s_five_tasks(tmp_path):
    (results := tmp_path / "results").mkdir()
    env = {"id": "Some-v0", "kwargs": {}, "step_limit": 200, "episodes": 50}

    def add(task, algorithm, seed, rate):
        name = f"cube-single-play-singletask-task{task}-v0"
        store(results, 100 * rate, name, algorithm, seed, success_rate=rate, environment=env)

    for seed in range(3):
        store(results, 5, "hopper-x", "a", seed)
        for task in range(1, 6):
            add(task, "a", seed, 0.1 * task + 0.1 * seed)
            add(task, "never", seed, 0)
    for task in range(1, 5):
        add(task, "partial", 0, 1)
    board = leaderboard(results, tmp_path, algorithms=["a", "never", "partial"])
    *tasks, mean = table(board, "successes")
    assert [row[1].value for row in sorted(tasks)] == pytest.approx([20, 30, 40, 50, 60])
    # The seeds' means are 30, 40 and 50, and t is 4.303 at two degrees of freedom. No success in 750 gives 0.491%.
    assert [cell[:2] for cell in mean] == [
        ("cube-single-play", "mean of its five tasks; unverified"),
        ("40.0", "15.2 to 64.8; 3 seeds"),
        ("0", "0 to 0.491; 3 seeds"),
        ("n/a", ""),
    ]
    for name, expected in (("leaderboard.csv", [0.2]), ("leaderboard-seeds.csv", [0.1, 0.2, 0.3])):
        rows = pd.read_csv(tmp_path / name).query("algorithm == 'a' and dataset.str.contains('task1')")
        assert sorted(rows.success_rate) == pytest.approx(expected)
    assert leaderboard(results, datasets=[row[0].main for row in tasks[:4]])["over_tasks"] == []
