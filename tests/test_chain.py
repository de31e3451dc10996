"""The chain for mazes: its slow features, its routes and its follower."""

import gymnasium as gym
import numpy as np
import pytest
from scipy.signal import lfilter
from tasks import logged
from test_generated_files import BRIEF

from offline_lowrank import InputError, Transitions, coverage, export, load_policy, load_representation, run
from offline_lowrank.algorithms.rep_lcb import RepLCB
from offline_lowrank.algorithms.representation import represent
from offline_lowrank.api.config import configure
from offline_lowrank.models import rollout_simulator, simulator_fit
from offline_lowrank.models.chain import Chain
from offline_lowrank.models.routes import best_routes
from offline_lowrank.models.slow_features import explained_by_distance
from offline_lowrank.planning import follower
from offline_lowrank.report.notes import notes
from offline_lowrank.results.reading import parse_result

SPEED, LIMIT = 0.1, 200
CORNERS = np.float32([[0.5, 0.5], [0.5, 4.5], [4.5, 4.5], [4.5, 0.5]])
PLACE = gym.spaces.Box(0, 5, (2,))


class Ring(gym.Env):
    """A corridor round a block. It starts in the first corner, and pays 1 within 0.4 of the last, or of any corner."""

    action_space = gym.spaces.Box(-1, 1, (2,))

    def __init__(self, any_goal=False):
        self.any_goal = any_goal
        self.observation_space = gym.spaces.Dict(achieved_goal=PLACE, desired_goal=PLACE) if any_goal else PLACE

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = CORNERS[0] + self.np_random.uniform(-0.2, 0.2, 2).astype(np.float32)
        self.goal = CORNERS[self.np_random.integers(1, 4) if self.any_goal else 3]
        return self.seen(), {}

    def step(self, action):
        for axis in np.eye(2, dtype=np.float32):
            moved = (self.place + SPEED * axis * np.clip(action, -1, 1)).clip(0, 5).astype(np.float32)
            self.place = self.place if (np.abs(moved - 2.5) < 1.5).all() else moved
        return self.seen(), float(np.linalg.norm(self.place - self.goal) < 0.4), False, False, {}

    def seen(self):
        return {"achieved_goal": self.place, "desired_goal": self.goal} if self.any_goal else self.place


gym.register("Ring-v0", Ring, max_episode_steps=LIMIT)


def wandering(any_goal):
    """Walks from corner to corner at random, in short episodes, and never takes the side from the first to the last."""
    env, rng, rows, corner = Ring(any_goal), np.random.default_rng(0), [], 1
    env.reset(seed=0)
    flat = lambda seen: np.float32(gym.spaces.flatten(env.observation_space, seen))  # noqa: E731
    for step in range(24_000):
        if any_goal and step % 80 == 0:
            env.goal = CORNERS[rng.integers(4)]
        if np.linalg.norm(offset := CORNERS[corner] - env.place) < 0.2:
            corner = rng.choice([each for each in (corner - 1, corner + 1) if 0 <= each < 4])
        seen, action = flat(env.seen()), (3 * offset).clip(-1, 1) + rng.normal(0, 0.3, 2)
        successor, reward, *_ = env.step(action)
        rows.append((seen, action.clip(-1, 1), reward, flat(successor), False, step % 80 == 79))
    return Transitions(*map(np.array, zip(*rows, strict=True)))


@pytest.mark.parametrize("any_goal", [pytest.param(False, marks=pytest.mark.slow), True])
def test_pieces_of_walks_are_joined_into_a_route_and_an_unlogged_corridor_is_not_covered(
    any_goal, tmp_path, monkeypatch
):
    for module in (simulator_fit, rollout_simulator):  # an environment leaves nothing for a simulator to do
        monkeypatch.setattr(module, "fit_simulator", None)

    def shortcut(seen):
        return (3 * (CORNERS[3] - (seen["achieved_goal"] if any_goal else seen))).clip(-1, 1)

    settings = BRIEF | {"chain": {"follower_width": 32}}
    options = {"env": "Ring-v0", "env_kwargs": {"any_goal": any_goal}, "settings": settings, "episodes": 12}
    made = run(data := wandering(any_goal), compare=[shortcut], out=tmp_path, **options)
    result = made.summary
    assert (result["model"], result["rank"]) == ("chain", 120)
    assert result["coverage"]["learned_policy"]["unsupported_mass"] < 0.02
    made.representation.save(tmp_path / "phi.safetensors")
    features = load_representation(tmp_path / "phi.safetensors").features(data.observations, data.actions)
    assert np.diag(made.representation.covariance) == pytest.approx(features.sum(axis=0), abs=0.01)
    assert (result["plan"]["kind"], result["plan"]["features"]) == ("chain", 2)
    assert min(result["returns"]) > LIMIT - 1.15 * 12 / SPEED  # the furthest goal is three sides of 4 away
    assert result["comparators"][-1]["covered"] is False
    assert "chain of 120 latents" in " ".join(notes(parse_result(result)))
    export(tmp_path, tmp_path / "policy.onnx")
    ours, exported = (load_policy(path)(data.observations[::50]) for path in (tmp_path, tmp_path / "policy.onnx"))
    assert np.isclose(ours, exported, atol=1e-3).all(axis=1).mean() > 0.99  # a tie between two latents may round apart


def test_a_mass_that_the_log_seldom_stops_comes_to_rest_at_its_goal():
    """It slides along a line, is pushed between random places, and is paid within 0.2 of 8."""

    def slide(states, pushes):
        speeds = (states[..., 1] + 0.2 * np.clip(pushes, -1, 1)).clip(-5, 5)
        return np.stack([states[..., 0] + 0.01 * speeds, speeds], axis=-1).astype(np.float32)

    rng, state, place, rows = np.random.default_rng(0), np.float32([5, 0]), 5, []
    for step in range(20_000):
        if abs(state[0] - place) < 0.1:
            place = rng.uniform(0, 10)
        push = np.clip(10 * (place - state[0]) - state[1] + rng.normal(0, 0.5), -1, 1)
        rows.append((state, [push], 1.0 * (abs(state[0] - 8) < 0.2), state := slide(state, push), 0, step % 200 == 199))
    data, states = Transitions(*map(np.array, zip(*rows, strict=True))), np.float32([[1, 0], [3, 0], [9.5, 0]])
    config = configure(settings=BRIEF | {"chain": {"follower_width": 32}})
    policy, places = RepLCB().fit(data, 0.99, config).policy, []
    for _ in range(400):
        states = slide(states, policy(states)[:, 0])
        places.append(states[:, 0])
    assert policy.kind == "following" and np.abs(np.array(places[-100:]) - 8).max() < 0.2


def test_the_follower_takes_after_the_faster_walks(monkeypatch):
    """Three walks in five go along a line at 0.5, and the rest at 1. So the median action is 0.5."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(300):
        action = rng.choice([0.5, 1], p=[0.6, 0.4]) * rng.choice([-1, 1])
        places = rng.uniform(0, 20) + SPEED * action * np.arange(31)
        rows += [
            ([places[t]], [action], 1.0 * (abs(places[t] - 18) < 0.4), [places[t + 1]], 0, t == 29) for t in range(30)
        ]
    data = Transitions(*map(np.array, zip(*rows, strict=True)))
    for weight, action in ((0, 0.5), (1, 1)):
        monkeypatch.setattr(follower, "_SPEED_WEIGHT", weight)
        config = configure(settings={"chain": {"follower_width": 16}})
        assert RepLCB().fit(data, 0.99, config).policy(np.float32([[5], [10]])) == pytest.approx(action, abs=0.1)


def test_a_route_pays_for_thin_crossings_and_never_takes_a_single_one():
    """Latent 0 reaches 3 directly, or round by 1 and 2, which is 40/30 times as far."""
    centres = np.float32([[0, 0], [0, 5], [30, 5], [30, 0]])

    def first_step(direct, **penalty):
        crossings = np.diag([400.0] * 3, 1)
        crossings[0, 3] = direct
        routes = best_routes(centres, crossings, 4, **penalty)
        return routes.waypoints[0, 3], routes.lengths[0, 3]

    # The two cost the same where 30 (1 + 3/√n) = 40 (1 + 3/20), which is at n = 31.6.
    assert [first_step(count) for count in (32, 31, 1)] == [(-1, 30), (1, 40), (1, 40)]
    assert first_step(1, weight=0, least=1) == (-1, 30)


def test_a_clock_that_runs_towards_a_reward_is_no_goal():
    rng, days = np.random.default_rng(0), np.tile(np.arange(200.0), 50)
    rewards = (days == 199) * (rng.random(len(days)) < 0.8)
    data = Transitions(
        np.column_stack([days, rng.normal(size=len(days))]), rng.normal(size=len(days)), rewards, timeouts=days == 199
    )
    assert explained_by_distance(rewards, 199 - days) > 0.99
    assert Chain().graph(data, 0) is None
    assert Chain().graph(logged("Pendulum-v1", 20), 0) is None
    with pytest.raises(InputError, match="found no goal"):
        run(data, model="chain")
    with pytest.raises(InputError, match="observations that are vectors"):
        run("demo", model="chain")


def test_a_posture_that_goes_with_a_place_by_chance_is_no_part_of_it():
    rng = np.random.default_rng(0)
    places = rng.uniform(-10, 10, (40, 1)) + rng.normal(0, 0.2, (40, 500)).cumsum(axis=1)
    postures = 0.03 * places.mean(axis=1, keepdims=True) + lfilter([1], [1, -0.97], rng.normal(0, 0.1, (40, 500)))
    seen, rewards = np.column_stack([places.ravel(), postures.ravel()]), np.abs(places.ravel() - 5) < 0.5
    chain = Chain().graph(
        Transitions(seen, rng.normal(size=20_000), rewards, timeouts=np.arange(20_000) % 500 == 499), 0
    )
    assert (np.abs(chain.features.weight) > 1e-6).tolist() == [[True], [False]]


def test_the_chain_s_moment_counts_the_rows_in_each_latent_and_it_reopens_from_the_cache(tmp_path):
    data, config = wandering(any_goal=False), configure("chain", cache=tmp_path)
    fitted, again = represent(data, config), represent(data, config)
    model, pairs = fitted.selection.model, (data.observations[::20], data.actions[::20])
    assert np.array_equal(fitted.moment(), np.diag(np.bincount(model.graph.latents(data.observations))))
    assert again.reused and again.selection.model.graph.steps == model.graph.steps
    assert np.array_equal(again.selection.model.features(*pairs), model.features(*pairs))


def test_a_numeric_alpha_weights_the_penalty_on_crossings():
    """A step costs 1 − γ of the range of values, so the default weight of 3 is an α of 0.03."""
    data, settings = wandering(any_goal=False), {"chain": {"follower_width": 4}}
    default, same, other = (
        RepLCB().fit(data, 0.99, configure(effort="quick", alpha=alpha, settings=settings)).policy.tensors["waypoints"]
        for alpha in ("auto", 0.03, 1)
    )
    assert np.array_equal(default, same) and not np.array_equal(default, other)


def test_logged_routes_are_not_covered_with_actions_that_the_log_never_took_there():
    """Each of these actions was logged somewhere: those along the next side of the ring."""
    data = wandering(any_goal=False)
    turned = Transitions(
        data.observations, data.actions[:, ::-1], data.rewards, data.next_observations, timeouts=data.timeouts
    )
    rows = coverage(data, [data, turned], env="Ring-v0", episodes=10).summary["comparators"]
    assert [row["covered"] for row in rows[-3:]] == [False, True, False]  # the first takes uniform actions
