"""REP-LCB: Algorithm 2 of Uehara, Zhang and Sun (arXiv 2110.04652)."""

from dataclasses import dataclass

from offline_lowrank.algorithms.calibration import calibrate
from offline_lowrank.algorithms.config import Config
from offline_lowrank.algorithms.steps import fit_model, plan
from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.moments import feature_moment
from offline_lowrank.models.selection import Selection
from offline_lowrank.planning.penalty import Penalty
from offline_lowrank.policies.learned import LearnedPolicy
from offline_lowrank.progress import Progress, silent


@dataclass(frozen=True, eq=False)
class Fit:
    """A policy, and the representation that coverage is measured in. `moment` is Σ φ̂φ̂ᵀ over the data."""

    policy: LearnedPolicy
    selection: Selection
    moment: Array
    penalty: Penalty | None


def rep_lcb(data: Transitions, held_out: Array, config: Config, progress: Progress = silent) -> Fit:
    """Learn a policy. `held_out` marks the rows on which models are compared."""
    # 1. (μ̂, φ̂) maximise the mean of ln μ(s′)ᵀφ(s, a) over the model class.
    selection = fit_model(data, held_out, config, progress)

    # 2. Σ̂ = Σ φ̂φ̂ᵀ + λI, summed over the data.
    moment = feature_moment(selection.model, data.observations, data.actions)

    # 3. b̂ = min(α √(φ̂ᵀΣ̂⁻¹φ̂), 2), with α and λ set from the data unless given.
    penalty = calibrate(selection.model, moment, data, config)

    # 4. π̂ is the best policy in the learned model under the reward r̂ − b̂.
    policy = plan(selection.model, penalty, data, config.gamma)
    return Fit(policy, selection, moment, penalty)
