"""Running a policy in an environment."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.context import Progress, silent
from offline_lowrank.data.masks import MASK, needed_mask
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.envs.simulator import Simulator
from offline_lowrank.envs.success import SuccessTally
from offline_lowrank.errors import InputError
from offline_lowrank.policies.embedding import Embedding
from offline_lowrank.policies.protocol import Policy, act, uniform_policy
from offline_lowrank.spaces.box import Box
from offline_lowrank.spaces.protocol import Space

Controller: TypeAlias = Callable[[Array, Array, Array, Array | None], tuple[Array, Array]]
"""From episode numbers, steps, observations and any masks to actions, and to which episodes stop after them."""

_PROBES = 3
_EVALUATION = (1,)  # the stream of reset seeds that no logged episode starts from


def roll_out(
    policy: Policy,
    simulator: Simulator,
    episodes: int,
    seed: int,
    progress: Progress = silent,
    stage: str = "",
    embedding: Embedding | None = None,
    tally: SuccessTally | None = None,
) -> Transitions:
    """Whole episodes, none longer than the step limit.

    The same seed gives every policy the same starts, and they are not those that `collect` logs from any seed.
    """
    members = policy.members
    choices = np.random.default_rng(seed).integers(len(members), size=episodes)

    def controller(numbers: Array, steps: Array, observations: Array, masks: Array | None) -> tuple[Array, Array]:
        return act_by_member(members, choices[numbers], observations, masks, simulator), np.zeros(len(steps), bool)

    return run_episodes(controller, members, simulator, episodes, seed, progress, stage, _EVALUATION, embedding, tally)


def with_logged_limit(simulator: Simulator, data: Transitions) -> Simulator:
    """The simulator with the longest logged episode's length as its limit, if it stops there without saying so."""
    lengths = data.episode_lengths()
    longest, cut_off = int(lengths.max()), ~data.terminals[np.cumsum(lengths) - 1]
    runs = data.action_space.has_codec
    if simulator.declares_limit or not runs or longest >= simulator.step_limit or not cut_off[lengths == longest].any():
        return simulator
    probe = replace(simulator, step_limit=longest + 1)
    if roll_out(uniform_policy(data, np.random.default_rng(0)), probe, _PROBES, 0).episode_lengths().max() > longest:
        return simulator
    return replace(simulator, step_limit=longest, mdp=simulator.mdp and replace(simulator.mdp, horizon=longest))


def act_by_member(
    members: Sequence[Policy], choices: Array, observations: Array, masks: Array | None, simulator: Simulator
) -> Array:
    if len(members) == 1:
        return act(members[0].within(masks), observations, simulator.action_space)
    parts = []
    for member in np.unique(choices):
        policy = members[member].within(None if masks is None else masks[choices == member])
        parts.append(act(policy, observations[choices == member], simulator.action_space))
    return np.concatenate(parts)[np.argsort(np.argsort(choices, kind="stable"))]


def check_runnable(actions: Space) -> None:
    if not actions.has_codec:
        raise InputError(f"To be run, actions must be integers or vectors, and these are {actions}.")


def run_episodes(
    controller: Controller,
    policies: Sequence[Policy],
    simulator: Simulator,
    episodes: int,
    seed: int,
    progress: Progress = silent,
    stage: str = "",
    stream: tuple[int, ...] = (),
    embedding: Embedding | None = None,
    tally: SuccessTally | None = None,
) -> Transitions:
    """Episodes in order. One that is stopped, by the controller or by the step limit, ends in a timeout.

    If any of the controller's `policies` has a memory, episodes run one at a time, with a `reset` before each. With an
    `embedding`, only its features of the observations are kept. A `tally` is given each step's `info`.
    """
    observation_space, action_space = simulator.observation_space, simulator.action_space
    check_runnable(action_space)
    seeds = np.random.SeedSequence(seed, spawn_key=stream).generate_state(episodes)
    remembering = [policy for policy in policies if policy.has_memory]
    batches: list[tuple[Array, ...]] = []
    extras: dict[str, list[Any]] = {MASK: [], "costs": []}
    with ExitStack() as stack:
        envs = [
            stack.enter_context(simulator.make()) for _ in range(min(1 if remembering else simulator.copies, episodes))
        ]

        latest_steps: dict[Any, tuple[Any, Any]] = {}  # each copy's observation and info

        def kept(observations: Array) -> Array:
            return embedding(observations) if embedding else observations

        def started(indices: Array) -> Array:
            for policy in remembering:
                policy.reset()
            starts = {each: envs[each].reset(seed=int(seeds[numbers[each]])) for each in indices}
            latest_steps.update(starts)
            return observation_space.flatten([observation for observation, _ in starts.values()])

        active, numbers, steps = np.arange(len(envs)), np.arange(len(envs)), np.zeros(len(envs), int)
        latest, begun, finished = started(active), len(envs), 0
        logged = kept(latest)
        while len(active):
            masks = _masks([(envs[each], *latest_steps[each]) for each in active], simulator)
            actions, stops = controller(numbers[active], steps[active], latest[active], masks)
            taken = zip(active, action_space.for_env(actions), strict=True)
            outcomes = list(zip(*(envs[each].step(action) for each, action in taken), strict=True))
            successors, terminals = observation_space.flatten(list(outcomes[0])), np.array(outcomes[2], bool)
            steps[active] += 1
            latest_steps.update(zip(active, zip(outcomes[0], outcomes[4], strict=True), strict=True))
            extras[MASK].append(masks)
            extras["costs"].append(_costs(outcomes[4]))
            if tally:
                tally.add(numbers[active], outcomes[4])
            timeouts = np.array(outcomes[3], bool) | ((stops | (steps[active] >= simulator.step_limit)) & ~terminals)
            rewards = np.array(outcomes[1], float).ravel()
            following = kept(successors)
            batches.append((numbers[active], logged[active], actions, rewards, following, terminals, timeouts))
            latest[active], logged[active] = successors, following
            if (over := terminals | timeouts).any():
                again = active[over][: episodes - begun]
                numbers[again], steps[again] = begun + np.arange(len(again)), 0
                if len(again):
                    latest[again] = started(again)
                    logged[again] = kept(latest[again])
                active, begun, finished = np.union1d(active[~over], again), begun + len(again), finished + over.sum()
                progress(stage, int(finished), episodes)
    ids, *columns = map(np.concatenate, zip(*batches, strict=True))
    order = np.argsort(ids, kind="stable")
    spaces = Box(logged.shape[1:]) if embedding else observation_space, action_space
    given: dict[str, Any] = {
        name: np.concatenate(parts)[order] for name, parts in extras.items() if all(each is not None for each in parts)
    }
    return Transitions(*(column[order] for column in columns), **given, _spaces=spaces)


def _masks(latest: Sequence[tuple[Any, Any, Any]], simulator: Simulator) -> Array | None:
    """From each environment with its observation and info: under `action_mask` in either, or by `action_masks()`."""
    if not (simulator.reads_masks and (count := simulator.action_space.count)):
        return None
    masks = []
    for env, *holders in latest:
        found = [each[MASK] for each in holders if isinstance(each, Mapping) and MASK in each]
        if not found and not env.has_wrapper_attr("action_masks"):
            return None
        masks.append(np.ravel(found[0] if found else env.get_wrapper_attr("action_masks")()))
    return needed_mask(masks, len(masks), count)


def _costs(infos: Sequence[Any]) -> Array | None:
    """Under `cost` in each step's info, as Safety-Gymnasium's wrappers give them."""
    costs = [each.get("cost") for each in infos]
    return np.array(costs, float) if all(isinstance(each, Real | np.bool_) for each in costs) else None
