"""Arrays, tables and graphs as other tools lay them out."""

import gymnasium
import numpy as np
import pandas as pd
import pytest
from tasks import logged

from offline_lowrank import InputError, Transitions, inspect, load, load_policy
from offline_lowrank.data.transitions import fingerprint, with_spaces
from offline_lowrank.policies.compatibility import fitted_to
from offline_lowrank.spaces.box import Box


@pytest.fixture(scope="module")
def truth():
    return logged("CartPole-v1", 12)


def kinds(data):
    return [found["kind"] for found in inspect(data)["findings"]]


def test_the_public_rollouts_have_their_known_episodes(public):
    pendulum = load(public / "buffers" / "sb_expert_pendulum.npz")
    assert (pendulum.episodes, pendulum.returns().mean()) == (100, pytest.approx(-149.87, abs=0.005))
    cartpole = load(public / "buffers" / "imitation_cartpole.npz")
    assert (cartpole.episodes, len(cartpole), cartpole.next_known.all()) == (57, 26_964, True)
    assert np.abs(cartpole.observations[cartpole.episode_starts()]).max() <= 0.05  # where CartPole starts


def test_episode_starts_begin_episodes(truth):
    arrays = {"obs": truth.observations, "actions": truth.actions, "rewards": truth.rewards}
    data = load(arrays | {"episode_starts": truth.steps() == 0, "episode_returns": truth.returns()})
    assert np.array_equal(data.episode_ids, truth.episode_ids)


@pytest.mark.parametrize("ends", ["indices", "flags"])
def test_episodes_may_each_hold_their_final_observation(truth, ends, tmp_path):
    splits = truth.episode_starts()[1:]
    after = np.append(splits, len(truth))
    observations = np.insert(truth.observations, after, truth.next_observations[after - 1], axis=0)
    marks = {"indices": splits, "terminal": np.ones(12, bool)} if ends == "indices" else {"dones": truth.terminals}
    infos = np.array([{"never": "unpickled"}])
    np.savez(tmp_path / "log.npz", obs=observations, acts=truth.actions, rews=truth.rewards, infos=infos, **marks)
    assert fingerprint(load(tmp_path / "log.npz")) == fingerprint(truth)


@pytest.mark.parametrize(("now", "later"), [("s", "sp"), ("s", "s'"), ("state", "state_prime"), ("obs", "obs_tp1")])
def test_a_successor_is_known_by_its_observation_s_name(now, later, tmp_path):
    (tmp_path / "log.csv").write_text(f"{now},a,r,{later}\n1,0,0,3\n2,1,1,1\n0,1,0,2\n")
    assert load(tmp_path / "log.csv").next_observations.tolist() == [3, 1, 2]


def test_a_propensity_score_is_used_and_a_column_that_looks_like_a_role_is_reported():
    frame = pd.DataFrame({"state": [0, 1], "action": [0, 1], "reward": [0, 1], "propensity_score": [0.5, 0.25]})
    assert np.exp(load(frame).action_log_probs).tolist() == [0.5, 0.25]
    found = inspect(frame.rename(columns={"propensity_score": "prob_chosen"}).assign(is_done=0))["findings"]
    remedies = " ".join(each["remedy"] for each in found if each["kind"] == "unused_column")
    assert "action_prob=prob_chosen" in remedies and "terminal=is_done" in remedies


@pytest.mark.parametrize("compact", [False, True])
def test_ogbench_s_terminals_end_trajectories_and_its_masks_end_the_task(compact):
    states, success = np.arange(10.0)[:, None], np.isin(np.arange(10), [2, 3])
    arrays = {"observations": states, "actions": states / 20, "rewards": success - 1.0, "masks": 1.0 - success}
    valid = np.arange(10) % 5 < 4
    if compact:
        arrays |= {"terminals": 1.0 * (np.arange(10) % 5 >= 3), "valids": 1.0 * valid}
    else:
        arrays |= {"terminals": 1.0 * (np.arange(10) % 5 == 3), "next_observations": states + 1}
        arrays = {key: values[valid] for key, values in arrays.items()}
    data = load(arrays)
    assert (np.flatnonzero(data.terminals).tolist(), np.flatnonzero(data.timeouts).tolist()) == ([2, 3], [7])
    assert data.next_observations[:, 0].tolist() == [1, 2, 3, 4, 6, 7, 8, 9] and data.next_known.all()
    assert "success_masks" in kinds(data)


def vector_log(name, steps, mode="NextStep", **options):
    """Arrays shaped (time, env, …), and the steps that Gymnasium spent on resets."""
    envs = gymnasium.make_vec(name, 4, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **options)
    envs.action_space.seed(0)
    now, rows = envs.reset(seed=0)[0], []
    for _ in range(steps):
        following, reward, terminated, truncated, info = envs.step(action := envs.action_space.sample())
        final = following.copy()
        for env in np.flatnonzero(info.get("_final_obs", ())):
            final[env] = info["final_obs"][env]
        rows.append((now, action, reward, final, terminated, truncated))
        now = following
    keys = ("observations", "actions", "rewards", "next_observations", "terminated", "truncated")
    arrays = dict(zip(keys, map(np.array, zip(*rows, strict=True)), strict=True))
    ended = arrays["terminated"] | arrays["truncated"]
    return arrays, np.vstack([np.zeros((1, 4), bool), ended[:-1]]) & (mode == "NextStep")


def streams(values):
    return values.swapaxes(0, 1).reshape(-1, *values.shape[2:])


@pytest.mark.parametrize("held", ["as filled", "half empty", "wrapped round", "env first"])
def test_a_replay_buffer_is_one_stream_for_each_env(held):
    log, _ = vector_log("CartPole-v1", 100, "SameStep")
    buffer = {key: log[key] for key in ("observations", "next_observations", "rewards")}
    buffer |= {"actions": log["actions"][..., None], "dones": 1.0 * log["terminated"], "timeouts": 0.0 * log["rewards"]}
    change = {
        "as filled": lambda values: values,
        "half empty": lambda values: np.concatenate([values, 0 * values]),
        "wrapped round": lambda values: np.roll(values, 30, axis=0),
        "env first": lambda values: values.swapaxes(0, 1),
    }[held]
    buffer = {key: change(values) for key, values in buffer.items()}
    data = load(buffer | ({"pos": 30, "full": True} if held == "wrapped round" else {}))
    for key in ("observations", "actions", "next_observations"):
        assert np.array_equal(getattr(data, key), streams(log[key]))
    assert data.episodes == log["terminated"][:-1].sum() + 4 and "reset_steps" not in kinds(data)


@pytest.mark.parametrize("stored", [True, False])
@pytest.mark.parametrize(("name", "steps"), [("CartPole-v1", 500), ("Pendulum-v1", 700), ("FrozenLake-v1", 200)])
def test_a_vector_env_s_reset_steps_are_found_and_left_out(name, steps, stored):
    log, resets = vector_log(name, steps)
    data = load({key: values for key, values in log.items() if stored or key != "next_observations"})
    assert "reset_steps" in kinds(data)
    assert np.array_equal(data.observations, streams(log["observations"])[~streams(resets)])
    known = data.next_known
    assert np.array_equal(data.next_observations[known], streams(log["next_observations"])[~streams(resets)][known])
    assert known.sum() >= len(data) - 4


@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake-v1", "MountainCar-v0"])
def test_a_first_step_that_pays_nothing_is_no_reset_step(name):
    log, _ = vector_log(name, 450, "SameStep")
    log["rewards"] = 1.0 * log["terminated"]
    assert len(load(log)) == len(load({key: log[key] for key in log if key != "next_observations"})) == 1800


@pytest.mark.parametrize("stored", [True, False])
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    ("name", "limit", "steps"),
    [
        ("Acrobot-v1", 50, 260),
        ("Acrobot-v1", 10, 98),
        ("MountainCar-v0", 20, 104),
        ("Taxi", 30, 620),
        ("Pendulum-v1", 5, 60),
    ],
)
def test_a_reset_step_is_found_where_the_reset_is_no_jump(name, limit, steps, sparse, stored):
    name = next(each for each in gymnasium.registry if each.startswith(name))
    for mode in ("NextStep", "SameStep"):
        log, resets = vector_log(name, steps, mode, max_episode_steps=limit)
        log["rewards"] = 1.0 * log["truncated"] if sparse else log["rewards"]
        data = load({key: values for key, values in log.items() if stored or key != "next_observations"})
        assert np.array_equal(data.observations, streams(log["observations"])[~streams(resets)])
        assert mode == "SameStep" or "misplaced_timeout" not in kinds(data)


def test_one_ending_shows_a_reset_step_where_no_other_step_pays_nothing():
    log, _ = vector_log("Acrobot-v1", 200, max_episode_steps=150)
    assert load({key: values[:, 0] for key, values in log.items()}).episode_lengths().tolist() == [150, 49]


@pytest.mark.parametrize("first_row", [0, 7])
def test_shifted_successors_and_an_unpaid_first_step_are_no_reset_step(first_row):
    log = {
        key: values[:, 0] for key, values in vector_log("Acrobot-v1", 500, "SameStep", max_episode_steps=50)[0].items()
    }
    log["rewards"][::50], log["next_observations"] = 0, np.roll(log["observations"], -1, axis=0)
    assert len(load({key: values[first_row:] for key, values in log.items()})) == 500 - first_row


@pytest.mark.parametrize(
    ("logged_shape", "graph_shape", "axes"),
    [
        ((4, 5, 3), (3, 4, 5), (2, 0, 1)),
        ((4, 5, 3), (3, "height", "width"), (2, 0, 1)),
        ((3, 4, 5), (4, 5, 3), (1, 2, 0)),
        ((3, 4, 5), (3, 4, 5), (0, 1, 2)),
        ((4, 5, 3), (60,), (0, 1, 2)),
        ((6, 10), (1, 6, 10), (0, 1)),
        ((6, 10), (10, 6), None),
        ((4, 5, 3), (5, 4, 3), None),
    ],
)
def test_an_image_reaches_an_onnx_policy_in_its_layout(tmp_path, logged_shape, graph_shape, axes):
    onnx = pytest.importorskip("onnx")
    make, real = onnx.helper, onnx.TensorProto.FLOAT
    ends = [make.make_tensor_value_info(*end) for end in (("x", real, ["n", *graph_shape]), ("y", real, ["n", 60]))]
    body = make.make_graph([make.make_node("Flatten", ["x"], ["y"])], "policy", ends[:1], ends[1:])
    onnx.save(make.make_model(body, opset_imports=[make.make_opsetid("", 17)], ir_version=8), tmp_path / "p.onnx")
    images = np.random.default_rng(0).random((4, *logged_shape), np.float32)
    policy, data = load_policy(tmp_path / "p.onnx"), Transitions(images, images.reshape(4, 60), np.zeros(4))
    for actions in (lambda: policy(images), lambda: policy.adapted(data)(data.observations)):
        if axes is None:
            with pytest.raises(InputError):
                actions()
        else:
            assert np.array_equal(actions(), [image.transpose(axes).ravel() for image in images])


def graph(path, outputs):
    """Each output is the two observed numbers times a matrix."""
    onnx = pytest.importorskip("onnx")
    make, real = onnx.helper, onnx.TensorProto.FLOAT
    nodes = [make.make_node("MatMul", ["input", f"w_{name}"], [name]) for name in outputs]
    weights = [onnx.numpy_helper.from_array(np.float32(each), f"w_{name}") for name, each in outputs.items()]
    ends = [make.make_tensor_value_info(name, real, ["rows", len(each[0])]) for name, each in outputs.items()]
    body = make.make_graph(nodes, "policy", [make.make_tensor_value_info("input", real, ["rows", 2])], ends, weights)
    onnx.save(make.make_model(body, opset_imports=[make.make_opsetid("", 17)], ir_version=8), path)
    return path


SEEN = np.array([[np.log(3), 0], [0, 2]], np.float32)
VALUE = [[7.0], [7.0]]


@pytest.mark.parametrize(
    "outputs", [{"logits": np.eye(2)}, {"value": VALUE, "17": np.eye(2)}, {"5": VALUE, "6": np.eye(2)}]
)
def test_a_graph_s_logits_are_read_as_probabilities(outputs, tmp_path):
    path, data = graph(tmp_path / "ppo.onnx", outputs), Transitions(SEEN, [0, 1], [0, 0])
    assert fitted_to(data, "ppo", load_policy(path)).probabilities(SEEN)[0] == pytest.approx([0.75, 0.25])
    assert fitted_to(data, "ppo", load_policy(path, deterministic=True))(SEEN).tolist() == [0, 1]


def test_a_graph_s_continuous_actions_are_clipped_and_its_value_is_no_action(tmp_path):
    data = with_spaces(Transitions(SEEN, [0.0, 0.5], [0, 0]), Box((2,)), Box((1,), (-1.0,), (1.0,)))
    path = graph(tmp_path / "ppo.onnx", {"values": VALUE, "actions": [[0.5], [-3.0]], "log_prob": VALUE})
    assert fitted_to(data, "ppo", load_policy(path))(SEEN)[:, 0] == pytest.approx([np.log(3) / 2, -1])
    with pytest.raises(InputError, match="does not fit"):
        fitted_to(data, "ppo", load_policy(graph(tmp_path / "other.onnx", {"actions": np.eye(2), "values": VALUE})))
