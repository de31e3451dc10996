"""A finite list of candidate models, with the exact likelihood argmax that the paper assumes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from offline_lowrank.arrays import Array
from offline_lowrank.context import Context
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.models.finite import FiniteModel
from offline_lowrank.models.pairs import PairCounts
from offline_lowrank.models.protocol import ModelFamily, Trial, candidate


class Candidates(ModelFamily):
    """A model class of (φ, μ) pairs over finite states. φ: (states, actions, d); μ: (d, states)."""

    name = "candidates"
    dynamics = "table"

    def __init__(self, models: Sequence[tuple[ArrayLike, ArrayLike]]) -> None:
        self._models = [(np.asarray(features, float), np.asarray(emissions, float)) for features, emissions in models]
        if not self._models:
            raise InputError("Candidates needs at least one model.")
        for number, (features, emissions) in enumerate(self._models):
            if features.ndim != 3 or emissions.shape != features.shape[::-2]:
                raise InputError(f"Candidate {number} has φ of shape {features.shape} and μ of {emissions.shape}.")
            if not np.allclose(features @ emissions.sum(axis=1), 1, atol=1e-4):
                raise InputError(f"Candidate {number}'s transition probabilities do not sum to 1.")

    def check(self, data: Transitions) -> None:
        spaces = data.observation_space, data.action_space
        for features, _ in self._models:
            if not all(
                0 < space.count <= size and space.at(np.array(0)) == 0
                for space, size in zip(spaces, features.shape, strict=False)
            ):
                raise InputError(f"A candidate of shape {features.shape} does not fit {spaces[0]} and {spaces[1]}.")

    def trial(self, data: Transitions, held_out: Array, context: Context) -> Trial:
        """The candidates' likelihoods on all the rows, with none held out, as in the paper."""
        pairs, known = PairCounts(data, np.arange(len(data)), every_state=True), data.next_known
        triples, counts = np.unique(
            np.column_stack([data.observations, data.actions, data.next_observations])[known],
            axis=0,
            return_counts=True,
        )
        final = np.isin(pairs.states, data.next_observations[known & data.terminals])
        scored = []
        for features, emissions in self._models:
            chances = np.einsum("nd,dn->n", features[triples[:, 0], triples[:, 1]], emissions[:, triples[:, 2]])
            logged = emissions[:, pairs.states]
            outcomes = np.column_stack([logged * ~final, logged @ final])
            # The theory's ln|M| stands where other classes have a parameter count.
            size = int(np.ceil(np.log(len(self._models))))
            table = features[: len(pairs.states), : pairs.action_space.count]
            model = FiniteModel(
                "candidates", pairs, table[pairs.state, pairs.action], outcomes, pairs.rewards, size, table
            )
            with np.errstate(divide="ignore"):
                scored.append((model, float(counts @ np.log(chances.clip(min=0)) / max(counts.sum(), 1))))
        best, score = max(scored, key=lambda each: each[1])
        if score == -np.inf:
            raise InputError("Every candidate gives some logged transition a probability of 0.")
        return Trial([candidate(*each) for each in scored], {"log_likelihood": score}, lambda: best)
