"""States that hold several observations."""

import gymnasium as gym
import numpy as np
import pytest
from tasks import BRIEF, HALF_SIZE, NO_SEARCH, logged
from test_spaces import FAST

from offline_lowrank import InputError, Transitions, collect, coverage, evaluate, export, load, load_policy, run
from offline_lowrank.algorithms.preprocessing import preprocess
from offline_lowrank.algorithms.representation import represent
from offline_lowrank.api.config import configure
from offline_lowrank.data.history import states_at
from offline_lowrank.models.history_choice import chosen_history
from offline_lowrank.models.simulator import JUDGES
from offline_lowrank.nn.batches import Batches
from offline_lowrank.report.commands import command
from offline_lowrank.report.notes import notes
from offline_lowrank.results.reading import parse_result
from offline_lowrank.spaces.stacked import stacked_space


class Recall(gym.Env):
    """Shows a sequence in which each symbol is the sum of the two before it, modulo 3. Naming the last but one pays."""

    observation_space = action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.earlier, self.symbol = self.np_random.integers(3, size=2).tolist()
        return self.symbol, {}

    def step(self, action):
        reward = float(action == self.earlier)
        self.earlier, self.symbol = self.symbol, (self.earlier + self.symbol) % 3
        return self.symbol, reward, False, False, {}


def blind_cartpole():
    env = gym.make("CartPole-v1").unwrapped
    return gym.wrappers.TransformObservation(env, lambda seen: seen[::2], gym.spaces.Box(-9, 9, (2,)))


gym.register("Recall-v0", Recall, max_episode_steps=10)
gym.register("BlindCartPole-v0", blind_cartpole, max_episode_steps=500)
RECALL_BEST = 9 + 1 / 3  # the first step is a guess


def test_a_history_never_crosses_an_episode_s_start_or_a_gap():
    seen, known = np.float32([[1], [3], [7], [20], [30], [50], [60]]), [1, 1, 1, 1, 0, 1, 1]
    following = np.float32([[3], [7], [15], [30], [0], [60], [80]])
    data = Transitions(seen, np.arange(1.0, 8), np.zeros(7), following, None, None, [0, 0, 0, 1, 1, 1, 1], known)
    states, successors = states_at(data, np.arange(7), 3)
    assert states.tolist() == [
        [1, 0, 0, 0, 0],
        [3, 2, 0, 1, 0],
        [7, 4, 2, 2, 1],
        [20, 0, 0, 0, 0],
        [30, 10, 0, 4, 0],
        [50, 0, 0, 0, 0],
        [60, 10, 0, 6, 0],
    ]
    assert successors[[2, 4, 6]].tolist() == [[15, 8, 4, 3, 2], [30, 10, 0, 4, 0], [80, 20, 10, 7, 6]]
    assert np.array_equal(successors[[0, 1, 3, 5]], states[[1, 2, 4, 6]])
    completed = stacked_space(1, 1, 3).completed(states, data.actions, following)
    assert np.array_equal(completed[data.next_known], successors[data.next_known])


def test_a_model_predicts_only_the_newest_observation_and_copies_the_rest():
    config = configure("gaussian", history=3, settings=BRIEF)
    data = preprocess(logged("Pendulum-v1", 2), config).data
    model, batches = represent(data, config).selection.model, Batches(data, config)
    rows = np.arange(5, 25)
    predicted = model.step(batches.states(rows), batches.actions(rows), JUDGES, model.noise(batches.rng, 20))
    predicted = predicted.successors.numpy()
    predicted = model.scaling.encoder.mean + model.scaling.encoder.in_data_units(predicted)
    assert np.allclose(predicted[:, 3:6], predicted[:, :3] - data.observations[rows, :3], atol=1e-4)
    assert np.allclose(predicted[:, 6:], data.next_observations[rows, 6:], atol=1e-4)


def test_a_history_that_helps_less_clearly_is_suggested_and_not_taken(public):
    """Adroit's observations hold no velocities."""
    assert chosen_history(load(public / "minari/D4RL/door/human-v2"), configure()) == (1, 2)


@pytest.mark.parametrize(
    ("env", "history"),
    [("BlindCartPole-v0", 2), ("Recall-v0", 2), ("CartPole-v1", 1), ("Pendulum-v1", 1), ("FrozenLake-v1", 1)],
)
def test_a_history_is_taken_only_where_the_state_is_hidden(env, history):
    data = collect(env, episodes=20 if env == "Pendulum-v1" else 300)
    assert chosen_history(data, configure()) == (history, None)


@pytest.fixture(scope="module")
def recalled(tmp_path_factory):
    data, folder = collect("Recall-v0", episodes=500), tmp_path_factory.mktemp("recall")
    return data, run(data, settings=FAST, episodes=100, cache=folder / "cache", out=folder).summary, folder


def test_a_policy_with_a_history_does_what_none_without_can(recalled):
    data, result, _ = recalled
    assert (result["history"], result["mean_return"]) == (2, pytest.approx(RECALL_BEST, abs=0.2))
    assert "last 2 observations" in " ".join(notes(parse_result(result)))
    without = run(data, history=1, episodes=100, settings=NO_SEARCH).summary
    assert without["mean_return"] < 5
    assert "--history 1" in command(parse_result(without))


def test_each_row_is_an_episode_of_its_own_until_a_reset_and_so_in_the_export(recalled):
    folder = recalled[2]
    export(folder, folder / "policy.onnx")
    for policy in (load_policy(folder), load_policy(folder / "policy.onnx")):
        for first, second in (([0, 1, 2, 2], [1, 1, 0, 2]), ([2, 0, 0, 1], [2, 2, 0, 0])):
            policy.reset()
            opening = policy(np.array(first))
            assert policy(np.array(second)).tolist() == first
            assert policy((np.array(first) + second) % 3).tolist() == second
            policy.reset()
            assert np.array_equal(policy(np.array(first)), opening)


@pytest.mark.slow
def test_a_saved_policy_is_valued_on_the_logged_histories(recalled):
    data, _, folder = recalled
    true = 1 / 3 + sum(0.8**step for step in range(1, 10))
    options = {"offline": True, "gamma": 0.8, "settings": FAST, "cache": folder / "cache"}
    estimates = evaluate(data, [folder], **options).summary["policies"][0]["estimates"]
    assert estimates["fitted_q"] == pytest.approx(true, abs=0.15)
    with pytest.raises(InputError, match="remembers earlier steps"):
        evaluate(data, [folder], offline=True, history=1)


class Repeater:
    def reset(self):
        self.last = None

    def __call__(self, symbols):
        actions, self.last = symbols if self.last is None else self.last, symbols
        return actions


@pytest.mark.slow
def test_another_policy_that_remembers_is_only_rolled_out(recalled):
    options = {"offline": True, "gamma": 0.8, "model": "gaussian", "settings": FAST}
    estimates = evaluate(recalled[0], [Repeater()], **options).summary["policies"][0]["estimates"]
    assert estimates["combined"] == pytest.approx(1 / 3 + sum(0.8**step for step in range(1, 10)), abs=0.4)
    assert (estimates["fitted_q"], estimates["importance_sampling"]) == (None, None)
    assert "remembers" in estimates["fitted_q_reason"]


def test_a_reset_that_forgets_nothing_keeps_exact_values():
    class Still:
        def reset(self):
            pass

        def __call__(self, states):
            return np.zeros(len(states), int)

    class Turning(Still):
        def reset(self):
            self.steps = 0

        def __call__(self, states):
            self.steps += 1
            return np.full(len(states), self.steps % 4)

    rows = coverage(collect("FrozenLake-v1", episodes=50), [Still(), Turning()], episodes=5).summary["comparators"]
    assert [row["value_source"] for row in rows[-2:]] == ["exact", "rollout"]


@pytest.mark.parametrize("history", [0, 65, "some", 1.5, True])
def test_a_history_that_is_no_count_is_refused(history):
    with pytest.raises(InputError, match="history must be"):
        run(load("demo"), history=history)


@pytest.mark.slow
def test_a_pole_is_balanced_without_its_velocities():
    def balancing(seen, rng):
        return int(rng.integers(2) if rng.random() < 0.5 else seen @ [0.1, 0.3, 3, 1] > 0)

    full = logged("CartPole-v1", 300, balancing)
    data = Transitions(
        full.observations[:, ::2],
        full.actions,
        full.rewards,
        full.next_observations[:, ::2],
        full.terminals,
        full.timeouts,
    )
    assert run(data, env="BlindCartPole-v0", effort="quick", episodes=10, settings=HALF_SIZE).mean_return > 400
