"""Ĉ on continuous systems whose true features are known."""

from argparse import Namespace
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from studies.common import Findings, resumed

import offline_lowrank
from offline_lowrank import Transitions
from offline_lowrank.arrays import Array
from offline_lowrank.concentrability.condition import relative_condition_number

GAMMA, STEPS, NOISE = 0.95, 50, 0.1
EPISODES, TRUE_EPISODES = 2000, 50_000  # of each comparator, for Ĉ and for C
WIDTHS_AND_SHIFTS = [(1, 0), (0.5, 0), (1.5, 0), (2, 0), (3, 0), (1, 0.5), (1, 1), (1, 2), (0.3, 1), (1.5, -1)]
SYSTEMS: dict[str, tuple[int, int, Callable[[Array], Array]]] = {  # the states, the actions and the states' features
    "linear, 2 states": (2, 1, lambda s: s),
    "linear, 4 states": (4, 2, lambda s: s),
    "linear, 10 states": (10, 3, lambda s: s),
    "linear and two curves": (4, 2, lambda s: np.column_stack([s, np.sin(2 * s[:, 0]), np.tanh(s[:, 1] * s[:, 2])])),
    "saturating": (4, 2, np.tanh),
    "waves": (3, 2, np.sin),
}
LARGE = ("linear, 4 states", "linear and two curves")


class System:
    """s′ = A ψ(s) + B a + noise, so the true features are (1, ψ(s), a). The log's actions are standard normal."""

    def __init__(self, name: str, seed: int) -> None:
        self.states, self.actions, self.curves = SYSTEMS[name]
        self.rng = rng = np.random.default_rng(seed)
        drift, more = rng.normal(size=(self.states,) * 2), self.curves(np.zeros((1, self.states))).size - self.states
        drift *= 0.8 / np.abs(np.linalg.eigvals(drift)).max()
        self.weights = np.vstack([np.zeros(self.states), drift, rng.normal(0, 0.3, (more + self.actions, self.states))])

    def features(self, observations: Array, actions: Array) -> Array:
        return np.column_stack([np.ones(len(actions)), self.curves(observations), actions])

    def step(self, states: Array, actions: Array) -> Array:
        return self.features(states, actions) @ self.weights + self.rng.normal(0, NOISE, states.shape)

    def episodes(self, count: int, width: float = 1, shift: float = 0) -> Transitions:
        states, actions = [self.rng.normal(size=(count, self.states))], []
        for _ in range(STEPS):
            actions.append(self.rng.normal(shift, width, (count, self.actions)))
            states.append(self.step(states[-1], actions[-1]))
        before, taken, after = (np.hstack(x).reshape(count * STEPS, -1) for x in (states[:-1], actions, states[1:]))
        last = np.arange(count * STEPS) % STEPS == STEPS - 1
        return Transitions(before, taken, -np.square(before).sum(axis=1), after, timeouts=last)

    def true_moment(self, gamma: float, width: float = 1, shift: float = 0) -> Array:
        states, moments = self.rng.normal(size=(TRUE_EPISODES, self.states)), []
        for _ in range(STEPS):
            features = self.features(states, actions := self.rng.normal(shift, width, (len(states), self.actions)))
            moments.append(features.T @ features / len(states))
            states = self.step(states, actions)
        return np.average(moments, axis=0, weights=gamma ** np.arange(STEPS))


@cache
def _true_numbers(name: str, seed: int) -> list[float]:
    system = System(name, seed)
    logged = system.true_moment(1.0)
    return [relative_condition_number(system.true_moment(GAMMA, *each), logged) for each in WIDTHS_AND_SHIFTS]


def _measured(name: str, rows: int, options: Namespace) -> list[dict[str, Any]]:
    system, true = System(name, options.seed), _true_numbers(name, options.seed)
    data, given = system.episodes(rows // STEPS), [system.episodes(EPISODES, *each) for each in WIDTHS_AND_SHIFTS]
    found = []
    # With the features given, a network would only run the uniform comparator, which is not reported.
    untrained = {"gaussian": {"steps": 10, "ranks": [8]}, "cloning": {"steps": 10}}
    for features, chosen in (("learned", {}), ("given", {"model": system.features, "settings": untrained})):
        report = offline_lowrank.coverage(data, given, gamma=GAMMA, seed=options.seed, cache=options.cache, **chosen)
        labels = {"system": name, "rows": rows, "features": features, "rank": report.coverage.rank}
        for row, exact, policy in zip(
            report.summary["comparators"][-len(given) :], true, WIDTHS_AND_SHIFTS, strict=True
        ):
            kept = {key: row[key] for key in ("condition_number", "condition_number_interval", "covered")}
            found.append(labels | {"width_and_shift": policy, "true": exact} | kept)
    return found


def known_condition(options: Namespace, axes: Axes) -> Findings:
    """Ĉ against the true C on six systems with ten comparators each, under learned features and the true ones."""
    cases = [(name, 30_000) for name in SYSTEMS] + [(name, 200_000) for name in LARGE]
    rows = [row for case in cases for row in resumed(options, ("known", *case), partial(_measured, *case, options))]
    table, summary = pd.DataFrame(rows).query("true < 50"), {}
    for (features, size, name), part in table.groupby(["features", "rows", "system"], sort=False):
        factors, (low, high) = (
            np.exp(np.log(part.condition_number / part.true).abs()),
            np.stack(part.condition_number_interval).T,
        )
        summary[f"{name}, {size} rows, {features}"] = {
            "rank": int(part["rank"].iloc[0]),
            "comparators": len(part),
            "within_1.5": int((factors <= 1.5).sum()),
            "median_factor": factors.median(),
            "worst_factor": factors.max(),
            "intervals_holding": int(((low <= part.true) & (part.true <= high)).sum()),
        }
        if (features, size) == ("learned", 30_000):
            axes.plot(part.true, part.condition_number, "o", markersize=3, label=name)
    axes.axline((1, 1), (10, 10), color="grey", linestyle=":")
    axes.set(xscale="log", yscale="log", xlabel="true C", ylabel="Ĉ")
    axes.legend(frameon=False)
    return summary, rows
