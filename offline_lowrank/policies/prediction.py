"""A learned policy's actions for a table's rows, in the columns and labels of its log."""

import warnings
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from offline_lowrank.arrays import Array, blocks
from offline_lowrank.data.checks.findings import numbered
from offline_lowrank.data.schema import Column, Schema
from offline_lowrank.data.sources.names import FLAGS, listed, plain
from offline_lowrank.data.sources.tables import columns
from offline_lowrank.data.sources.tables.allowed import mask_of
from offline_lowrank.data.sources.tables.columns import Read
from offline_lowrank.data.sources.tables.features import MANY_LABELS
from offline_lowrank.data.sources.tables.frames import as_frame, check_named_once
from offline_lowrank.data.sources.tables.identifiers import ID
from offline_lowrank.data.sources.tables.numbers import Notation, decimal_mark
from offline_lowrank.data.sources.tables.order import episode_numbers, in_order
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.policies.exploring import explored
from offline_lowrank.policies.gains import feature_values, finite_actions, places
from offline_lowrank.policies.inputs import flat_batch
from offline_lowrank.policies.preprocessing import Preprocessor
from offline_lowrank.policies.protocol import Policy
from offline_lowrank.policies.table_use import TableUse
from offline_lowrank.spaces.protocol import Space

SUPPORTED, GAIN, RUNNER_UP, PROPENSITY = "supported", "expected_gain", "runner_up", "propensity"
ERROR, REASON = f"{GAIN}_error", f"{GAIN}_reason"
_NO_GAIN = "The row cannot be read.", "The log has too few similar rows with this action."


class Recommender(Protocol):
    """What `predicted` needs of a learned policy."""

    @property
    def table(self) -> TableUse | None: ...
    @property
    def observation_space(self) -> Space: ...
    @property
    def action_space(self) -> Space: ...
    @property
    def observation_names(self) -> tuple[str, ...] | None: ...
    def within(self, action_mask: Array | None) -> Policy: ...


@runtime_checkable
class _Preprocessed(Protocol):
    """A policy that acts on states which a preprocessor makes, perhaps from several rows."""

    preprocessor: Preprocessor

    def choices(self, states: Array, mask: Array | None) -> Array: ...


def predicted(
    policy: Recommender, given: Any, mark: str | None = ".", explore: float | None = None, seed: int | None = None
) -> pd.DataFrame:
    """One row for each given one. A row that the policy cannot read gets blank actions, and a warning names its cause.

    `mark` is the decimal mark of numbers that are written as text, or None where the table must show it.
    """
    if policy.table is None:
        raise InputError("This policy has no record of a table's columns. Call it on an array of observations.")
    if not hasattr(given, "columns"):
        raise InputError(f"predict takes a DataFrame or an Arrow table, not a {type(given).__name__}.")
    frame, schema, space = as_frame(given), policy.table.schema, policy.action_space
    names, further = [column.name for column in schema.actions], _further_columns(policy.table, space, explore)
    if clash := set(names) & set(further):
        raise InputError(f"An action's column is named {min(clash)}, as one of predict's is. Rename it in the log.")
    if not (explore is None or (isinstance(explore, Real) and 0 <= explore <= 1)):
        raise InputError(f"explore must be a number from 0 to 1, not {explore!r}.")
    if not (seed is None or (isinstance(seed, Integral) and seed >= 0)):
        raise InputError(f"seed must be a whole number from 0 up, not {seed!r}.")
    wanted = [column.name for column in (*schema.features, schema.allowed) if column]
    found = matching_columns(list(frame.columns), wanted)
    check_named_once(frame, found)
    index = given.index if isinstance(given, pd.DataFrame) else frame.index
    if frame.empty:
        return pd.DataFrame(columns=[*names, *further], index=index).astype({SUPPORTED: bool})
    frame = frame.rename(columns=dict(zip(found, wanted, strict=True)))
    found = [column.name for column in schema.features]
    numeric = (frame[column.name] for column in schema.features if column.kind != "label")
    notation = _notation(schema, mark, decimal_mark(numeric))
    reads = [columns.read_as(column, frame[column.name], notation) for column in schema.features]
    readable = ~np.any([_warned_rows(read, frame[name]) for read, name in zip(reads, found, strict=True)], axis=0)
    batch = columns.feature_batch([_with_placeholders(read) for read in reads], slice(None))
    if count := policy.observation_space.count:  # a state beyond the logged ones is an unseen label too
        states = policy.observation_space.at(np.arange(count))
        readable &= ~_warned_rows(
            Read(Column(found[0], "label"), np.isin(batch, states) - 1), frame[found[0]], readable
        )
        batch = np.where(readable, batch, states[0])
    observations = flat_batch(batch, policy.observation_space, policy.observation_names)
    mask = None
    if schema.allowed:
        mask = mask_of(schema.allowed, cells := frame[schema.allowed.name])
        readable &= ~_warned_rows(Read(Column(schema.allowed.name, "label"), np.where(mask.any(axis=1), 0, -1)), cells)
        mask = mask | ~readable[:, None]
    if isinstance(policy, _Preprocessed) and policy.preprocessor.history > 1:
        actions, readable = _actions_with_history(policy, schema, frame, observations, mask, readable, notation)
    else:
        actions = space.flatten(policy.within(mask)(observations))
    table, chances = policy.table, np.ones(len(frame))
    if explore is not None:
        rng = np.random.default_rng(seed)
        actions, chances = explored(actions, space, mask, table.support.action_ends, explore, rng)
    parts = (
        _answers(table, space, observations[rows], actions[rows], None if mask is None else mask[rows], readable[rows])
        for rows in blocks(len(frame))
    )
    result = pd.concat(parts).set_axis(index)
    return result if explore is None else result.assign(**{PROPENSITY: np.where(readable, chances, np.nan)})


def _answers(
    table: TableUse, space: Space, observations: Array, actions: Array, mask: Array | None, readable: Array
) -> pd.DataFrame:
    """The actions' columns, and those that explain them."""
    result = _action_columns(table.schema, space, actions, readable)
    result[SUPPORTED] = supported = readable & table.support.supported(observations, actions, space)
    if table.gains is None:
        return result
    values = feature_values(observations, table.schema, mask)
    gains, errors = table.gains.of(values, actions, space)
    unknown = [~readable, ~supported]
    result[GAIN], result[ERROR] = np.where(np.any(unknown, axis=0), np.nan, [gains, errors])
    result[REASON] = pd.Series(np.select(unknown, _NO_GAIN, "")).replace("", np.nan)
    if (listed := finite_actions(space)) is not None:
        others = readable[:, None] & table.support.supported_actions(observations, listed, space)
        others &= True if mask is None else mask
        others[np.arange(len(actions)), places(actions, listed, space)] = False
        second = listed[np.where(others, table.gains.of_each_action(values), -np.inf).argmax(axis=1)]
        result[_runner_up_names(table.schema)] = _action_columns(table.schema, space, second, np.any(others, axis=1))
    return result


def _further_columns(table: TableUse, space: Space, explore: float | None) -> list[str]:
    """Those after the action's. A policy keeps no gains from a log that would mislead them."""
    explaining = [GAIN, ERROR, REASON, *(_runner_up_names(table.schema) if finite_actions(space) is not None else ())]
    return [SUPPORTED, *(explaining if table.gains else ()), *[PROPENSITY] * (explore is not None)]


def _runner_up_names(schema: Schema) -> list[str]:
    return [RUNNER_UP] if len(schema.actions) == 1 else [f"{RUNNER_UP}_{column.name}" for column in schema.actions]


def _action_columns(schema: Schema, space: Space, actions: Array, given: Array) -> pd.DataFrame:
    """Blank in the rows that are not `given`."""
    result = pd.DataFrame(schema.action_cells(actions, space)).infer_objects()
    if given.all():
        return result
    nullable = {"i": "Int64", "b": "boolean"}
    result = result.astype({name: nullable.get(kind.kind, kind) for name, kind in result.dtypes.items()})
    return result.where(np.tile(given[:, None], result.shape[1]))


def matching_columns(names: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """The table's column for each wanted name: that of the same name, or the only one in another case."""
    found = [[name] if name in names else [each for each in names if plain(each) == plain(name)] for name in wanted]
    if missing := [name for name, own in zip(wanted, found, strict=True) if len(own) != 1]:
        raise InputError(f"The policy takes the columns {listed(wanted)}, and the table lacks {listed(missing)}.")
    return [own[0] for own in found]


def id_columns(schema: Schema, names: Sequence[str]) -> list[str]:
    """The table's columns that identified the log's rows: its episode and step or, without an episode, ids."""
    keys = [name for role in ("episode", "step") for name in schema.roles.get(role, ())]
    if "episode" not in schema.roles:
        keys += [name for name, why in schema.left_out.items() if why in (ID, MANY_LABELS)]
    found = ([key] * names.count(key) or [name for name in names if plain(name) == plain(key)] for key in keys)
    return list(dict.fromkeys(own[0] for own in found if len(own) == 1))


def _notation(schema: Schema, mark: str | None, shown: str | None) -> Notation:
    """What was declared of the log's decimal marks holds for new rows too, unless they show the other mark."""
    contradicted = {".": "decimal_comma", ",": "decimal_point"}.get(shown or "")
    return Notation(mark or shown, {role: names for role, names in schema.roles.items() if role != contradicted})


def _warned_rows(read: Read, cells: "pd.Series[Any]", among: Array | bool = True) -> Array:
    """A mask of the rows that cannot be read, which a warning names."""
    if (wrong := columns.unreadable_rows(read) & among).any():
        values = listed(["a blank" if pd.isna(each) else repr(str(each)) for each in cells[wrong].unique()[:5]])
        warnings.warn(
            f"The column {cells.name} holds {values} at {numbered('row', np.flatnonzero(wrong))}, and the log never "
            "does. No action is given there.",
            stacklevel=2,
        )
    return wrong


def _with_placeholders(read: Read) -> Read:
    values = read.values.copy()
    values[columns.unreadable_rows(read)] = 0
    return Read(read.column, values)


def _actions_with_history(
    policy: _Preprocessed,
    schema: Schema,
    frame: pd.DataFrame,
    flat: Array,
    mask: Array | None,
    readable: Array,
    notation: Notation,
) -> tuple[Array, Array]:
    """The actions, from each row's own episode's earlier rows and the actions that were logged there.

    Also the rows for which all of those can be read.
    """
    steps, names = policy.preprocessor, list(frame.columns)
    needed = [name for role in ("episode", "step", "action") for name in schema.roles.get(role, ())]
    why = f"The policy remembers {steps.history} rows, so it needs each episode's earlier rows and actions"
    try:
        found = dict(zip(needed, matching_columns(names, needed), strict=True))
    except InputError:
        raise InputError(f"{why}: the columns {listed(needed)}. Add them, or learn with --history 1.") from None
    episode, step = (
        frame[found[schema.roles[role][0]]].rename(schema.roles[role][0]) if role in schema.roles else None
        for role in ("episode", "step")
    )
    order = in_order(len(frame), None if episode is None else episode_numbers(episode), step, notation)
    rows, ended = order.rows, np.zeros(len(frame), bool)
    flags = {plain(name) for role in FLAGS for name in schema.roles.get(role, ())}
    for name in (name for name in names if plain(name) in flags):
        ended |= columns.read_as(Column(name), frame[name], notation).values[rows] == 1
    space = steps.action_space
    reads = [columns.read_as(column, frame[found[column.name]], notation) for column in schema.actions]
    unknown = np.any([columns.unreadable_rows(read) for read in reads], axis=0)[rows]
    taken = space.from_vectors(np.zeros((len(frame), space.width), np.float32))  # where no later row depends on it
    if not unknown.all():
        taken[~unknown] = space.flatten(columns.action_batch(reads)[rows][~unknown])
    data = Transitions(
        flat[rows],
        taken,
        np.zeros(len(frame)),
        timeouts=ended,
        episode_ids=order.episodes,
        next_known=~np.isin(np.arange(len(frame)), order.gaps),
        action_mask=None if mask is None else mask[rows],
        _spaces=(steps.observation_space, space),
    )
    if (wrong := unknown & data.next_known).any():
        raise InputError(f"{why}, and row {rows[wrong].min()} has no action that the log has. Fill it in.")
    spoiled = ~readable[rows]
    for _ in range(steps.history - 1):
        spoiled = spoiled | np.roll(spoiled & data.next_known, 1)
    actions, back = steps.actions(policy.choices(steps(data).observations, data.action_mask)), np.argsort(rows)
    return space.flatten(actions)[back], ~spoiled[back]
