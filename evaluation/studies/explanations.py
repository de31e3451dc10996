"""Each row's gain and each segment's, against the truth in the business simulators."""

import sys
from itertools import count, product
from pathlib import Path

import numpy as np
import pandas as pd

import offline_lowrank
from offline_lowrank.api.config import configure
from offline_lowrank.data.sources.roles import by_role
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.ope.combined import combined
from offline_lowrank.ope.logs import Logs, Target
from offline_lowrank.ope.row_gains import fitted_gains
from offline_lowrank.policies.compatibility import fitted_to, logs_fitted_to
from offline_lowrank.policies.gains import feature_values
from offline_lowrank.policies.logged_support import logged_support
from offline_lowrank.workflows.segments import segments

sys.path.append(str(Path(__file__).parents[2] / "datasets"))
import business_logs

_CASES, _SCORING_SEED, _SEEDS = 2000, 999, 3


def _logged(name: str, seed: int) -> Transitions:
    return offline_lowrank.load(getattr(business_logs, name)(seed=seed, log=True), columns=business_logs.ROLES[name])


def _played(name, policy):
    """A log of the policy, with each row's `step` and its episode's `total` reward."""
    log, roles = getattr(business_logs, name)(policy, _CASES, _SCORING_SEED, True), by_role(business_logs.ROLES[name])
    episodes = log.groupby(roles["episode"][0])
    return log.assign(step=episodes.cumcount(), total=episodes[roles["reward"][0]].transform("sum"))


def _changed_once(name, step):
    """The rows at which the good rule takes this one step, with the same luck as the logging policy has."""
    steps = count()
    return _played(name, lambda rows: business_logs.RULES[name](rows) if next(steps) == step else None).query(
        f"step == {step}"
    )


def row_gains(options, axes):
    """The estimated gain of a good rule's action against the true one, in groups of the supported rows."""
    rows = []
    for name in ("maintenance", "inventory"):
        today = _played(name, None)
        cases = pd.concat(_changed_once(name, step) for step in range(3, today.step.max(), 8))
        true = (cases.total - today.total[cases.index]).to_numpy()
        for seed in range(options.seed, options.seed + _SEEDS):
            schema = (data := _logged(name, seed)).origin.schema
            roles = {role: schema.roles[role] for role in ("action", "reward")}
            roles |= {"observation": [column.name for column in schema.features], "rows": "decisions"}
            asked = logs_fitted_to(
                data, name, offline_lowrank.load(cases.drop(columns=["step", "date"]), columns=roles)
            )
            gains = fitted_gains(data, schema, int(data.episode_lengths().max()))
            found, errors = gains.of(feature_values(asked.observations, schema), asked.actions, data.action_space)
            kept = logged_support(data).supported(asked.observations, asked.actions, data.action_space)
            frame = pd.DataFrame({"estimated": found, "error": errors, "true": true})[kept]
            groups = np.full(len(frame), "loss", object)
            gained = frame.estimated >= 0
            groups[gained] = pd.qcut(frame.estimated[gained], 3, labels=["low", "middle", "high"])
            means = frame.groupby(groups).mean().assign(share=pd.Series(groups).value_counts(normalize=True))
            rows += [{"task": name, "seed": seed, "group": group, **row} for group, row in means.iterrows()]
    frame = pd.DataFrame(rows)
    for name, own in frame.groupby("task"):
        axes.plot(own.true, own.estimated, "o", label=name)
    axes.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    axes.set(xlabel="true gain", ylabel="estimated gain", xscale="symlog", yscale="symlog")
    axes.legend(frameon=False)
    means = frame.groupby(["task", "group"])[["share", "estimated", "error", "true"]].mean()
    return {name: means.loc[name].to_dict("index") for name in frame.task.unique()}, rows


def _members(firsts, condition):
    cells = firsts[condition.column]
    if condition.among:
        return cells.isin(condition.among)
    low, high = (-np.inf if condition.above is None else condition.above), condition.up_to
    return (cells > low) & (cells <= (np.inf if high is None else high))


def segment_gains(options, axes):
    """How often a segment's interval holds the true gain of a good rule, as least squares estimates it."""
    rows, firsts = [], {}
    for name, seed in product(business_logs.RULES, range(options.seed, options.seed + _SEEDS)):
        if name not in firsts:
            today, ours = (_played(name, each).query("step == 0") for each in (None, business_logs.RULES[name]))
            firsts[name] = today.assign(gain=ours.total.to_numpy() - today.total.to_numpy())
        data = _logged(name, seed)
        logs = Logs(data, None, 0.99, int(data.episode_lengths().max()), configure())
        rule = fitted_to(data, name, offline_lowrank.on_frames(business_logs.RULES[name]))
        value = combined(Target(name, rule, logs), 0).undiscounted
        for each in segments(value, lambda value=value: value, logs.returns(1.0), data, data.origin.schema) or ():
            true, (low, high) = firsts[name].gain[_members(firsts[name], each.where[0])].mean(), each.gain_interval
            found = {"column": each.where[0].column, "estimated": each.gain, "low": low, "high": high}
            rows.append({"task": name, "seed": seed, **found, "true": true, "held": bool(low <= true <= high)})
    frame = pd.DataFrame(rows)
    for name, own in frame.groupby("task"):
        errors = [own.estimated - own.low, own.high - own.estimated]
        axes.errorbar(own.true, own.estimated, errors, fmt="o", markersize=3, linewidth=0.5, label=name)
    axes.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    axes.set(xlabel="true gain", ylabel="estimated gain")
    axes.legend(frameon=False)
    return frame.groupby("task").held.agg(segments="size", held="sum").to_dict("index"), rows
