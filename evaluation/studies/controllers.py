"""Whether the intervals of estimated returns hold on small logs of control tasks other than locomotion."""

import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from studies.common import Findings, estimated_values
from studies.dope import scores

from offline_lowrank import InputError
from offline_lowrank.api.config import configure
from offline_lowrank.api.options import Options
from offline_lowrank.api.task import resolve_task
from offline_lowrank.arrays import Array

sys.path.append(str(Path(__file__).parents[2] / "datasets"))
from make_task_logs import LOGS, episode, flat, land, pick_and_place, pump

_EPISODES = 400  # so that the truth's own error is small beside an interval
_NOISES = (0.1, 0.3, 0.5, 0.8, 1.2)  # of an action, which lies between -1 and 1
_CONTROLLERS = {
    "reacher": lambda seen: -0.05 * seen[6:8],  # it damps the joints
    "mountaincar": pump,
    "lander": land,
    "pick-and-place": lambda seen: pick_and_place({"desired_goal": seen[3:6], "observation": seen[6:]}),
}


def controller_intervals(options: Namespace, axes: Axes) -> Findings:
    """A scripted controller under five levels of noise, on each of four small task logs. The effort is quick."""
    if options.data is None:
        raise InputError("This study needs --data.")
    rows, summary, rng = [], {}, np.random.default_rng(options.seed)
    for name, controller in _CONTROLLERS.items():
        policies = {f"noise {noise}": _noisy(controller, noise, rng) for noise in _NOISES}
        config, env = configure(seed=options.seed, effort="quick", cache=options.cache), gymnasium.make(LOGS[name].env)
        task, own = resolve_task(options.data / f"{name}.hdf5", policies, config, Options(offline=True)), []
        for key, value, _ in estimated_values(task, config):
            paid = _rewards(env, policies[key], task.horizon.steps)
            for gamma, estimate in ((task.gamma, value.discounted), (1.0, value.undiscounted)):
                true = float((paid @ gamma ** np.arange(paid.shape[1])).mean())
                labels = {"dataset": name, "policy": key, "gamma": gamma, "estimator": value.estimator}
                own.append(labels | {"true": true, "estimate": estimate.mean, "interval": estimate.interval()})
        summary[name], rows = {"discounted": scores(own[::2]), "undiscounted": scores(own[1::2])}, rows + own
        table = pd.DataFrame(own[1::2])
        axes.plot(table.true / np.ptp(table.true), table.estimate / np.ptp(table.true), "o", label=name)
    axes.axline((0, 0), slope=1, color="grey", linestyle=":")
    axes.set(xlabel="true return, over its range", ylabel="estimate")
    axes.legend(frameon=False)
    return summary, rows


def _noisy(controller: Callable[[Array], Array], noise: float, rng: np.random.Generator) -> Callable[[Array], Array]:
    def policy(observations: Array) -> Array:
        actions = np.array([controller(each) for each in observations])
        return (actions + noise * rng.normal(size=actions.shape)).clip(-1, 1)

    return policy


def _rewards(env: Any, policy: Callable[[Array], Array], horizon: int) -> Array:
    """In the environment: (episodes, horizon)."""
    paid = np.zeros((_EPISODES, horizon))
    for seed, own in enumerate(paid):
        steps = episode(env, lambda seen: policy(flat(seen)[None])[0], seed)[:horizon]
        own[: len(steps)] = [step[2] for step in steps]
    return paid
