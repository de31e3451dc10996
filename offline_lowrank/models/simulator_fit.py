"""Fitting the learned simulator, or restoring it from the cache."""

from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor

from offline_lowrank.arrays import Array
from offline_lowrank.context import Context
from offline_lowrank.data.split import held_out_rows
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.member_fit import MemberFit
from offline_lowrank.models.outcomes import Outcomes
from offline_lowrank.models.simulator import PAIRS, LearnedSimulator
from offline_lowrank.models.termination import Termination, fit_terminations
from offline_lowrank.nn.batches import Batches
from offline_lowrank.nn.mlp import saved_mlp
from offline_lowrank.nn.parallel import side_by_side
from offline_lowrank.nn.trainer import Trainer
from offline_lowrank.spaces.factored import within


def fit_simulator(
    data: Transitions, held_out: Array, rank: int, steps: int, context: Context, trains_features: bool = True
) -> tuple[LearnedSimulator, dict[str, float | None]]:
    """Also how its first member does on the `held_out` rows. The others hold out other rows, so that none is lost."""
    outcomes, steps = Outcomes(batches := Batches(data, context)), Trainer(data, context).budget(steps)

    def fitted(number: int, context: Context) -> MemberFit:
        rows = held_out_rows(data, context.seed + number) if number else held_out
        (member := MemberFit(outcomes, rank, rows, context, 100 + number)).fit(steps, trains_features)
        return member

    members = side_by_side([partial(fitted, number) for number in range(2 * PAIRS)], context)
    networks = [member.network for member in members]

    def successors(rows: Array) -> Tensor:
        states, actions = batches.states(rows), batches.actions(rows)
        outputs = torch.stack([network(torch.cat([states, actions], dim=1)) for network in networks]).mean(dim=0)
        return outcomes.expected(states, actions, outputs)[0]

    terminations = fit_terminations(batches, context, successors, PAIRS) if data.terminals.any() else []
    residuals = torch.cat([member.residuals() for member in members])
    residuals = residuals - residuals.mean(dim=0) if len(residuals) else residuals.new_zeros(1, residuals.shape[1])
    return LearnedSimulator(outcomes, networks, residuals, terminations), members[0].held_out_fit()


def restored_simulator(arrays: Mapping[str, Array], data: Transitions, context: Context) -> LearnedSimulator:
    """The one whose `arrays` these are."""
    outcomes = Outcomes(batches := Batches(data, context))
    tensor = batches.scaling.tensor
    networks = [saved_mlp(within(arrays, f"member.{number}."), tensor) for number in range(2 * PAIRS)]
    terminations = [
        Termination(saved_mlp(within(arrays, f"termination.{number}."), tensor), float(unit))
        for number, unit in enumerate(arrays["terminal_reward_units"])
    ]
    return LearnedSimulator(outcomes, networks, tensor(arrays["residuals"]).clone(), terminations)
