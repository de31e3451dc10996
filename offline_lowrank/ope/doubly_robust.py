"""Importance sampling with Q as a control variate (Jiang and Li, arXiv 1511.03722), fitted on the other episodes."""

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.ope.fitted_q.protocol import Backups
from offline_lowrank.ope.importance_sampling import usable_weights
from offline_lowrank.ope.least_squares import backups, least_squares, values_at
from offline_lowrank.ope.logs import Logs, Target
from offline_lowrank.ope.paired import Paired
from offline_lowrank.unknown import Unknown


def doubly_robust(target: Target, gamma: float) -> Paired | Unknown:
    if isinstance(weights := usable_weights(target, gamma), Unknown):
        return weights
    if isinstance(why := least_squares(target, gamma), Unknown):
        return why
    taken, values = np.zeros((2, len(target.data)))
    for rows, fitted in target.once(_fitted_on_halves):
        taken[rows], values[rows] = values_at(target, fitted, rows, gamma)
    if not np.isfinite(taken + values).all():
        return Unknown("Q diverges on half of the episodes.")
    return weights.doubly_robust(taken, values)


def _fitted_on_halves(target: Target) -> list[tuple[Array, Backups]]:
    """Each half's rows, with the Q of the other half."""
    return [(rows, backups(Target(target.name, target.policy, other))) for rows, other in target.logs.once(_halves)]


def _halves(logs: Logs) -> list[tuple[Array, Logs]]:
    first = logs.folds(2) == 0
    return [
        (np.flatnonzero(own), logs.part(~own, logs.model)) for own in (first, ~first) if not own.all() and own.any()
    ]
