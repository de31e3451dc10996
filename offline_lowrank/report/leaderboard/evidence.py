"""Sentences on what a leaderboard's figures rest on."""

from offline_lowrank.benchmark.labels import OFFICIAL, REPLICA, SUBSET, UNVERIFIED
from offline_lowrank.report.formatting import Fields
from offline_lowrank.report.leaderboard.budgets import SHORT_SHARE
from offline_lowrank.report.leaderboard.labels import (
    origin_counts,
)
from offline_lowrank.report.tables import counted

_ORIGINS = {
    OFFICIAL: "An official dataset is the published file.",
    SUBSET: "A subset is real data, from part of an official file, so its scores do not compare with published ones.",
    REPLICA: "A replica is not the official dataset, so its scores do not compare with published ones.",
    UNVERIFIED: "An unverified dataset is not known to be an official file.",
}


def evidence(board: Fields) -> list[str]:
    datasets, sentences = board["datasets"], []
    origins = [dataset["origin"] for dataset in datasets]
    algorithms = counted(len(board["algorithms"]), "algorithm")
    sentences.append(f"{algorithms} on {counted(len(datasets), 'dataset')}: {origin_counts(datasets)}.")
    sentences += [meaning for origin, meaning in _ORIGINS.items() if origin in origins]
    cells = [(name, cell) for dataset in datasets for name, cell in dataset["cells"].items()]
    if short := dict.fromkeys(name for name, cell in cells if cell["budget"]["short"]):
        sentences.append(
            f"Runs of {', '.join(short)} are marked as short: they show under {SHORT_SHARE:.0%} of their papers' "
            "training. Those scores are not what the algorithms can reach, and get no rank."
        )
    if imported := sum(cell["imported"] for _, cell in cells):
        sentences.append(f"Tables of scores, with no result files, gave {counted(imported, 'result')}.")
    if own := sum(dataset["per_seed"] for dataset in datasets):
        sentences.append(f"On {counted(own, 'dataset')}, each seed has a file of its own.")
    seeds = [cell["seeds"] for dataset in datasets for cell in dataset["cells"].values() if cell["seeds"]]
    if not seeds:
        sentences.append("No run has a result yet.")
    elif 1 in seeds:
        sentences.append(
            f"The evidence is thin: {seeds.count(1)} of the {len(seeds)} results rest on one seed, "
            "and another seed may give another order."
        )
    if left_out := [counted(count, noun) for noun, count in board["left_out"].items() if count]:
        sentences.append(f"This selection leaves out {' and '.join(left_out)}.")
    return sentences
