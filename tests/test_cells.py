"""What a suite's cells are and what they keep: sweeps, time limits, commands, policies, output and curves."""

import json
import os
import pickle
import sys
import time

import numpy as np
import psutil
import pytest
from test_bench import driver

from offline_lowrank import InputError, Transitions, bench, convert, leaderboard, load_policy
from offline_lowrank.benchmark.suite import read_suite

LEARNER = """
def fit(data, seed, report, action=0, seconds=None):
    print("given", seconds)
    report(0, lambda states: 0 * states + 1 - action, loss=float("nan"))
    report(5, loss=2.0)
    (report.folder / "notes.json").write_text("[not JSON")
    if action > 1:
        raise ArithmeticError("diverged")
    return lambda states: 0 * states + action
"""
BANDIT = """
import gymnasium as gym

class Bandit(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, float(action), False, False, {}

gym.register("CellBandit-v0", Bandit, max_episode_steps=4)
"""
PROGRAM = """
import argparse, pathlib, h5py, onnx.parser
parser = argparse.ArgumentParser()
for name in ("data", "seed", "folder"):
    parser.add_argument(name, nargs="?")
for name in ("--seconds", "--leave"):
    parser.add_argument(name)
parser.add_argument("--check", action="store_true")
given = parser.parse_args()
if not given.check:
    with h5py.File(given.data) as file:
        best = int(file["actions"][file["rewards"][:].argmax()])
        print(given.seed, given.seconds, file.attrs["action_count"], file["timeouts"][:].sum())
    for name, action in (("policy-3.onnx", 1 - best), (given.leave, best)):
        graph = '<ir_version: 8, opset_import: ["": 17]> g (int64[N] s) => (int64[N] a) '
        graph += "<int64 z = {0}, int64 c = {%d}> { t = Mul(s, z) a = Add(t, c) }" % action
        onnx.save(onnx.parser.parse_model(graph), f"{given.folder}/{name}")
    pathlib.Path(given.folder, "losses.csv").write_text("step,critic\\n3,0.5\\n9,0.25\\n")
"""


@pytest.fixture
def bandit(tmp_path, monkeypatch):
    """A suite's dataset. Action 1 earns 1 on each of four steps."""
    for name, text in (("cell_learner", LEARNER), ("cell_bandit", BANDIT), ("program", PROGRAM)):
        (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    actions = np.random.default_rng(0).integers(2, size=160)
    convert(Transitions(0 * actions, actions, actions, timeouts=[0, 0, 0, 1] * 40), "logs.hdf5")
    return {"name": "bandit", "source": "logs.hdf5", "env": "cell_bandit:CellBandit-v0", "references": [0, 4]}


def cells(**algorithm):
    return read_suite({"datasets": ["latent"], "algorithms": [algorithm], "seconds": 9}, [])


def test_a_grid_or_a_list_is_one_algorithm_with_one_default():
    grid = cells(alpha=1, sweep={"alpha": [1, 2], "settings": {"latent": {"ranks": [[2], [3]]}}})
    assert [(cell.trial, cell.default) for cell in grid] == [
        (None, True),
        *((f"alpha={alpha}, latent.ranks=[{rank}]", False) for alpha in (1, 2) for rank in (2, 3)),
    ]
    assert grid[-1].method == {"seconds": 9, "alpha": 2, "settings": {"latent": {"ranks": [3]}}}
    listed = cells(alpha=1, sweep=[{"alpha": 1}, {"seconds": 3}])
    assert [(cell.default, cell.method["seconds"]) for cell in listed] == [(True, 9), (False, 3)]
    assert {cell.algorithm for cell in grid + listed} == {"rep-lcb"}


@pytest.mark.parametrize(
    ("algorithm", "cause"),
    [
        ({"learner": "cell_learner:fit", "options": {"acton": 1}}, "unexpected keyword argument 'acton'"),
        ({"learner": "cell_learner:fit", "sweep": {"options": {"acton": [0, 1]}}}, "argument 'acton'"),
        ({"sweep": {"alpah": [0, 1]}}, "Did you mean alpha"),
        ({"sweep": {"alpha": [0, -1]}}, r"\(alpha=-1\): alpha must be"),
        ({"sweep": {"alpha": 1}}, "a list of the values"),
        ({"sweep": {"alpha": [1, 1]}}, "no two alike"),
        ({"sweep": {"seeds": [[0], [1]]}}, "cannot change seeds"),
        ({"sweep": {key: list(range(999)) for key in ("alpha", "gamma", "history")}}, "the limit is 1,000"),
        ({"seconds": 0}, "seconds must be"),
        ({"command": ["python"]}, "needs a name"),
        ({"name": "p", "command": ["no-such-program-here"]}, "is not there"),
        ({"name": "p", "command": [sys.executable, "program.py"], "check": "--check", "options": {"lr": 1}}, "--lr=1"),
    ],
)
def test_a_mistake_is_refused_before_the_first_cell(bandit, tmp_path, algorithm, cause):
    with pytest.raises(InputError, match=cause):
        bench({"datasets": [bandit], "algorithms": [algorithm]}, "out")
    assert not (tmp_path / "out").exists()


def test_a_suite_can_claim_no_official_data_and_replace_nobody_s_file(bandit, tmp_path):
    with pytest.raises(InputError, match="size matches"):
        bench({"datasets": [bandit | {"origin": "official"}]}, "out")
    (folder := tmp_path / "out" / "bandit" / "rep-lcb-0.files").mkdir(parents=True)
    (folder / "output.txt").write_text("mine")
    with pytest.raises(InputError, match="was not written by"):
        bench({"datasets": [bandit]}, "out")


@pytest.mark.slow
def test_a_cell_keeps_its_policy_output_traceback_and_curves(bandit, tmp_path):
    own = {"name": "own", "learner": "cell_learner:fit", "model": "tabular", "sweep": [{}, {"options": {"action": 1}}]}
    suite = {"datasets": [bandit | {"origin": "replica"}], "algorithms": [own, {"model": "tabular"}], "seconds": 7}
    assert {cell["status"] for cell in bench(suite, "out")} == {"done"}
    kept, result = tmp_path / "out/bandit/own-0.files", json.loads((tmp_path / "out/bandit/own-0.json").read_text())
    assert (kept / "output.txt").read_text().endswith("given 7.0\n")
    assert pickle.loads((kept / "policy.pickle").read_bytes())(np.array([0])).tolist() == [0]
    assert load_policy("out/bandit/rep-lcb-0.files")(np.array([0])).tolist() == [1]
    assert result["curves"]["losses"] == {"loss": [[0, None], [5, 2]]}
    assert [(point["step"], point["normalized_score"]) for point in result["curves"]["policies"]] == [(0, 100), (5, 0)]
    (dataset,) = leaderboard("out", "board")["datasets"]
    cell = dataset["cells"]["own"]
    assert (dataset["origin"], cell["mean"], cell["sweep"]["chosen"]) == ("replica", 0, {"action=1": 1})
    assert [each["mean"] for each in cell["sweep"]["expected_best"]] == [50, 75]

    failing = {key: own[key] for key in ("name", "learner", "model")} | {"options": {"action": 2}}
    failed, untimed = bench(suite | {"algorithms": [failing, {"model": "tabular"}], "seconds": 8}, "out")
    assert (failed["status"], untimed["status"]) == ("failed", "kept")
    assert 'raise ArithmeticError("diverged")' in (kept / "traceback.txt").read_text()
    assert sorted(os.listdir(failed["files"])) == ["checkpoints", "output.txt", "traceback.txt"]
    assert str(tmp_path) not in kept.with_suffix(".json").read_text()
    assert leaderboard("out")["datasets"][0]["cells"]["own"]["sweep"] is None


@pytest.mark.slow
def test_any_program_is_a_learner(bandit, tmp_path):
    program = {"name": "p", "command": [sys.executable, "program.py"], "model": "tabular", "check": "--check"}
    suite = {"datasets": [bandit], "seeds": [4], "seconds": 7}
    good = suite | {"algorithms": [program | {"options": {"leave": "policy.onnx"}}]}
    assert [cell["status"] for _ in range(2) for cell in bench(good, "out")] == ["done", "kept"]
    kept, text = tmp_path / "out/bandit/p-4.files", (tmp_path / "out/bandit/p-4.json").read_text()
    result = json.loads(text)
    assert (kept / "output.txt").read_text().endswith("4 7.0 2 40\n")
    assert [(point["step"], point["mean_return"]) for point in result["curves"]["policies"]] == [(3, 0), (9, 4)]
    assert (load_policy(kept / "policy.onnx")(np.array([0])).tolist(), str(tmp_path) in text) == ([1], False)
    (tmp_path / "program.py").write_text(PROGRAM.replace("given.leave", "'other.onnx'"))
    assert "left no policy.onnx" in bench(good, "out")[0]["error"]
    assert not (kept / "policy.onnx").exists()


@pytest.mark.slow
def test_a_program_ends_with_the_command_that_started_it(tmp_path):
    (tmp_path / "waits.py").write_text(
        "import os, time\nopen(__file__ + '.new', 'w').write(str(os.getpid()))\n"
        "os.rename(__file__ + '.new', __file__ + '.pid')\ntime.sleep(100)\n"
    )
    algorithm = f"{{ name = 'p', command = ['{sys.executable}', 'waits.py'] }}"
    (tmp_path / "suite.toml").write_text(f'datasets = ["latent"]\nalgorithms = [{algorithm}]\n')
    with driver(tmp_path / "suite.toml", tmp_path / "out") as process:
        while not (tmp_path / "waits.py.pid").exists():
            assert process.poll() is None
            time.sleep(0.1)
        program = psutil.Process(int((tmp_path / "waits.py.pid").read_text()))
        process.kill()
    for _ in range(300):
        try:
            if program.status() == psutil.STATUS_ZOMBIE:
                return
        except psutil.NoSuchProcess:
            return
        time.sleep(0.1)
    program.kill()
    pytest.fail("The program outlived its driver.")


@pytest.mark.slow
@pytest.mark.skipif("LOWRANK_D3RLPY" not in os.environ, reason="LOWRANK_D3RLPY names no Python that has d3rlpy")
def test_d3rlpy_learns_the_bandit(bandit):
    command = [os.environ["LOWRANK_D3RLPY"], "{adapters}/d3rlpy_fit.py"]
    options = {"algorithm": "DiscreteCQL", "steps": 200, "learning_rate": 0.003, "alpha": 0.1}
    peer = {"name": "cql", "command": command, "model": "tabular", "options": options}
    assert bench({"datasets": [bandit], "algorithms": [peer]}, "out")[0]["status"] == "done"
    (run,) = leaderboard("out")["runs"]
    assert (run["score"], len(run["curve"])) == (100, 10)
    with pytest.raises(InputError, match="DiscreteCQL has no option alpah"):
        bench(
            {"datasets": [bandit], "algorithms": [peer | {"check": "--check", "options": options | {"alpah": 1}}]},
            "out",
        )


def test_a_dataset_sets_the_time_and_overrides_an_algorithm():
    iql = {"name": "iql", "settings": {"iql": {"expectile": 0.8, "steps": 5}}, "sweep": {"gamma": [0.5, 0.9]}}
    hard = {"source": "block", "seconds": 4, "episodes": 7, "overrides": {"iql": {"settings": {"iql": {"steps": 6}}}}}
    suite = {"datasets": ["latent", hard], "algorithms": [iql, {"name": "bc", "seconds": 1}], "seconds": 9}
    planned = read_suite(suite | {"episodes": 3}, [])
    assert [(cell.task["episodes"], cell.method["seconds"], cell.method.get("settings")) for cell in planned] == [
        *[(3, 9, {"iql": {"expectile": 0.8, "steps": 5}})] * 3,
        *[(7, 4, {"iql": {"expectile": 0.8, "steps": 6}})] * 3,
        (3, 1, None),
        (7, 1, None),
    ]


@pytest.mark.parametrize(
    ("dataset", "cause"),
    [
        ({"overrides": {"iqll": {"gamma": 0.5}}}, "overrides for 'iqll', and the algorithms are iql"),
        ({"overrides": {"iql": 0.5}}, "are a table"),
        ({"overrides": {"iql": {"gama": 0.5}}}, "Did you mean gamma"),
        ({"overrides": {"iql": {"algorithm": "bc"}}}, "An override cannot change algorithm"),
        ({"overrides": {"iql": {"settings": {"iql": {"expectil": 0.5}}}}}, "expectil"),
        ({"source": "logs-{seed}.hdf5"}, "logs-0.hdf5"),
        ({"env": None}, "needs an environment"),
    ],
)
def test_a_dataset_s_mistake_is_refused_before_the_first_cell(bandit, tmp_path, dataset, cause):
    faulty = {key: value for key, value in (bandit | dataset).items() if value is not None}
    with pytest.raises(InputError, match=cause):
        bench(
            {"datasets": [bandit | {"name": "first"}, faulty], "algorithms": [{"name": "iql", "coverage": False}]},
            "out",
        )
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_each_seed_reads_its_own_file_and_a_cell_without_coverage_is_only_scored(bandit, tmp_path):
    for seed in (0, 1):  # the commonest action is the seed, and the logs' mean returns are 1 and 3
        actions = np.tile([seed, seed, seed, 1 - seed], 40)
        convert(Transitions(0 * actions, actions, actions, timeouts=[0, 0, 0, 1] * 40), f"logs-{seed}.hdf5")
    algorithms = [{"model": "tabular"}, {"name": "bc", "coverage": False, "settings": {"cloning": {"steps": 200}}}]
    suite = {"datasets": [bandit | {"source": "logs-{seed}.hdf5"}], "algorithms": algorithms, "seeds": [0, 1]}
    assert {cell["status"] for cell in bench(suite, "out")} == {"done"}
    assert {cell["status"] for cell in bench(suite, "out")} == {"kept"}
    assert {cell["status"] for cell in bench(suite | {"episodes": 3}, "out")} == {"done"}
    result = json.loads((tmp_path / "out/bandit/bc-1.json").read_text())
    assert (result["kind"], result["returns"], "coverage" in result) == ("score", [4, 4, 4], False)
    assert load_policy("out/bandit/bc-0.files")(np.array([0])).tolist() == [0]
    (dataset,) = leaderboard("out")["datasets"]
    clone = dataset["cells"]["bc"]
    assert (dataset["name"], dataset["per_seed"], clone["values"], clone["assessed"]) == (
        "bandit",
        True,
        [0, 100],
        False,
    )
    assert clone["suboptimality"] == pytest.approx(0)
