"""A Minari dataset's environment and references, taken as data: nothing that they name is imported."""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from offline_lowrank.data.catalogue import references_for_env
from offline_lowrank.data.findings import Finding
from offline_lowrank.data.origin import EnvSpec, Origin, References

_PASSIVE_WRAPPERS = {"TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "RecordVideo"}


def origin_of(metadata: Mapping[str, Any], fallback_name: str) -> Origin:
    origin = Origin(str(metadata.get("dataset_id", fallback_name)), "minari")
    collection, evaluation = (json.loads(metadata.get(key) or "null") for key in ("env_spec", "eval_env_spec"))
    if spec := evaluation or collection:
        wrappers = {str(wrapper["name"]) for wrapper in spec.get("additional_wrappers") or []} - _PASSIVE_WRAPPERS
        if wrappers:
            why = f"The dataset's environment needs the wrappers {', '.join(sorted(wrappers))}, which are not loaded."
            origin = replace(origin, why_no_env=why)
        else:
            origin = replace(origin, env=_env(spec))
    if collection and evaluation and (differences := _differences(_env(collection), _env(evaluation))):
        message = f"The data was collected in {collection['id']}, and its evaluation environment differs in "
        remedy = f"Policies are scored in the evaluation one, {evaluation['id']}. Logged returns may not compare."
        origin = replace(origin, findings=(Finding("environments_differ", f"{message}{differences}.", remedy),))
    return _with_references(origin, metadata.get("ref_min_score"), metadata.get("ref_max_score"))


def _env(spec: Mapping[str, Any]) -> EnvSpec:
    limit = int(spec.get("max_episode_steps") or 0)
    return EnvSpec(str(spec["id"]), dict(spec.get("kwargs") or {}), limit if limit > 0 else None)


def _differences(first: EnvSpec, second: EnvSpec) -> str:
    one, other = ({"id": env.id, "step limit": env.step_limit, **env.kwargs} for env in (first, second))
    return ", ".join(key for key in one | other if one.get(key) != other.get(key) and key != "render_mode")


def _with_references(origin: Origin, random: Any, expert: Any) -> Origin:
    if random is None or expert is None:
        return replace(origin, why_no_references="The dataset has no reference returns.")
    random, expert = float(random), float(expert)
    if not 0 < expert - random < math.inf:
        return replace(origin, why_no_references="The dataset's expert reference is not above its random one.")
    limit = origin.env.step_limit if origin.env else None
    d4rl = references_for_env(origin.env.id) if origin.env else None
    if d4rl and math.isclose(d4rl.expert, expert, rel_tol=1e-4):
        limit = d4rl.step_limit  # copied from D4RL, so made for its limit, whatever this environment's is
    return replace(origin, references=References(random, expert, "the dataset's metadata", limit))
