"""The part of a result that is for someone who knows the table, and not the method."""

from collections.abc import Sequence

from offline_lowrank.data.schema import Column
from offline_lowrank.data.sources.roles import DECLARATIONS, STATEMENTS, minimises
from offline_lowrank.report import costs, lacks
from offline_lowrank.report.assumptions import ab_test, conditional
from offline_lowrank.report.formatting import number
from offline_lowrank.report.phrases import interval, label
from offline_lowrank.results.kinds import RunFields
from offline_lowrank.results.tables import Advice, RuleAction, Segment, Table, TypicalAction
from offline_lowrank.unknown import Unknown

_NOTABLE, _CHOICES = 0.05, 4
_KINDS = {"number": "a number", "flag": "yes or no", "whole": "a choice", "quantity": "an amount", "label": "a label"}


def headline(result: RunFields) -> str:
    claim = {
        "better": "the learned policy does better than today's",
        "worse": "the learned policy does worse than today's",
        "unknown": "it is not known whether the learned policy does better than today's",
    }[result.improvement_verdict]
    return conditional(claim, result) + lacks.of_the_learned_policy(result) + costs.shortfall(result)


def sureness(result: RunFields) -> list[str]:
    """How much better, how surely, and on what evidence."""
    unit = f" {result.table.roles['reward'][0]}" if result.table else ""
    reasons = filter(None, [result.improvement_verdict_reason, result.improvement_method])
    return [*gain(result, unit, "Today's policy"), *costs.sentences(result), *reasons, *ab_test(result)]


def gain(result: RunFields, unit: str = "", logging: str = "The logging policy") -> list[str]:
    """A sentence on what the learned policy earns beyond the logging policy, if that is known."""
    if isinstance(result.improvement, Unknown):
        return []
    sources = {"exact": "exactly", "estimated": "by an estimate from the log"}
    how = sources.get(str(result.improvement_source), "as measured in the environment")
    length = f" of up to {result.horizon:,} steps" if result.horizon else ""
    each = "decision" if result.horizon == 1 else f"episode{length}"
    sure = f", with a 95% interval of {ends}" if (ends := interval(result, "improvement")) else ""
    if isinstance(result.improvement_interval, Unknown):
        sure = ", with no interval"
    change = f"{number(abs(result.improvement))} {'less' if result.improvement < 0 else 'more'}"
    today = result.comparators[0].mean_return
    beside = "" if isinstance(today, Unknown) else f" {logging} earns {number(today)}."
    if result.table and minimises(result.table.roles):
        beside = "" if isinstance(today, Unknown) else f" {logging} incurs {number(-today)}."
        return [f"It saves {number(result.improvement)}{unit} for each {each}, {how}{sure}.{beside}"]
    return [f"It earns {change}{unit} for each {each}, {how}{sure}.{beside}"]


def overview(advice: Advice) -> str:
    thin = share(advice.unsupported) if advice.unsupported else "none"
    return (
        f"It would act differently on {share(advice.changed)} of the logged rows. "
        f"On {thin} of them the log is too thin to support what it recommends."
    )


def share(value: float) -> str:
    return "under 1%" if 0 < value < 0.01 else "over 99%" if 0.99 < value < 1 else f"{value:.0%}"


def typical(action: TypicalAction) -> str:
    """One action column's mean, or its commonest labels."""
    if action.mean is not None:
        moves = (("higher", action.raised), ("lower", action.lowered))
        notable = [f"{way} on {share(part)}" for way, part in moves if part and part >= _NOTABLE]
        return ", ".join([f"{action.column}: {', '.join(map(number, action.mean))} on average", *notable])
    notable = [f"{name} ({share(part)})" for name, part in action.shares or () if part >= _NOTABLE]
    return f"{action.column}: {', '.join(notable) or 'many different ones'}"


def instruction(action: RuleAction) -> str:
    """What a rule says of one action column, as in "order = 38 − 0.9 × stock"."""
    if action.choices is not None:
        *others, last = action.choices[:_CHOICES]
        more = ", and so on as result.json lists" * (len(action.choices) > _CHOICES)
        return f"{action.column}: {''.join(f'{each} if allowed, else ' for each in others)}{last}{more}"
    terms = (f" {'−' if slope < 0 else '+'} {abs(slope):,.7g} × {name}" for name, slope in action.slopes or ())
    return f"{action.column} = {action.base:,.7g}{''.join(terms)}"


def of_the_rules(result: RunFields) -> str:
    """How near the rules come to the policy, and what they would earn alone."""
    if not result.advice or (value := result.advice.rules_value) is None:
        return "These rules sum up what it does, and the policy itself is finer."
    amounts = any(each.mean for each in result.advice.rules[0].recommended)
    close = ", to within a tenth of an amount's range," * amounts
    opening = (
        f"The rules below act as it does{close} on {share(result.advice.rules_agreement or 0)} of the rows. They are "
        "saved as a policy of their own, in the folder “rules”."
    )
    if isinstance(value, Unknown):
        return f"{opening} What they would earn is not known. {value.reason}"
    if isinstance(change := value.improvement, Unknown):
        return f"{opening} What they would earn is not known. {change.reason}"
    sure = f"95% interval {ends}" if (ends := interval(value, "improvement")) else "no interval"
    verdict = {"better": "better than today's", "worse": "worse than today's", "unknown": "not known to be better"}
    return (
        f"{opening} Used instead, and on the same assumptions, they change the return by {number(change)} ({sure}), "
        f"so they are {verdict[value.improvement_verdict]}.{costs.of_the_rules(result, value)}"
    )


def bar(segment: Segment, segments: Sequence[Segment]) -> dict[str, float]:
    """The places of a segment's interval, of its gain and of 0, in percent of the range of them all."""
    ends = [0, *(end for each in segments for end in each.gain_interval)]
    marks = {"low": segment.gain_interval[0], "high": segment.gain_interval[1], "gain": segment.gain, "zero": 0}
    return {name: round(2 + 96 * (at - min(ends)) / (max(ends) - min(ends) or 1), 1) for name, at in marks.items()}


def columns(table: Table) -> dict[str, str]:
    """What each column was taken for, by role, and why any was left out."""
    roles = {role: names for role, names in table.roles.items() if role not in (*DECLARATIONS, *STATEMENTS)}
    lines = {role.replace("_", " ").capitalize(): ", ".join(names) for role, names in roles.items()}
    lines["Action"] = "; ".join(map(_column, table.actions))
    lines["Observation"] = "; ".join(map(_column, table.features))
    left_out = "; ".join(f"{name or 'one with no name'} ({why})" for name, why in table.left_out.items())
    return lines | ({"Unused": left_out} if left_out else {})


def _column(column: Column) -> str:
    kind = "a list of numbers" if column.shape else _KINDS[column.kind]
    if column.levels:
        kind = ", ".join(map(label, column.levels[:6])) + ", …" * (len(column.levels) > 6)
    return f"{column.name} ({kind}{'' if column.fill is None else ', or missing'})"
