"""A leaderboard's tables over several datasets at once."""

from offline_lowrank.benchmark.labels import TOY
from offline_lowrank.report.formatting import Fields
from offline_lowrank.report.leaderboard.labels import (
    BOLD,
    algorithm_cell,
    gap_counts,
    origin_counts,
    seed_range,
)
from offline_lowrank.report.tables import Table, Text, counted, details, figure_cell


def overall_table(board: Fields) -> Table:
    scored = [dataset for dataset in board["datasets"] if dataset["name"] in board["headline"]]
    families = {dataset["family"] for dataset in scored}
    scope = f"It is over {counted(len(scored), 'dataset')}{f' ({origin_counts(scored)})' if scored else ''}. "
    if families == {TOY}:
        scope += "Only toy MDPs have scores here. They test that a method is right, and say little of real tasks."
    else:
        scope += "Toy MDPs and raw returns do not count."
    caption = (
        "The interquartile mean of the last policies' 0 to 100 scores, each dataset counting alike, with a 95% "
        f"stratified bootstrap interval over seeds where every dataset has two or more. {scope} An algorithm has no "
        "rank unless each of its runs on them is there, has a score and is not short. A rank is unsettled unless "
        "that interval and the mean's are both apart from every other algorithm's. A sweep counts by its default."
    )
    rows = []
    for row in board["algorithms"]:
        rank = _unranked(row)
        if row["rank"]:
            rank = Text(str(row["rank"]), "" if row["settled"] else "unsettled", row["rank"])
        spread = [counted(row["datasets"], "dataset"), f"{seed_range(row['seeds'])} each"] if row["runs"] else []
        runs = Text(str(row["runs"]), details(*spread, *gap_counts(row)), row["runs"])
        figures = [_pooled(row), figure_cell(row["mean"], row["mean_interval"]), figure_cell(row["seconds"])]
        figures = [each._replace(style="short" * bool(row["budget"]["short"])) for each in figures]
        budget = _budget(row["budget"]) if row["runs"] else Text("n/a")
        rows.append([algorithm_cell(row["name"]), rank, *figures, runs, budget])
    headings = ["Algorithm", "Rank", "Interquartile mean", "Mean", "Fit seconds", "Runs", "Budget"]
    return Table("overall", "Overall", caption, headings, rows)


def family_table(board: Fields, names: list[str]) -> Table:
    rows = []
    for family in board["families"] if len(board["families"]) > 1 else ():
        rows.append([Text(family["name"], counted(len(family["datasets"]), "dataset"), names="family")])
        rivals = sum(bool(row["rank"]) for row in family["algorithms"]) > 1
        for row in family["algorithms"]:
            if row["rank"]:
                best = rivals and row["rank"] == 1 and row["settled"]
                detail = details(_pooled(row).detail, f"{seed_range(row['seeds'])} each")
                rows[-1].append(_pooled(row)._replace(detail=detail, style="best" * best))
            elif row["gaps"]:
                rows[-1].append(_unranked(row)._replace(detail=details(*gap_counts(row))))
            else:
                rows[-1].append(_pooled(row)._replace(detail=details(_pooled(row).detail, "short"), style="short"))
    caption = f"The interquartile mean over each family's scored datasets. {BOLD}"
    return Table("families", "By family", caption, ["Family", *names], rows, len(names))


def improvement_table(ranked: list[Fields]) -> Table:
    """The table of probabilities of improvement, without algorithms whose runs are given only as means."""
    names = [row["name"] for row in ranked if not row["summarised"]]
    rows = [
        [algorithm_cell(row["name"]), *(Text(f"{(p := row['improvement'][name]):.2f}", value=p) for name in names)]
        for row in ranked
        if row["name"] in names and len(names) > 1
    ]
    caption = "The chance that a run of the row's algorithm beats one of the column's, on one of the overall datasets."
    return Table("improvement", "Probability of improvement", caption, ["Algorithm", *names], rows, len(names))


def _pooled(row: Fields) -> Text:
    figure = figure_cell(row["interquartile_mean"], row["interval"])
    why = "from given means" if row["summarised"] else "no interval"
    return figure._replace(detail=why) if figure.value is not None and not row["interval"] else figure


def _unranked(row: Fields) -> Text:
    """The cell in place of a rank. Only a run that was planned and has no score shows as a fault."""
    short = f"{counted(row['budget']['short'], 'run')} short" if row["budget"]["short"] else ""
    return Text("none", short, style="gap" if row["gaps"] > row["unplanned"] else "short" if short else "absent")


def _budget(budget: Fields) -> Text:
    efforts = f"{' or '.join(budget['efforts'])} effort" if budget["efforts"] and not budget["updates"] else ""
    paper = f"its paper: {_span(budget['paper_updates'])}" if budget["paper_updates"] else "no paper's budget known"
    updates = f"{_span(budget['updates'])} updates" if budget["updates"] else "updates not recorded"
    return Text(efforts or updates, paper, style="short" * bool(budget["short"]))


def _span(ends: list[float]) -> str:
    return " to ".join(dict.fromkeys(f"{end:,.0f}" for end in ends))
