"""Importance sampling with Q as a control variate (Jiang and Li, arXiv 1511.03722), fitted on the other episodes."""

from functools import partial

import numpy as np

from offline_lowrank.arrays import Array, blocks
from offline_lowrank.ope.fitted_q.protocol import Backups
from offline_lowrank.ope.importance_sampling import logged_probabilities, usable_weights
from offline_lowrank.ope.least_squares import backups, least_squares, steps_to_sum
from offline_lowrank.ope.logs import Logs, Target
from offline_lowrank.ope.paired import Paired
from offline_lowrank.policies.protocol import act
from offline_lowrank.unknown import Unknown


def doubly_robust(target: Target, gamma: float) -> Paired | Unknown:
    if isinstance(weights := usable_weights(target, gamma), Unknown):
        return weights
    if isinstance(why := least_squares(target, gamma), Unknown):
        return why
    data, space, steps = target.data, target.data.action_space, steps_to_sum(target.logs, gamma)
    taken, values = np.zeros(len(data)), np.zeros(len(data))
    for judged, fitted in target.once(_fitted_on_halves):
        for rows in (judged[block] for block in blocks(len(judged))):
            q = partial(fitted.action_values, data, gamma=gamma, steps=steps)
            taken[rows] = q(rows, data.actions[rows])
            if not space.count:
                values[rows] = q(rows, act(target.policy, data.observations[rows], space))
                continue
            chances = target.once(logged_probabilities)[rows]
            for index in np.flatnonzero(chances.any(axis=0)):
                own = chances[:, index] > 0
                values[rows[own]] += chances[own, index] * q(rows[own], space.at(np.full(own.sum(), index)))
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
