"""Where a dataset's policies can be run, and the returns that they are scored against."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from offline_lowrank.api.options import Options
from offline_lowrank.data.catalogue.d4rl_ids import references_for_env
from offline_lowrank.data.catalogue.d4rl_tasks import why_other_scale
from offline_lowrank.data.catalogue.published import published_references
from offline_lowrank.data.horizon import default_gamma
from offline_lowrank.data.long_series import block_length, in_blocks
from offline_lowrank.data.origin import EnvSpec, References
from offline_lowrank.data.split import MIN_EPISODES
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.envs.finite import KnownTask
from offline_lowrank.envs.packages import installed_id
from offline_lowrank.envs.rollouts import with_logged_limit
from offline_lowrank.envs.simulator import check_trusted, fit_to, open_simulator
from offline_lowrank.errors import InputError
from offline_lowrank.workflows.task import Task


def task_in_environment(data: Transitions, known: KnownTask | None, options: Options) -> Task:
    """The data's task. An environment that was asked for must work, while the dataset's own is dropped if it fails."""
    origin, env, env_kwargs = data.origin, options.env, options.env_kwargs
    simulator, why_no_env = None, origin.why_no_env
    if known and (env is not None or env_kwargs):
        raise InputError(f"{origin.name} is its own environment, and takes no other.")
    if options.offline:
        if env is not None or env_kwargs:
            raise InputError("Offline means without an environment: give --offline or --env, not both.")
        known, why_no_env = None, "No environment was used, as asked."
    elif env is not None or env_kwargs:
        data, simulator = fit_to(data, open_simulator(spec_of(origin.env, env, env_kwargs)))
    elif origin.env:
        try:
            check_trusted(origin.env)
            data, simulator = fit_to(data, open_simulator(origin.env))
        except InputError as error:
            why_no_env = f"The dataset's environment cannot be used: {str(error).rstrip('.')}."

    references, why_no_references = origin.references, origin.why_no_references
    notes = list(origin.notes)
    if simulator:
        simulator = with_logged_limit(simulator, data)
        data, by_env = _with_scale_known(data, simulator.spec), published_references(simulator.spec)
        if references is None and by_env and env and not env_kwargs:
            references = by_env
        elif env_kwargs or (origin.env and simulator.spec.id != installed_id(origin.env.id) and by_env != references):
            references = None if env_kwargs else by_env
            why_no_references = "No reference returns are known for the environment as it was given."
        if references and (why := references.why_not_at(simulator.step_limit)):
            references, why_no_references = None, why
        if references is None and simulator.mdp:
            references = simulator.mdp.references()
        known = KnownTask(simulator.exact) if simulator.exact else None
        notes += simulator.all_notes
        why_no_references += " Give your own with --references."
    elif references and origin.why_another_task:  # what is left to score is on the logs' scale
        references, why_no_references = None, why_no_env
    if options.references is not None:
        references = _own_references(options.references)
    if length := None if simulator or origin.env else block_length(data):
        series, data = data.episodes, in_blocks(data, length)
        notes.append(
            f"The log has {series} long series, so {data.episodes:,} blocks of up to {length} rows stand in for "
            "episodes. Intervals take the blocks as independent, and are too narrow if effects last longer."
        )
    if data.episodes < MIN_EPISODES:
        notes.append(
            f"The data has under ten episodes ({data.episodes}), so blocks of rows were held out instead of "
            "episodes, and no intervals are given."
        )
    gamma = default_gamma(data) if options.gamma is None else options.gamma
    return Task(
        data, gamma, known, simulator, why_no_env, references, why_no_references, tuple(notes), block_length=length
    )


def _with_scale_known(data: Transitions, spec: EnvSpec) -> Transitions:
    """The data, marked as paying on D4RL's scale if it is in D4RL's layout and is run in a stand-in."""
    why = why_other_scale(spec.id)
    if why is None or data.origin.env or data.origin.format != "d4rl":
        return data
    data = copy.copy(data)
    data.origin = replace(data.origin, why_no_returns=why, why_another_task=why)
    return data


def _own_references(given: Sequence[float]) -> References:
    try:
        random, expert = map(float, given)
    except (TypeError, ValueError):
        random = expert = math.nan
    if not 0 < expert - random < math.inf:
        raise InputError(f"references must be two finite returns, the random one below the expert's, not {given!r}.")
    return References(random, expert, "the references given")


def spec_of(own: EnvSpec | None, env: str | None, kwargs: Mapping[str, Any] | None) -> EnvSpec:
    if own and env in (None, own.id):
        check_trusted(own)
        return replace(own, kwargs={**own.kwargs, **(kwargs or {})})
    if env is None:
        raise InputError("Environment arguments need an environment: give its id too.")
    references = references_for_env(env)
    return EnvSpec(env, kwargs or {}, references.step_limit if references else None)
