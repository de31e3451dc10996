"""The policies that a learner reported, made ready to be scored or saved once its fit is over."""

from dataclasses import replace

from offline_lowrank.algorithms.protocol import Config
from offline_lowrank.context import Snapshot
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.policies.compatibility import fitted_to
from offline_lowrank.policies.learned import LearnedPolicy
from offline_lowrank.policies.preprocessed import PreprocessedPolicy, preprocessed
from offline_lowrank.policies.protocol import Policy


def snapshots(config: Config, final: Policy, data: Transitions) -> list[Snapshot]:
    """The reported policies, wrapped to take the raw observations that the `final` one does. `data` is as logged."""

    def ready(step: int, policy: object) -> Policy:
        if not config.learner.takes_states:
            assert callable(policy)
            return fitted_to(data, f"that {config.learner.name} reported at step {step}", policy)
        assert isinstance(policy, LearnedPolicy) and isinstance(final, LearnedPolicy)
        whole = preprocessed(policy, final.preprocessor) if isinstance(final, PreprocessedPolicy) else policy
        return replace(whole, observation_names=final.observation_names, table=final.table)

    return [each._replace(policy=ready(each.step, each.policy)) for each in config.report.snapshots]
