"""A fitted φ̂ with the data's second moments under it: all that a question about coverage needs."""

from dataclasses import dataclass

from offline_lowrank.arrays import Array
from offline_lowrank.models.selection import Selection


@dataclass(frozen=True, eq=False)
class Representation:
    """The chosen model with its moments.

    `held_out` marks the rows on which models were compared. `seconds` is how long the fit took, when it was made.

    `moments` is Σ φ̂φ̂ᵀ over each resampling group.
    """

    selection: Selection
    held_out: Array
    moments: Array
    seconds: float
    reused: bool = False

    def moment(self) -> Array:
        """Σ φ̂φ̂ᵀ over all the rows."""
        return self.moments.sum(axis=0)
