"""Learning a policy and scoring it in its environment, with no representation and so no coverage."""

from typing import Any

from offline_lowrank.algorithms.preprocessing import preprocess
from offline_lowrank.algorithms.protocol import Config
from offline_lowrank.ope.assessment import ByRollouts
from offline_lowrank.policies.protocol import Policy
from offline_lowrank.workflows.records import ValueRecorder
from offline_lowrank.workflows.run import learn, with_table
from offline_lowrank.workflows.summary import data_fields, provenance, scoring_fields
from offline_lowrank.workflows.task import Task
from offline_lowrank.workflows.threads import one_blas_thread


@one_blas_thread()
def learn_and_score(task: Task, config: Config) -> tuple[dict[str, Any], Policy]:
    """The episodes are those that `run` scores a policy on."""
    assert task.simulator
    states = preprocess(task.data, config)
    fit, seconds = learn(states, task.gamma, config)
    fit.policy.reset()
    ours = ByRollouts(
        task.simulator, task.gamma, task.episodes, config.seed, config.progress, states.preprocessor
    ).assess("the learned policy", fit.policy)
    assert ours.value and ours.value.returns is not None
    own = {
        "algorithm": config.learner.name,
        "fit_seconds": seconds,
        **ValueRecorder.of(task).value(ours),
        "returns": ours.value.returns.tolist(),
        "plan": fit.plan,
    }
    (policy := with_table(fit.policy, task)).reset()
    made = provenance(task.gamma, config) | {"inputs": dict(task.inputs)}
    return data_fields("score", task.data) | own | scoring_fields(task) | made, policy
