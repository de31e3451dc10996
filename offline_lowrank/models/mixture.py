"""The `latent` class for vector observations: a network gives φ̂ over d latents, each emitting a Gaussian."""

import math

import numpy as np
import torch
from scipy.cluster.vq import vq
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.trainer import Trainer
from offline_lowrank.policies.foreign import draw

RANKS = (8, 32, 64)
_SAMPLE_ROWS = 8192
_LEAST_VARIANCE = 1e-3
_EMISSION_STEPS = 10


class MixtureModel:
    """For each discrete action the network gives d logits, the reward, and the logit of the episode's end.

    The emissions are a Gaussian mixture of the next observations, started by k-means++: from a random
    start, gradient steps find only the coarsest structure.
    """

    name = "latent"
    FITTED = ("network", "_means", "_variances", "_varies")

    def __init__(self, trainer: Trainer, rank: int) -> None:
        self.trainer, self.rank = trainer, rank
        self.network = trainer.network(trainer.state_width, 128, 128, trainer.action_width * (rank + 2))
        self._means = trainer.tensor(np.zeros((rank, trainer.state_width)))
        self._variances = torch.ones_like(self._means)
        self._varies = torch.ones_like(self._means[0])
        self._reward_scale = float(np.sqrt(np.square(trainer.data.rewards).mean())) / trainer.reward_unit or 1.0

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.network.parameters()) + 2 * self._means.numel()

    def fit(self, rows: Array, held_out: Array, steps: int, stage: str) -> None:
        trainer, data = self.trainer, self.trainer.data
        successors = trainer.states(data.next_observations[trainer.at_most(rows, _SAMPLE_ROWS)])
        self._varies = (successors != successors[0]).any(dim=0).float()
        seeds = _spread_seeds(successors.cpu().numpy(), self.rank, trainer.rng)
        nearest = vq(successors.cpu().numpy(), seeds)[0]
        shares = trainer.tensor(np.eye(self.rank)[nearest])
        for _ in range(_EMISSION_STEPS):
            sizes = shares.sum(dim=0)[:, None] + 1e-6
            self._means = shares.T @ successors / sizes
            # Each latent also gets one point of the overall variance, so that a small one stays broad.
            scatter = shares.T @ successors.square() - sizes * self._means.square()
            self._variances = ((scatter + 1) / (sizes + 1)).clamp(min=_LEAST_VARIANCE)
            shares = (self.log_emissions(successors) + sizes.T.log()).softmax(dim=1)

        def loss(some: Array) -> Tensor:
            log_features, rewards, endings = self.predict(*trainer.logged(some))
            emitted = self.log_emissions(trainer.states(data.next_observations[some]))
            return (
                -((log_features + emitted).logsumexp(dim=1) * trainer.tensor(data.next_known[some])).mean()
                + (rewards - trainer.rewards(some) / self._reward_scale).square().mean()
                + binary_cross_entropy_with_logits(endings, trainer.tensor(data.terminals[some]))
            )

        checked = trainer.at_most(held_out, _SAMPLE_ROWS)
        trainer.minimise(stage, self.network, lambda: loss(trainer.draw(rows)), steps, lambda: float(loss(checked)))

    def predict(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """ln φ̂ (rows, d), the scaled reward and the logit of ending, for one-hot actions."""
        outputs = self.network(states).view(len(states), -1, self.rank + 2)
        chosen = (outputs * actions[:, :, None]).sum(dim=1)
        return chosen[:, :-2].log_softmax(dim=1), chosen[:, -2], chosen[:, -1]

    def predict_all(self, states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """φ̂ (rows, actions, d), the reward and the chance of going on (rows, actions)."""
        outputs = self.network(states).view(len(states), -1, self.rank + 2)
        return outputs[..., :-2].softmax(dim=2), outputs[..., -2] * self._reward_scale, (-outputs[..., -1]).sigmoid()

    def log_emissions(self, successors: Tensor) -> Tensor:
        """ln μ̂(s′) for each latent: (rows, d)."""
        precisions = self._varies / self._variances
        constants = self._means.square() * precisions + self._varies * (2 * math.pi * self._variances).log()
        squares = successors.square() @ precisions.T - 2 * successors @ (self._means * precisions).T
        return -0.5 * (squares + constants.sum(dim=1))

    def simulate(self, observations: Array, actions: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Drawn successors, mean rewards and the chances of going on, in the data's units."""
        trainer = self.trainer
        log_features, rewards, endings = self.predict(trainer.states(observations), trainer.actions(actions))
        latents = draw(log_features.exp().cpu().numpy(), rng)
        noise = trainer.tensor(rng.standard_normal(self._means[latents].shape)) * self._variances[latents].sqrt()
        scaled = rewards.cpu().numpy() * self._reward_scale * trainer.reward_unit
        return trainer.observations(self._means[latents] + noise), scaled, (-endings).sigmoid().cpu().numpy()

    def features(self, observations: Array, actions: Array) -> Array:
        return self.predict(self.trainer.states(observations), self.trainer.actions(actions))[0].exp().cpu().numpy()

    def log_likelihood(self, data: Transitions, rows: Array) -> float:
        """A density over the standardised columns that vary."""
        rows = self.trainer.at_most(rows[data.next_known[rows]], _SAMPLE_ROWS)
        if not len(rows):
            return math.nan
        emitted = self.log_emissions(self.trainer.states(data.next_observations[rows]))
        return float((self.predict(*self.trainer.logged(rows))[0] + emitted).logsumexp(dim=1).mean())


def _spread_seeds(points: Array, count: int, rng: np.random.Generator) -> Array:
    """Greedy k-means++: of a few points drawn by squared distance, keep the one that brings the rest nearest."""
    norms = np.square(points).sum(axis=1)
    chosen, distances = [], np.full(len(points), 4.0 * norms.max())
    for _ in range(count):
        weights = distances + 1e-12
        candidates = rng.choice(len(points), 8, p=weights / weights.sum())
        after = np.clip(norms + norms[candidates, None] - 2.0 * points[candidates] @ points.T, 0, distances)
        best = after.sum(axis=1).argmin()
        chosen.append(candidates[best])
        distances = after[best].astype(np.float64)
    return points[chosen]
