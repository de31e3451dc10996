"""A card's tables, and its files in Markdown, LaTeX and CSV."""

import csv
import io
import math
from collections.abc import Iterator
from typing import Any

from offline_lowrank.report import lacks, notes
from offline_lowrank.report.formatting import number, percent
from offline_lowrank.report.markup import WITHIN_PAGE, csv_text, latex_cell, latex_text, markdown_section
from offline_lowrank.report.phrases import covered, interval, ratio
from offline_lowrank.report.tables import Table, Text, counted, details, figure_cell
from offline_lowrank.results.cards import Description, Diversity
from offline_lowrank.results.kinds import CardFields, CoverageFields
from offline_lowrank.results.policies import Comparator
from offline_lowrank.unknown import Unknown, known

_VERDICTS = {"yes": "covered", "no": "not covered", "unknown": "unknown"}
_QUARTILES = ("min_return", "lower_quartile_return", "median_return", "upper_quartile_return", "max_return")


def headline(card: CardFields) -> str:
    steps = sum(each.transitions for each in card.descriptions.values())
    if len(card.descriptions) == 1:
        [(name, only)] = card.descriptions.items()
        return f"“{name}” has {steps:,} steps in {counted(only.episodes, 'episode')}."
    opening = f"The {len(card.descriptions)} datasets have {steps:,} steps"
    if not card.cells:
        return f"{opening}, and no two are of one task."
    verdicts = [covered(cell) for cell in card.cells]
    unknown = f", and the verdict on {verdicts.count('unknown')} is unknown" * ("unknown" in verdicts)
    return f"{opening}. One covers the other in {verdicts.count('yes')} of {len(verdicts)} ordered pairs{unknown}."


def tables(card: CardFields) -> list[Table]:
    made = (each(card) for each in (_returns, _diversity, _coverage, _collecting, _findings))
    return [_without_empty_columns(table) for table in made if table.rows]


def files(card: CardFields) -> dict[str, bytes]:
    made = tables(card)
    pages = {
        "card.md": "# Dataset card\n\nMade by `offline-lowrank card`.\n" + "".join(map(markdown_section, made)),
        "card.tex": "% A dataset card from offline-lowrank. It needs booktabs and graphicx.\n"
        + "".join(map(_latex, made)),
        "card.csv": _csv(card),
    }
    return {name: page.encode(errors="replace") for name, page in pages.items()}


def records(card: CardFields) -> Iterator[dict[str, Any]]:
    """One flat record for each dataset. What is unknown is None, and an infinite Ĉ is `inf`."""
    for name, each in card.descriptions.items():
        found = card.datasets[name]
        record: dict[str, Any] = {"dataset": name, "transitions": each.transitions, "episodes": each.episodes}
        record |= _with_ends("mean_return", known(each.mean_return), each.mean_return_interval)
        record |= zip(_QUARTILES, each.return_quartiles or [None] * 5, strict=True)
        record |= _with_ends("success_rate", known(each.success_rate), each.success_rate_interval)
        record |= {
            "normalized_score": known(each.normalized_score),
            "state_effective_rank": each.states.effective_rank,
            "action_effective_rank": each.actions.effective_rank,
            "unexplained_action_share": known(each.unexplained_action_share),
            "action_entropy": known(each.action_entropy),
            "findings": " ".join(finding.kind for finding in found.findings),
        }
        for other in card.datasets:
            row = _row(card, name, other)
            value = (row.condition_number or math.inf) if row else None
            ends = known(row.condition_number_interval) if row else None
            record[f"covers {other}"] = covered(row) if row else None
            record |= _with_ends(f"condition_number of {other}", value, ends)
        yield record


def _with_ends(name: str, value: float | None, ends: tuple[float, float] | None) -> dict[str, float | None]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), (value, *(ends or (None, None))), strict=True))


def _row(card: CardFields, dataset: str, other: str) -> Comparator | None:
    """The coverage of the policy behind `other`, which is the floor where the two are one."""
    found = card.datasets[dataset]
    return found.comparators[0] if dataset == other else next((row for row in found.given if row.name == other), None)


def _returns(card: CardFields) -> Table:
    rows = [
        [
            Text(name, notes.provenance(card.datasets[name].dataset).replace("your own data", "")),
            Text(f"{each.transitions:,}"),
            Text(f"{each.episodes:,}"),
            figure_cell(known(each.mean_return), each.mean_return_interval),
            _quartiles(each),
            figure_cell(known(each.normalized_score)),
            _success(each),
        ]
        for name, each in card.descriptions.items()
    ]
    means = (each.mean_return for each in card.descriptions.values())
    reasons = dict.fromkeys(mean.reason for mean in means if isinstance(mean, Unknown))
    caption = ["Returns are those of the logged episodes, and a mean has its 95% interval.", *reasons]
    if any(known(each.success_rate) is not None for each in card.descriptions.values()):
        caption.append("Where the reward has just two values, an episode succeeds if it ever earns the higher one.")
    headings = ["Dataset", "Steps", "Episodes", "Mean return", "Median return", "Score", "Success rate"]
    return Table("returns", "Size and returns", " ".join(caption), headings, rows)


def _quartiles(each: Description) -> Text:
    if not each.return_quartiles:
        return Text("n/a")
    least, lower, median, upper, most = map(number, each.return_quartiles)
    return Text(median, details(f"middle half {lower} to {upper}", f"all {least} to {most}"))


def _success(each: Description) -> Text:
    if isinstance(each.success_rate, Unknown):
        return Text("n/a")
    return Text(percent(each.success_rate), " to ".join(map(percent, each.success_rate_interval or ())))


def _diversity(card: CardFields) -> Table:
    def rank(found: Diversity) -> Text:
        return Text(f"{number(found.effective_rank)} of {found.most:,}")

    rows = [
        [
            Text(name),
            rank(each.states),
            rank(each.actions),
            Text("n/a" if isinstance(share := each.unexplained_action_share, Unknown) else f"{share:.0%}"),
            figure_cell(known(each.action_entropy)),
        ]
        for name, each in card.descriptions.items()
    ]
    caption = (
        "An effective rank counts the independent directions, or the values, that the data spreads over. Action noise "
        "is the share of the actions' variance that the observation does not predict on held-out episodes. It is an "
        "estimate that errs high, and a mixture of policies raises it too."
    )
    headings = ["Dataset", "Rank of states", "Rank of actions", "Action noise", "Logged entropy, in nats"]
    return Table("diversity", "Diversity", caption, headings, rows)


def _coverage(card: CardFields) -> Table:
    def cell(dataset: str, other: str) -> Text:
        if (row := _row(card, dataset, other)) is None:
            return Text("another task", style="absent")
        verdict = "floor" if dataset == other else _VERDICTS[covered(row)]
        return Text(f"{verdict}, Ĉ {ratio(row.condition_number)}", interval(row, "condition_number"))

    rule = next(iter(card.datasets.values())).coverage
    reasons = (cell.covered.reason for cell in card.cells if isinstance(cell.covered, Unknown))
    caption = (
        "Whether the row's dataset covers the policy that logged the column's. Ĉ estimates how many times more that "
        f"policy relies on some kind of step than the data does, with a {rule.interval_level:.0%} interval. The floor "
        "is the Ĉ of the dataset's own held-out episodes."
    )
    rows = [[Text(name), *(cell(name, other) for other in card.datasets)] for name in card.datasets]
    if reasons_given := " ".join(dict.fromkeys(reasons)):
        caption += f" Where a verdict is unknown: {reasons_given}"
    return Table("coverage", "Which covers which", caption, ["Dataset", *card.datasets], rows)


def _collecting(card: CardFields) -> Table:
    rows = [
        [Text(name), Text(row.name), Text(f"{row.collect.episodes:,}"), Text(_sentence(lacks.why(row)), style="words")]
        for name, found in card.datasets.items()
        for row in _beyond(found)
        if row.collect
    ]
    caption = (
        "About how many episodes of a policy that is not covered would have to be added to cover it. Uniform acts at "
        "random, and the best tenth is that of the dataset's own episodes."
    )
    return Table("collect", "What to collect", caption, ["Dataset", "To cover", "Episodes", "Why"], rows)


def _beyond(found: CoverageFields) -> list[Comparator]:
    """The other datasets, and then the default comparators."""
    return [*found.given, *found.comparators[: len(found.comparators) - len(found.given)]]


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def _findings(card: CardFields) -> Table:
    rows = [
        [Text(name), Text(note, style="words")] for name, found in card.datasets.items() for note in notes.notes(found)
    ] or [[Text("All"), Text("None.", style="words")]]
    return Table("findings", "Findings", "Each dataset's faults, repairs and notes.", ["Dataset", "Finding"], rows)


def _without_empty_columns(table: Table) -> Table:
    kept = [at for at in range(len(table.headings)) if not at or any(row[at].main != "n/a" for row in table.rows)]
    rows = [[row[at] for at in kept] for row in table.rows]
    return table._replace(headings=[table.headings[at] for at in kept], rows=rows)


def _latex(table: Table) -> str:
    kinds = "".join("p{9cm}" if cell.style == "words" else "r" for cell in table.rows[0][1:])
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{latex_text(f'{table.title}. {table.caption}')}}}"]
    lines += [rf"{WITHIN_PAGE}{{\begin{{tabular}}{{l{kinds}}}", r"\toprule"]
    lines += [" & ".join(map(latex_text, table.headings)) + r" \\ \midrule"]
    lines += [" & ".join(map(latex_cell, row)) + r" \\" for row in table.rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", r"\end{table}", ""])


def _csv(card: CardFields) -> str:
    rows = [record | {"dataset": csv_text(record["dataset"])} for record in records(card)]
    writer = csv.DictWriter(page := io.StringIO(), list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return page.getvalue()
