"""Learning curves. What a learner reported is scored once its fit is over, so that no fit sees the simulator."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from offline_lowrank.algorithms.protocol import Config
from offline_lowrank.algorithms.snapshots import snapshots
from offline_lowrank.context import Loss, Reporter, Snapshot
from offline_lowrank.envs.rollouts import roll_out
from offline_lowrank.envs.success import SuccessTally
from offline_lowrank.ope.assessment import ByKnownMDP
from offline_lowrank.policies.callables import as_policy
from offline_lowrank.policies.protocol import Policy
from offline_lowrank.statistics import Estimate
from offline_lowrank.workflows.task import Task

EPISODES = 5
_MOST_LOSSES, _MOST_POLICIES = 100, 50

Record = TypeVar("Record", Loss, Snapshot)


def losses(report: Reporter) -> dict[str, list[list[Any]]]:
    """Pairs of a step and a value, by the loss's name. A value that is not finite is null."""
    named = defaultdict(list)
    for each in report.losses:
        named[each.name].append(each)
    return {
        name: [[each.step, each.value if math.isfinite(each.value) else None] for each in _thinned(own, _MOST_LOSSES)]
        for name, own in named.items()
    }


def curves(task: Task, config: Config, final: Policy, run: Mapping[str, Any], episodes: int) -> dict[str, Any]:
    """A result's `curves`. The policies share their starts. The `run`'s own policy is the last point."""
    fields: dict[str, Any] = {"losses": losses(config.report), "episodes": episodes, "policies": []}
    if not (episodes and (task.known or task.simulator)):
        return fields

    def point(step: int, seconds: float, mean_return: float, success_rate: float | None) -> dict[str, Any]:
        score = task.references.score(mean_return) if task.references else None
        if task.scored_by_success and success_rate is not None:
            score = 100 * success_rate
        return {"step": step, "seconds": seconds, "mean_return": mean_return, "normalized_score": score}

    def measured(policy: Policy) -> tuple[float, float | None]:
        """The policy's mean return, and any success rate."""
        policy.reset()
        if task.simulator and (run["value_source"] == "rollout" or not task.known):
            tally = SuccessTally(task.simulator.spec.id, episodes)
            returns = roll_out(policy, task.simulator, episodes, config.seed, tally=tally).returns()
            return float(returns.mean()), found.rate if (found := tally.successes()) else None
        assert task.known
        value = ByKnownMDP(task.known.mdp, task.data, task.gamma).assess("", policy).value
        assert value and isinstance(value.undiscounted, Estimate)
        return value.undiscounted.mean, None

    points = fields["policies"]
    try:
        for each in _thinned(snapshots(config, final, task.data), _MOST_POLICIES):
            points.append(point(each.step, each.seconds, *measured(as_policy(each.policy))))
    except Exception as error:  # a half-trained policy may raise anything, and the run stands without its curve
        fields["policies_reason"] = f"{type(error).__name__}: {error}"
    if points:
        last = max([points[-1]["step"], *(each.step for each in config.report.losses)])
        points.append(point(last, run["fit_seconds"], run["mean_return"], run["success_rate"]))
    return fields


def _thinned(records: Sequence[Record], most: int) -> list[Record]:
    return [records[at] for at in np.linspace(0, len(records) - 1, min(most, len(records))).round().astype(int)]
