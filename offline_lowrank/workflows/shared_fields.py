"""The parts that several kinds of result share."""

import numpy as np

from offline_lowrank.algorithms.calibration import estimate_omega
from offline_lowrank.algorithms.protocol import Config, Fit
from offline_lowrank.concentrability.condition import INTERVAL_LEVEL
from offline_lowrank.concentrability.settings import MASS_MARGIN
from offline_lowrank.data.checks.faults import findings
from offline_lowrank.data.episodes import scored_episodes
from offline_lowrank.data.transitions import Transitions, fingerprint
from offline_lowrank.data.trees import rounded
from offline_lowrank.envs.simulator import Simulator
from offline_lowrank.ope.assessment import Assessment
from offline_lowrank.release import versions
from offline_lowrank.results.coverage import DataCoverage
from offline_lowrank.results.fitting import HeldOut, Plan
from offline_lowrank.results.kinds import Assessed, Learned, OnDataset
from offline_lowrank.results.provenance import Dataset, Environment, FitConfig, Histogram, Provenance
from offline_lowrank.statistics import LEVEL
from offline_lowrank.unknown import Unknown
from offline_lowrank.workflows.assessor import Assessor
from offline_lowrank.workflows.recording import ValueRecorder
from offline_lowrank.workflows.task import Task


def assessed(assessor: Assessor, config: Config) -> Assessed:
    """The fields of any result that measures coverage. Call it last, since it records the settings used so far."""
    task, representation, distribution = assessor.task, assessor.representation, assessor.coverage.distribution
    states, selection = assessor.preprocessed, representation.selection
    coverage = DataCoverage(
        threshold=task.threshold,
        mass_margin=MASS_MARGIN,
        ridge=distribution.ridge,
        interval_level=INTERVAL_LEVEL,
        floor=assessor.recorder.floor(),
        omega=estimate_omega(states.data),
        spectrum=tuple(distribution.spectrum()),
        rank=distribution.reduced.rank,
        limit=assessor.coverage.condition_limit,
    )
    held_out = {"rows": int(representation.held_out.sum()), "candidates": selection.candidates}
    return Assessed(
        **dict(on_dataset(task, config)),
        table=assessor.recorder.terms.table(),
        model=selection.model.name,
        rank=selection.model.rank,
        history=states.preprocessor.history,
        suggested_history=states.suggested_history,
        learned_encoder=states.preprocessor.embedding is not None,
        fit_seconds=representation.seconds + states.seconds,
        representation_reused=representation.reused,
        horizon=task.horizon.steps,
        horizon_source=task.horizon.source,
        coverage=coverage,
        held_out=HeldOut.model_validate(held_out | selection.held_out_fit),
        notes=assessor.notes(),
        findings=tuple(findings(task.data, task.step_limit)),
    )


def learned(fit: Fit, assessment: Assessment, recorder: ValueRecorder, config: Config) -> Learned:
    """The value of a fit's policy, and how that was made."""
    returns = assessment.value.returns if assessment.value else None
    return Learned(
        **dict(recorder.returns(assessment)),
        algorithm=config.learner.name,
        returns=None if returns is None else returns.tolist(),
        plan=None if fit.plan is None else Plan.model_validate(fit.plan),
    )


def on_dataset(task: Task, config: Config) -> OnDataset:
    assert task.inputs
    return OnDataset(
        **dict(provenance(task.gamma, config)),
        dataset=_dataset(task.data),
        transitions=len(task.data),
        episodes=task.data.episodes,
        references=task.references,
        environment=environment(task.simulator, task.episodes) if task.simulator else None,
        inputs=task.inputs,
    )


def provenance(gamma: float, config: Config) -> Provenance:
    """How a result was made."""
    return Provenance(
        interval_level=LEVEL,
        config=FitConfig(gamma=gamma, **config.fields()),
        settings=dict(sorted(config.settings.used.items())),
        versions=versions(),
    )


def environment(simulator: Simulator, episodes: int) -> Environment:
    kwargs = {key: repr(value) for key, value in simulator.spec.kwargs.items()}
    return Environment(id=simulator.spec.id, kwargs=kwargs, step_limit=simulator.step_limit, episodes=episodes)


def _dataset(data: Transitions) -> Dataset:
    returns, why_no_returns = data.returns()[scored_episodes(data)], data.origin.why_no_returns
    values = returns.astype(np.float32).astype(float)
    if data.origin.schema:  # the ends would be one episode's own
        values = rounded(values, np.ptp(values))
    counts, edges = np.histogram(values, bins=min(30, max(5, len(returns) // 2)))
    return Dataset(
        name=data.origin.name,
        format=data.origin.format,
        fingerprint=fingerprint(data),
        observation_space=str(data.observation_space),
        action_space=str(data.action_space),
        mean_return=Unknown(why_no_returns) if why_no_returns else float(returns.mean()),
        return_histogram=Histogram(edges=edges.tolist(), counts=counts.tolist()),
    )
