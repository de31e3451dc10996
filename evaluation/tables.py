"""Write the leaderboard, and the marked tables of the README and of docs/results.md, from the result files.

A marked table lies between the lines `<!-- generated: NAME -->` and `<!-- end -->`. NAME is the key of a table here, or
of one of the leaderboard's, such as `overall`, `families` or `trailing`.

The suites `real` and `ogbench` get leaderboards of their own once they have results, since they run other algorithms
and a rank needs every dataset. Their tables' names begin with the suite's, as `real-overall` and `ogbench-successes`
do, and `real` alone is its short table of scores.
"""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

import pandas as pd

import offline_lowrank
from offline_lowrank.report.formatting import Fields, with_interval
from offline_lowrank.report.leaderboard.published_tables import PUBLISHED_HEADING, published_beside, published_cell
from offline_lowrank.report.leaderboard.tables import tables
from offline_lowrank.report.markup import markdown_rows
from offline_lowrank.report.tables import Table, Text

HERE = Path(__file__).parent
PAGES = (HERE.parent / "README.md", HERE.parent / "docs" / "results.md")
SOURCES = ("replicas", "replicas/scores.csv", "exact")
_APART = ("real", "ogbench")
_GROUPS = ("medium", "mixed", "medium-expert", "mazes", "hands")
_LONGER = ("baselines", "rebrac", "target-rate")
_ORDER = ("rep-lcb", "bc-top10", "bc")
_MARKED = re.compile(r"(<!-- generated: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def standings(out: Path | None = None) -> Fields:
    return offline_lowrank.leaderboard([HERE / "results" / source for source in SOURCES], out)


def standings_apart(out: Path | None = None, results: Path = HERE / "results") -> dict[str, Fields]:
    suites = [suite for suite in _APART if (results / suite).is_dir()]
    return {suite: offline_lowrank.leaderboard(results / suite, out and out / suite) for suite in suites}


def _group(dataset: Fields) -> str:
    """Locomotion is split by the level of its data."""
    return dataset["name"].partition("-")[2] if dataset["family"] == "locomotion" else dataset["family"]


def _in_groups(board: Fields, *groups: str) -> list[Fields]:
    return [dataset for group in groups for dataset in board["datasets"] if _group(dataset) == group]


def _measured(datasets: list[Fields]) -> list[str]:
    return [name for name in _ORDER if any(dataset["cells"][name]["seeds"] for dataset in datasets)]


def headline(board: Fields) -> Table:
    """Each algorithm's mean score over each group of datasets, unless a run there has no score."""

    def mean(name: str, group: str) -> Text:
        own = [dataset["cells"][name] for dataset in _in_groups(board, group)]
        if any(cell["gaps"] for cell in own):
            begun = any(cell["seeds"] or cell["gaps"] > cell["missing"] for cell in own)
            return Text("incomplete" if begun else "not run")
        return Text(f"{fmean(cell['mean'] for cell in own):.0f}")

    rows = [[Text(name), *(mean(name, group) for group in _GROUPS)] for name in _ORDER]
    return Table("headline", "", "", ["Mean score", *_GROUPS], rows)


def _spread(values: Sequence[float]) -> Text:
    """The mean, with the lowest and the highest."""
    digits = 2 if 0 < max(map(abs, values), default=0) < 1 else 1
    ends = f" ({min(values):.{digits}f} to {max(values):.{digits}f})" if len(values) > 1 else ""
    return Text(f"{fmean(values):.{digits}f}{ends}" if values else "")


def of_groups(board: Fields, key: str, *groups: str) -> Table:
    """Each dataset's measured scores, and then the published ones of the official file that it is named after."""
    names = _measured(datasets := _in_groups(board, *groups))
    rows = []
    for dataset in datasets:
        scores = (_spread(dataset["cells"][name]["values"]) for name in names)
        seconds = Text(f"{dataset['cells']['rep-lcb']['seconds']:.0f}")
        rows.append([Text(dataset["name"]), *scores, seconds, published_cell(published_beside(dataset, board))])
    return Table(key, "", "", ["Replica", *names, "REP-LCB's seconds", PUBLISHED_HEADING], rows)


def of_suite(suite: str, board: Fields) -> Table:
    """Each scored dataset's mean scores, with the lowest and the highest seed's, and then the mean over them."""

    def figure(cell: Fields) -> Text:
        if cell["gaps"]:
            return Text("not run" if cell["unplanned"] else "incomplete")
        return _spread(cell["values"])._replace(detail="short" * bool(cell["budget"]["short"]))

    names = [row["name"] for row in board["algorithms"]]
    rows = [
        [Text(dataset["name"], dataset["origin"]), *(figure(dataset["cells"][name]) for name in names)]
        for dataset in board["datasets"]
        if dataset["name"] in board["headline"]
    ]
    means = (Text("" if row["mean"] is None else f"{row['mean']:.1f}") for row in board["algorithms"])
    return Table(suite, "", "", ["Dataset", *names], [*rows, [Text("Mean"), *means]])


def longer_baselines(board: Fields) -> Table:
    published = {(row["dataset"], row["algorithm"].lower().replace("+", "-")): row for row in board["published"]}
    paths, rows = [path for suite in _LONGER for path in sorted((HERE / "results" / suite).glob("*/*.json"))], []
    for run in (json.loads(path.read_bytes()) for path in paths):
        algorithm, dataset = run["algorithm"], run["cell"]["dataset"]
        figures = (
            run["cell"]["seed"],
            run["settings"][algorithm]["target_rate"],
            run["machine"]["threads"],
            round(run["fit_seconds"] / 60),
            f"{run['curves']['policies'][-1]['step']:,}",
            with_interval(run, "normalized_score"),
            f"{published[f'{dataset}-v2', algorithm]['score']:.1f}",
        )
        rows.append([Text(str(each)) for each in (algorithm, dataset, *figures)])
    head = ["Baseline", "Replica", "Seed", "Target rate", "Threads", "Minutes", "Updates", "Score", PUBLISHED_HEADING]
    return Table("longer-baselines", "", "", head, rows)


def _rows(study: str) -> pd.DataFrame:
    return pd.DataFrame(json.loads((HERE / "results" / "studies" / f"{study}.json").read_bytes())["rows"])


def of_study(study: str) -> Table:
    """The seeds, the plan and the seconds are the first learner's."""
    learners, lines = (rows := _rows(study)).learner.unique(), []
    for dataset, own in rows.groupby("dataset", sort=False):
        ours = own[own.learner == learners[0]]
        scores = [_spread(own.score[own.learner == learner].tolist()) for learner in learners]
        seconds = f"{ours.cpu_seconds.mean():.0f}" if ours.cpu_seconds.notna().any() else ""
        plans = ", ".join(ours.plan.fillna("rollouts").unique())
        lines.append([Text(str(dataset)), Text(str(len(ours))), *scores, Text(plans), Text(seconds)])
    return Table(study, "", "", ["Dataset", "Seeds", *learners, "REP-LCB's plan", "Its seconds"], lines)


def small_suite() -> Table:
    """Each set's scores over its seeds, and then the mean of the subsets'."""
    runs = pd.read_json(HERE / "results" / "small-suite.jsonl", lines=True).query("learner == 'rep-lcb'")
    listed = runs.candidates.dropna()  # a plan on kernel features has none
    scores = pd.DataFrame([{name: each["score"] for name, each in own.items()} for own in listed], listed.index)
    columns = {"The log": runs.log, "rep-lcb": runs.score, "bc": scores["clone of the whole log"]}
    table = pd.DataFrame(columns | {"Boldest plan": scores["boldest plan"], "Best candidate": scores.max(axis=1)})
    rows = [
        [
            Text(str(name)),
            Text(str(len(own))),
            *(_spread(own[key].tolist() if key == "rep-lcb" else own[[key]].mean().dropna().tolist()) for key in table),
        ]
        for name, own in sorted(table.groupby(runs.dataset), key=lambda each: not str(each[0]).endswith("-10k"))
    ]
    means = table[subsets := runs.dataset.str.endswith("-10k")].groupby(runs.dataset[subsets]).mean()
    rows.insert(len(means), [Text("Mean of the subsets"), Text(""), *(_spread([mean]) for mean in means.mean())])
    return Table("small-suite", "", "", ["Dataset", "Seeds", *table], rows)


def filled(text: str, board: Fields, apart: Mapping[str, Fields]) -> str:
    own = [
        headline(board),
        of_groups(board, "medium", "medium"),
        of_groups(board, "mixtures", "mixed", "medium-expert"),
        of_groups(board, "beyond-locomotion", "mazes", "hands", "grids"),
        longer_baselines(board),
        of_study("other-tasks"),
        small_suite(),
    ]
    for suite, other in apart.items():
        own += [of_suite(suite, other), *(table._replace(key=f"{suite}-{table.key}") for table in tables(other))]
    made = {table.key: markdown_rows(table) for table in (*tables(board), *own)}
    return _MARKED.sub(lambda found: f"{found[1]}\n{made[found[2]]}\n{found[3]}", text)


if __name__ == "__main__":
    board, apart = standings(HERE / "leaderboard"), standings_apart(HERE / "leaderboard")
    for page in PAGES:
        page.write_text(filled(page.read_text(encoding="utf-8"), board, apart), encoding="utf-8")
