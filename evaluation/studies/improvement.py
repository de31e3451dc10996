"""Whether estimated improvements hold, on small logs whose true ones are known."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.stats import ttest_ind
from studies.common import Findings, estimated_values

import offline_lowrank
from offline_lowrank import Transitions, on_frames
from offline_lowrank.api.config import configure
from offline_lowrank.api.task import resolve_task
from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import some_rows
from offline_lowrank.envs.known import block_mdp, latent_mdp
from offline_lowrank.workflows.improvement import improvement
from offline_lowrank.workflows.recording import ValueRecorder

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from workplaces import WORKPLACES, heating, one_offer

LOGS, LARGE = 200, 2000
_EPISODES = (50, 200, 500, LARGE, LARGE)
_SCORING_SEED, _TESTS, _LARGEST_TEST = 987_654, 500, 1000
_CUT = 0.3  # of the episodes, where any are


class Case(NamedTuple):
    """A log, some policies, the `returns` of many real episodes of any policy or of None, and its true mean."""

    world: str
    data: Transitions
    policies: dict[str, Any]
    returns: Callable[[Any], Array]
    value: Callable[[Any], float]


def _finite(world: str, episodes: int, rng: np.random.Generator) -> Case:
    instance = int(rng.integers(2**31))
    mdp = latent_mdp(40, 4, 4, 15, instance, 0.9) if world == "latent" else block_mdp(12, 3, 12, instance)
    states, actions = mdp.rewards.shape
    mdp = replace(mdp, reward_noise=np.full(states, rng.choice([0.1, 1.0])))
    if world == "terminating":
        final = np.arange(states) < 2
        mdp = replace(mdp, final=final, start=~final / (states - 2))
    behaviour = rng.dirichlet(np.full(actions, rng.choice([1, 5])), states)
    best, other = mdp.best_policy(), np.eye(actions)[rng.integers(actions, size=states)]
    policies = {"logging": behaviour, "halfway": (behaviour + best) / 2, "best": best, "arbitrary": other}

    def table(policy: Any) -> Array:
        return (
            np.eye(actions)[policy(np.arange(states))] if callable(policy) else behaviour if policy is None else policy
        )

    def returns(policy: Any) -> Array:
        return mdp.sample(table(policy), LARGE, np.random.default_rng(0)).returns()

    return Case(world, mdp.sample(behaviour, episodes, rng), policies, returns, lambda each: mdp.value(table(each)))


def _always(**actions: Any) -> Callable[[pd.DataFrame], pd.DataFrame]:
    return lambda frame: pd.DataFrame(actions, index=frame.index)


def _warmer(frame: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {"boiler_kw": (4 + 1.5 * (19 - frame.inside_c) + 2 * frame.hour.between(5, 16) - 1).clip(0, 12)}
    )


_WORKPLACES = {
    "retention": (WORKPLACES["retention"], {"no offer": _always(offer="None"), "email": _always(offer="email")}),
    "dosing": (WORKPLACES["dosing"], {"5 mg": _always(dose_mg=5, fluids=1), "10 mg": _always(dose_mg=10, fluids=0)}),
    "heating": (WORKPLACES["heating"]._replace(play=partial(heating, hours=24)), {"warmer by day": _warmer}),
    "one offer": (one_offer(), {"plain": _always(banner="plain")}),
    "useless offer": (one_offer(useless=True), {"app": _always(banner="app")}),
}
WORLDS = (*("latent", "block", "terminating") * 5, *_WORKPLACES)


@cache
def _returns(world: str, rule: Any) -> Array:
    """With the same luck for every rule."""
    work = _WORKPLACES[world][0]
    frame = work.play(rule, 20_000 if world == "heating" else 100_000, _SCORING_SEED)
    return frame.groupby(work.columns.get("episode", frame.index))[work.columns["reward"]].sum().to_numpy()


def of_rules(world: str, data: Transitions, rules: dict[str, Any], returns: Callable[[Any], Array]) -> Case:
    """The case of some rules on a table's rows, each of which has its `returns`."""
    behind = {on_frames(rule): rule for rule in rules.values()}
    policies = dict(zip(rules, behind, strict=True))
    return Case(
        world, data, policies, lambda each: returns(behind.get(each)), lambda each: returns(behind.get(each)).mean()
    )


def _workplace(world: str, episodes: int, rng: np.random.Generator) -> Case:
    work, rules = _WORKPLACES[world]
    roles = work.roles if "episode" in work.columns else [*work.roles, "rows=decisions"]
    data = offline_lowrank.load(work.log(int(rng.integers(2**31)), count=episodes), columns=roles)
    return of_rules(world, data, {"good rule": work.good_rule} | rules, partial(_returns, world))


def _cut_off(data: Transitions, rng: np.random.Generator) -> Transitions:
    """Some episodes are logged only up to a step that is drawn by chance."""
    longest = data.episode_lengths().max()
    limits = np.where(rng.random(data.episodes) < _CUT, rng.integers(1, longest + 1, data.episodes), longest)
    kept = some_rows(data, rows := np.flatnonzero(data.steps() < limits[data.episode_ids]))
    last = np.append(np.diff(kept.episode_ids) > 0, True)
    kept.timeouts, kept.origin = last & ~kept.terminals, data.origin
    kept.observation_names, kept.action_names = data.observation_names, data.action_names
    kept.action_log_probs = None if data.action_log_probs is None else data.action_log_probs[rows]
    return kept


def cases(seed: int, count: int = LOGS) -> Iterator[tuple[dict[str, Any], Case]]:
    for number in range(count):
        rng, world = np.random.default_rng([seed, number]), WORLDS[number % len(WORLDS)]
        episodes = _EPISODES[number // len(WORLDS) % len(_EPISODES)]
        case = (_workplace if world in _WORKPLACES else _finite)(world, episodes, rng)
        cut, hidden = rng.random(2) < 0.5
        data = _cut_off(case.data, rng) if cut else case.data
        data.action_log_probs = None if hidden else data.action_log_probs
        labels = {"log": number, "world": world, "cut_off": bool(cut)}
        yield labels | {"probabilities": data.action_log_probs is not None}, case._replace(data=data)


def given_policies(options: Namespace, axes: Axes) -> Findings:
    """The improvement of two to four given policies on each of 200 small logs, by `evaluate`'s combined estimate."""
    rows = [labels | row for labels, case in cases(options.seed) for row in judged_policies(case, options.seed)]
    return summary(rows, axes), rows


def judged_policies(case: Case, seed: int) -> Iterator[dict[str, Any]]:
    task = resolve_task(case.data, case.policies, config := configure(seed=seed, effort="quick"))
    for name, value, logged in estimated_values(task, config):
        fields = improvement(value, logged, ValueRecorder(task)).to_json() | {"estimator": value.estimator}
        yield _judged(name, fields, case, case.policies[name])


def _judged(name: str, fields: dict[str, Any], case: Case, policy: Any) -> dict[str, Any]:
    true, ends = case.value(policy) - case.value(None), fields["improvement_interval"]
    return {
        "policy": name,
        "episodes": case.data.episodes,
        "estimator": fields.get("estimator"),
        "logging_return": case.value(None),
        "true": true,
        "estimate": fields["improvement"],
        "interval": ends,
        "held": ends and bool(ends[0] - 1e-9 <= true <= ends[1] + 1e-9),
        "verdict": fields["improvement_verdict"],
        "confounding_to_overturn": fields["confounding_to_overturn"],
        "test_episodes": fields["test_episodes"],
        "power": _power(fields, case, policy),
    }


def _power(fields: dict[str, Any], case: Case, policy: Any) -> float | None:
    """How often Welch's test on real episodes confirms a gain, if that is of the estimated size."""
    if not fields["improvement_interval"] or not (size := fields["test_episodes"]) or size > _LARGEST_TEST:
        return None
    (new, old), rng = map(case.returns, (policy, None)), np.random.default_rng(0)
    arms = (rng.choice(each, (_TESTS, size)) for each in (new - new.mean() + fields["improvement"], old - old.mean()))
    return float((ttest_ind(*arms, axis=1, equal_var=False).pvalue < 0.05).mean())


def summary(rows: list[dict[str, Any]], axes: Axes) -> dict[str, Any]:
    table = pd.DataFrame(rows)
    for world, part in table.dropna(subset="interval").groupby("world"):
        axes.plot(*(part[key] / part.logging_return.abs() for key in ("true", "estimate")), ".", label=world)
    axes.axline((0, 0), slope=1, color="grey", linestyle=":")
    axes.set(xlabel="true improvement, over the logging policy's return", ylabel="estimate")
    axes.legend(frameon=False)
    return {"all": _counts(table)} | {world: _counts(part) for world, part in table.groupby("world")}


def _counts(table: pd.DataFrame) -> dict[str, int]:
    better, no_gain = table.verdict == "better", table.true <= 1e-9
    fifth = (table.episodes == LARGE) & (table.true >= table.logging_return.abs() / 5)
    counts = {
        "policies": len(table),
        "intervals": table.interval.notna().sum(),
        "held": table.held.eq(True).sum(),
        "called_better": better.sum(),
        "no_better": no_gain.sum(),
        "wrongly_called_better": (better & no_gain).sum(),
        "gains_a_fifth": fifth.sum(),
        "of_those_called_better": (fifth & better).sum(),
        "tests": table.power.notna().sum(),
        "tests_with_70_to_90_percent_power": table.power.astype(float).between(0.7, 0.9).sum(),
        "mean_percent_power": round(100 * np.nan_to_num(table.power.astype(float).mean())),
    }
    return {key: int(count) for key, count in counts.items()}
