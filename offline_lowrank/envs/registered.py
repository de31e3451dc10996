"""The known MDPs as Gymnasium environments."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from scipy.linalg import hadamard

from offline_lowrank.arrays import Array
from offline_lowrank.data.catalogue.ogbench_ids import FIVE_TASKS
from offline_lowrank.data.origin import NAMESPACE
from offline_lowrank.envs import known
from offline_lowrank.envs.finite import FiniteMDP
from offline_lowrank.envs.stand_ins.registry import register_stand_ins

_NOISE = 0.1
_MAX_TABLE_STATES = 1500
_PLAIN_WRAPPERS = ("TimeLimit", "OrderEnforcing", "FlattenActionWrapper")


class KnownEnv(gym.Env[Any, Any]):
    """A known MDP as a Gymnasium environment.

    With `codes` (states, columns), a state is seen as its code plus noise, padded and mixed by a Hadamard matrix.
    """

    def __init__(self, mdp: FiniteMDP, codes: Array | None = None) -> None:
        self.mdp, self.codes, self._live = mdp, codes, mdp.live
        self.action_space = gym.spaces.Discrete(mdp.rewards.shape[1])
        self.observation_space = gym.spaces.Discrete(len(mdp.start))
        if codes is not None:
            self._mixing = hadamard(1 << (codes.shape[1] - 1).bit_length())[: codes.shape[1]].astype(float)
            self.observation_space = gym.spaces.Box(-np.inf, np.inf, self._mixing.shape[1:])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._steps = self._draw(self.mdp.start), 0
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        mdp, state = self.mdp, self._state
        self._state = self._draw(mdp.emissions[self._draw(mdp.features[state, action])])
        self._steps += 1
        reward = mdp.rewards[state, action]
        if mdp.pay:
            reward = mdp.pay(np.array([state]), np.array([action]), np.array([self._state]), self.np_random)[0]
        ends = not self._live[self._state]
        return self._observe(), float(reward), ends, not ends and self._steps >= mdp.horizon, {}

    def decode(self, observations: Array) -> Array:
        """The likeliest states."""
        if self.codes is None:
            return observations
        return (observations @ (self.codes @ self._mixing).T).argmax(axis=1)

    def _draw(self, chances: Array) -> int:
        cumulative = chances.cumsum()
        return int(cumulative.searchsorted(self.np_random.random() * cumulative[-1], side="right"))

    def _observe(self) -> Any:
        if self.codes is None:
            return self._state
        return (self.np_random.normal(self.codes[self._state], _NOISE) @ self._mixing).astype(np.float32)


def _latent(**options: int) -> KnownEnv:
    return KnownEnv(known.latent_mdp(**options))


def _block(**options: int) -> KnownEnv:
    mdp = known.block_mdp(**options)
    return KnownEnv(mdp, np.eye(len(mdp.start)))


def _lock(horizon: int = 10, instance: int = 0) -> KnownEnv:
    return KnownEnv(known.lock_mdp(horizon, instance), known.lock_codes(horizon))


def _sepsis() -> KnownEnv:
    return KnownEnv(known.sepsis()[0])


_MAKERS: dict[str, Callable[..., KnownEnv]] = {"Latent": _latent, "Block": _block, "Lock": _lock, "ICUSepsis": _sepsis}


def register_envs() -> None:
    """Add our ids to Gymnasium: the known MDPs, such as `lowrank/Lock-v0`, and the stand-ins for other tasks."""
    register_stand_ins()
    for name, maker in _MAKERS.items():
        if f"{NAMESPACE}{name}-v0" not in gym.registry:
            gym.register(f"{NAMESPACE}{name}-v0", f"{__name__}:{maker.__name__}")
    for name, env_id in FIVE_TASKS.items():
        if env_id not in gym.registry:
            gym.register(env_id, f"{__package__}.ogbench_tasks:FiveTasks", kwargs={"name": name})


def mdp_behind(env: gym.Env[Any, Any], step_limit: int) -> FiniteMDP | None:
    """The MDP of an environment that is one of those known, with no wrapper that could change it."""
    inner: Any = env
    while isinstance(inner, gym.Wrapper) and type(inner).__name__ in _PLAIN_WRAPPERS:
        inner = inner.env
    if isinstance(inner, KnownEnv):
        return replace(inner.mdp, horizon=min(inner.mdp.horizon, step_limit))
    module = type(inner).__module__
    if module.startswith("gymnasium.envs.toy_text") and 0 < len(getattr(inner, "P", ())) <= _MAX_TABLE_STATES:
        return None if getattr(inner, "fickle_passenger", False) else known.toy_text_mdp(inner, step_limit)
    if module.startswith("icu_sepsis.envs") and env.spec and not env.spec.kwargs:
        return replace(known.sepsis()[0], horizon=step_limit)
    return None
