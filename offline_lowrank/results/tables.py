"""What a result says in the terms of a table's own columns."""

from collections.abc import Mapping

from offline_lowrank.data.schema import Column, Label
from offline_lowrank.results.record import Interval, Record
from offline_lowrank.results.values import Improvement, Returns
from offline_lowrank.unknown import Unknown


class Table(Record):
    """The table's columns by role, and what its features and actions hold."""

    roles: Mapping[str, tuple[str, ...]]
    features: tuple[Column, ...]
    actions: tuple[Column, ...]
    left_out: Mapping[str, str]
    """The columns that are not used, each with the reason."""
    allowed: Column | None = None
    """The column of the allowed actions."""
    action_labels: Mapping[str, str] | None = None
    """The discrete actions, by the numbers that the models know them by."""


class Condition(Record):
    """On one column: that its value is `among` some or `not_among` them, or else `above` one and `up_to` another."""

    column: str
    among: tuple[Label, ...] | None = None
    not_among: tuple[Label, ...] | None = None
    above: float | None = None
    up_to: float | None = None
    or_missing: bool | None = None


class TypicalAction(Record):
    """An action column over some rows: its `mean`, or its commonest labels with their `shares`.

    A recommended amount also has the shares of the rows where it is clearly `raised` or `lowered` from the usual one.
    """

    column: str
    mean: tuple[float, ...] | None = None
    shares: tuple[tuple[str, float], ...] | None = None
    raised: float | None = None
    lowered: float | None = None


class RuleAction(Record):
    """For one action column: the first of some `choices` that is allowed, or a `base` plus `slopes` times columns."""

    column: str
    choices: tuple[str, ...] | None = None
    base: float | None = None
    slopes: tuple[tuple[str, float], ...] | None = None


class Region(Record):
    """The `share` of the logged rows that meet some conditions."""

    where: tuple[Condition, ...]
    share: float


class Rule(Region):
    """What the policy and the log do in a region, and the share of its rows where they differ."""

    then: tuple[RuleAction, ...] | None = None
    """What the rules, as a policy of their own, do there."""
    today: tuple[RuleAction, ...] | None = None
    """The same kind of formula, fitted to the logged amounts."""
    changed: float
    recommended: tuple[TypicalAction, ...]
    logged: tuple[TypicalAction, ...]


class ThinRegion(Region):
    """A region in which the log does not support some share of the recommendations."""

    unsupported: float


class Segment(Region):
    """The `share` of the episodes whose first row meets some conditions, and the policy's `gain` on each."""

    gain: float
    gain_interval: Interval


class RulesValue(Improvement, Returns):
    """The returns of the rules as a policy of their own, and their improvement on the logging policy."""


class Advice(Record):
    """The learned policy on a sample of the logged `rows`: where it acts differently, and where the log is thin."""

    rows: int
    changed: float
    unsupported: float
    rules: tuple[Rule, ...]
    rules_agreement: float | None = None
    """The share of the rows on which the rules act as the policy does."""
    rules_value: RulesValue | Unknown | None = None
    segments: tuple[Segment, ...] | Unknown | None = None
    thin: tuple[ThinRegion, ...]
