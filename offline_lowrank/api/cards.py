"""A card of one or several datasets."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from offline_lowrank.api import names, outputs
from offline_lowrank.api.argument_types import Dataset, Location
from offline_lowrank.api.comparing_policies import check_distinct
from offline_lowrank.api.config import config_of
from offline_lowrank.api.keywords import CardKeywords, shared_keywords
from offline_lowrank.api.options import Options
from offline_lowrank.api.reports import CardReport, saved
from offline_lowrank.api.task import resolve_task
from offline_lowrank.workflows.card import dataset_card


@shared_keywords(effort="quick", episodes=100)
def card(
    datasets: Dataset | Sequence[Dataset] | Mapping[str, Dataset],
    *,
    out: Location | None = None,
    **keywords: Unpack[CardKeywords],
) -> CardReport:
    """Each dataset's size, returns, diversity and findings, which covers which, and what to collect.

    `datasets` is one, a list, or a mapping from the names to show. The other arguments are `matrix`'s, but
    the default `effort` is quick. `out` gets `card.md`, `card.csv` and `card.tex` beside the report.
    """
    options = Options(**keywords)
    is_one = isinstance(datasets, str) or not isinstance(datasets, Sequence | Mapping)
    is_one |= isinstance(datasets, Mapping) and "actions" in datasets  # a dict of arrays
    given: Any = [datasets] if is_one else datasets
    check_distinct(given, "dataset")
    outputs.check_result(names.folder(out), "card", outputs.CARD)
    config = config_of(options)
    tasks = {name: resolve_task(each, (), config, options) for name, each in names.named(given, "dataset")}
    own = [task.data.origin.name for task in tasks.values()]
    if not isinstance(given, Mapping) and len(set(own)) == len(own):  # a published card should show no paths
        tasks = dict(zip(own, tasks.values(), strict=True))
    return saved(CardReport.of(dataset_card(tasks, config)), out)
