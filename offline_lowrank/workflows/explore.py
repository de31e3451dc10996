"""One run of REP-UCB, from an environment to policies, data and the contents of `result.json`."""

import time
from dataclasses import replace

import numpy as np

from offline_lowrank.algorithms.protocol import Config
from offline_lowrank.algorithms.rep_ucb import rep_ucb
from offline_lowrank.data.transitions import Transitions, joined
from offline_lowrank.envs.collect import origin_in
from offline_lowrank.envs.rollouts import roll_out
from offline_lowrank.envs.simulator import Simulator
from offline_lowrank.errors import InputError
from offline_lowrank.policies.learned import LearnedPolicy, Mixture
from offline_lowrank.policies.protocol import action_probabilities
from offline_lowrank.results.kinds import ExplorationFields, Round
from offline_lowrank.results.provenance import ExplorationConfig, ExplorationInputs
from offline_lowrank.results.record import fields_of
from offline_lowrank.statistics import Estimate, sample_mean
from offline_lowrank.unknown import Unknown
from offline_lowrank.workflows.shared_fields import environment, provenance


def explore(
    simulator: Simulator, gamma: float, config: Config, inputs: ExplorationInputs, epsilon: float | None
) -> tuple[Mixture, Transitions, ExplorationFields]:
    """The rounds' policies, their data and the result. Each is scored on further episodes that nothing learns from."""
    batches = [min(inputs.batch, inputs.budget - done) for done in range(0, inputs.budget, inputs.batch)]
    episodes = inputs.episodes
    members: list[LearnedPolicy] = []
    logs, curve, variances = [], [], []
    used, seconds, started, total = 0, 0.0, time.perf_counter(), 0.0
    for done in rep_ucb(simulator, gamma, config, batches, epsilon):
        seconds += time.perf_counter() - started
        used += done.episodes.episodes
        logs.append(done.episodes)
        if done.policy and done.model:
            model, value = done.model, _value(done.policy, simulator, episodes, config.seed + len(members))
            members.append(done.policy)
            variances.append(value.variance or 0)
            total += value.mean
            curve.append(
                Round(
                    episodes=used,
                    samples=done.samples,
                    seconds=seconds,
                    last_return=value.mean,
                    mixture_return=total / len(members),
                )
            )
        config.progress("Exploring", used, sum(batches))
        started = time.perf_counter()
    if not members:
        raise InputError(f"{used} episodes gave under two samples. Raise the budget, or lower gamma.")
    data = joined(logs)
    data.origin = origin = replace(origin_in(simulator), format="explored")
    mixture = Estimate(total / len(members), sum(variances) / len(members) ** 2)
    made, references = provenance(gamma, config), origin.references
    options = ExplorationConfig(**fields_of(made.config, algorithm="rep-ucb"), epsilon=epsilon)
    result = ExplorationFields(
        **fields_of(made, config=options),
        algorithm="rep-ucb" if epsilon is None else "epsilon-greedy",
        transitions=len(data),
        episodes=used,
        rounds=len(members),
        model=model.name,
        rank=model.rank,
        fit_seconds=seconds,
        mean_return=value.mean,
        mean_return_interval=value.interval(),
        mixture_return=mixture.mean,
        mixture_return_interval=mixture.interval() if episodes > 1 else None,
        value_source="exact" if simulator.exact and not members[-1].takes_mask else "rollout",
        normalized_score=references.score(value.mean) if references else Unknown(origin.why_no_references),
        references=references,
        curve=tuple(curve),
        environment=environment(simulator, episodes),
        notes=tuple(simulator.all_notes),
        findings=(),
        inputs=inputs,
    )
    return Mixture(members), data, result


def _value(policy: LearnedPolicy, simulator: Simulator, episodes: int, seed: int) -> Estimate:
    if (mdp := simulator.exact) is None or policy.takes_mask:  # only the environment knows each state's mask
        return sample_mean(roll_out(policy, simulator, episodes, seed).returns())
    return Estimate(
        mdp.value(action_probabilities(policy, np.arange(len(mdp.start)), simulator.action_space, 1)[0]), 0.0
    )
