"""Scores that were published elsewhere, beside a leaderboard's own."""

from typing import Any

from offline_lowrank.benchmark.labels import REPLICA
from offline_lowrank.report.formatting import Fields, number
from offline_lowrank.report.leaderboard.spellings import folded, namesakes
from offline_lowrank.report.tables import Table, Text, counted, details

_USUAL_BASELINES = ("ReBRAC", "IQL", "TD3+BC", "BC")
PUBLISHED_HEADING = "Published for the official file"


def published_tables(rows: list[dict[str, Any]]) -> list[Table]:
    by_source: dict[str, dict[str, dict[str, Text]]] = {}
    for row in rows:
        spread = "" if row["std"] is None else f"± {number(row['std'])}"
        detail = details(spread, row["n"] and counted(row["n"], "seed"))
        cell = Text(number(row["score"]), detail, row["score"], "published")
        by_source.setdefault(row["source"], {}).setdefault(row["dataset"], {})[row["algorithm"]] = cell
    made = []
    for index, (source, datasets) in enumerate(by_source.items()):
        names = list(dict.fromkeys(name for scores in datasets.values() for name in scores))
        caption = (
            f"From {source}. These were not run here, and their data, simulator and tuning may differ from the runs "
            "above, so they are in no ranking."
        )
        official = "" if any(row["given"] for row in rows if row["source"] == source) else "the official file"
        lines = [
            [Text(dataset, official, names="dataset"), *(cells.get(name, Text("n/a")) for name in names)]
            for dataset, cells in datasets.items()
        ]
        title = "Published elsewhere, not measured here"
        made.append(Table(f"published-{index}", title, caption, ["Dataset", *names], lines, len(names)))
    return made


def with_published(table: Table, datasets: list[Fields], board: Fields) -> Table:
    """The table, with a last column of published scores if any of its replicas has an official namesake."""
    if not any(found := [published_beside(dataset, board) for dataset in datasets]):
        return table
    sources = " and ".join(dict.fromkeys(row["source"] for rows in found for row in rows))
    caption = (
        f"{table.caption} The last column was not measured here. It has the highest score that {sources} gives for "
        "the official file of a replica's name, and then its usual baselines'. The data differ, so they only give a "
        "sense of scale."
    )
    rows = [[*row, published_cell(each)] for row, each in zip(table.rows, found, strict=True)]
    return table._replace(caption=caption, headings=[*table.headings, PUBLISHED_HEADING], rows=rows, further=1)


def published_beside(dataset: Fields, board: Fields) -> list[Fields]:
    """The shipped scores for the official file that a replica is named after, the highest first."""
    names = namesakes(dataset["name"]) if dataset["origin"] == REPLICA else set()
    rows = [row for row in board["published"] if not row["given"] and folded(row["dataset"]) in names]
    return sorted(rows, key=lambda row: -row["score"])


def published_cell(rows: list[Fields]) -> Text:
    """The highest of one official file's published scores, with those of the usual baselines and the file's id."""
    if not rows:
        return Text("n/a", style="absent")
    shown = [rows[0], *(row for row in rows[1:] if row["algorithm"] in _USUAL_BASELINES)]
    highest, *others = (f"{row['algorithm']} {number(row['score'])}" for row in shown)
    return Text(highest, details(", ".join(others), f"on {rows[0]['dataset']}"), style="published")
