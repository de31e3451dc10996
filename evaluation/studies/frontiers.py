"""The frontier that a run reports, against the exact one."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.optimize import linprog
from studies.common import Findings, resumed
from studies.finite_coverage import partly_covered, policy_of

from offline_lowrank import Transitions, collect, run
from offline_lowrank.algorithms.representation import represent
from offline_lowrank.api.config import configure
from offline_lowrank.api.options import Options
from offline_lowrank.api.task import resolve_task
from offline_lowrank.arrays import Array
from offline_lowrank.data.origin import EnvSpec
from offline_lowrank.envs.demo import demo_task
from offline_lowrank.envs.finite import FiniteMDP, KnownTask
from offline_lowrank.envs.known import latent_mdp
from offline_lowrank.envs.simulator import open_simulator
from offline_lowrank.workflows.run import learn_and_assess

SEEDS = 3
_BARRED = 1e3
_ERRORS = {"learned": "under the model's features", "true": "under the true features", "gap": "of the gap"}


class ExactFrontier:
    """The best discounted return over the horizon of any policy with C ≤ level, history-dependent ones too.

    It shares nothing with the package's search. It mixes policies that depend on the step, each found by backward
    induction under the prices of the last mixture's constraints, until duality shows that none would add `tolerance`.
    """

    def __init__(self, mdp: FiniteMDP, features: Array, data: Transitions, gamma: float, tolerance: float) -> None:
        """features: (states, actions, d). A pair that has none, or has some that the data never does, is barred."""
        logged = features[data.observations, data.actions]
        sizes, axes = np.linalg.eigh(logged.T @ logged / len(data))
        seen = sizes > 1e-10 * sizes.max()
        barred = (np.abs(features @ axes[:, ~seen]).sum(axis=2) > 1e-6) | ~features.any(axis=2)
        self.mdp, self.gamma, self.tolerance = mdp, gamma, tolerance
        self.white, self.rewards = features @ (axes[:, seen] / np.sqrt(sizes[seen])), mdp.rewards - _BARRED * barred
        self.cuts = np.square(self.white).reshape(barred.size, -1).T
        self.returns, self.visits = [], []
        self._add_best(np.zeros_like(mdp.rewards))

    def at(self, level: float) -> float | None:
        """None where no policy has so low a C."""
        white = self.white.reshape(self.rewards.size, -1)
        while True:
            excess = np.column_stack([(self.cuts - level) @ np.array(self.visits).T, -np.ones(len(self.cuts))])
            whole = [[*np.ones(len(self.visits)), 0]]
            found = linprog([*np.negative(self.returns), _BARRED], excess, np.zeros(len(excess)), whole, [1])
            visits = found.x[:-1] @ np.array(self.visits)
            prices = -found.ineqlin.marginals @ (self.cuts - level)
            bound = self._add_best(prices.reshape(self.rewards.shape))
            ratios, directions = np.linalg.eigh(white.T @ (visits[:, None] * white) / visits.sum())
            violated = ratios > 1.002 * (level + found.x[-1] / visits.sum())
            self.cuts = np.vstack([self.cuts, np.square(white @ directions[:, violated]).T])
            if not violated.any() and bound + found.fun < self.tolerance:
                return -found.fun if found.x[-1] < 1e-9 else None

    def _add_best(self, prices: Array) -> float:
        """Adds the best policy under the rewards less these prices, and gives its value under them."""
        mdp, choices, states = self.mdp, [], np.arange(len(self.mdp.start))
        values, emissions = np.zeros(len(states)), mdp.emissions * mdp.live
        for step in reversed(range(mdp.horizon)):
            scores = self.gamma**step * (self.rewards - prices) + mdp.features @ (emissions @ values)
            choices.append(scores.argmax(axis=1))
            values = scores.max(axis=1)
        here, visits = mdp.start, np.zeros_like(prices)
        for step, actions in enumerate(reversed(choices)):
            visits[states, actions] += self.gamma**step * here
            here = here @ mdp.features[states, actions] @ emissions
        self.returns.append((visits * self.rewards).sum())
        self.visits.append(visits.ravel())
        return float(mdp.start @ values)


def known_logs(seed: int) -> Iterator[tuple[str, FiniteMDP, Transitions]]:
    rng = np.random.default_rng(seed)
    data, task = demo_task(seed)
    yield "demo", task.mdp, data
    mdp = latent_mdp(instance=seed)
    yield "latent", mdp, mdp.sample(rng.dirichlet(np.ones(5), 100), 2000, rng)
    mdp = partly_covered(rng)  # its seldom logged action pays best, so the limit on Ĉ decides how often to take it
    mdp = replace(mdp, rewards=mdp.rewards + np.eye(5)[3])
    yield "rare and rewarding", mdp, mdp.sample(policy_of(rng, 5, 0.02), 2500, rng)
    mdp = open_simulator(EnvSpec("FrozenLake-v1")).exact
    yield "frozenlake", mdp, mdp.sample(0.3 * mdp.best_policy() + 0.7 * mdp.uniform_policy(), 5000, rng)


def finite_frontier(options: Namespace, axes: Axes) -> Findings:
    """Each searched point's discounted return against the exact frontier at its Ĉ, with the MDP and without.

    Errors are shares of the range from the uniform policy's return to the best. The exact frontier is taken under the
    model's own features, which tests the search, and under the true ones, which also tests Ĉ. The gap to the learned
    policy leaves out the error of that policy's own estimate.
    """
    rows = []
    for seed in range(options.seed, options.seed + SEEDS):
        for name, mdp, data in known_logs(seed):
            config = configure(seed=seed, cache=options.cache)
            offline, model = (
                resolve_task(data, (), config, Options(offline=True)),
                represent(data, config).selection.model,
            )
            spread = np.ptp([mdp.value(each, offline.gamma) for each in (mdp.uniform_policy(), mdp.best_policy())])
            learned = model.features(*(index.ravel() for index in np.indices(mdp.rewards.shape)))
            exact = {
                key: ExactFrontier(mdp, features, data, offline.gamma, 0.002 * spread)
                for key, features in (("learned", learned.reshape(*mdp.rewards.shape, -1)), ("true", mdp.features))
            }
            for route, task in {"known MDP": replace(offline, known=KnownTask(mdp)), "data alone": offline}.items():
                fields, policy, *_ = learn_and_assess(task, config)
                result = fields.to_json()
                ours = mdp.value(policy.probabilities(np.arange(len(mdp.start))), task.gamma)
                points = (result["frontier"] or {"points": []})["points"]
                limit = result["coverage"]["limit"]
                found = [
                    ("frontier", point["condition_number"], point["discounted_return"])
                    for point in points
                    if point["role"] == "searched"
                ]
                found += [("best covered", limit, result["best_covered"]["discounted_return"])] if points else []
                for kind, level, value in found:
                    row = {"task": name, "seed": seed, "route": route, "kind": kind, "level": level, "return": value}
                    best = {key: frontier.at(level) for key, frontier in exact.items()}
                    row |= {key: each and (value - each) / spread for key, each in best.items()}
                    rows.append(
                        row | {"gap": row["learned"] and row["learned"] - (result["discounted_return"] - ours) / spread}
                    )
    table, summary = pd.DataFrame(rows), {}
    for (route, kind), part in table.groupby(["route", "kind"], sort=False):
        summary[f"{route}, {kind}"] = {
            label: {
                "mean_error": part[key].abs().mean(),
                "worst_by_task": part[key].abs().groupby(part.task).max().to_dict(),
            }
            for key, label in _ERRORS.items()
        }
        if kind == "frontier":
            axes.plot(part.level, part["true"], "o", markersize=3, label=route, alpha=0.6)
    axes.axhspan(-0.05, 0.05, color="grey", alpha=0.15)
    axes.set(xscale="log", xlabel="Ĉ", ylabel="return less the exact frontier's, over the range")
    axes.legend(frameon=False)
    return summary, rows


def _on_pendulum(seed: int, options: Namespace) -> list[dict[str, Any]]:
    data = collect("Pendulum-v1", ["uniform"], episodes=500, seed=seed)
    result = run(data, seed=seed, cache=options.cache).summary
    return [
        {key: point[key] for key in ("name", "condition_number", "covered", "mean_return")}
        | {"best_covered": point["name"] == result["best_covered"]["name"]}
        for point in result["frontier"]["points"]
    ]


def network_frontier(options: Namespace, axes: Axes) -> Findings:
    """The learner's candidates on 100,000 steps of random Pendulum, and the best covered policy among them."""
    rows = resumed(options, ("network frontier",), partial(_on_pendulum, options.seed, options))
    points = pd.DataFrame(rows).set_index("name")
    ours, logged = points.mean_return[["learned policy", "behaviour"]]
    best = points[points.best_covered].iloc[0]
    axes.plot(points.condition_number, points.mean_return, "o")
    axes.set(xscale="log", xlabel="Ĉ", ylabel="return")
    return {"best_covered": best.name, "share_of_the_way_to_the_log": (ours - best.mean_return) / (ours - logged)}, rows
