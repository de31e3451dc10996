"""What the data lacks for a policy: where, in the data's own columns, and when in an episode."""

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.concentrability.occupancy import SPANS, Occupancy
from offline_lowrank.data.transitions import Transitions, column_names
from offline_lowrank.results.coverage import ShareAtStep, Step, StepExample, UnusualColumn

EXAMPLES = 3
_LEAVING = 0.25
_NOTABLE = 2.0
_UNUSUAL_COLUMNS = 3


def departure(occupancy: Occupancy, outside: Array) -> tuple[tuple[ShareAtStep, ...], int | None]:
    """The share of live steps outside the support, by stretch of the episode, and where it first reaches a quarter."""
    span = np.searchsorted(SPANS, occupancy.steps, side="right") - 1
    totals, left = np.bincount(span, occupancy.weights), np.bincount(span, occupancy.weights * outside)
    live = np.flatnonzero(totals > 1e-4 * totals.sum())
    profile = tuple(ShareAtStep(step=int(SPANS[index]), share=float(left[index] / totals[index])) for index in live)
    return profile, next((point.step for point in profile if point.share >= _LEAVING), None)


def unlogged(data: Transitions, occupancy: Occupancy, chosen: Array, count: int) -> list[StepExample]:
    """Among the `chosen` pairs, which the data lacks, those with the most weight."""
    rows = np.flatnonzero(chosen & (occupancy.weights > 0))
    if not len(rows):
        return []
    pairs = np.column_stack([occupancy.observations[rows], occupancy.actions[rows]])
    _, first, pair = np.unique(pairs, axis=0, return_index=True, return_inverse=True)
    heaviest = np.argsort(-np.bincount(pair.ravel(), occupancy.weights[rows]), kind="stable")[:count]
    return [StepExample(ratio=None, **dict(described(data, occupancy, row))) for row in rows[first[heaviest]]]


def along(data: Transitions, occupancy: Occupancy, ratios: Array, projections: Array) -> list[StepExample]:
    """For each direction x, the pair that adds most to the policy's E[(xᵀφ)²]. projections: (pairs, directions)."""
    rows = (occupancy.weights[:, None] * projections**2).argmax(axis=0)
    _, firsts = np.unique(rows, return_index=True)
    return [
        StepExample(ratio=float(ratios[index]), **dict(described(data, occupancy, rows[index])))
        for index in sorted(firsts)
        if index == 0 or ratios[index] > _NOTABLE
    ]


def described(data: Transitions, occupancy: Occupancy, row: int, unusual: bool = True) -> Step:
    """A pair of an occupancy, and on request its columns that lie furthest out of their usual ranges."""
    observation, action = occupancy.observations[row], occupancy.actions[row]
    return Step(
        step=int(occupancy.steps[row]),
        observation=observation.tolist(),
        action=action.tolist(),
        unusual_columns=_unusual(data, {"observation": observation, "action": action}) if unusual else None,
    )


def _unusual(data: Transitions, pair: dict[str, Array]) -> tuple[UnusualColumn, ...]:
    columns = []
    for part, values in pair.items():
        if values.ndim:
            logged = getattr(data, f"{part}s")
            sample = logged[:: max(1, len(logged) // 5000)].astype(float)
            low, middle, high = np.quantile(sample, [0.01, 0.5, 0.99], axis=0)
            reach = np.maximum(np.where(values > middle, high - middle, middle - low), 1e-9)
            distances, names = np.abs(values - middle) / reach, column_names(data, part)
            for at in np.argsort(-distances)[:_UNUSUAL_COLUMNS]:
                column = UnusualColumn(column=names[at], value=float(values[at]), usual=(low[at], high[at]))
                columns.append((distances[at], column))
    columns.sort(key=lambda column: -column[0])
    return tuple(column for _, column in columns[:_UNUSUAL_COLUMNS])
