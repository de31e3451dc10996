"""Learning a policy and scoring it in its environment, with no representation and so no coverage."""

from offline_lowrank.algorithms.preprocessing import preprocess
from offline_lowrank.algorithms.protocol import Config
from offline_lowrank.ope.assessment import ByRollouts
from offline_lowrank.policies.protocol import Policy
from offline_lowrank.results.kinds import ScoreFields
from offline_lowrank.workflows.recording import ValueRecorder
from offline_lowrank.workflows.run import learn_within_budget, with_table
from offline_lowrank.workflows.shared_fields import learned, on_dataset
from offline_lowrank.workflows.task import Task
from offline_lowrank.workflows.threads import one_blas_thread


@one_blas_thread()
def learn_and_score(task: Task, config: Config) -> tuple[ScoreFields, Policy]:
    """The learned policy and its score, on the episodes that `run` would score it on."""
    assert task.simulator
    states = preprocess(task.data, config)
    fit, seconds, config, budget = learn_within_budget(states, task, config)
    fit.policy.reset()
    ours = ByRollouts(
        task.simulator, task.gamma, task.episodes, config.seed, config.progress, states.preprocessor
    ).assess("the learned policy", fit.policy)
    (policy := with_table(fit.policy, task)).reset()
    own = learned(fit, ours, ValueRecorder(task), config)
    return ScoreFields(**dict(on_dataset(task, config)), **dict(own), fit_seconds=seconds, budget=budget), policy
