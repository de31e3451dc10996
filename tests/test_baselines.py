"""IQL, TD3+BC and ReBRAC against numbers worked by hand, and what every learner may report."""

import itertools
import math
import time

import numpy as np
import pytest
import torch
from tasks import logged
from torch import nn, tensor

from offline_lowrank import InputError, Transitions, export, load_policy, run
from offline_lowrank.algorithms import baseline, iql, rebrac, td3_bc
from offline_lowrank.algorithms.snapshots import snapshots
from offline_lowrank.api.config import configure
from offline_lowrank.nn.batches import Batches
from offline_lowrank.nn.relu import Adam, Target, perceptron
from offline_lowrank.policies.compatibility import fitted_to
from offline_lowrank.spaces.box import Box
from offline_lowrank.spaces.discrete import Discrete

SMALL = {"width": 32, "batch_size": 64, "learning_rate": 3e-3}
SLIDER = logged("Slider-v0", 10)
CHOSEN, LOGGED = tensor([[1.0, 0], [0, 0]]), tensor([[0.0, 0], [0, -1]])


def fitted(name, data, gamma=0.9, seconds=None, **changes):
    config = configure(algorithm=name, settings={name: SMALL | changes}, seconds=seconds)
    return config.learner.fit(data, gamma, config).policy, config.report


def test_the_actors_losses_by_hand():
    values = tensor([6.0, -2], requires_grad=True)  # their mean is 2, and their mean size 4
    assert td3_bc.actor_loss(values, CHOSEN, LOGGED, 2.5).item() == pytest.approx(2 / 4 - 2.5 * 2 / 4)
    assert (loss := rebrac.actor_loss(values, CHOSEN, LOGGED, 0.1)).item() == pytest.approx(0.1 * 1 - 2 / 4)
    assert torch.autograd.grad(loss, values)[0].tolist() == [-1 / 8, -1 / 8]


def test_the_critics_targets_and_loss_by_hand():
    batch = baseline.Minibatch(None, None, tensor([1.0, 2]), None, LOGGED, tensor([1.0, 0]), tensor([0.5, 0.5]))
    assert rebrac.penalised_backups(batch, tensor([10.0, 10]), CHOSEN, 4).tolist() == [1 + 0.5 * 6, 2 + 0.5 * 10]
    assert baseline.critic_loss(tensor([[1.0, 3], [0, 0]]), tensor([1.0, 1])).item() == 2 + 1
    assert baseline.smoothed(tensor([0, 0, 0.9]), tensor([1.0, -9, 1]), 0.2, 0.5).tolist() == pytest.approx(
        [0.2, -0.5, 1]
    )


def test_iql_s_likelihoods_are_torch_s_and_its_rewards_span_the_published_range():
    outputs, log_stds = tensor([[0.3, -2], [1, 0]]), tensor([0.5, -1])
    normal = torch.distributions.Normal(outputs.tanh(), log_stds.exp()).log_prob(LOGGED).sum(dim=1)
    assert torch.allclose(iql.log_likelihoods(outputs, log_stds, LOGGED, Box((2,)).codec(LOGGED.numpy())), normal)
    assert torch.allclose(
        iql.log_likelihoods(outputs, log_stds, torch.eye(2), Discrete(2).codec()), outputs.log_softmax(dim=1).diag()
    )
    for length, span in [(200, 1000), (10, 10)]:
        ids = np.arange(2 * length) // length
        assert iql.IQL().reward_map(Transitions(ids, ids, ids, episode_ids=ids)) == (span / length, 0)


def test_adam_s_first_steps_and_a_target_by_hand():
    network = perceptron(Batches(SLIDER, configure()), 3, 2)
    before, target, adam = network[0].weight.detach().clone(), Target(network, 0.25), Adam(0.1, *network.parameters())
    signs = tensor([[1.0, -1, 1], [-1, -1, 1]])
    for share in (1, 0.5):  # under a constant gradient, each step is as long as the rate
        adam.descend(7 * (network[0].weight * signs).sum(), share)
    target.follow()
    assert torch.allclose(network[0].weight, before - 0.15 * signs, atol=1e-6)
    assert torch.allclose(target.network[0].weight, before - 0.25 * 0.15 * signs, atol=1e-6)


def test_iql_clones_a_bandit_s_actions_with_the_known_weights():
    """Rewards of 0 and 1 give weights in the ratio 1 to e³, whatever V is."""
    actions = np.arange(200) % 2
    policy, report = fitted(
        "iql",
        Transitions(0 * actions, actions, actions, terminals=actions >= 0),
        steps=500,
        target_rate=0.1,
        return_range=0,
    )
    assert np.diff(policy.outputs(np.zeros(1, int)))[0, 0] == pytest.approx(3, abs=0.3)
    value_losses = [loss.value for loss in report.losses if loss.name == "value"]
    assert np.mean(value_losses[-20:]) == pytest.approx((0.7 * 0.3**2 + 0.3 * 0.7**2) / 2, abs=0.01)  # V is 0.7


@pytest.mark.parametrize(
    ("name", "changes", "best"),
    [
        ("td3-bc", {"alpha": 2.5}, 2.5 / 2),
        ("rebrac", {"actor_penalty": 0.4, "critic_learning_rate": 0.01, "learning_rate": 0.01}, 1 / (2 * 0.4)),
    ],
)
def test_a_regularised_actor_stops_where_its_penalty_balances_the_slope(name, changes, best):
    """The reward is 3 + a, for a uniform in ±1. The actor's loss is then least where a (3 + a) = `best`."""
    actions = np.linspace(-1, 1, 400)[:, None]
    data = Transitions(0 * actions, 50 + 10 * actions, 3 + actions, terminals=np.ones(400))
    policy, _ = fitted(name, data, steps=500, **{"learning_rate": 1e-3, "batch_size": 128} | changes)
    assert (policy([[0.0]])[0, 0] - 50) / 10 == pytest.approx((math.sqrt(9 + 4 * best) - 3) / 2, abs=0.07)


@pytest.mark.parametrize("name", ["iql", "td3-bc", "rebrac"])
def test_a_seed_fixes_the_fit_and_the_global_generator_is_left_alone(name):
    state, changes = torch.get_rng_state(), {"steps": 6} | ({"dropout": 0.1} if name == "iql" else {})
    with torch.no_grad():
        first, second = (fitted(name, SLIDER, **changes)[0](SLIDER.observations) for _ in range(2))
    assert (np.array_equal(first, second), torch.equal(state, torch.get_rng_state())) == (True, True)


def test_steps_follow_the_data_and_the_effort_unless_they_are_given():
    def updates(rows, steps=None, **options):
        config = configure(algorithm="iql", settings={"iql": {"steps": steps}}, **options)
        return config.learner.updates(rows, config)

    assert [updates(10), updates(256_000), updates(256_000, effort="quick")] == [1000, 30_000, 7500]
    assert [updates(10, 77, effort="quick"), updates(10, seconds=5)] == [77, math.inf]


def test_a_time_limit_sets_the_length_of_the_fit_and_of_the_cosine_schedule(monkeypatch):
    clock, shares, descend = [0.0], [], Adam.descend

    def timed(self, loss, rate_share=None):
        if rate_share is not None:  # the actor's step, which is made to take a second
            clock[0] += 1
            shares.append(rate_share)
        descend(self, loss)

    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(Adam, "descend", timed)
    _, report = fitted("iql", SLIDER, seconds=4)
    assert shares == pytest.approx([1, (1 + 0.5**0.5) / 2, 0.5, (1 - 0.5**0.5) / 2])
    assert [(each.step, each.seconds) for each in report.snapshots] == [(1, 1), (2, 2), (3, 3)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"algorithm": "td3-bc"}, "td3-bc needs continuous actions"),
        ({"algorithm": "rebrac"}, "rebrac needs continuous actions"),
        ({"algorithm": "iql", "seconds": 0}, "seconds must be"),
        ({"algorithm": "iql", "settings": {"iql": {"dropout": 1}}}, "below 1"),
        ({"seconds": 5}, "cannot keep to a time limit"),
        ({"algorithm": lambda data, seed, rate: None}, "missing a required argument: 'rate'"),
        ({"algorithm": lambda data, seed, report: report(0, loss=[1, 2])}, "must be one number"),
        ({"algorithm": lambda data, seed, report: report(0, 0.5)}, "must be callable"),
        ({"algorithm": lambda data, seed, report: report(0.5)}, "step first"),
    ],
)
def test_what_cannot_be_done_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        run(**options)


@pytest.mark.parametrize("name", ["bc", "td3-bc"])
def test_a_built_in_learner_reports_each_tenth(name):
    """Each takes 20 steps on this log."""
    settings = {"cloning": {"steps": 21}, "td3-bc": {"width": 8, "steps": 20, "epochs": 1000}}
    config = configure(algorithm=name, settings=settings)
    final = config.learner.fit(SLIDER, 0.9, config).policy
    config.learner.fit(SLIDER[:50], 0.9, config)  # a refit, as for a held-out estimate, adds nothing
    reported = snapshots(config, final, SLIDER)
    assert [each.step for each in reported] == list(range(2, 20, 2))
    assert [loss.step for loss in config.report.losses if loss.name == "actor"] == list(range(1, 21))
    actions = [policy([[0.5]])[0, 0] for policy in (*(each.policy for each in reported), final)]
    assert all(earlier != later for earlier, later in itertools.pairwise(actions))


def test_a_baseline_with_a_history_is_saved_exported_and_reported_for_raw_observations(tmp_path):
    changes = {"rebrac": SMALL | {"steps": 10}, "gaussian": {"ranks": [8], "steps": 20}}
    result = run(SLIDER, env="Slider-v0", algorithm="rebrac", history=2, settings=changes, episodes=2, out=tmp_path)
    export(tmp_path, tmp_path / "policy.onnx")
    expected = result.policy(places := SLIDER.observations[:5])
    for source in (tmp_path, tmp_path / "policy.onnx"):
        assert load_policy(source)(places) == pytest.approx(expected, abs=1e-5)
    assert result.snapshots[-1].policy(places) == pytest.approx(expected, abs=1e-6)  # the last step leaves the actor


def test_a_function_reports_copies_of_its_policy_and_gets_a_folder_and_the_time(tmp_path):
    def fit(data, seed, report, seconds=None):
        action = np.zeros(1, int)

        def policy(observations):
            return action.repeat(len(observations))

        report(0, policy, error=tensor(2.0, requires_grad=True))
        action += 1
        (report.folder / "last.txt").write_text(str(seconds))
        return policy

    result = run(algorithm=fit, seconds=3, out=tmp_path)
    assert [(loss.step, loss.name, loss.value) for loss in result.losses] == [(0, "error", 2)]
    assert (result.snapshots[0].policy([0]), result.policy([0])) == ([0], [1])
    assert ((tmp_path / "checkpoints" / "last.txt").read_text(), result.summary["config"]["seconds"]) == ("3.0", 3)


def test_a_parameter_that_only_shares_the_reporter_s_name_keeps_its_default():
    result = run(algorithm=lambda data, seed, report=1: lambda states: np.full(len(states), report))
    assert result.policy([0]) == [1]


def test_a_torch_module_is_a_policy_in_evaluation_mode():
    module = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Dropout(0.5)).double()
    nn.init.constant_(module[0].weight, -2)
    assert fitted_to(SLIDER, "mine", module)(np.full((50, 1), 0.25)).tolist() == [[-0.5]] * 50
    assert module[1].training


def test_a_module_s_scores_choose_a_discrete_action():
    data = Transitions([0, 1, 2, 0], [0, 1, 1, 0], [0, 0, 0, 0])
    scores = nn.Embedding.from_pretrained(tensor([[0.0, 1], [1, 0], [0, 1]]))
    assert fitted_to(data, "mine", scores)([0, 1, 2]).tolist() == [1, 0, 1]

    class ForArrays(nn.Module):
        def forward(self, states):
            return torch.from_numpy(states) % 2

    assert fitted_to(data, "mine", ForArrays())(np.arange(3)).tolist() == [0, 1, 0]
