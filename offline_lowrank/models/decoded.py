"""The `latent` class for vector observations: a block MDP, whose emissions also decode the current observation."""

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.cells import Cells
from offline_lowrank.models.codebook import Codebook, codebooks
from offline_lowrank.models.finite import FiniteModel
from offline_lowrank.models.selection import Selection, candidate

_CHECK_ROWS = 20_000
_MAX_ENTRIES = 20_000_000


def select_decoded(data: Transitions, held_out: Array, seed: int) -> Selection:
    """Compare codebooks on the held-out rows, then count all the rows under the best."""
    rows, checked = np.flatnonzero(~held_out), np.flatnonzero(held_out & data.next_known & ~data.terminals)
    checked = checked[:: 1 + len(checked) // _CHECK_ROWS]
    starts = data.observations[data.episode_starts()]
    seen = np.concatenate([starts, data.next_observations[data.next_known & ~data.terminals]])
    scored: list[tuple[FiniteModel, Codebook, float]] = []
    for codebook in codebooks(seen, np.random.default_rng(seed)):
        if scored and len(codebook.centres) ** 2 * data.action_space.width > _MAX_ENTRIES:
            continue
        model = fit_decoded(Cells(data, rows, codebook))
        emitted = codebook.log_density(data.next_observations[checked]) if len(checked) else np.nan
        scored.append((model, codebook, model.log_likelihood(data, checked) + emitted))
    _, best, score = max(reversed(scored), key=lambda entry: np.nan_to_num(entry[2]))
    final = fit_decoded(Cells(data, np.arange(len(data)), best))
    candidates = [candidate(model, score) for model, _, score in scored]
    return Selection(final, candidates, {"log_likelihood": candidate(final, score)["log_likelihood"]})


def fit_decoded(cells: Cells) -> FiniteModel:
    """φ̂ is how often a cell led to each latent, or to the episode's end: the maximum of the likelihood."""
    features = cells.outcomes.toarray() / cells.counts[:, None]
    return FiniteModel("latent", cells, features, np.eye(features.shape[1]), cells.rewards, features.size)
