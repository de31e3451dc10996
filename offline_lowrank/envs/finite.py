"""Finite low-rank MDPs, where values and occupancies are exact."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.spaces import Discrete
from offline_lowrank.data.transitions import Transitions, with_spaces
from offline_lowrank.policies.foreign import draw


@dataclass(frozen=True, eq=False)
class FiniteMDP:
    """P(s′|s,a) = features[s, a] · emissions[:, s′], in episodes of `horizon` steps.

    features: (S, A, d); emissions: (d, S); rewards, the means: (S, A); start: (S,). A policy is a table of
    probabilities (S, A). Logged rewards carry Gaussian noise of standard deviation `reward_noise`: (S,).
    """

    features: Array
    emissions: Array
    rewards: Array
    start: Array
    horizon: int
    reward_noise: Array

    def visits_by_step(self, policy: Array, gamma: float) -> Iterator[Array]:
        """γᵗ Pr(sₜ, aₜ) for each step of an episode: (S, A)."""
        states = self.start
        for step in range(self.horizon):
            pairs = states[:, None] * policy
            yield gamma**step * pairs
            states = np.tensordot(pairs, self.features) @ self.emissions

    def visits(self, policy: Array, gamma: float) -> Array:
        return sum(self.visits_by_step(policy, gamma), np.zeros_like(self.rewards))

    def value(self, policy: Array, gamma: float = 1.0) -> float:
        """The mean of an episode's Σₜ γᵗ rₜ."""
        return float((self.visits(policy, gamma) * self.rewards).sum())

    def optimal_policy(self, gamma: float, allowed: Array | None = None) -> Array:
        """The best policy at discount γ, by policy iteration, among those taking only `allowed` (S, A) actions."""
        states = np.arange(len(self.start))
        barred = np.zeros_like(self.rewards) if allowed is None else np.where(allowed, 0, -np.inf)
        actions = (self.rewards + barred).argmax(axis=1)
        while True:
            moves = self.features[states, actions] @ self.emissions
            values = np.linalg.solve(np.eye(len(states)) - gamma * moves, self.rewards[states, actions])
            scores = self.rewards + barred + gamma * self.features @ (self.emissions @ values)
            better = scores.max(axis=1) > scores[states, actions] + 1e-9 * np.abs(values).max()
            if not better.any():
                return np.eye(self.rewards.shape[1])[actions]
            actions = np.where(better, scores.argmax(axis=1), actions)

    def sample(self, policy: Array, episodes: int, rng: np.random.Generator) -> Transitions:
        """Logged episodes of a policy."""
        steps = []
        states = draw(np.tile(self.start, (episodes, 1)), rng)
        for _ in range(self.horizon):
            actions = draw(policy[states], rng)
            rewards = rng.normal(self.rewards[states, actions], self.reward_noise[states])
            successors = draw(self.features[states, actions] @ self.emissions, rng)
            steps.append((states, actions, rewards, successors))
            states = successors
        states, actions, rewards, successors = (np.stack(column, axis=1).ravel() for column in zip(*steps, strict=True))
        timeouts = np.arange(len(states)) % self.horizon == self.horizon - 1
        log_probs = np.log(policy[states, actions])
        data = Transitions(states, actions, rewards, successors, timeouts=timeouts, action_log_probs=log_probs)
        return with_spaces(data, *map(Discrete, self.rewards.shape))


@dataclass(frozen=True, eq=False)
class KnownTask:
    """An MDP with the policy that logged its dataset."""

    mdp: FiniteMDP
    behaviour: Array
