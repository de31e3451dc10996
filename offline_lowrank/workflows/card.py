"""A card of some datasets: what each holds, and which covers which."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from offline_lowrank.algorithms.protocol import Config
from offline_lowrank.arrays import Array
from offline_lowrank.data.diversity import effective_rank, measured_columns, unexplained_share
from offline_lowrank.data.episodes import scored_episodes
from offline_lowrank.data.split import MIN_EPISODES
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.ope.propensities import are_logged
from offline_lowrank.policies.compatibility import logs_fitted_to
from offline_lowrank.results.cards import Description, Diversity
from offline_lowrank.results.kinds import CardFields
from offline_lowrank.results.record import Interval
from offline_lowrank.spaces.protocol import Space
from offline_lowrank.statistics import sample_mean, share_interval
from offline_lowrank.unknown import Unknown
from offline_lowrank.workflows.matrix import coverage_matrix
from offline_lowrank.workflows.task import Task
from offline_lowrank.workflows.threads import one_blas_thread


@one_blas_thread()
def dataset_card(tasks: Mapping[str, Task], config: Config) -> CardFields:
    """Each dataset is compared with the others of its task."""
    matrix = coverage_matrix({name: partial(_with_others, task, tasks) for name, task in tasks.items()}, config)
    descriptions = {name: description(task) for name, task in tasks.items()}
    return CardFields(descriptions=descriptions, cells=matrix.cells, datasets=matrix.datasets)


def description(task: Task) -> Description:
    data, why = task.data, task.data.origin.why_no_returns
    returns = data.returns()[scored_episodes(data)]
    mean = sample_mean(returns)
    score = task.references.score(mean.mean) if task.references else Unknown(task.why_no_references)
    rate, rate_ends = (Unknown(why), None) if why else _success_rate(data)
    share, entropy = unexplained_share(data), Unknown("The actions' probabilities were not logged.")
    return Description(
        transitions=len(data),
        episodes=data.episodes,
        mean_return=Unknown(why) if why else mean.mean,
        mean_return_interval=None if why or data.episodes < MIN_EPISODES else mean.interval(),
        return_quartiles=None if why else np.quantile(returns, np.linspace(0, 1, 5)).tolist(),
        normalized_score=Unknown(why) if why else score,
        success_rate=rate,
        success_rate_interval=rate_ends,
        states=_diversity(data.observations, data.observation_space),
        actions=_diversity(data.actions, data.action_space),
        unexplained_action_share=Unknown("The held-out actions do not vary.") if share is None else share,
        action_entropy=-np.mean(np.asarray(data.action_log_probs, float)) if are_logged(data) else entropy,
    )


def _with_others(task: Task, tasks: Mapping[str, Task]) -> Task:
    """The task, with those of the other datasets that have its spaces and name no other environment."""
    assert task.inputs
    others, typed = [], []
    for name, other in tasks.items():
        if other is not task and other.inputs and not task.why_another_task(other.data):
            with suppress(InputError):
                others.append((name, logs_fitted_to(task.data, name, other.data)))
                typed.append(other.inputs.dataset)
    return replace(task, comparators=others, inputs=task.inputs.replace(compare=tuple(typed)))


def _success_rate(data: Transitions) -> tuple[float | Unknown, Interval | None]:
    if len(values := np.unique(data.rewards)) != 2:
        return Unknown("Only a reward with just two values shows which episodes succeed."), None
    succeeded = (np.bincount(data.episode_ids, data.rewards == values[1]) > 0)[scored_episodes(data)]
    ends = share_interval(succeeded.sum(), len(succeeded)) if data.episodes >= MIN_EPISODES else None
    return float(succeeded.mean()), ends


def _diversity(flat: Array, space: Space) -> Diversity:
    return Diversity(effective_rank=effective_rank(flat, space), most=measured_columns(space))
