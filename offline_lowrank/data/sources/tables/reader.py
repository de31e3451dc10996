"""From a table's cells to transitions.

Roles are settled first, and only then does each column get a type. What is ambiguous is refused, with the option that
settles it.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array, last_rows
from offline_lowrank.data.checks.findings import Finding, at_rows
from offline_lowrank.data.checks.repairs import repaired
from offline_lowrank.data.origin import Origin
from offline_lowrank.data.schema import Column, Schema
from offline_lowrank.data.sources import dummy_rows, endings
from offline_lowrank.data.sources.arguments import side_by_side, transition_arguments
from offline_lowrank.data.sources.names import ENDINGS, FLAGS, plain
from offline_lowrank.data.sources.roles import Roles, about_costs, minimises, only
from offline_lowrank.data.sources.tables import columns
from offline_lowrank.data.sources.tables.actions import action_space, read_action
from offline_lowrank.data.sources.tables.allowed import read_allowed
from offline_lowrank.data.sources.tables.assignment import Assignment, assignment
from offline_lowrank.data.sources.tables.cells import holds_labels
from offline_lowrank.data.sources.tables.columns import Read
from offline_lowrank.data.sources.tables.frames import Sheet
from offline_lowrank.data.sources.tables.giveaways import giveaways
from offline_lowrank.data.sources.tables.numbers import numbers
from offline_lowrank.data.sources.tables.order import Order
from offline_lowrank.data.sources.tables.series import ordered_rows
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.spaces.parsing import infer_space

_MAY_BE_BLANK = ("reward", "cost", "action_prob", "action_log_prob")


@dataclass(frozen=True, eq=False)
class Table:
    """A table as the `arguments` of `Transitions`. `jumps` says whether a jump in its observations may be a reset."""

    arguments: dict[str, Any]
    schema: Schema
    findings: tuple[Finding, ...]
    jumps: bool

    def transitions(self, origin: Origin) -> Transitions:
        arguments, schema = dict(self.arguments), self.schema
        observations = [arguments[key] for key in ("observations", "next_observations") if key in arguments]
        spaces = (
            columns.feature_space(schema.features) or infer_space(*observations),
            action_space(schema.actions) or infer_space(arguments["actions"]),
        )
        if spaces[1].has_parts:
            arguments["actions"] = spaces[1].flatten(arguments["actions"])
            flagless = [replace(each, kind="label") if each.kind == "flag" else each for each in schema.actions]
            arguments["action_names"] = [name for column in flagless for name in column.names()]
        else:
            arguments["action_names"] = columns.flat_names(schema.actions)
        arguments |= {"observation_names": columns.flat_names(schema.features), "_spaces": spaces}
        return repaired(arguments, replace(origin, findings=self.findings, schema=schema), self.jumps)


def read_table(sheet: Sheet, given: Roles | None) -> Table:
    table = assignment(sheet, given)
    features, successors, known = _features(table)
    order, unordered = ordered_rows(table, features, partial(_actions, table, slice(None)))
    values, gaps = _values(table, order, features, successors, known)
    values, observed, acted, ends = _as_steps(table, order, values)
    actions = _actions(table, order.rows[acted])
    values["action"] = columns.action_batch(actions)
    findings = [*gaps, *table.findings, *columns.findings(features, actions), *unordered, *ends]
    for role in ("reward", "cost") if "cost" in values else ("reward",):
        values[role], blanks = _filled(role, table, values, order.rows[acted])
        findings += blanks
    values |= {"reward": -values["cost"].astype(float)} if minimises(table.roles) else {}
    findings, allowed = findings + about_costs(table.roles), None
    if (cells := table.cells("allowed")) is not None:
        (allowed, values["allowed"]), unknown = read_allowed(cells.iloc[order.rows[observed]], actions)
        findings += unknown
    if table.defaulted:
        outcomes = {"reward": "the reward", "terminal": "the episode's end", "done": "the episode's end"}
        targets = [(f"the action {read.column.name}", read) for read in actions]
        targets += [(text, Read(Column(role), values[role])) for role, text in outcomes.items() if role in table.roles]
        seen = [Read(column, own[order.rows[observed]]) for column, own in features]
        findings += giveaways(seen, targets, values.get("episode"))
    described = tuple(read.column for read in features), tuple(read.column for read in actions)
    # A filled blank or a change of label is a jump, and no sign of a reset.
    recoded = any(column.kind == "label" or column.fill is not None for column in described[0])
    jumps = not (recoded or order.timed or table.defaulted)
    schema = Schema(*described, table.roles, table.left_out, allowed)
    return Table(transition_arguments(values), schema, tuple(findings), jumps)


def _features(table: Assignment) -> tuple[list[Read], list[Read], Array]:
    """The features, their successors, and which rows have those."""
    frame, notation = table.frame, table.notation
    names, following = table.roles["observation"], table.roles.get("next_observation", [])
    known = frame[following].notna().any(axis=1).to_numpy() if following else np.ones(len(frame), bool)
    paired = dict(zip(names, following, strict=True)) if len(names) == len(following) else {}
    features = [
        columns.read_feature(frame[name], frame[paired[name]][known] if paired else None, notation, table.kinds(name))
        for name in names
    ]
    features.sort(key=lambda read: read.column.kind == "label")
    if not paired and following:  # one side is a list, and the other its entries
        parts = [numbers(frame[name], notation, blanks=True) for name in following]
        own, joined = columns.feature_batch(features, slice(None)), side_by_side(following, parts, "observation")
        if joined.shape == own.shape:
            joined[~known] = own[~known]
        return features, [Read(Column(following[0]), joined)], known
    successors = []
    for column, values in features if paired else ():
        theirs = columns.read_as(column, frame[paired[column.name]], notation).values
        if not known.all():
            theirs, stored = values.copy() if values.dtype.kind in "iub" else values.astype(float), theirs
            theirs[known] = stored[known]
        successors.append(Read(column, theirs))
    return features, successors, known


def _actions(table: Assignment, rows: Array | slice) -> list[Read]:
    names = table.roles["action"]
    as_ids = len(names) == 1 and not table.defaulted
    return [read_action(table.frame[name].iloc[rows], table.notation, table.kinds(name), as_ids) for name in names]


def _values(
    table: Assignment, order: Order, features: list[Read], successors: list[Read], known: Array
) -> tuple[dict[str, Any], list[Finding]]:
    """The arrays of every role but the action, with the rows in order."""
    rows, findings = order.rows, []
    values = {
        role: numbers(cells, table.notation, blanks=role in _MAY_BE_BLANK)[rows]
        for role in (*_MAY_BE_BLANK, *ENDINGS, "next_known")
        if (cells := table.cells(role)) is not None
    }
    values["observation"] = columns.feature_batch(features, rows)
    if successors:
        values["next_observation"] = columns.feature_batch(successors, rows, "next_observation")
        values |= {} if known.all() else {"next_known": known[rows]}
    if order.episodes is not None and (table.episodes is not None or order.episodes.any()):
        values["episode"] = order.episodes
    if len(order.gaps):
        message = "The steps skip after {rows}, so steps are missing and those episodes' returns fall short."
        findings.append(at_rows("missing_steps", order.gaps, message, "No transition crosses a gap.", repaired=True))
        values |= {} if successors else {"next_known": ~np.isin(np.arange(len(rows)), order.gaps)}
    if order.uneven:
        message = "The times between rows are uneven, and each row is taken as one step however long it lasts."
        findings.append(Finding("uneven_steps", message, "If the time matters, add it as a feature."))
    return endings.with_episode_ids(values), findings


def _as_steps(
    table: Assignment, order: Order, values: dict[str, Any]
) -> tuple[dict[str, Any], Array, Array, list[Finding]]:
    """The values with one row a step and with its endings, and where each step's observation and action were."""
    observed = acted = np.arange(len(order.rows))
    marks, findings = {plain(name): name for name in table.frame.columns if plain(name) in dummy_rows.MARKS}, []
    if not table.usual:  # where a discount is an offer
        marks.pop("discount", None)
    actions = partial(_action_numbers, table, order.rows)
    if steps := dummy_rows.steps_among(values, actions, marks, only(table.roles, "layout")):
        name = marks.get("discount")
        values = steps.of(values, name and numbers(table.frame[name], table.notation, blanks=True)[order.rows])
        observed, acted, findings = steps.observed, steps.acted, [steps.finding]
    times = None if order.steps is None else order.steps[observed]
    values, ends = endings.with_endings(values, only(table.roles, "ends"), times)
    if (order.timed or table.defaulted) and "episode" in table.roles and "done" not in values:
        values.setdefault("timeout", np.zeros(len(acted), bool))  # where an id's rows stop, the log does
    return values, observed, acted, findings + ends


def _action_numbers(table: Assignment, rows: Array) -> Array:
    """The actions as (rows, entries), with NaN for a blank and 1 for any label."""
    parts = []
    for name in table.roles["action"]:
        labelled = "categorical" in table.kinds(name) or holds_labels(table.frame[name])
        cells = table.frame[name]
        parts.append(np.where(cells.isna(), np.nan, 1) if labelled else numbers(cells, table.notation, blanks=True))
    return np.hstack([part.reshape(len(rows), -1) for part in parts])[rows]


def _filled(role: str, table: Assignment, values: dict[str, Any], rows: Array) -> tuple[Array, list[Finding]]:
    """The rewards or costs, with 0 for a blank before an episode's end. `rows` are the table's that hold them."""
    rewards, name = values[role], table.roles[role][0]
    if not (blank := columns.blank_rows(rewards)).any():
        return rewards, []
    last = last_rows(values.get("episode", np.zeros(len(blank)))) | endings.flags_of(values, *FLAGS)
    if (unknown := blank & last).any():
        raise InputError(
            f"The column {name} is empty or NaN at row {table.frame.index[rows[unknown].min()]}, the last of its "
            "episode, so the outcome is not known. Fill it, or remove the row."
        )
    message = f"The column {name} is blank at {{rows}}, before the end of an episode."
    found = at_rows("blank_rewards", np.flatnonzero(blank), message, "They count as 0.", repaired=True)
    return np.where(np.isnan(rewards), 0, rewards), [found]
