"""Running policies in the learned model, where there is no environment."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np
from scipy import sparse

from offline_lowrank.arrays import Array
from offline_lowrank.concentrability.settings import MASS_MARGIN
from offline_lowrank.concentrability.shift import DataDistribution, Shift
from offline_lowrank.context import Context
from offline_lowrank.errors import InputError
from offline_lowrank.models.finite import FiniteModel
from offline_lowrank.models.pairs import PairCounts
from offline_lowrank.ope.assessment import Assessment
from offline_lowrank.ope.policy_in_finite_model import InFiniteModel
from offline_lowrank.ope.policy_in_model import InModel
from offline_lowrank.policies.protocol import Policy, act, action_probabilities, remembers

if TYPE_CHECKING:
    from offline_lowrank.models.simulator import LearnedSimulator

_ACTION_DRAWS = 1000
_CLONE_SHARE = 0.25  # of the usual training
_LOGGED_STATES = 20_000


@dataclass(frozen=True)
class ByModel:
    """Gives an occupancy and no value: the model's is an estimate, which `evaluate` reports as one.

    It keeps what all the policies share. The parts that need torch import it when they are first used.
    """

    distribution: DataDistribution
    gamma: float
    horizon: int
    context: Context

    def place(self, policy: Policy) -> InModel:
        if self.distribution.model.dynamics == "table":
            if self.remembers(policy):
                raise InputError(
                    f"A policy remembers earlier steps, which the {self.distribution.model.name} model cannot follow. "
                    "Give an environment, the --history that it was learned with, or --model gaussian."
                )
            model = cast(FiniteModel, self.distribution.model)
            return InFiniteModel(
                model, self.distribution.data, self._table(policy, model.pairs), self.gamma, self.horizon
            )
        from offline_lowrank.ope.policy_in_simulator import InSimulation

        return InSimulation(self.distribution, self._simulator, policy, self.gamma, self.horizon, self.context.seed)

    def remembers(self, policy: Policy) -> bool:
        return remembers(policy, self.distribution.data.observations, self.distribution.data.action_space)

    def assess(self, name: str, policy: Policy) -> Assessment:
        return self.assess_placed(policy, self.place(policy))

    def assess_placed(self, policy: Policy, placed: InModel) -> Assessment:
        control = None if self.distribution.finite else lambda: self._control(policy)
        return Assessment(placed.occupancy(), None, control=control)

    def _table(self, policy: Policy, pairs: PairCounts) -> Array:
        """π(a|s) over the model's states. A latent's is the mean over logged observations that decode to it."""
        table = action_probabilities(policy, pairs.states, pairs.action_space, _ACTION_DRAWS)[0]
        if pairs.codebook is None:
            return table
        observations = self._logged_states
        logged = action_probabilities(policy, observations, pairs.action_space, 2 + _LOGGED_STATES // len(observations))
        places = pairs.index(observations), np.arange(len(observations))
        sums = sparse.csr_array((np.ones(len(observations)), places), (len(table), len(observations))) @ logged[0]
        counts = sums.sum(axis=1, keepdims=True)
        return np.where(counts > 0, sums / counts.clip(min=1), table)

    def _control(self, policy: Policy) -> Shift | None:
        """A policy whose actions leave the data even from logged states does so with no help from the model."""
        distribution, observations = self.distribution, self._logged_states
        policy.reset()
        outside = distribution.support.outside(observations, act(policy, observations, distribution.data.action_space))
        return None if outside.mean() > 2 * MASS_MARGIN else self._clone_s_shift

    @cached_property
    def _logged_states(self) -> Array:
        observations = self.distribution.data.observations
        return observations[np.random.default_rng(0).permutation(len(observations))[:_LOGGED_STATES]]

    @cached_property
    def _clone_s_shift(self) -> Shift:
        from offline_lowrank.planning.cloning import sampled_clone

        clone = sampled_clone(self.distribution.data, replace(self.context, budget_share=_CLONE_SHARE))
        return self.distribution.shift(self.place(clone).occupancy())

    @cached_property
    def _simulator(self) -> "LearnedSimulator":
        from offline_lowrank.models.rollout_simulator import simulator_of

        return simulator_of(self.distribution.model, self.distribution.data, self.context)
