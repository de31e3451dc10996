"""Which tables a leaderboard has, and their order."""

from offline_lowrank.report.formatting import Fields
from offline_lowrank.report.leaderboard.dataset_tables import (
    coverage_table,
    score_tables,
    success_table,
    sweep_table,
    trailing_table,
)
from offline_lowrank.report.leaderboard.labels import (
    algorithm_cell,
)
from offline_lowrank.report.leaderboard.overall_tables import family_table, improvement_table, overall_table
from offline_lowrank.report.leaderboard.published_tables import (
    published_tables,
)
from offline_lowrank.report.tables import Table, Text


def tables(board: Fields) -> list[Table]:
    names = [row["name"] for row in board["algorithms"]]
    made = [
        overall_table(board),
        family_table(board, names),
        *score_tables(board, names),
        success_table(board, names),
        trailing_table(board, names),
        sweep_table(board, names),
        coverage_table(board, names),
        improvement_table([row for row in board["algorithms"] if row["rank"]]),
        *published_tables(board["published"]),
        Table(
            "merged",
            "Merged names",
            "These differ only in case or separators, and were taken for one.",
            ["Name", "Also spelled"],
            [
                [Text(name, names="algorithm" if name in names else "dataset"), Text(", ".join(others), style="words")]
                for name, others in board["merged"].items()
            ],
        ),
        _failures(board),
    ]
    return [table for table in made if table.rows]


def _failures(board: Fields) -> Table:
    errors = dict.fromkeys(
        (run["dataset"], run["algorithm"], run["trial"] or "", run["error"]) for run in board["runs"] if run["error"]
    )
    rows = [
        [Text(dataset, names="dataset"), algorithm_cell(name, trial), Text(error[:300], style="words")]
        for dataset, name, trial, error in errors
    ]
    caption = "The next bench tries these again. Each one's output and traceback are in the folder beside its result."
    return Table("failures", "Failed runs", caption, ["Dataset", "Algorithm", "Error"], rows)
