"""Learning from every kind of space. In each task a sign shows which action pays, so the best return is known."""

import json

import gymnasium as gym
import minari
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from PIL import Image
from tasks import BRIEF, NO_SEARCH

from offline_lowrank import (
    InputError,
    collect,
    convert,
    coverage,
    evaluate,
    export,
    load,
    load_policy,
    run,
)
from offline_lowrank.spaces.frames import layout_of
from offline_lowrank.spaces.parsing import from_gymnasium

pytestmark = pytest.mark.filterwarnings("ignore")
STEPS = 5
FAST = {"gaussian": {"ranks": [32], "steps": 1200}, "actor-critic": {"rounds": 60}} | NO_SEARCH
FAST |= {"embedding": {"features": 8, "channels": 8, "width": 32, "steps": 1200, "batch_size": 64}}
FAST |= {
    "values": {"steps": 200},
    "cloning": {"steps": 600},
    "iql": {"steps": 1000, "width": 32, "learning_rate": 0.01},
}
COLOURS = ("red", "green", "blue", "grey")
FRAME = spaces.Box(0, 255, (70, 33, 3), np.uint8)


def frame(sign, rng):
    pixels = rng.integers(30, size=FRAME.shape, dtype=np.uint8)
    pixels[17 * sign + 4 : 17 * sign + 12, (left := rng.integers(10, 15)) : left + 8, 0] = 250
    return pixels


def grid(sign, rng):
    """Category 5 marks the sign's row. It lies between the others, so no number's size gives it away."""
    cells = rng.choice(np.uint8([1, 9]), (4, 4, 2))
    cells[sign, 1, 0] = 5
    return cells


def mission(sign, rng):
    return f"{rng.choice(['go to', 'fetch', 'pick up'])} the {COLOURS[sign]} {rng.choice(['key', 'ball'])}"


TEXT = spaces.Text(30, charset="abcdefghijklmnopqrstuvwxyz ")
SIGNS = {
    "number": (spaces.Discrete(4), lambda sign, rng: sign),
    "vector": (spaces.Box(-9, 9, (1,)), lambda sign, rng: np.float32([sign + rng.normal(0, 0.05)])),
    "grid": (spaces.Box(0, 255, (4, 4, 2), np.uint8), grid),
    "text": (TEXT, mission),
    "image": (FRAME, frame),
    "mixture": (  # the picture has one half of the sign, and the text the other
        spaces.Dict(view=FRAME, more=spaces.Tuple([TEXT, spaces.Discrete(3), spaces.Box(0, 1, (2,))])),
        lambda sign, rng: {
            "view": frame(sign // 2, rng),
            "more": (mission(sign % 2, rng), rng.integers(3), rng.random(2, np.float32)),
        },
    ),
}
ACTIONS = {  # with the share of an action that is right
    "one": (spaces.Discrete(4), lambda sign, action: action == sign),
    "few": (spaces.MultiDiscrete([2, 2], start=[1, 0]), lambda sign, action: 2 * action[0] + action[1] == sign + 2),
    "many": (spaces.MultiDiscrete([4] * 4), lambda sign, action: np.mean(action == (sign + np.arange(4)) % 4)),
    "bits": (spaces.MultiBinary(8), lambda sign, action: np.mean(action == (np.arange(8) % 4 == sign))),
    "mixed": (
        spaces.Dict(pick=spaces.Discrete(4), rest=spaces.Tuple([spaces.Box(-10, 40, (1,)), spaces.MultiBinary(1)])),
        lambda sign, action: np.mean(
            [action["pick"] == sign, 1 - abs(action["rest"][0][0] / 10 - sign) / 2, action["rest"][1][0] == sign % 2]
        ),
    ),
}


class Signs(gym.Env):
    def __init__(self, seen, acted):
        (self.observation_space, self.shown), (self.action_space, self.paid) = SIGNS[seen], ACTIONS[acted]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign = int(self.np_random.integers(4))
        return self.shown(self.sign, self.np_random), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = float(self.paid(self.sign, action))
        return self.reset()[0], reward, False, False, {}


gym.register("Signs-v0", f"{__name__}:Signs", max_episode_steps=STEPS)


def logs(seen, acted="one", episodes=1000):
    return collect("Signs-v0", env_kwargs={"seen": seen, "acted": acted}, episodes=episodes)


def batched(values):
    """As an environment's observations are batched: a dict or a tuple of arrays, with a list for text."""
    if isinstance(values[0], dict):
        return {key: batched([value[key] for value in values]) for key in values[0]}
    if isinstance(values[0], tuple):
        return tuple(map(batched, zip(*values, strict=True)))
    return list(values) if isinstance(values[0], str) else np.array(values)


def shown(seen, count=40):
    rng = np.random.default_rng(1)
    signs = rng.integers(4, size=count)
    return signs, batched([SIGNS[seen][1](sign, rng) for sign in signs])


def exported(folder, observations):
    export(folder, folder / "policy.onnx")
    session = onnxruntime.InferenceSession(folder / "policy.onnx")
    return session.run(None, {"observations": observations})[0]


def learned(seen, acted, algorithm, folder):
    settings = FAST if algorithm == "rep-lcb" else FAST | {"gaussian": BRIEF["gaussian"]}  # IQL does not use the model
    result = run(logs(seen, acted), algorithm=algorithm, settings=settings, gamma=0.5, episodes=10, out=folder)
    assert result.summary["mean_return"] > 0.85 * STEPS
    return load_policy(folder)


def cases(combined, for_rep_lcb, for_iql):
    """Both learners get the space that combines the others. Each of those others needs only one learner."""
    slow = [*((kind, "rep-lcb") for kind in for_rep_lcb), *((kind, "iql") for kind in (combined, *for_iql))]
    return [(combined, "rep-lcb"), *(pytest.param(*case, marks=pytest.mark.slow) for case in slow)]


@pytest.mark.parametrize(("seen", "algorithm"), cases("mixture", ["grid", "image"], ["text"]))
def test_the_sign_is_read_from_any_observation_and_the_export_agrees(seen, algorithm, tmp_path):
    policy, (signs, raw) = learned(seen, "one", algorithm, tmp_path), shown(seen)
    flat = from_gymnasium(SIGNS[seen][0]).flatten(raw)
    assert (policy(raw) == signs).mean() > 0.85
    assert np.array_equal(policy(flat), policy(raw))
    given = raw if isinstance(raw, np.ndarray) else flat
    assert np.array_equal(exported(tmp_path, given.astype(np.float32)), policy(raw))
    assert json.loads((tmp_path / "policy.json").read_text())["format_version"] == 2


@pytest.mark.parametrize(("acted", "algorithm"), cases("mixed", ["few", "many"], ["bits"]))
def test_an_action_of_several_parts_is_learned_and_the_export_agrees(acted, algorithm, tmp_path):
    policy, (_, raw) = learned("vector", acted, algorithm, tmp_path), shown("vector")
    actions = policy(raw)
    if acted == "mixed":
        assert set(actions) == {"pick", "rest"}
        actions = np.column_stack([actions["pick"], *actions["rest"]])
    else:
        assert all(ACTIONS[acted][0].contains(action) for action in actions)
    assert np.allclose(exported(tmp_path, raw), actions, atol=1e-3)
    space = policy.action_space
    assert np.allclose(space.flatten(load_policy(tmp_path / "policy.onnx")(raw)), space.flatten(policy(raw)), atol=1e-3)


def test_a_few_discrete_choices_are_one_for_tables_and_importance_weights():
    data = logs("number", "few")

    def right(signs):
        return np.column_stack([1 + signs // 2, signs % 2])

    result = run(data, gamma=0.5).summary
    assert (result["model"] in ("tabular", "latent"), result["mean_return"]) == (True, STEPS)
    estimates = evaluate(data, [right], offline=True, gamma=0.5).summary["policies"][0]["estimates"]
    assert estimates["doubly_robust"] == pytest.approx(2 - 0.5**4, abs=0.05)


@pytest.mark.slow
def test_cloning_keeps_each_part_of_an_action():
    def right(seen):
        signs = seen.round().astype(int)
        return {"pick": signs[:, 0], "rest": (10.0 * signs, signs % 2)}

    data = collect("Signs-v0", [right], env_kwargs={"seen": "vector", "acted": "mixed"}, epsilon=0.3, episodes=300)
    assert (
        run(data, algorithm="bc", settings=BRIEF | {"cloning": {}}, episodes=10).summary["mean_return"] > 0.95 * STEPS
    )


@pytest.mark.slow
def test_a_policy_that_reads_text_is_valued_without_an_environment():
    def reader(missions):
        return np.array([COLOURS.index(text.split()[-2]) for text in missions])

    found = evaluate(logs("text"), {"right": reader}, offline=True, gamma=0.5, settings=FAST).summary["policies"][0]
    assert found["estimates"]["doubly_robust"] == pytest.approx(2 - 0.5**4, abs=0.2)
    assert found["estimates"]["combined"] == pytest.approx(2 - 0.5**4, abs=0.3)


def test_frames_are_shrunk_to_the_means_of_their_blocks():
    pixels = np.random.default_rng(0).integers(256, size=(210, 160, 3), dtype=np.uint8)
    ours = layout_of(pixels.shape).shrink(pixels.reshape(1, -1), whole_numbers=True).reshape(52, 53, 3)
    theirs = np.asarray(Image.fromarray(pixels[:208, :159]).reduce((3, 4)))
    assert ours.dtype == np.uint8
    assert np.abs(ours.astype(int) - theirs).max() <= 1
    first = layout_of((3, 210, 160)).shrink(pixels.transpose(2, 0, 1).reshape(1, -1), whole_numbers=True)
    assert np.array_equal(first.reshape(3, 52, 53).transpose(1, 2, 0), ours)


@pytest.fixture
def large(tmp_path, monkeypatch):
    """Writes a dataset by Minari, and makes it count as too large to hold whole."""
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    monkeypatch.setattr("offline_lowrank.data.sources.minari.reader._WHOLE_BYTES", 0)
    monkeypatch.setattr("offline_lowrank.data.sources.minari.episodes._PART_BYTES", 20_000)

    def write(seen, **options):
        data, env, episodes = logs(seen, episodes=12), gym.make("Signs-v0", seen=seen, acted="one"), []
        for start in data.episode_starts():
            rows = slice(start, start + STEPS)
            flat = np.vstack([data.observations[rows], data.next_observations[rows][-1:]])
            raw = data.observation_space.unflatten(flat)
            raw = raw | {"view": np.uint8(raw["view"])} if isinstance(raw, dict) else raw
            flags = {"terminations": data.terminals[rows], "truncations": data.timeouts[rows]}
            episodes.append(
                EpisodeBuffer(observations=raw, actions=data.actions[rows], rewards=data.rewards[rows], **flags)
            )
        minari.create_dataset_from_buffers("signs-v0", episodes, env, **options)
        return "signs-v0"

    return write


@pytest.mark.parametrize(
    ("seen", "form", "jpeg"), [("image", "hdf5", True), ("mixture", "hdf5", False), ("image", "arrow", True)]
)
def test_large_images_are_held_small_and_as_bytes_but_converted_whole(seen, form, jpeg, large, tmp_path):
    name = large(seen, data_format=form, jpeg_encoding=jpeg)
    small, whole = load(name), load(name, whole_frames=True)
    assert (small.observations.dtype, [found.kind for found in small.origin.findings]) == (np.uint8, ["shrunk_frames"])
    raw = [data.observation_space.unflatten(data.next_observations) for data in (small, whole)]
    views = [each["view"] if seen == "mixture" else each for each in raw]
    assert np.abs(views[0] - views[1].reshape(-1, 35, 2, 33, 3).mean(axis=2)).max() <= 0.5
    if seen == "mixture":
        assert raw[0]["more"][0] == raw[1]["more"][0]
        assert np.array_equal(raw[0]["more"][2], raw[1]["more"][2])
    convert(name, tmp_path / "copy-v0")
    assert np.array_equal(load(tmp_path / "copy-v0", whole_frames=True).observations, whole.observations)
    assert np.array_equal(load(tmp_path / "copy-v0").observations, small.observations)
    with pytest.raises(InputError, match="shrunk on loading"):
        convert(small, tmp_path / "other-v0")


@pytest.mark.slow
@pytest.mark.parametrize("seen", ["image", "mixture"])
def test_shrinking_on_loading_changes_no_result_and_other_policies_see_whole_frames(seen, large):
    def looker(raw):
        frames = raw["view"] if seen == "mixture" else raw
        assert frames.shape[1:] == FRAME.shape
        return frames[..., 0].sum(axis=2).argmax(axis=1) // 17

    name, options = large(seen), {"settings": FAST, "episodes": 4, "effort": "quick"}
    small, whole = (run(load(name, whole_frames=each), compare=[looker], **options) for each in (False, True))
    assert small.summary["returns"] == whole.summary["returns"]
    assert small.summary["comparators"] == whole.summary["comparators"]
    assert seen == "mixture" or small.summary["comparators"][-1]["mean_return"] == STEPS
    with pytest.raises(InputError, match="cannot be asked about the logged frames"):
        coverage(name, [looker], offline=True)


def test_features_of_one_s_own_are_given_grids_as_they_are_and_no_text():
    def features(observations, actions):
        signs = observations.reshape(-1, 4, 4, 2)[:, :, 1, 0] == 5
        return (signs[:, :, None] * np.eye(4)[actions][:, None]).reshape(len(actions), -1)

    assert not coverage(logs("grid", episodes=20), model=features, episodes=2).summary["learned_encoder"]
    with pytest.raises(InputError, match="Choose auto or gaussian"):
        run(logs("text", episodes=2), model=features)
