"""A result's main table as a DataFrame."""

import numpy as np
import pandas as pd

from offline_lowrank.report import card
from offline_lowrank.results.kinds import CardFields, EvaluationFields, ExplorationFields, MatrixFields, Reported

_COVERAGE = ["covered", "condition_number", "unsupported_mass"]
_ERRORS = ["error_ratio", "measured_error_ratio"]


def frame(result: Reported) -> pd.DataFrame:
    """An infinite condition number is `inf`, and what is unknown is NaN, or None for `covered`."""
    if isinstance(result, ExplorationFields):
        return pd.DataFrame([point.to_json() for point in result.curve]).set_index("episodes")
    if isinstance(result, CardFields):
        return pd.DataFrame(card.records(result)).set_index("dataset")
    if isinstance(result, MatrixFields):
        cells = pd.DataFrame([cell.to_json() for cell in result.cells])
        cells = cells.astype({"times_floor": float}).fillna({"times_floor": np.inf})
        table = cells.pivot(index="dataset", columns="policy", values="times_floor")
        return table.loc[list(cells["dataset"].unique()), list(cells["policy"].unique())]
    if isinstance(result, EvaluationFields):
        rows = [row.to_json() | row.estimates.to_json() for row in sorted(result.policies, key=lambda row: row.place)]
        columns = [*result.policies[0].estimates.estimators(), *_COVERAGE, "discounted_return", "mean_return"]
    else:
        rows = [row.to_json() for row in result.comparators]
        columns = [*_COVERAGE, "mean_return", "normalized_score", "suboptimality"]
    table = pd.DataFrame(rows).set_index("name").reindex(columns=columns + _ERRORS)
    return table.astype({key: float for key in table if key != "covered"}).fillna({"condition_number": np.inf})
