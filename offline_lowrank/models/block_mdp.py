"""The `latent` class for vector observations: a block MDP, whose emissions also decode the current observation."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.codebook import Codebook, codebooks
from offline_lowrank.models.finite import FiniteModel
from offline_lowrank.models.pairs import PairCounts
from offline_lowrank.models.protocol import Trial, candidate

_CHECK_ROWS = 20_000
_MAX_ENTRIES = 20_000_000


def decoded_trial(data: Transitions, held_out: Array, sizes: Sequence[int], seed: int) -> Trial:
    """Fit codebooks without the held-out rows and compare them there. The best kind is fitted again on all the rows."""
    rows, checked = np.flatnonzero(~held_out), np.flatnonzero(held_out & data.next_known & ~data.terminals)
    checked = checked[:: 1 + len(checked) // _CHECK_ROWS]
    scored = []
    for codebook in _codebooks(data, ~held_out, sizes, seed):
        model = fit_decoded(PairCounts(data, rows, codebook))
        emitted = codebook.log_density(data.next_observations[checked]) if len(checked) else np.nan
        scored.append((model, model.log_likelihood(data, checked) + emitted))
    best = max(reversed(range(len(scored))), key=lambda index: np.nan_to_num(scored[index][1]))

    def final() -> FiniteModel:
        # The last kind is the joined one, however many sizes come before it.
        kinds = _codebooks(data, np.ones_like(held_out), sizes, seed)
        *_, codebook = islice(kinds, None if best + 1 == len(scored) else best + 1)
        return fit_decoded(PairCounts(data, np.arange(len(data)), codebook))

    candidates = [candidate(*each) for each in scored]
    return Trial(candidates, {"log_likelihood": candidates[best]["log_likelihood"]}, final)


def _codebooks(data: Transitions, fitted: Array, sizes: Sequence[int], seed: int) -> Iterator[Codebook]:
    """Codebooks of the observations in the `fitted` rows, less those that would make too large a table."""
    firsts = fitted & ((data.steps() == 0) | ~np.roll(fitted, 1))
    seen = np.concatenate(
        [data.observations[firsts], data.next_observations[fitted & data.next_known & ~data.terminals]]
    )
    for index, codebook in enumerate(codebooks(seen, sizes, np.random.default_rng(seed))):
        if not index or len(codebook.centres) ** 2 * data.action_space.width <= _MAX_ENTRIES:
            yield codebook


def fit_decoded(pairs: PairCounts) -> FiniteModel:
    """φ̂ is how often a pair led to each latent, or to the episode's end: the maximum of the likelihood."""
    features = pairs.outcomes.toarray() / pairs.counts[:, None]
    return FiniteModel("latent", pairs, features, np.eye(features.shape[1]), pairs.rewards, features.size)
