"""Logging policies in an environment."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from offline_lowrank.arrays import Array, blocks
from offline_lowrank.context import Progress, silent
from offline_lowrank.data.allowed_actions import took_allowed
from offline_lowrank.data.catalogue.published import published_references
from offline_lowrank.data.origin import Origin
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.envs import known
from offline_lowrank.envs.registered import KnownEnv
from offline_lowrank.envs.rollouts import act_by_member, check_runnable, run_episodes
from offline_lowrank.envs.simulator import Simulator
from offline_lowrank.errors import InputError
from offline_lowrank.policies.foreign import ProbabilityTable
from offline_lowrank.policies.protocol import FunctionPolicy, Policy, UniformPolicy, action_probabilities

NAMED = ("uniform", "optimal", "clinicians")
_DRAWS = 8


@dataclass(frozen=True)
class Behaviour:
    """A logging policy, in which each episode picks one of the `policies` by `weights`.

    An action is uniform instead with chance `epsilon`, and always at the step `uniform_at`.
    """

    policies: Sequence[Policy]
    weights: Sequence[float] = (1.0,)
    epsilon: float = 0.0
    uniform_at: int | None = None

    def noise_at(self, steps: Array) -> Array:
        return np.where(steps == self.uniform_at, 1.0, self.epsilon)


def collect(
    behaviour: Behaviour, simulator: Simulator, episodes: int, seed: int, progress: Progress = silent
) -> Transitions:
    """Log episodes of a behaviour, with the probabilities of their actions where every policy's are known."""
    rng = np.random.default_rng([seed, 1])
    members = rng.choice(len(behaviour.policies), episodes, p=np.divide(behaviour.weights, sum(behaviour.weights)))
    noisy = behaviour.epsilon > 0 or behaviour.uniform_at is not None
    uniform = named_policy("uniform", simulator, rng) if noisy else None

    def controller(numbers: Array, steps: Array, observations: Array, masks: Array | None) -> tuple[Array, Array]:
        actions = act_by_member(behaviour.policies, members[numbers], observations, masks, simulator).copy()
        if uniform and (swapped := rng.random(len(steps)) < behaviour.noise_at(steps)).any():
            actions[swapped] = uniform.within(None if masks is None else masks[swapped])(observations[swapped])
        return actions, np.zeros(len(steps), bool)

    data = run_episodes(controller, behaviour.policies, simulator, episodes, seed, progress, "Collecting episodes")
    data.action_log_probs = _log_probs(behaviour, members[data.episode_ids], data)
    data.origin = origin_in(simulator)
    return data


def origin_in(simulator: Simulator) -> Origin:
    spec = replace(simulator.spec, id=simulator.spec.id.rpartition(":")[2], step_limit=simulator.step_limit)
    references = simulator.mdp.references() if simulator.mdp else published_references(spec)
    return Origin(spec.id, "collected", spec, references=references)


def named_policy(name: str, simulator: Simulator, rng: np.random.Generator) -> Policy:
    space = simulator.action_space
    if name == "uniform":
        check_runnable(space)
        return UniformPolicy(space, space.codec(), rng)
    if name == "clinicians":
        if "sepsis" not in simulator.spec.id.lower():
            raise InputError(f"The clinicians' policy is for ICU-Sepsis, not {simulator.spec.id}.")
        return ProbabilityTable(known.sepsis()[1], rng)
    if simulator.mdp is None:
        raise InputError(f"The optimal policy is known only for the known MDPs, and {simulator.spec.id} is not one.")
    actions = simulator.mdp.best_policy().argmax(axis=1)
    with simulator.make() as env:
        decode = inner.decode if isinstance(inner := env.unwrapped, KnownEnv) else np.asarray
    return FunctionPolicy(lambda observations: actions[decode(observations)])


def _log_probs(behaviour: Behaviour, members: Array, data: Transitions) -> Array | None:
    space, noise, log_probs = data.action_space, behaviour.noise_at(data.steps()), np.empty(len(data))
    allowed = took_allowed(data)
    for member, policy in enumerate(behaviour.policies):
        own = np.flatnonzero(members == member)
        for rows in (own[block] for block in blocks(len(own))):
            observations, actions = data.observations[rows], data.actions[rows]
            masks = None if data.action_mask is None else data.action_mask[rows]
            if policy.has_memory:
                return None
            if space.count:
                table, exact = action_probabilities(policy.within(masks), observations, space, _DRAWS)
                chances = table[np.arange(len(rows)), space.index(actions)]
                uniform = 1 / space.count if masks is None else allowed[rows] / masks.sum(axis=1)
                chances = (1 - noise[rows]) * chances + noise[rows] * uniform
                found = np.log(chances) if exact and chances.all() else None
            else:
                found = None if noise.any() else policy.log_densities(observations, actions)
            if found is None:
                return None
            log_probs[rows] = found
    return log_probs
