"""The ant that logs the antmaze replicas: a network that walks towards a given direction, and the training of it.

    python datasets/ant.py OUT.npz

trains one with soft actor-critic, on the open floor beside a maze. `ant.npz` holds the one behind our figures.
"""

import argparse
import copy
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor, nn

from offline_lowrank.envs.stand_ins.ant_maze import AntMaze

_LANES, _EPISODE, _TURN_CHANCE, _GAMMA = 16, 300, 0.02, 0.97
_INPUTS, _ACTIONS, _WIDTH = 32, 8, 128
_OPEN_FLOOR = -500.0
_WEIGHTS = Path(__file__).with_suffix(".npz")


def seen(states: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The ants' states (ants, 29), turned so that each one's direction is the x axis, and without their places."""
    back = Rotation.from_euler("z", -angles[:, None])
    posture = (back * Rotation.from_quat(states[:, 3:7], scalar_first=True)).as_matrix().reshape(-1, 9)
    parts = states[:, 2:3], posture, states[:, 7:15], back.apply(states[:, 15:18]), states[:, 18:] / 3
    return np.hstack(parts).astype(np.float32)


def network(inputs: int, outputs: int) -> nn.Sequential:
    layers = [each for pair in pairwise([inputs, _WIDTH, _WIDTH]) for each in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers, nn.Linear(_WIDTH, outputs))


def sample(actor: nn.Module, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """Actions, and their log-densities."""
    means, log_scales = actor(inputs).chunk(2, dim=1)
    noise, log_scales = torch.randn_like(means), log_scales.clamp(-5, 1)
    actions = (means + noise * log_scales.exp()).tanh()
    return actions, (-noise.square() / 2 - 0.919 - log_scales - (1.000001 - actions.square()).log()).sum(dim=1)


def load() -> nn.Module:
    actor = network(_INPUTS, 2 * _ACTIONS)
    actor.load_state_dict({name: torch.tensor(values).float() for name, values in np.load(_WEIGHTS).items()})
    return actor


def is_upturned(states: np.ndarray) -> np.ndarray:
    return 1 - 2 * (states[:, 4] ** 2 + states[:, 5] ** 2) < 0.3


def _restarted(env: AntMaze, rng: np.random.Generator) -> np.ndarray:
    state = env.reset(seed=int(rng.integers(2**31)))[0]
    env.set_state(np.append([_OPEN_FLOOR] * 2, state[2:15]), state[15:])
    return env.state()


def train(steps: int, seed: int) -> nn.Module:
    """The reward is the speed in the direction. A direction changes now and then, and a fall ends the episode."""
    torch.manual_seed(seed)
    rng, envs = np.random.default_rng(seed), [AntMaze("UMaze") for _ in range(_LANES)]
    actor, critics = network(_INPUTS, 2 * _ACTIONS), nn.ModuleList(network(_INPUTS + _ACTIONS, 1) for _ in range(2))
    targets, log_alpha = copy.deepcopy(critics), torch.tensor(-2.0, requires_grad=True)
    acting, valuing = (
        torch.optim.Adam(each, 1e-3, fused=True) for each in ([*actor.parameters(), log_alpha], critics.parameters())
    )

    def least(networks: nn.ModuleList, *parts: Tensor) -> Tensor:
        return torch.minimum(*(each(torch.cat(parts, dim=1))[:, 0] for each in networks))

    def update(rows: Tensor) -> None:
        before, actions, after, paid, fell = rows.split([_INPUTS, _ACTIONS, _INPUTS, 1, 1], dim=1)
        with torch.no_grad():
            alpha, (following, density) = log_alpha.exp(), sample(actor, after)
            goal = paid + _GAMMA * (1 - fell) * (least(targets, after, following) - alpha * density)[:, None]
        valuing.zero_grad()
        sum((each(torch.cat([before, actions], dim=1)) - goal).square().mean() for each in critics).backward()
        valuing.step()
        acting.zero_grad()
        own, density = sample(actor, before)
        loss = alpha * density - least(critics, before, own) - log_alpha * (density.detach() - _ACTIONS / 2)
        loss.mean().backward(inputs=[*actor.parameters(), log_alpha])
        acting.step()
        torch._foreach_lerp_(
            [each.data for each in targets.parameters()], [*map(Tensor.detach, critics.parameters())], 0.01
        )

    buffer = torch.zeros(steps + _LANES, 2 * _INPUTS + _ACTIONS + 2)
    states, angles = np.array([_restarted(env, rng) for env in envs]), rng.uniform(-np.pi, np.pi, _LANES)
    for done in range(_LANES, steps, _LANES):
        with torch.no_grad():
            actions = sample(actor, torch.tensor(before := seen(states, angles)))[0].numpy()
        after = np.array([env.step(action)[0] for env, action in zip(envs, actions, strict=True)])
        moved, fell = 10 * (after - states)[:, :2], is_upturned(after)
        paid = (moved[:, 0] * np.cos(angles) + moved[:, 1] * np.sin(angles)).clip(max=1.8) - 10 * fell
        angles = np.where(rng.random(_LANES) < _TURN_CHANCE, rng.uniform(-np.pi, np.pi, _LANES), angles)
        buffer[done - _LANES : done] = torch.tensor(np.column_stack([before, actions, seen(after, angles), paid, fell]))
        ends = fell | (rng.random(_LANES) < 1 / _EPISODE)
        states = np.array([_restarted(env, rng) if end else env.state() for env, end in zip(envs, ends, strict=True)])
        for _ in range(4 * (done > 5000)):
            update(buffer[torch.randint(done, (256,))])
        if done % 20_000 == 0:
            print(f"{done:,} steps: mean reward {buffer[done - 20_000 : done, -2].mean():.2f}", flush=True)
    return actor


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=120_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    weights = train(options.steps, options.seed).state_dict()
    np.savez_compressed(options.out, **{name: values.half().numpy() for name, values in weights.items()})
