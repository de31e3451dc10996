"""Which of a table's rows follow from one another."""

from collections.abc import Callable, Sequence

import numpy as np

from offline_lowrank.arrays import Array, standardised
from offline_lowrank.data.checks.findings import Finding
from offline_lowrank.data.sources.names import ENDINGS
from offline_lowrank.data.sources.roles import only, remaining
from offline_lowrank.data.sources.tables.assignment import Assignment, implied_episodes
from offline_lowrank.data.sources.tables.columns import Read, as_vectors
from offline_lowrank.data.sources.tables.identifiers import likely_episode
from offline_lowrank.data.sources.tables.order import Order, RepeatedSteps, check_written_order, in_order
from offline_lowrank.data.sources.tables.times import named_as_time
from offline_lowrank.errors import InputError

_SAMPLE_ROWS = 20_000
_TESTED_ROWS = 100
_LEAST_ROWS = 20  # under which nothing is estimated, however the rows are grouped


def ordered_rows(
    table: Assignment, features: Sequence[Read], actions: Callable[[], Sequence[Read]]
) -> tuple[Order, list[Finding]]:
    """The rows in order with their episodes. `actions` reads those of all rows, and is called only for a test."""
    roles, count, findings = table.roles, len(table.frame), list[Finding]()
    alone = only(roles, "rows") == "decisions"
    if table.episodes is None and "rows" not in roles:
        alone, findings = _are_decisions(table, lambda rows: _are_independent(features, actions(), rows))
    if alone:
        return Order(np.arange(count), np.arange(count)), findings
    order = in_order(count, table.episodes, table.cells("step"), table.notation)
    if not roles.keys() & {"step", "order"}:
        names = list(filter(named_as_time, table.left_out)) if table.usual else [*table.left_out, *roles["observation"]]
        episodes = implied_episodes(table.frame, roles, table.notation) if table.episodes is None else table.episodes
        check_written_order(table.frame, names, episodes, table.notation)
    return order, findings


def _are_decisions(table: Assignment, independent: Callable[[Array], bool]) -> tuple[bool, list[Finding]]:
    """Whether each row of a table with no episode column is a decision of its own. Raises if it cannot tell."""
    frame, roles, step, repeated = table.frame, table.roles, only(table.roles, "step"), None
    unbroken = not roles.keys() & {*ENDINGS, "next_observation"}
    try:
        order = in_order(len(frame), None, table.cells("step"), table.notation)
    except RepeatedSteps as error:
        order, repeated = Order(np.arange(len(frame)), None), error
    if not repeated and (not unbroken or (order.episodes is not None and order.episodes.any())):
        return False, []
    candidates, findings = remaining(list(frame.columns), roles | {"observation": []}), []
    if name := likely_episode(frame.iloc[order.rows], candidates, step if repeated else None, table.notation):
        if repeated:
            raise InputError(
                f"Several rows share each {step}, and {name} looks like the id that tells them apart. "
                f"Give --column episode={name}, or --column rows=decisions if no row follows from another."
            )
        message = f"No column is named as the episode, and {name} looks like an id."
        remedy = f"If each {name} has a series of its own, give --column episode={name}."
        findings.append(Finding("episode_column", message, remedy))
    has_probabilities = bool(roles.keys() & {"action_prob", "action_log_prob"})
    if unbroken and (has_probabilities or not (table.usual or name)) and independent(order.rows):
        return True, findings
    if repeated:
        raise repeated
    if table.usual or (step and not order.uneven) or len(frame) < _LEAST_ROWS:
        return False, findings
    raise InputError(
        "No column says which rows follow from one another, and the rows do not show it. Give --column "
        f"episode={name or 'NAME'} for the id of each series, --column rows=series if they are one series, or "
        "--column rows=decisions if each is a decision of its own."
    )


def _are_independent(features: Sequence[Read], actions: Sequence[Read], rows: Array) -> bool:
    """Whether, in this order, no feature correlates with the row before or its action beyond chance.

    The reverse shows nothing, since the rows may only be sorted. A single id for a state could hide any dependence.
    """
    one_id = len(features) == 1 and features[0].values.dtype.kind in "iu" and features[0].column.kind == "number"
    if len(rows) < _TESTED_ROWS or one_id:
        return False
    now, taken = (
        standardised(np.hstack([as_vectors(read, rows[:_SAMPLE_ROWS]) for read in reads]))
        for reads in (features, actions)
    )
    correlations = np.hstack([now, taken])[:-1].T @ now[1:] / len(now)
    return bool(np.abs(correlations).max() < max(0.1, 5 / np.sqrt(len(now))))
