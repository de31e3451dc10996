"""Step 1 of REP-LCB: maximum likelihood, with the class and the rank chosen on held-out episodes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models import latent
from offline_lowrank.models.cells import Cells
from offline_lowrank.models.finite import FiniteModel
from offline_lowrank.models.latent import fit_latent
from offline_lowrank.models.protocol import Model
from offline_lowrank.models.tabular import fit_tabular
from offline_lowrank.progress import Progress

_PATIENCE = 3  # ranks tried beyond the best so far


@dataclass(frozen=True)
class Selection:
    """The chosen model, how every candidate did on the held-out rows, and more about the chosen one's fit."""

    model: Model
    candidates: list[dict[str, Any]]
    held_out_fit: dict[str, float | None]


def candidate(model: Model, log_likelihood: float) -> dict[str, Any]:
    known = math.isfinite(log_likelihood)
    return {"model": model.name, "rank": model.rank, "log_likelihood": log_likelihood if known else None}


def select_finite(data: Transitions, held_out: Array, name: str, progress: Progress) -> Selection:
    """Compare `tabular` and each rank of `latent`, then fit the winner again on all the rows."""
    cells, checked = Cells(data, np.flatnonzero(~held_out)), np.flatnonzero(held_out)
    scored: list[tuple[FiniteModel, float]] = []
    if name in ("auto", "latent"):
        for model in fit_latent(cells):
            scored.append((model, model.log_likelihood(data, checked)))
            progress("Choosing a model", len(scored), len(latent.RANKS))
            if len(scored) - 1 - np.argmax([score for _, score in scored]) >= _PATIENCE:
                break
        progress("Choosing a model", len(latent.RANKS), len(latent.RANKS))
    if name in ("auto", "tabular"):
        model = fit_tabular(cells)
        scored.insert(0, (model, model.log_likelihood(data, checked)))
    best, score = max(scored, key=lambda pair: pair[1])

    cells = Cells(data, np.arange(len(data)))
    final = fit_tabular(cells) if best.one_hot else next(m for m in fit_latent(cells) if m.rank == best.rank)
    fit = {"log_likelihood": score if math.isfinite(score) else None}
    return Selection(final, [candidate(*pair) for pair in scored], fit)
