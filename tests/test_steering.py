"""Steering a clone back to the logged episodes, in a system whose dynamics are known."""

import numpy as np
import pytest

from offline_lowrank import Transitions
from offline_lowrank.algorithms.rep_lcb import RepLCB
from offline_lowrank.algorithms.representation import represent
from offline_lowrank.api.config import configure
from offline_lowrank.nn.batches import Batches
from offline_lowrank.nn.trainer import Trainer
from offline_lowrank.planning.cloning import clone
from offline_lowrank.planning.steering import steered
from offline_lowrank.policies.learned import actor_policy


def played(policy, offset, rng):
    """Twenty steps from 200 places, `offset` above the line y = x. An action moves a point by a fifth of itself."""
    states, taken = rng.uniform(-1, 1, (200, 1)) + np.array([0, offset]), []
    for _ in range(20):
        actions = policy(states)
        taken.append((states, actions, states := states + 0.2 * actions))
    return [np.stack(part, axis=1).reshape(-1, 2) for part in zip(*taken, strict=True)]


def test_a_steered_clone_returns_to_the_logged_line_though_the_log_never_does():
    """The logging policy moves along the line, so it keeps whatever offset it has."""
    rng = np.random.default_rng(0)
    states, actions, successors = played(lambda s: rng.normal(0.3, 0.03, s.shape), 0, rng)
    data = Transitions(states, actions, np.ones(4000), successors, timeouts=np.arange(4000) % 20 == 19)
    config = configure("gaussian", settings={"gaussian": {"ranks": [16], "steps": 800}, "cloning": {"steps": 300}})
    simulator = represent(data, config).selection.model
    plain = clone(Batches(data, config, simulator.scaling), Trainer(data, config))
    offsets = []
    for network in (plain, steered(plain, np.arange(4000), simulator, 0.95, 100, config)):
        last = played(actor_policy(network.copy(2), simulator.scaling, data), 0.1, rng)[2][19::20]
        offsets.append(np.abs(np.diff(last)).mean())
    assert offsets[1] < 0.1 / 3 < offsets[0]


@pytest.mark.parametrize(("prize", "sign"), [(0, -1), (300, 1)], ids=["a cliff", "a goal"])
def test_a_steadied_clone_heeds_how_episodes_end_and_no_other_reward(prize, sign):
    """A walk ends past 1, with a `prize`. The other rewards favour the opposite direction to the one that this does."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(300):
        place = rng.uniform(0, 0.5)
        while place <= 1:
            reached = place + 0.2 * (action := np.clip(rng.normal(0.3, 0.3), -1, 1))
            rows.append((place, action, prize if reached > 1 else 1 - sign * action / 2, reached, reached > 1))
            place = reached
    data = Transitions(*map(np.array, zip(*rows, strict=True)))
    brief = {"gaussian": {"ranks": [16], "steps": 600}, "cloning": {"steps": 200}, "actor-critic": {"rounds": 80}}
    fit = RepLCB().fit(data, 0.95, configure("gaussian", settings=brief | {"values": {"steps": 300}}))
    steadied, tracker = (each.policy(data.observations).mean() for each in fit.candidates[:2])
    assert sign * (steadied - tracker) > 0.01
