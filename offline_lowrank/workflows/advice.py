"""Advice in the data's own terms: where a learned policy acts differently, who gains, and where the log is thin."""

from dataclasses import replace

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.schema import Column, Schema, one_column_each
from offline_lowrank.data.trees import Tree
from offline_lowrank.ope.assessment import Assessment, Value
from offline_lowrank.policies.gains import feature_values
from offline_lowrank.policies.learned import LearnedPolicy
from offline_lowrank.policies.protocol import Policy
from offline_lowrank.policies.table_use import TableUse
from offline_lowrank.results.record import fields_of
from offline_lowrank.results.tables import (
    Advice,
    Condition,
    Region,
    Rule,
    RuleAction,
    RulesValue,
    ThinRegion,
    TypicalAction,
)
from offline_lowrank.statistics import Estimate
from offline_lowrank.unknown import Unknown
from offline_lowrank.workflows.assessor import BEHAVIOUR, Assessor
from offline_lowrank.workflows.cross_fitting import CrossFit
from offline_lowrank.workflows.improvement import improvement
from offline_lowrank.workflows.recording import undiscounted_of
from offline_lowrank.workflows.rules import RowSample, imitating_rules, rules_policy, rules_within
from offline_lowrank.workflows.segments import segments

_THIN_REGIONS, _THIN_LEAST_SHARE = 5, 0.005
_THIN_SHARE = 0.2  # of a region's rows
_CLOSE = 0.1  # of a continuous action's logged range
_CHOICES = 4
_NAME = "the rules"


def advice(
    policy: Policy, assessment: Assessment, assessor: Assessor, cross_fit: CrossFit | Unknown | None
) -> tuple[Advice, LearnedPolicy] | tuple[None, None]:
    """The advice on a policy with this `assessment`, and its rules as a policy, if it was learned from a table."""
    if not isinstance(policy, LearnedPolicy) or (table := policy.table) is None:
        return None, None
    sample, recorder = RowSample(assessor.preprocessed, table.schema), assessor.recorder
    data, ours = sample.data, sample.actions(assessor.on_states(policy))
    logged, rules = data.actions[sample.rows], imitating_rules(sample, ours)
    simple = replace(rules_policy(rules, sample), table=table)
    practice = rules_within(rules.tree, sample, logged)
    moves = _moves(sample, ours, _usual(sample, table))
    changed = np.any(moves, axis=1)
    thin = ~table.support.supported(data.observations[sample.rows], ours, data.action_space)
    described = [
        Rule(
            **dict(region),
            then=_then(sample, base, rules.slopes),
            today=tuple(each for each in _then(sample, usual, practice.slopes) if each.slopes),
            changed=changed[own].mean(),
            recommended=_typical(sample, ours[own], moves[own]),
            logged=_typical(sample, logged[own]),
        )
        for (own, region), base, usual in zip(_regions(sample, rules.tree), rules.bases, practice.bases, strict=True)
    ]
    gaps = [
        ThinRegion(**dict(region), unsupported=thin[own].mean())
        for own, region in _regions(sample, sample.tree(thin[:, None].astype(float), _THIN_REGIONS, _THIN_LEAST_SHARE))
        if thin[own].mean() >= _THIN_SHARE
    ]
    today = recorder.value_of(assessor.assess(BEHAVIOUR, assessor.task.data))
    judged = undiscounted_of(recorder.value_of(assessment))

    def own_return() -> Estimate | Unknown:
        return assessor.estimate("the learned policy", policy, assessor.unsupported(assessment)).undiscounted

    found = Advice(
        rows=len(sample.rows),
        changed=changed.mean(),
        unsupported=thin.mean(),
        rules=tuple(sorted(described, key=lambda rule: -rule.share * rule.changed)),
        rules_agreement=1 - _moves(sample, sample.actions(assessor.on_states(simple)), ours).any(axis=1).mean(),
        rules_value=_rules_value(simple, today, sample, assessor, cross_fit),
        segments=segments(judged, own_return, undiscounted_of(today), data, table.schema),
        thin=tuple(sorted(gaps, key=lambda gap: -gap.share * gap.unsupported)),
    )
    return found, simple


def _rules_value(
    rules: Policy, today: Value | Unknown, sample: RowSample, assessor: Assessor, cross_fit: CrossFit | Unknown | None
) -> RulesValue | Unknown:
    """Without an environment, rules are also made from each refit, and judged on the episodes that it did not see."""

    def imitated(refit: Policy) -> Policy:
        return assessor.on_states(rules_policy(imitating_rules(sample, sample.actions(refit)), sample))

    if isinstance(cross_fit, Unknown):
        return cross_fit
    if cross_fit is None:
        found = assessor.assess(_NAME, rules)
    else:
        found = assessor.by_model.assess(_NAME, on_states := assessor.on_states(rules))
        judged = on_states, assessor.unsupported(found), imitated
        found = replace(found, value=cross_fit.value(*judged), cost=cross_fit.cost(*judged))
    recorder = assessor.recorder
    return RulesValue(**fields_of(recorder.returns(found), improvement(recorder.value_of(found), today, recorder)))


def _regions(sample: RowSample, tree: Tree) -> list[tuple[Array, Region]]:
    return [
        (own, Region(where=tuple(_conditions(sample.schema, bounds)), share=own.mean()))
        for own, bounds in zip(sample.members(tree), tree.bounds(), strict=True)
    ]


def _usual(sample: RowSample, table: TableUse) -> Array:
    """The logged actions, with each amount replaced by what is usual for such a row, so that chance is no change."""
    data, gains = sample.data, table.gains
    logged, space = data.actions[sample.rows], data.action_space
    if gains is None or not gains.usual.size:
        return logged
    values = feature_values(data.observations[sample.rows], table.schema, sample.mask)
    continuous = np.concatenate([[not leaf.count] * leaf.width for _, leaf in space.leaves()])
    return np.where(continuous, gains.features(values) @ gains.usual, logged)


def _moves(sample: RowSample, actions: Array, others: Array) -> Array:
    """For each row and entry, 1 or -1 where an action is clearly above or below the other, and else 0."""
    space = sample.data.action_space
    own, theirs, logged = (one_column_each(each, space) for each in (actions, others, sample.data.actions))
    discrete = np.concatenate([[bool(leaf.count)] * leaf.columns for _, leaf in space.leaves()])
    return np.sign(own - theirs) * (np.abs(own - theirs) > ~discrete * _CLOSE * np.ptp(logged, axis=0))


def _amounts(sample: RowSample) -> list[tuple[Column, bool]]:
    """The action's columns, each with whether it is continuous."""
    space = sample.data.action_space
    cells = sample.schema.action_cells(sample.data.actions[:1], space).values()
    return [
        (column, not space.count and (column.kind == "quantity" or np.asarray(own).dtype.kind == "f"))
        for column, own in zip(sample.schema.actions, cells, strict=True)
    ]


def _typical(sample: RowSample, actions: Array, moves: Array | None = None) -> tuple[TypicalAction, ...]:
    """For each action's column, a mean, or the commonest labels with their shares."""
    found, start, cells = [], 0, sample.schema.action_cells(actions, sample.data.action_space)
    for column, is_amount in _amounts(sample):
        own = cells[column.name]
        if is_amount:
            typical = TypicalAction(column=column.name, mean=np.mean(own, axis=0, dtype=float).ravel().tolist())
            if moves is not None and not column.shape:
                typical = typical.replace(raised=(moves[:, start] > 0).mean(), lowered=(moves[:, start] < 0).mean())
        else:
            labels, counts = np.unique(np.asarray(own).astype(str), return_counts=True)
            commonest = np.argsort(-counts, kind="stable")[:_CHOICES]
            shares = tuple((str(labels[at]), counts[at] / len(own)) for at in commonest)
            typical = TypicalAction(column=column.name, shares=shares)
        found.append(typical)
        start += int(np.prod(column.shape))
    return tuple(found)


def _then(sample: RowSample, base: Array, slopes: Array) -> tuple[RuleAction, ...]:
    """What one rule says to do. With masks, its choices go on to one that is always allowed."""
    space, actions = sample.data.action_space, sample.codec.act(base[None])
    if sample.mask is not None:
        order = np.argsort(-base, kind="stable")
        actions = space.at(order[: np.append(np.all(sample.mask[:, order], axis=0), True).argmax() + 1])
    names = [name for column in sample.schema.features for name in column.names()]
    cells, outputs, found = sample.schema.action_cells(actions, space), iter(np.flatnonzero(sample.amounts)), []
    for column, is_amount in _amounts(sample):
        if not is_amount:
            found.append(RuleAction(column=column.name, choices=tuple(map(str, cells[column.name]))))
            continue
        for name, at in zip(column.names() if column.shape else [column.name], outputs, strict=False):
            terms = [(names[row], float(f"{slopes[row, at]:.7g}")) for row in np.flatnonzero(slopes[:, at])]
            found.append(RuleAction(column=name, base=float(f"{base[at]:z.7g}"), slopes=tuple(terms)))
    return tuple(found)


def _conditions(schema: Schema, bounds: dict[int, tuple[float, float]]) -> list[Condition]:
    """A region's bounds on flat columns, as one condition for each of the table's columns that has any."""
    conditions, start = [], 0
    for column in schema.features:
        own = {at - start: ends for at, ends in bounds.items() if start <= at < start + column.width}
        conditions += _on_column(column, own) if own else []
        start += column.width
    return conditions


def _on_column(column: Column, bounds: dict[int, tuple[float, float]]) -> list[Condition]:
    name, above = column.name, {at for at, (low, _) in bounds.items() if low > -np.inf}
    if column.kind == "label":
        levels = [level for at, level in enumerate(column.levels) if (at in above if above else at not in bounds)]
        if len(levels) > max(2, len(bounds)):
            return [Condition(column=name, not_among=tuple(column.levels[at] for at in bounds))]
        return [Condition(column=name, among=tuple(levels))]
    if column.fill is not None and 1 in above:
        return [Condition(column=name, among=(None,))]
    conditions: list[Condition] = []
    for at, ends in bounds.items():
        if column.fill is not None and at == 1:
            conditions += [] if 0 in bounds else [Condition(column=name, not_among=(None,))]
            continue
        blank_too = bool(column.fill is not None and 1 not in bounds and ends[0] < np.float32(column.fill) <= ends[1])
        if column.kind == "flag":
            conditions.append(Condition(column=name, among=(column.levels[at in above], *[None] * blank_too)))
            continue
        low, high = (float(f"{end:.7g}") if np.isfinite(end) else None for end in ends)
        conditions.append(Condition(column=column.names()[at], above=low, up_to=high, or_missing=blank_too))
    return conditions
