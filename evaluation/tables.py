"""Write the leaderboard, and the marked tables of the README and of docs/results.md, from the result files.

A marked table lies between the lines `<!-- generated: NAME -->` and `<!-- end -->`. NAME is the key of a table here, or
of one of the leaderboard's, such as `overall`, `families` or `trailing`.

The suites `real` and `ogbench` get leaderboards of their own once they have results, since they run other algorithms
and a rank needs every dataset. Their tables' names begin with the suite's, as `real-overall` and `ogbench-successes`
do.
"""

import json
import re
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from statistics import fmean

import pandas as pd

import offline_lowrank
from offline_lowrank.report.formatting import Fields, number
from offline_lowrank.report.leaderboard.published_tables import PUBLISHED_HEADING
from offline_lowrank.report.leaderboard.tables import tables
from offline_lowrank.report.markup import markdown_rows
from offline_lowrank.report.tables import Table, Text

HERE = Path(__file__).parent
PAGES = (HERE.parent / "README.md", HERE.parent / "docs" / "results.md")
SOURCES = ("replicas", "exact")
_APART = ("real", "ogbench")
_LONGER = ("baselines", "rebrac", "target-rate")
_LOCOMOTION = r"(?:hopper|walker2d|halfcheetah)-medium(?:-replay|-expert)?-v2"
_USUAL_BASELINES = ["BC", "10% BC", "TD3+BC", "IQL", "ReBRAC"]
_BESIDE = ("The log", "bc", "bc-top10")
_ABLATIONS = {
    "The log": "The log itself",
    "untrained features": "Features that are not learned",
    "no uncertainty term": "No uncertainty term in the plans",
    "clone of the best part": "Always the clone of the best part",
    "steered clone": "Always the steered clone",
    "steadied clone": "Always the steadied clone",
    "close plan": "Always the close plan",
    "boldest plan": "Always the boldest plan",
    "best candidate": "The candidate that turned out best, which no fit can know",
}
_MARKED = re.compile(r"(<!-- generated: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def standings(out: Path | None = None) -> Fields:
    return offline_lowrank.leaderboard([HERE / "results" / source for source in SOURCES], out)


def standings_apart(out: Path | None = None, results: Path = HERE / "results") -> dict[str, Fields]:
    suites = [suite for suite in _APART if (results / suite).is_dir()]
    return {suite: offline_lowrank.leaderboard(results / suite, out and out / suite) for suite in suites}


def _spread(values: Sequence[float]) -> Text:
    """The mean, with the lowest and the highest."""
    digits = 2 if 0 < max(map(abs, values), default=0) < 1 else 1
    ends = f" ({min(values):.{digits}f} to {max(values):.{digits}f})" if len(values) > 1 else ""
    return Text(f"{fmean(values):.{digits}f}{ends}" if values else "")


def of_datasets(key: str, board: Fields, datasets: Sequence[Fields], mean: bool = True) -> Table:
    """Each dataset's mean scores, with the lowest and the highest seed's, and then the mean over the datasets."""

    def figure(cell: Fields) -> Text:
        if cell["gaps"]:
            return Text("not run" if cell["unplanned"] else "incomplete")
        return _spread(cell["values"])._replace(detail="short" * bool(cell["budget"]["short"]))

    def overall(cells: list[Fields]) -> Text:
        return _spread([] if any(cell["gaps"] for cell in cells) else [fmean(cell["mean"] for cell in cells)])

    columns = {row["name"]: [dataset["cells"][row["name"]] for dataset in datasets] for row in board["algorithms"]}
    columns = {name: cells for name, cells in columns.items() if any(cell["values"] for cell in cells)}
    rows = [
        [Text(dataset["name"], dataset["origin"]), *(figure(cells[at]) for cells in columns.values())]
        for at, dataset in enumerate(datasets)
    ]
    return Table(key, "", "", ["Dataset", *columns], rows + [[Text("Mean"), *map(overall, columns.values())]] * mean)


def _from(board: Fields, origin: str) -> list[Fields]:
    return [dataset for dataset in board["datasets"] if dataset["origin"] == origin]


def replicas(board: Fields) -> list[Table]:
    runners = [dataset for dataset in _from(board, "replica") if dataset["family"] == "locomotion"]
    others = [dataset for dataset in _from(board, "replica") if dataset not in runners]
    return [of_datasets("locomotion", board, runners), of_datasets("beyond-locomotion", board, others, mean=False)]


def real(board: Fields) -> list[Table]:
    subsets = _from(board, "subset")
    whole = [dataset for dataset in board["datasets"] if dataset not in subsets]
    return [of_datasets("subsets", board, subsets), of_datasets("whole-sets", board, whole, mean=False)]


def _published() -> pd.DataFrame:
    """CORL's scores, with a row for each of D4RL's ids and a column for each algorithm."""
    with resources.files("offline_lowrank.report.leaderboard").joinpath("published.csv").open() as file:
        return pd.read_csv(file).pivot(index="dataset", columns="algorithm", values="mean")


def published_locomotion() -> Table:
    scores = _published().filter(regex=_LOCOMOTION, axis=0)
    shown = scores[_USUAL_BASELINES].assign(Highest=scores.max(axis=1))
    shown.loc["Mean"] = shown.mean()
    rows = [[Text(str(name)), *(Text(f"{score:.1f}") for score in own)] for name, own in shown.iterrows()]
    return Table("published-locomotion", "", "", ["Official file", *shown], rows)


def longer_baselines() -> Table:
    published = _published().rename(columns=lambda name: name.lower().replace("+", "-"))
    paths, rows = [path for suite in _LONGER for path in sorted((HERE / "results" / suite).glob("*/*.json"))], []
    for run in (json.loads(path.read_bytes()) for path in paths):
        algorithm, dataset = run["algorithm"], run["cell"]["dataset"]
        figures = (
            run["cell"]["seed"],
            run["settings"][algorithm]["target_rate"],
            run["machine"]["threads"],
            round(run["fit_seconds"] / 60),
            f"{run['curves']['policies'][-1]['step']:,}",
            "{} ({} to {})".format(*map(number, (run["normalized_score"], *run["normalized_score_interval"]))),
            f"{published.loc[f'{dataset}-v2', algorithm]:.1f}",
        )
        rows.append([Text(str(each)) for each in (algorithm, dataset, *figures)])
    head = ["Baseline", "Replica", "Seed", "Target rate", "Threads", "Minutes", "Updates", "Score", PUBLISHED_HEADING]
    return Table("longer-baselines", "", "", head, rows)


def _fits() -> pd.DataFrame:
    """The fits of small_suite.py. Each learner is a column, and so is each candidate that was scored."""
    runs = pd.read_json(HERE / "results" / "small-suite.jsonl", lines=True)
    fits = runs.query("learner == 'rep-lcb'").set_index(["dataset", "seed"])
    listed = fits.candidates.dropna()
    scores = pd.DataFrame([{name: each["score"] for name, each in own.items()} for own in listed], listed.index)
    learners = runs.pivot(index=["dataset", "seed"], columns="learner", values="score")
    columns = [fits.log.rename("The log"), learners, scores, scores.max(axis=1).rename("best candidate")]
    return pd.concat(columns, axis=1).sort_index()


def _other_tasks(fits: pd.DataFrame) -> Table:
    """REP-LCB's scores over the seeds of each set, beside the means of the log and of the clones."""
    rows = [
        [
            Text(str(name)),
            Text(str(own["rep-lcb"].count())),
            _spread(own["rep-lcb"].dropna().tolist()),
            *(_spread(own[[column]].mean().dropna().tolist()) for column in _BESIDE),
        ]
        for name, own in fits.groupby("dataset")
    ]
    return Table("other-tasks", "", "", ["Dataset", "Seeds", "rep-lcb", *_BESIDE], rows)


def _ablations(fits: pd.DataFrame) -> Table:
    rows = [
        [Text(meaning), Text(str(len(own))), *(_spread([each]) for each in own.mean())]
        for column, meaning in _ABLATIONS.items()
        if column in fits and len(own := fits[[column, "rep-lcb"]].dropna())
    ]
    return Table("ablations", "", "", ["Learner", "Fits", "Mean score", "The defaults on the same fits"], rows)


def small_suite() -> list[Table]:
    subsets = (fits := _fits()).index.get_level_values("dataset").str.endswith("-10k")
    return [_ablations(fits[subsets]), _other_tasks(fits[~subsets])]


def filled(text: str, board: Fields, apart: Mapping[str, Fields]) -> str:
    own = [*small_suite(), *replicas(board), published_locomotion(), longer_baselines()]
    for suite, other in apart.items():
        own += [table._replace(key=f"{suite}-{table.key}") for table in tables(other)]
        own += real(other) if suite == "real" else []
    made = {table.key: markdown_rows(table) for table in (*tables(board), *own)}
    return _MARKED.sub(lambda found: f"{found[1]}\n{made[found[2]]}\n{found[3]}", text)


if __name__ == "__main__":
    board, apart = standings(HERE / "leaderboard"), standings_apart(HERE / "leaderboard")
    for page in PAGES:
        page.write_text(filled(page.read_text(encoding="utf-8"), board, apart), encoding="utf-8")
