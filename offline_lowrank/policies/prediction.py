"""A learned policy's actions for a table's rows, in the columns and labels of its log."""

import warnings
from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from offline_lowrank.arrays import Array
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
from offline_lowrank.policies.inputs import flat_batch
from offline_lowrank.policies.preprocessing import Preprocessor
from offline_lowrank.policies.protocol import Policy
from offline_lowrank.policies.table_use import TableUse
from offline_lowrank.spaces.protocol import Space

SUPPORTED = "supported"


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


def predicted(policy: Recommender, given: Any, mark: str | None = ".") -> pd.DataFrame:
    """One row for each given one. A row that the policy cannot read gets blank actions, and a warning names its cause.

    `mark` is the decimal mark of numbers that are written as text, or None where the table must show it.
    """
    if policy.table is None:
        raise InputError("This policy has no record of a table's columns. Call it on an array of observations.")
    if not hasattr(given, "columns"):
        raise InputError(f"predict takes a DataFrame or an Arrow table, not a {type(given).__name__}.")
    frame, schema, space = as_frame(given), policy.table.schema, policy.action_space
    if SUPPORTED in (names := [column.name for column in schema.actions]):
        raise InputError(f"An action's column is named {SUPPORTED}, as the verdict's is. Rename it in the log.")
    wanted = [column.name for column in (*schema.features, schema.allowed) if column]
    found = matching_columns(list(frame.columns), wanted)
    check_named_once(frame, found)
    index = given.index if isinstance(given, pd.DataFrame) else frame.index
    if frame.empty:
        return pd.DataFrame(columns=names, index=index).assign(**{SUPPORTED: np.zeros(0, bool)})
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
    result = pd.DataFrame(schema.action_cells(actions, space), index=index).infer_objects()
    if not readable.all():
        nullable = {"i": "Int64", "b": "boolean"}
        result = result.astype({name: nullable.get(kind.kind, kind) for name, kind in result.dtypes.items()})
        result = result.where(np.tile(readable[:, None], len(names)))
    result[SUPPORTED] = readable & policy.table.support.supported(observations, actions, space)
    return result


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
