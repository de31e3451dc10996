"""REP-UCB: Algorithm 1 of Uehara, Zhang and Sun (arXiv 2110.04652), with REP-LCB's parts and the sign turned."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from offline_lowrank.algorithms.calibration import calibrate
from offline_lowrank.algorithms.protocol import Config
from offline_lowrank.arrays import Array
from offline_lowrank.context import Reporter, silent
from offline_lowrank.data.split import held_out_rows
from offline_lowrank.data.transitions import Transitions, joined, some_rows
from offline_lowrank.envs.collect import Behaviour, collect, named_policy
from offline_lowrank.envs.rollouts import run_episodes
from offline_lowrank.envs.simulator import Simulator
from offline_lowrank.models.protocol import Model
from offline_lowrank.models.registry import competing
from offline_lowrank.models.selection import select_model
from offline_lowrank.planning.registry import planner_for
from offline_lowrank.policies.learned import LearnedPolicy
from offline_lowrank.policies.preprocessed import preprocessed
from offline_lowrank.policies.preprocessing import Preprocessor
from offline_lowrank.policies.protocol import Policy, act

_BONUS = 0.5  # the default α is no standard error: an untried pair may hide a larger reward than any seen


@dataclass(frozen=True, eq=False)
class Round:
    """The episodes that a round played, whole, and what was learned if they gave a new sample."""

    episodes: Transitions
    samples: int
    model: Model | None = None
    policy: LearnedPolicy | None = None


def rep_ucb(
    simulator: Simulator, gamma: float, config: Config, batches: list[int], epsilon: float | None = None
) -> Iterator[Round]:
    """The rounds of REP-UCB, one for each of the `batches` of episodes. With `epsilon`, ε-greedy on the same model."""
    rng = np.random.default_rng(config.seed)
    alpha = 0 if epsilon is not None else _BONUS if config.alpha == "auto" else config.alpha
    config = replace(config, alpha=alpha, penalty="elliptical", progress=silent)
    policy: Policy = named_policy("uniform", simulator, rng)
    data, in_first = None, np.zeros(0, bool)
    for batch in batches:
        # 1. Draw s from the policy's occupancy, and take two uniform actions: one tuple for D and one for D′.
        if epsilon is None:
            logs, first, second = roll_in(policy, simulator, gamma, batch, rng)
        else:
            logs = collect(Behaviour([policy], epsilon=epsilon), simulator, batch, int(rng.integers(2**32)))
            first = second = np.ones(len(logs), bool)
        if first.any():
            new = some_rows(logs, np.flatnonzero(first | second))
            data, in_first = joined([data, new]) if data else new, np.append(in_first, first[first | second])
        if data is None or len(data) < 2 or not first.any():
            yield Round(logs, int(in_first.sum()))
            continue

        # 2. (μ̂, φ̂) maximise the likelihood of D and D′.
        families = competing(config.model, data, config.settings)
        model = select_model(families, data, held_out_rows(data, config.seed), config).model

        # 3. Σ̂ = Σ φ̂φ̂ᵀ + λI over D alone, and b̂ = min(α √(φ̂ᵀΣ̂⁻¹φ̂), 2).
        moment = model.moment(data.observations[in_first], data.actions[in_first], np.ones(in_first.sum()))
        bonus = replace(calibrate(model, moment, data, gamma, config), optimistic=True)

        # 4. The next policy is the best in the learned model under the reward r̂ + b̂.
        unreported = replace(config, report=Reporter())
        plan = planner_for(model, config.settings).plan(model, bonus, data, gamma, unreported)
        no_code = None if data.action_mask is None else np.zeros((data.action_space.count, 0), np.float32)
        policy = learned = preprocessed(
            plan, Preprocessor(data.observation_space, data.action_space, mask_code=no_code)
        )
        yield Round(logs, int(in_first.sum()), model, learned)


def roll_in(
    policy: Policy, simulator: Simulator, gamma: float, episodes: int, rng: np.random.Generator
) -> tuple[Transitions, Array, Array]:
    """Episodes that follow the policy, stopping with chance 1 − γ at each step, and then take two uniform actions.

    Also gives masks of the rows of those two. A roll-in that outlasts its episode has neither, so the states
    that remain are drawn from the occupancy over live steps.
    """
    lengths, uniform = rng.geometric(1 - gamma, episodes) - 1, named_policy("uniform", simulator, rng)

    def controller(numbers: Array, steps: Array, observations: Array, masks: Array | None) -> tuple[Array, Array]:
        planned, drawn = (act(each.within(masks), observations, simulator.action_space) for each in (policy, uniform))
        return np.where(steps < lengths[numbers], planned, drawn), steps > lengths[numbers]

    logs = run_episodes(controller, [policy], simulator, episodes, int(rng.integers(2**32)))
    beyond = logs.steps() - lengths[logs.episode_ids]
    return logs, beyond == 0, beyond == 1
