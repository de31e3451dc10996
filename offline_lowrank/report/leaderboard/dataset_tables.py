"""A leaderboard's tables with a row for each dataset."""

from offline_lowrank.report.formatting import Fields, number
from offline_lowrank.report.leaderboard.labels import (
    BOLD,
    algorithm_cell,
    dataset_cell,
    gap_counts,
    raw_mark,
)
from offline_lowrank.report.leaderboard.overall import GAPS, is_apart
from offline_lowrank.report.leaderboard.published_tables import (
    with_published,
)
from offline_lowrank.report.phrases import ratio
from offline_lowrank.report.tables import Table, Text, counted, details, figure_cell

_OWN_COVERAGE = {True: "", False: " uncovered", None: ", coverage unknown"}


def score_tables(board: Fields, names: list[str]) -> list[Table]:
    """The table of scores, and that of raw returns, which have no common scale and so do not sort."""
    rows: dict[str, list[list[Text]]] = {"score": [], "mean_return": []}
    for dataset in board["datasets"]:
        cells = [_cell(dataset["cells"][name]) for name in names]
        cells = [cell._replace(value=None) for cell in cells] if raw_mark(dataset) else cells
        rows[dataset["scale"]].append([dataset_cell(dataset, dataset["family"]), *cells])
    scores = (
        f"Mean scores with 95% intervals over seeds or, for one seed, over its episodes. {BOLD} "
        "Ĉ is the learned policy's own estimated condition number. Each was measured here, unless it is from a table."
    )
    returns = f"These tasks have no reference returns, so they have no score and count in no overall figure. {BOLD}"
    scored = Table("scores", "By dataset", scores, ["Dataset", *names], rows["score"], len(names))
    return [
        with_published(scored, [dataset for dataset in board["datasets"] if not raw_mark(dataset)], board),
        Table("returns", "Raw returns", returns, ["Dataset", *names], rows["mean_return"], len(names)),
    ]


def _cell(cell: Fields) -> Text:
    if cell["unplanned"]:
        return Text("not run", style="absent")
    if cell["mean"] is None:
        status = "no score" if cell["unscored"] else "failed" if cell["failed"] else "missing"
        why = "no references for its return" if cell["unscored"] and not cell["assessed"] else ""
        return Text(status, why, style="gap")
    figure = figure_cell(cell["mean"], cell["interval"])
    own = f"Ĉ {ratio(cell['condition_number'])}{_OWN_COVERAGE[cell['covered']]}" if cell["assessed"] else ""
    swept = "default of a sweep" if cell["sweep"] else ""
    short = details("short", _share(cell["budget"])) if cell["budget"]["short"] else ""
    imported = "from a table" if cell["imported"] else ""
    detail = details(figure.detail, counted(cell["seeds"], "seed"), swept, own, short, imported, *gap_counts(cell))
    return figure._replace(detail=detail, style="gap" if cell["gaps"] else "short" if short else "best" * cell["best"])


def _share(budget: Fields) -> str:
    """The share of its full budget that the shortest run had."""
    return f"{100 * budget['share'][0]:.2g}% of budget" if budget["share"] else "updates not recorded"


def success_table(board: Fields, names: list[str]) -> Table:
    datasets = {dataset["name"]: dataset for dataset in board["datasets"]}
    rows = []
    for dataset in datasets.values():
        cells = [dataset["cells"][name] for name in names]
        if any(cell["success_rate"] for cell in cells):
            rows.append([dataset_cell(dataset), *(_success(cell["success_rate"], [cell]) for cell in cells)])
    for each in board["over_tasks"] if rows else ():
        rates = (_success(each["rates"][n], [datasets[task]["cells"][n] for task in each["tasks"]]) for n in names)
        rows.append([dataset_cell(each, "mean of its five tasks"), *rates])
    caption = (
        "The percentage of episodes that succeed, where the environment reports success. Each 95% interval holds both "
        "that over seeds and that over episodes."
    )
    return Table("successes", "Success rates", caption, ["Dataset", *names], rows, len(names))


def _success(rate: Fields | None, cells: list[Fields]) -> Text:
    """A success rate, with the marks of the cells that it is from."""
    if rate is None:
        return Text("not run" if all(cell["unplanned"] for cell in cells) else "n/a", style="absent")
    figure = figure_cell(100 * rate["mean"], [100 * end for end in rate["interval"]])
    short = "short" * any(cell["budget"]["short"] for cell in cells)
    gaps = gap_counts({kind: sum(cell[kind] for cell in cells) for kind in (*GAPS, "unplanned")})
    detail = details(figure.detail, counted(rate["seeds"], "seed"), short, *gaps)
    return figure._replace(detail=detail, style="gap" if gaps else short)


def trailing_table(board: Fields, names: list[str]) -> Table:
    """The table of the datasets on which the first algorithm trails another."""
    rows = []
    for dataset in board["datasets"]:
        cells = {name: cell for name, cell in dataset["cells"].items() if cell["mean"] is not None}
        if names[0] not in cells:
            continue
        own, leader = cells[names[0]], max(cells, key=lambda name: cells[name]["mean"])
        if (theirs := cells[leader])["mean"] > own["mean"] + 1e-9 * abs(own["mean"]):
            verdict = "apart" if is_apart(theirs["interval"], own["interval"]) else "overlap"
            verdict = verdict if all(each["seeds"] > 1 and each["interval"] for each in (own, theirs)) else "too few"
            figures = Text(number(own["mean"])), algorithm_cell(leader), Text(number(theirs["mean"]))
            rows.append([dataset_cell(dataset, raw_mark(dataset)), *figures, Text(verdict.replace("few", "few seeds"))])
    caption = f"Every dataset on which another algorithm has a higher mean than {names[0]}, the first in these tables."
    headings = ["Dataset", "Its mean", "Highest", "Highest mean", "Intervals"]
    return Table("trailing", f"Where {names[0]} trails", caption, headings, rows)


def sweep_table(board: Fields, names: list[str]) -> Table:
    swept = [(each, name) for each in board["datasets"] for name in names if each["cells"][name]["sweep"]]
    sizes = {dataset["cells"][name]["sweep"]["trials"] for dataset, name in swept}
    budgets = sorted(sizes | {2**power for power in range(max(sizes, default=0).bit_length())})
    rows = []
    for dataset, name in swept:
        cell = dataset["cells"][name]
        sweep, default = cell["sweep"], figure_cell(cell["mean"], cell["interval"])
        choice = Text("unknown", f"{sweep['gaps']} runs lack a value" if sweep["gaps"] else "no estimate", style="gap")
        if found := sweep["offline_choice"]:
            choice = figure_cell(found["mean"], found["interval"])
        chosen = (f"{label} ({counted(count, 'seed')})" for label, count in sweep["chosen"].items())
        choice = choice._replace(detail=details(choice.detail, *chosen))
        bests = dict(
            enumerate((figure_cell(each["mean"], each["interval"]) for each in sweep["expected_best"]), start=1)
        )
        figures = [default, choice, *(bests.get(budget, Text("n/a")) for budget in budgets)]
        figures = [each._replace(value=None) for each in figures] if raw_mark(dataset) else figures
        rows.append(
            [
                dataset_cell(dataset, raw_mark(dataset)),
                algorithm_cell(name, counted(sweep["trials"], "trial")),
                *figures,
            ]
        )
    caption = (
        "The default is the algorithm as its suite has it, and is all that the other tables count. The offline choice "
        "is the trial with the best estimate from the data alone. Best of k is the expected best of k trials drawn at "
        "random and run online (Kurenkov and Kolesnikov, arXiv 2110.04156): it is no single run's result, and the luck "
        "of the scored episodes raises it. Each is a mean over seeds, with its 95% interval."
    )
    headings = ["Dataset", "Algorithm", "Default", "Offline choice", *(f"Best of {budget}" for budget in budgets)]
    return Table("sweeps", "Sweeps", caption, headings, rows)


def coverage_table(board: Fields, names: list[str]) -> Table:
    verdicts: dict[bool | None, str] = {True: "Covers", False: "Does not cover"}
    if any(row["covered"] is None for dataset in board["datasets"] for row in dataset["comparators"]):
        verdicts[None] = "Unknown: too little data"
    rows = []
    for dataset in (dataset for dataset in board["datasets"] if dataset["comparators"]):
        lists = (
            ", ".join(
                f"{row['name']} ({ratio(row['condition_number'])})"
                for row in dataset["comparators"]
                if row["covered"] == each
            )
            for each in verdicts
        )
        gaps = (_suboptimality(dataset["cells"][name]) for name in names)
        rows.append([dataset_cell(dataset), *(Text(listed, style="words") for listed in lists), *gaps])
    caption = (
        "Which comparators each dataset covers, with their median Ĉ, and each algorithm's suboptimality against "
        "the best covered one, in raw reward units. It is negative where the algorithm wins."
    )
    headings = ["Dataset", *verdicts.values(), *names]
    return Table("coverage", "Coverage and suboptimality", caption, headings, rows, len(names))


def _suboptimality(cell: Fields) -> Text:
    short = "short" if cell["budget"]["short"] and cell["suboptimality"] is not None else ""
    return Text(number(cell["suboptimality"]), short, style=short)
