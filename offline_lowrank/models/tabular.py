"""The `tabular` class: one-hot features and counted transitions."""

from scipy import sparse

from offline_lowrank.models.cells import Cells
from offline_lowrank.models.finite import FiniteModel


def fit_tabular(cells: Cells) -> FiniteModel:
    """The maximum-likelihood model, in closed form."""
    frequencies = sparse.csr_array(cells.outcomes / cells.counts[:, None])
    features = sparse.eye_array(len(cells), format="csr")
    return FiniteModel("tabular", cells, features, frequencies, cells.rewards, len(cells) * len(cells.states))
