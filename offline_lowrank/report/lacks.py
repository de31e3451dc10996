"""Why a policy is not covered, and what to log for it, in words."""

from collections.abc import Iterable, Sequence

from offline_lowrank.data.schema import Label
from offline_lowrank.report.formatting import number, percent
from offline_lowrank.report.phrases import briefly, label, listed, ratio
from offline_lowrank.results.coverage import (
    Collect,
    FailedTest,
    GroupExample,
    PolicyCoverage,
    StepExample,
    StepToLog,
    UnusualColumn,
    Verdict,
)
from offline_lowrank.results.kinds import RunFields
from offline_lowrank.unknown import Unknown

SHOWN_STEPS = 5
_FEW_COLUMNS = 8


def of_the_learned_policy(result: RunFields) -> str:
    """What a run's headline adds."""
    return " The data does not cover the learned policy." * (result.coverage.learned_policy.covered is False)


def why(row: PolicyCoverage) -> str:
    """The tests that a policy fails, or else its standing, as the rest of a sentence."""
    if row.covered:
        return "it passes every test."
    failed = "; ".join(map(_failure, row.failed_tests or ()))
    if isinstance(row.covered, Unknown):
        return f"{failed or 'it fails no test'}, but the verdict is unknown. {row.covered.reason}"
    return f"{failed or 'it takes an action that was never logged'}."


def why_unknown(policies: Iterable[tuple[str, Verdict]]) -> list[str]:
    """A sentence for each reason that some named policies' verdicts are unknown."""
    groups: dict[str, list[str]] = {}
    for name, row in policies:
        if isinstance(row.covered, Unknown):
            groups.setdefault(row.covered.reason, []).append(name)
    return [f"Coverage is unknown for {listed(group)}. {why}" for why, group in groups.items()]


def example(found: StepExample | GroupExample) -> str:
    """One of the least covered directions, by the step that best stands for it, or by that step's group of rows."""
    if isinstance(found, GroupExample):
        return _group_example(found)
    pair = {"observation": found.observation, "action": found.action}
    parts = [f"{part} {value}" for part, value in pair.items() if isinstance(value, int)]
    step = f"Step {found.step}, with {', '.join(filter(None, [*parts, _unusual(found.unusual_columns or ())]))}"
    if found.ratio is not None:
        return f"{step}: it relies on steps like this {number(found.ratio)} times more than the data does."
    if isinstance(found.observation, int):
        return f"{step}: the log never has the two together."
    return f"{step}: the log never has this action in states like this one."


def episodes(collect: Collect, occupancy_source: str) -> str:
    """The simplest way to cover a policy."""
    count, unseen = collect.episodes, occupancy_source == "learned model"
    rows = number(float(f"{count * collect.episode_length:.2g}"))
    return (
        f"Logging about {count:,} episode{'s' * (count > 1)} of this policy ({rows} rows) should cover it. That is a "
        f"rough estimate{', and the model cannot see where it goes once it has left the data' * unseen}."
    )


def design(collect: Collect) -> str:
    more = len(collect.steps) - SHOWN_STEPS
    rest = f" The other {more} are in result.json." if more > 0 else ""
    return f"If you can choose what to log, these steps are the best use of {collect.rows:,} more rows.{rest}"


def step_cells(step: StepToLog, collect: Collect) -> tuple[str, str]:
    """A step's observation and its action."""
    action = _cells(collect.action_columns, step.action, step)
    if step.where is not None:
        return briefly(step.where), action
    return _cells(collect.observation_columns, step.observation, step), action


def _failure(test: FailedTest) -> str:
    value, limit = test.value or 0, test.limit
    if test.test == "condition_number":
        return f"its Ĉ is {ratio(test.value)}, over the limit of {number(limit)}"
    if test.test == "error_ratio":
        return (
            f"the model's error along it is {number(value)} times that on the data, over the limit of {number(limit)}"
        )
    if test.test == "unlogged_routes":
        return f"{value:.0%} of its episodes pass a place that no logged route does, over the limit of {limit:.0%}"
    what = "are outside the data" if test.test == "unsupported_mass" else "take an action that was never logged"
    return f"{percent(value)} of its steps {what}, over the limit of {percent(limit)}"


def _group_example(found: GroupExample) -> str:
    group, rows = " with ".join(briefly(part) for part in (found.where, found.taking) if part), found.logged_rows
    if not rows:
        return f"{group} was never logged."
    logged = f"{group} was logged in {rows:,} row{'s' * (rows > 1)}"
    if found.ratio is None:
        return f"{logged}, but in none that the model groups with the policy's own step."
    return f"{logged}. The policy relies on steps like these {number(found.ratio)} times more than the data does."


def _cells(columns: Sequence[str], values: Sequence[Label], step: StepToLog) -> str:
    """All the columns if they are few, and else the most unusual."""
    if len(columns) <= _FEW_COLUMNS:
        return ", ".join(f"{name} = {_cell(value)}" for name, value in zip(columns, values, strict=True))
    own = [column for column in step.unusual_columns or () if column.column in columns]
    return "; ".join(filter(None, [_unusual(own), f"all {len(columns)} columns are in result.json"]))


def _unusual(columns: Sequence[UnusualColumn]) -> str:
    return "; ".join(
        f"{each.column} = {number(each.value)} (usually {' to '.join(map(number, each.usual))})" for each in columns
    )


def _cell(value: Label) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value.is_integer() else number(value)
    return label(value)
