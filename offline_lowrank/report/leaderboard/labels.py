"""The names, marks and counts that several of a leaderboard's tables show."""

from collections import Counter

from offline_lowrank.report.formatting import Fields
from offline_lowrank.report.leaderboard.overall import GAPS
from offline_lowrank.report.tables import Text, counted, details

BOLD = "Bold marks a mean whose interval over seeds lies above every other's, so one seed is never enough."


def algorithm_cell(name: str, detail: str = "") -> Text:
    return Text(name, detail, names="algorithm")


def dataset_cell(dataset: Fields, detail: str = "") -> Text:
    return Text(dataset["name"], details(detail, dataset["origin"]), names="dataset")


def raw_mark(dataset: Fields) -> str:
    return "" if dataset["scale"] == "score" else "raw return"


def gap_counts(fields: Fields) -> list[str]:
    counts = {words: fields[kind] for kind, words in GAPS.items()} | {"not run": fields["unplanned"]}
    counts["missing"] -= fields["unplanned"]
    return [f"{count} {words}" for words, count in counts.items() if count]


def origin_counts(datasets: list[Fields]) -> str:
    return ", ".join(f"{count} {origin}" for origin, count in Counter(each["origin"] for each in datasets).items())


def seed_range(seeds: list[int]) -> str:
    return ("" if min(seeds) == max(seeds) else f"{min(seeds)} to ") + counted(max(seeds), "seed")
