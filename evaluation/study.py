"""Run studies by name. Each writes its numbers, and a plot, to results/studies/NAME.json and NAME.png."""

import argparse
import io
import json
import sys
import warnings
from pathlib import Path

from matplotlib.figure import Figure
from studies import (
    collecting,
    constraints,
    controllers,
    decisions,
    dope,
    explanations,
    finite_coverage,
    frontiers,
    improvement,
    known_condition,
    ladder,
    logs,
    rates,
    tasks,
)
from studies.common import RESULTS

from offline_lowrank import InputError
from offline_lowrank.files import write_files
from offline_lowrank.json_files import json_bytes

STUDIES = {
    study.__name__.replace("_", "-"): study
    for study in (
        rates.samples,
        rates.condition,
        rates.states,
        rates.pessimism,
        tasks.lock_offline,
        tasks.lock_online,
        tasks.lock_longest,
        finite_coverage.finite_coverage,
        finite_coverage.finite_ranking,
        known_condition.known_condition,
        ladder.error_ladder,
        frontiers.finite_frontier,
        frontiers.network_frontier,
        collecting.collection,
        improvement.given_policies,
        decisions.hidden_confounding,
        decisions.long_horizons,
        controllers.controller_intervals,
        dope.dope_stages,
        dope.dope_medium,
        dope.dope_hands,
        logs.table_loading,
        explanations.row_gains,
        explanations.segment_gains,
        constraints.budgets,
        constraints.many_actions,
    )
}


def main() -> None:
    described = "\n".join(f"  {name}: {study.__doc__.splitlines()[0]}" for name, study in STUDIES.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=described, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="+", choices=STUDIES, metavar="NAME")
    parser.add_argument("--seed", type=int, default=1000, help="the first seed; results.md says which were tuned on")
    parser.add_argument("--data", type=Path, help="the folder of the replicas")
    parser.add_argument("--policies", type=Path, help="the folder of their .npz policies")
    parser.add_argument("--estimator", metavar="MODULE:FUNCTION", help="for a dope study to score instead of ours")
    parser.add_argument("--cache", type=Path, help="where fitted representations are kept")
    parser.add_argument("--out", type=Path, default=RESULTS / "studies")
    options = parser.parse_args()
    if options.estimator:  # a user's figures do not replace ours
        sys.path.append(str(Path.cwd()))
        options.out = Path("dope-studies") if options.out == RESULTS / "studies" else options.out
    warnings.filterwarnings("ignore", ".*out of date.*")
    for name in options.names:
        figure, picture = Figure(figsize=(5.6, 3.6), layout="constrained"), io.BytesIO()
        try:
            summary, rows = STUDIES[name](options, figure.add_subplot())
        except InputError as error:
            parser.error(str(error))
        figure.savefig(picture, format="png", dpi=110, metadata={"Software": None})
        result = {"format_version": 1, "seed": options.seed, "summary": summary, "rows": rows}
        write_files(options.out, {f"{name}.json": json_bytes(result), f"{name}.png": picture.getvalue()})
        print(name, json.dumps(summary), flush=True)


if __name__ == "__main__":
    main()
