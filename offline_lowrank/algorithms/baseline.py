"""What IQL, TD3+BC and ReBRAC share: minibatches, the length of a fit, its loop, and its reports."""

import math
import time
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from offline_lowrank.algorithms.protocol import Config, Fit, Learner
from offline_lowrank.context import EFFORTS
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.nn.batches import Batches
from offline_lowrank.nn.reporting import Reports
from offline_lowrank.nn.scaling import Scaling
from offline_lowrank.policies.relu import continuous_columns, relu_policy
from offline_lowrank.settings import Share

_STEPS = (1000, 1_000_000)
_PROGRESS = 1000


class Minibatch(NamedTuple):
    """Continuous actions are scaled to [-1, 1], and discrete ones are one-hot. `discounts` is 0 at a terminal."""

    states: Tensor
    actions: Tensor
    rewards: Tensor
    successors: Tensor
    next_actions: Tensor
    next_action_known: Tensor
    discounts: Tensor


Update: TypeAlias = Callable[[Minibatch, int, float], dict[str, Tensor]]
"""From a minibatch, the number of earlier updates and the share of the fit that is over, to the losses by name."""


@dataclass(frozen=True)
class Baseline(Learner):
    """A learner that updates its networks on minibatches. These settings are beside each subclass's own."""

    needs_continuous_actions: ClassVar[bool] = True
    max_gamma: Share = 0.99
    width: int = 256
    batch_size: int = 256
    steps: int = None  # type: ignore[assignment]
    epochs: float = 30.0
    learning_rate: float = 3e-4
    target_rate: Share = 0.005

    @abstractmethod
    def networks(self, batches: Batches) -> tuple[nn.Sequential, Update]:
        """The actor, whose outputs come before tanh, and the update of every network."""

    def scaling(self, standard: Scaling) -> Scaling:
        return standard

    def reward_map(self, data: Transitions) -> tuple[float, float]:
        """What rewards are multiplied by, and what is then subtracted."""
        return 1.0, 0.0

    @property
    def takes_seconds(self) -> bool:
        return True

    def check(self, data: Transitions, config: Config) -> None:
        super().check(data, config)
        if self.needs_continuous_actions and not continuous_columns(data.action_space.codec(data.actions)).all():
            raise InputError(
                f"{self.name} needs continuous actions, and these are {data.action_space}. "
                "iql, bc and rep-lcb also take discrete ones."
            )

    def updates(self, rows: int, config: Config) -> float:
        """The most that a fit takes."""
        if self.steps or config.seconds:
            return self.steps or math.inf
        return math.ceil(EFFORTS[config.effort] * np.clip(self.epochs * rows / self.batch_size, *_STEPS))

    def fit(self, data: Transitions, gamma: float, config: Config) -> Fit:
        started, report, batches = time.perf_counter(), config.report.start(), Batches(data, config)
        scaling = batches.scaling = self.scaling(batches.scaling)
        sampler = data.sampler(int(batches.rng.integers(2**63)), gamma=min(gamma, self.max_gamma))
        (actor, update), (scale, offset) = self.networks(batches), self.reward_map(data)
        reports = Reports(report, lambda: relu_policy(actor, scaling, data))
        most, step, done, latest = self.updates(len(data), config), 0, 0.0, dict[str, Tensor]()
        while done < 1:
            drawn = sampler.batch(self.batch_size)
            batch = Minibatch(
                scaling.states(drawn.observations),
                scaling.actions(drawn.actions),
                scaling.tensor(data.rewards[drawn.rows] * scale - offset),
                scaling.states(drawn.next_observations),
                scaling.actions(drawn.next_actions),
                *map(scaling.tensor, (drawn.next_action_known, drawn.discounts)),
            )
            with torch.enable_grad():
                latest |= update(batch, step, done)
            step += 1
            done = min(1.0, max(step / most, (time.perf_counter() - started) / (config.seconds or math.inf)))
            reports.after(step, done, latest)
            counts = (int(done * _PROGRESS), _PROGRESS) if config.seconds else (step, int(most))
            config.progress(f"Fitting {self.name}", *counts)
        if not all(part.isfinite().all() for part in actor.parameters()):
            raise InputError(f"{self.name} diverged. Lower its learning rate, or scale the data down.")
        return Fit(relu_policy(actor, scaling, data))


def unstandardised(scaling: Scaling) -> Scaling:
    """States in the data's own units. A constant column still counts for nothing."""
    varies = scaling.encoder.gain > 0
    raw = replace(scaling.encoder, mean=scaling.encoder.mean * ~varies, gain=varies.astype(np.float32))
    return replace(scaling, encoder=raw)


def critic_loss(values: Tensor, backups: Tensor) -> Tensor:
    """The sum over the critics of the mean of (Q − y)². values: (critics, rows); backups: (rows,)."""
    return (values - backups).square().mean(dim=1).sum()


def smoothed(actions: Tensor, normal: Tensor, deviation: float, most: float) -> Tensor:
    """TD3's target actions: clip(a + clip(σ ε, ±`most`), ±1), for standard normal ε."""
    return (actions + (deviation * normal).clamp(-most, most)).clamp(-1, 1)
