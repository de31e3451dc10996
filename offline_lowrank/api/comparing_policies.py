"""The coverage and the value of policies trained anywhere. Arguments mean what they do in `run`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Unpack

from offline_lowrank.api import names, outputs
from offline_lowrank.api.argument_types import Comparators, Dataset, Location
from offline_lowrank.api.config import config_of
from offline_lowrank.api.keywords import CoverageKeywords, shared_keywords
from offline_lowrank.api.options import Options
from offline_lowrank.api.reports import CoverageReport, EvaluationReport, MatrixReport, saved
from offline_lowrank.api.task import resolve_task
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.policies.learned import Mixture
from offline_lowrank.workflows.coverage import measure_coverage
from offline_lowrank.workflows.evaluate import evaluate_policies
from offline_lowrank.workflows.matrix import coverage_matrix


@shared_keywords(episodes=100)
def coverage(
    dataset: Dataset, compare: Comparators = (), *, out: Location | None = None, **keywords: Unpack[CoverageKeywords]
) -> CoverageReport:
    """Whether the data covers each policy, and what it lacks for those that it does not.

    Policies run in the environment if there is one and not `offline`, and else in the learned model.
    """
    options = Options(**keywords)
    outputs.check_result(names.folder(out), "coverage")
    config = config_of(options)
    task = resolve_task(dataset, compare, config, options)
    return saved(CoverageReport.of(measure_coverage(task, config)), out)


@shared_keywords()
def evaluate(
    dataset: Dataset, policies: Comparators, *, out: Location | None = None, **keywords: Unpack[CoverageKeywords]
) -> EvaluationReport:
    """Estimate each policy's return and its improvement from the data alone, and pick one.

    A folder of checkpoints stands for all of them. If there is an environment and not `offline`, the estimates
    are shown against the truth.
    """
    check_distinct(policies := names.with_checkpoints(policies), "policy")
    options = Options(**keywords)
    outputs.check_result(names.folder(out), "evaluation")
    config = config_of(options)
    task = resolve_task(dataset, policies, config, options, weights=True)
    for name, policy in task.comparators:
        if isinstance(policy, Mixture):
            raise InputError(f"{name} is a mixture, whose actions depend on the episode. Give a dataset of it instead.")
        if isinstance(policy, Transitions) and policy.origin.why_no_returns:
            raise InputError(f"{name} cannot stand for a policy here. {policy.origin.why_no_returns}")
    return saved(EvaluationReport.of(evaluate_policies(task, config)), out)


@shared_keywords(episodes=100)
def matrix(
    datasets: Sequence[Dataset] | Mapping[str, Dataset],
    compare: Comparators,
    *,
    out: Location | None = None,
    **keywords: Unpack[CoverageKeywords],
) -> MatrixReport:
    """`coverage` of each policy by each dataset. Its `frame()` holds Ĉ in units of each dataset's floor."""
    check_distinct(datasets, "dataset")
    check_distinct(compare, "policy")
    options = Options(**keywords)
    outputs.check_result(names.folder(out), "matrix")
    config = config_of(options)
    named = names.named(datasets, "dataset")
    tasks = {name: partial(resolve_task, given, compare, config, options) for name, given in named}
    return saved(MatrixReport.of(coverage_matrix(tasks, config)), out)


def check_distinct(given: Comparators, noun: str) -> None:
    listed = [name for name, _ in names.named(given, noun)]
    if not listed:
        raise InputError(f"Give at least one {noun}.")
    if twice := [name for name in listed if listed.count(name) > 1]:
        raise InputError(f"The {noun} {twice[0]} is given twice.")
