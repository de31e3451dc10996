"""The learned simulator: a few fitted members behind one step, one measure of uncertainty and one rollout loop."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from offline_lowrank.arrays import Array, at_most
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.outcomes import Outcomes
from offline_lowrank.models.protocol import Model, whitening
from offline_lowrank.models.reduced import representations
from offline_lowrank.models.termination import Termination
from offline_lowrank.nn.batches import CHECK_ROWS, in_blocks
from offline_lowrank.nn.mlp import MLP
from offline_lowrank.policies.protocol import Policy, act

PAIRS = 2
PLANNERS, JUDGES = range(PAIRS)
"""The members come in pairs, each with its own termination. Policies are planned in one, and judged in the other."""

_SAMPLE_ROWS = 30_000
_USUAL = 0.99
_PATIENCE = 30.0  # steps
_RIDGE = 1e-6  # of the mean eigenvalue


class Step(NamedTuple):
    """One step of a batch of rollouts, in the networks' units. `features` are those of the first member used.

    `uncertainty` joins the members' elliptical widths and their disagreement, and is about 1 on the data.
    """

    states: Tensor
    actions: Tensor
    successors: Tensor
    rewards: Tensor
    terminations: Tensor  # probabilities
    uncertainty: Tensor
    features: Tensor


class Member(NamedTuple):
    """φ̂ is the `network`'s last hidden layer. ‖φ̂ᵀ`whitening`‖ is its width, over the data's root-mean-square one."""

    network: MLP
    whitening: Tensor


class LearnedSimulator(Model):
    """Each member's successor is Gaussian around a linear map of its features. φ̂ is the first member's."""

    name = "gaussian"
    dynamics = "differentiable"

    def __init__(
        self, outcomes: Outcomes, networks: Sequence[MLP], residuals: Tensor, terminations: Sequence[Termination]
    ) -> None:
        """`residuals` are the members' errors in held-out successors, in their predicted deviations: (rows, width)."""
        self.residuals = residuals
        self.outcomes, self.terminations, batches = outcomes, terminations, outcomes.batches
        self.scaling, self.parameter_count = batches.scaling, sum(part.numel() for part in networks[0].parameters())
        rows = np.random.default_rng(0).permutation(len(batches.data))[:_SAMPLE_ROWS]
        self.members = [self._member(network, rows) for network in networks]
        norms = in_blocks(lambda part: networks[0].activations(batches.inputs(part))[-2].norm(dim=1), rows)
        self.feature_gain = 1 / (float(norms.max()) or 1)
        inputs = batches.inputs(checked := rows[:CHECK_ROWS])
        self.disagreement = float(self._disagreement(torch.stack([each(inputs) for each in networks])).sqrt().mean())
        """How far apart the members' predictions lie on the data, in deviations of a step."""
        deviations = outcomes.log_stds(networks[0](inputs)).exp()[:, :-1]
        errors = (deviations * residuals[np.arange(len(inputs)) % len(residuals)]).square().sum(dim=1)
        error = float((errors / (outcomes.gain[:-1] > 0).sum().clamp(min=1)).sqrt().mean())
        self._chance_share = max(1 - self.disagreement / (error or 1), 0)
        logged = self.step(batches.states(checked), batches.actions(checked), JUDGES).uncertainty
        self.usual_uncertainty = float(logged.quantile(_USUAL)) or 1.0
        """The most that is usual on the data."""

    def _member(self, network: MLP, rows: Array) -> Member:
        features = in_blocks(lambda part: network.activations(self.outcomes.batches.inputs(part))[-2], rows).double()
        moment = (features.T @ features).cpu().numpy() / len(rows)
        whitened = whitening(moment + (_RIDGE * np.trace(moment) / len(moment) or 1) * np.eye(len(moment)))
        return Member(network, self.scaling.tensor(whitened / (np.sqrt(np.trace(whitened.T @ moment @ whitened)) or 1)))

    def _disagreement(self, outputs: Tensor) -> Tensor:
        """The variance of the members' predicted targets. outputs: (members, rows, columns) -> (rows,)."""
        means, fitted = self.outcomes.means(outputs), self.outcomes.gain > 0
        return ((means - means.mean(dim=0)).square() * fitted).sum(dim=(0, 2)) / (
            (len(means) - 1) * fitted.sum().clamp(min=1)
        )

    @property
    def rank(self) -> int:
        return len(self.members[0].whitening)

    def features(self, observations: Array, actions: Array) -> Array:
        """Scaled so that the longest φ̂ in a sample of the data has norm 1."""
        last = self.members[0].network.activations(self.scaling.inputs(observations, actions))[-2]
        return (last * self.feature_gain).cpu().numpy()

    def reduced(self, data: Transitions, held_out: Array) -> list[Model]:
        return representations(self, data, held_out)

    def predictions(self, observations: Array, actions: Array) -> Array:
        """Each member's mean of the `targets`: (members, rows, columns)."""
        inputs, outcomes = self.scaling.inputs(observations, actions), self.outcomes
        means = outcomes.means(torch.stack([member.network(inputs) for member in self.members]))
        changes = (outcomes.mean + means * outcomes.std)[..., :-1]
        return self._scaled(self.scaling.states(observations), changes)

    def targets(self, observations: Array, successors: Array) -> Array:
        """The successors, in deviations of a step. A column that is not fitted keeps the state's value."""
        states = self.scaling.states(observations)
        return self._scaled(states, self.scaling.states(successors) - states)

    def _scaled(self, states: Tensor, changes: Tensor) -> Array:
        gain = self.outcomes.gain[:-1].cpu().numpy().astype(float)
        return states.cpu().numpy() * np.where(gain > 0, gain, 1) + changes.cpu().numpy() * gain

    @cached_property
    def unexplained(self) -> float:
        """1 − R² of the successors, over the better of no change and the mean state, as a mean over the columns."""
        batches, outcomes = self.outcomes.batches, self.outcomes
        rows = at_most(np.flatnonzero(outcomes.goes_on), CHECK_ROWS, np.random.default_rng(0))
        if len(rows) < 2:
            return 1.0
        states, successors = batches.states(rows), batches.successors(rows)
        errors = (self.step(states, batches.actions(rows), JUDGES).successors - successors).square().mean(dim=0)
        plain = torch.minimum((successors - states).var(dim=0), successors.var(dim=0))
        return float((errors / plain)[(outcomes.gain[:-1] > 0) & (plain > 0)].mean().nan_to_num(1.0))

    def arrays(self) -> dict[str, Array]:
        tensors = {"residuals": self.residuals}
        for kind, parts in (("member", self.members), ("termination", self.terminations)):
            for number, (network, _) in enumerate(parts):
                tensors |= network.state_dict(prefix=f"{kind}.{number}.")
        units = {"terminal_reward_units": np.array([each.reward_unit for each in self.terminations])}
        return units | {name: values.cpu().numpy() for name, values in tensors.items()}

    def step(
        self,
        states: Tensor,
        actions: Tensor,
        pair: int,
        noise: Tensor | None = None,
        shares: Tensor | None = None,
    ) -> Step:
        """The mean prediction of a `pair` of members, or with `noise` a draw. It is differentiable in the inputs.

        `shares` (members, rows, 1) weights the members' outputs for each row. They are equal by default.
        """
        inputs, outcomes, chosen = (
            torch.cat([states, actions], dim=1),
            self.outcomes,
            self.members[2 * pair : 2 * pair + 2],
        )
        layers = [member.network.activations(inputs) for member in chosen]
        each = torch.stack([layer[-1] for layer in layers])
        widths = torch.stack([layer[-2] @ member.whitening for layer, member in zip(layers, chosen, strict=True)])
        squares = widths.square().sum(dim=2).mean(dim=0) + self._disagreement(each) / (self.disagreement**2 or 1)
        outputs = each.mean(dim=0) if shares is None else (each * shares).sum(dim=0)
        successors, rewards = outcomes.expected(states, actions, outputs)
        terminations = torch.zeros_like(rewards)
        if self.terminations:
            terminations, rewards = self.terminations[pair](states, actions, successors, rewards)
        if noise is not None:
            successors = outcomes.drawn(states, actions, outputs, successors, noise)
        rewards, uncertainty = rewards.clamp(*outcomes.reward_bounds), (squares / 2 + 1e-12).sqrt()
        return Step(states, actions, successors, rewards, terminations, uncertainty, layers[0][-2])

    def successors(self, states: Tensor, actions: Tensor, member: int) -> Tensor:
        """One member's mean prediction, which costs a third of a `step`."""
        outputs = self.members[member].network(torch.cat([states, actions], dim=1))
        return self.outcomes.expected(states, actions, outputs)[0]

    def roll_out(
        self,
        states: Tensor,
        choose: Callable[[Tensor], Tensor],
        pair: int,
        noise: Callable[[], Tensor | None],
        shares: Tensor | None = None,
    ) -> Iterator[Step]:
        """Follow `choose` without end. A rollout does not terminate at random: its steps give the chance of that."""
        while True:
            yield (step := self.step(states, choose(states), pair, noise(), shares))
            states = step.successors

    def follower(self, policy: Policy) -> Callable[[Tensor], Tensor]:
        """A policy over the data's own observations and actions, as one that `roll_out` can follow."""
        space = self.outcomes.batches.data.action_space
        return lambda states: self.scaling.actions(act(policy, self.outcomes.observations(states), space))

    def distrust(self, uncertainty: Tensor) -> Tensor:
        """The rate at which a step loses trust. After 30 steps at e times the usual uncertainty, 1/e of it is left."""
        return (uncertainty / self.usual_uncertainty).log().clamp(min=0) / _PATIENCE

    def chance(self, rng: np.random.Generator, rows: int) -> Tensor:
        """The `noise` without the share that the members' disagreement shows to be their own error."""
        return self.noise(rng, rows, np.full(rows, self._chance_share))

    def noise(self, rng: np.random.Generator, rows: int, sizes: Array | None = None) -> Tensor:
        """For one step: a held-out row's residuals, so that they go together as real ones do, and uniform numbers.

        `sizes` multiplies each row's residuals.
        """
        residuals = self.residuals[rng.integers(len(self.residuals), size=rows)]
        chances = self.scaling.tensor(rng.random((rows, len(self.outcomes.categoricals))))
        return torch.cat(
            [residuals if sizes is None else residuals * self.scaling.tensor(sizes)[:, None], chances], dim=1
        )
