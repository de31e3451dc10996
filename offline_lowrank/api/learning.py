"""Learning a policy, with its assessment or alone."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

from offline_lowrank.algorithms.protocol import Config
from offline_lowrank.algorithms.registry import FunctionLearner
from offline_lowrank.algorithms.snapshots import snapshots
from offline_lowrank.api import names, outputs
from offline_lowrank.api.argument_types import Comparators, Dataset, Location
from offline_lowrank.api.config import config_of
from offline_lowrank.api.keywords import FitKeywords, RunKeywords, shared_keywords
from offline_lowrank.api.options import Options
from offline_lowrank.api.reports import RunResult, saved
from offline_lowrank.api.representation_fitting import public_representation
from offline_lowrank.api.task import resolve_task
from offline_lowrank.context import silent
from offline_lowrank.errors import InputError
from offline_lowrank.policies import store
from offline_lowrank.policies.learned import LearnedPolicy
from offline_lowrank.policies.protocol import Policy
from offline_lowrank.workflows.run import learn_alone, learn_and_assess


@shared_keywords()
def run(
    dataset: Dataset = "demo",
    *,
    compare: Comparators = (),
    out: Location | None = None,
    **keywords: Unpack[RunKeywords],
) -> RunResult:
    """Learn a policy from a dataset, and compare it with the policies that the data covers.

    The arguments are the options of `offline-lowrank run`. `compare` also takes callables, tables of probabilities
    and datasets in memory, and a mapping names them. `settings` changes tuned constants, as in
    `{"iql": {"expectile": 0.9}}`. Files are written only to `out` and `cache`, if given. `seconds` is a time
    limit, for a learner that can keep to one. `budget` caps the mean cost of an episode, for data that has costs.
    `progress` is called with a stage's name, its steps done and its steps in all. Bad input raises `InputError`
    before any fitting.
    """
    options = Options(**keywords)
    outputs.check_result(names.folder(out), "run", (*outputs.POLICY, *outputs.REPORT))
    config = _checked_config(options, out)
    task = resolve_task(dataset, compare, config, options)
    if task.data.origin.schema:
        outputs.check_outputs(names.folder(out), outputs.RULES)
    fields, policy, rules, assessor = learn_and_assess(task, config)
    config = replace(config, progress=silent)
    result = RunResult.of(
        fields,
        policy=policy,
        rules=rules,
        losses=config.report.losses,
        snapshots=partial(snapshots, config, policy, task.data),
        representation=partial(public_representation, assessor.preprocessed, assessor.representation, config.settings),
    )
    return saved(result, out)


@shared_keywords()
def fit(dataset: Dataset = "demo", *, out: Location | None = None, **keywords: Unpack[FitKeywords]) -> Policy:
    """Learn the policy that `run` would, and evaluate nothing.

    The arguments are `run`'s for reading and learning. An `env` only declares the spaces, and no policy is run in it.
    With `out`, the policy is saved there for `load_policy`, `predict` and `export`, and an earlier run's report goes.
    """
    options = Options(**keywords)
    outputs.check_result(folder := names.folder(out), "run", (*outputs.POLICY, *outputs.REPORT))
    config = _checked_config(options, out)
    if folder and isinstance(config.learner, FunctionLearner):
        raise InputError("The policy from a learner of your own cannot be saved here. Call fit without out.")
    policy = learn_alone(resolve_task(dataset, (), config, options), config)
    if folder:
        if not isinstance(policy, LearnedPolicy):
            raise InputError(f"The policy from {config.learner.name} cannot be saved here. Call fit without out.")
        outputs.write_result(folder, "run", store.policy_files(policy), remove=outputs.REPORT)
    return policy


def _checked_config(options: Options, out: Location | None) -> Config:
    config = config_of(replace(options, checkpoints=None if out is None else Path(out, "checkpoints")))
    if options.seconds and not config.learner.takes_seconds:
        raise InputError(
            f"{config.learner.name} cannot keep to a time limit. "
            "iql, td3-bc and rebrac can, and so can a function with a seconds parameter."
        )
    return config
