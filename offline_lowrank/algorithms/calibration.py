"""Setting the penalty's α and λ from the data."""

from dataclasses import replace

import numpy as np

from offline_lowrank.algorithms.config import Config
from offline_lowrank.arrays import Array
from offline_lowrank.data.spaces import Discrete
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.cells import Cells
from offline_lowrank.models.finite import FiniteModel
from offline_lowrank.models.linear import LinearModel
from offline_lowrank.models.protocol import Model, ReportsError
from offline_lowrank.planning.exact import backup_noise
from offline_lowrank.planning.penalty import Penalty, theory_constants, value_scale

_NEURAL_RIDGE = 1e-6  # of the mean eigenvalue
_BONUS = 0.5
_MEAN_REWARDS = 1.5
_SMALL_ERROR = 0.07  # of the spread of a step


def calibrate(model: Model, moment: Array, data: Transitions, config: Config) -> Penalty:
    """The penalty for a fitted model, whose Σ φ̂φ̂ᵀ over the data is `moment`.

    Finite classes: λ = 1, and b̂ is the standard error of a backup, σ · width, times √d for shared features.
    `linear`: likewise, with σ as the spread of a sum of rewards over the horizon.
    `gaussian`: b̂ is 0 up to the data's root-mean-square width, and then grows by 1.5 mean rewards for
    each further such width. A model that is nearly exact on held-out episodes is charged in proportion less.
    """
    scale = value_scale(data.rewards, bool(data.terminals.any()), config.gamma)
    identity = np.ones_like(moment) if moment.ndim == 1 else np.eye(len(moment))
    ridge = 1.0 if isinstance(model, FiniteModel) else _NEURAL_RIDGE * float(np.trace(moment)) / len(moment)
    allowance, proportional, doubt = 0.0, False, 1.0
    if config.alpha == "theory":
        # REP-UCB's uniform actions make its |A| the same as ω.
        omega = estimate_omega(data) or 0.0
        alpha, ridge = theory_constants(model.rank, model.parameter_count, omega, config.gamma)
    elif config.alpha != "auto":
        alpha = float(config.alpha)
    elif isinstance(model, FiniteModel):
        alpha = backup_noise(model, config.gamma) / scale.range
        alpha *= 1 if model.one_hot else model.rank**0.5
    elif isinstance(model, LinearModel):
        alpha = float(data.rewards.std()) / (1 - config.gamma) ** 0.5 / scale.range
    else:
        allowance = float(np.sqrt(np.trace(np.linalg.solve(moment + ridge * identity, moment)) / len(data)))
        alpha = _MEAN_REWARDS * float(np.abs(data.rewards).mean()) / allowance / scale.range
        if isinstance(model, ReportsError):
            doubt = model.relative_error / _SMALL_ERROR
        alpha *= min(doubt, 1.0)
        proportional = True
    support = config.alpha != 0 and config.penalty != "elliptical"
    alpha *= config.penalty != "support"
    return Penalty(alpha, moment + ridge * identity, ridge, scale, allowance, support, proportional, doubt=doubt)


def bonus(model: Model, moment: Array, data: Transitions, config: Config) -> Penalty:
    """REP-UCB's b̂. It is no standard error by default: an untried pair may hide a reward larger than any seen."""
    alpha = _BONUS if config.alpha == "auto" else config.alpha
    return replace(calibrate(model, moment, data, replace(config, alpha=alpha, penalty="elliptical")), optimistic=True)


def estimate_omega(data: Transitions) -> float | None:
    """ω = max 1/π_b(a|s) over logged pairs, for discrete actions. An action never tried makes the true ω infinite.

    π_b comes from logged probabilities, else from counts in each state, else from counts over all states,
    which can only understate ω.
    """
    if not isinstance(data.action_space, Discrete):
        return None
    if data.action_log_probs is not None and (data.action_log_probs > -700).all():
        return float(np.exp(-float(data.action_log_probs.min())))
    if isinstance(data.observation_space, Discrete):
        cells = Cells(data, np.arange(len(data)))
        return float((np.bincount(cells.state, cells.counts)[cells.state] / cells.counts).max())
    return len(data) / int(np.unique(data.actions, return_counts=True)[1].min())
