"""Policies that trade coverage for value: exact ones in a finite model, and else plans from timid to bold."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from offline_lowrank.algorithms.protocol import Config, Fit
from offline_lowrank.arrays import Array, draw
from offline_lowrank.concentrability.condition import regularised
from offline_lowrank.concentrability.frontier import OccupancyProgramme, known_flows, learned_flows
from offline_lowrank.concentrability.settings import MASS_MARGIN, CoverageSettings
from offline_lowrank.context import Reporter
from offline_lowrank.models.finite import FiniteModel
from offline_lowrank.models.pairs import PairCounts
from offline_lowrank.ope.assessment import Assessment
from offline_lowrank.planning.penalty import Penalty
from offline_lowrank.planning.protocol import Candidate
from offline_lowrank.planning.registry import planner_for
from offline_lowrank.planning.value_iteration import penalty_costs
from offline_lowrank.policies.learned import LearnedPolicy
from offline_lowrank.policies.preprocessed import preprocessed
from offline_lowrank.spaces.protocol import OnnxGraph
from offline_lowrank.workflows.assessor import Assessor

_MOST_ENTRIES, _MOST_WORK = 40_000, 3_000_000
_MARGIN = 0.97  # of the limit on Ĉ
_CORRECTIONS = 1
_RUNG = 4.0


def is_solvable(assessor: Assessor) -> bool:
    """Whether the model is finite, and small enough for its linear programmes to be quick."""
    model = assessor.representation.selection.model
    if not isinstance(model, FiniteModel):
        return False
    pairs, exact = model.pairs, assessor.exact
    entries = model.emissions.nnz if model.one_hot else np.count_nonzero(model.logged_features)
    if exact:
        entries = max(entries, np.count_nonzero(exact.mdp.features[pairs.states[pairs.state], pairs.action]))
    return bool(entries <= _MOST_ENTRIES and entries * min(model.rank, len(pairs.states)) <= _MOST_WORK)


def over_occupancies(assessor: Assessor, penalty: Penalty, count: int) -> Iterator[tuple[dict[str, Any], Assessment]]:
    """The best policy at any Ĉ, and at `count` levels from the limit down towards 1.

    A known MDP lends its own transitions and rewards. A learned one is penalised, or the search would find its errors.
    In an environment, the measured Ĉ may pass the level that was solved for. The limit is then aimed at again.
    """
    coverage, distribution = assessor.coverage, assessor.coverage.distribution
    model, floor, limit = cast(FiniteModel, distribution.model), coverage.floor, coverage.condition_limit
    exact, gamma = assessor.exact, assessor.task.gamma
    if exact:
        flows = known_flows(exact.mdp, model.pairs)
    else:
        flows = learned_flows(model, distribution.data, penalty_costs(model, penalty, gamma), penalty.scale.lowest)
    unsupported = floor.unsupported_mass.mean + MASS_MARGIN / 2
    moment = regularised(distribution.moment, distribution.ridge)
    programme = OccupancyProgramme(flows, model, moment, gamma, coverage.horizon, unsupported)

    def point(table: Array, level: float) -> tuple[dict[str, Any], Assessment]:
        name = "searched at any Ĉ" if math.isinf(level) else f"searched at Ĉ {level:.3g}"
        fields = {"name": name, "level": None if math.isinf(level) else float(level)}
        if exact:
            return fields, exact.assess_table(table)
        pairs, rng = model.pairs, np.random.default_rng(0)
        policy = _Drawn(pairs.observation_space, pairs.action_space, {"table": table}, pairs=pairs, rng=rng)
        return fields, _assessed(assessor, name, policy)

    if (found := programme.best(math.inf)) is None:
        return
    yield point(found[0], math.inf)
    highest, top = found[1], min(found[1], _MARGIN * limit)
    levels = np.geomspace(top, 1, count + 1)[:-1]
    for level in np.unique(levels[levels < _MARGIN * highest])[::-1]:
        aimed = level == top
        for _ in range(1 + _CORRECTIONS * aimed):
            if (found := programme.best(level)) is None:
                return
            yield (made := point(found[0], level))
            measured = distribution.shift(made[1].occupancy).condition_number if aimed else limit
            if not limit < measured < math.inf:
                break
            level *= _MARGIN * limit / measured


def along_ladder(
    assessor: Assessor, penalty: Penalty, fit: Fit, rungs: int, loosen: bool, config: Config
) -> Iterator[tuple[dict[str, Any], Assessment]]:
    """New plans, with the penalty scaled by 1/4, 4, 1/16 and so on if `loosen`, and else from 4.

    A learner with a penalty on features of its own is fitted again. Otherwise the planner's candidates come first.
    """
    model, data, gamma = assessor.representation.selection.model, assessor.preprocessed.data, assessor.task.gamma
    planner, config = planner_for(model, config.settings), replace(config, report=Reporter())
    short = replace(config, budget_share=config.settings(CoverageSettings).frontier_effort)
    own = None if fit.representation else fit.penalty
    if not own and (candidates := planner.candidates(model, penalty, data, gamma, short)):
        yield from among(assessor, candidates)
        return
    for rung in range(rungs):
        weight = _RUNG ** ((1 + rung // 2) * (-1) ** (rung + loosen))
        if own:
            policy = cast(
                LearnedPolicy, config.learner.fit(data, gamma, replace(config, alpha=weight * own.alpha)).policy
            )
        else:
            policy = planner.plan(model, replace(penalty, alpha=weight * penalty.alpha), data, gamma, config)
        yield {"name": (name := f"penalty × {weight:g}"), "penalty_weight": weight}, _assessed(assessor, name, policy)


def among(assessor: Assessor, candidates: Iterable[Candidate]) -> list[tuple[dict[str, Any], Assessment]]:
    return [({"name": each.name}, _assessed(assessor, each.name, each.policy)) for each in candidates]


def _assessed(assessor: Assessor, name: str, on_states: LearnedPolicy) -> Assessment:
    return assessor.assess(name, preprocessed(on_states, assessor.preprocessed.preprocessor))


@dataclass(frozen=True, eq=False, kw_only=True)
class _Drawn(LearnedPolicy):
    """Draws its actions from the `table` of probabilities over a finite model's states. It is never saved."""

    pairs: PairCounts
    rng: np.random.Generator

    def probabilities(self, observations: Any) -> Array:
        states = self.pairs.index(self.observation_space.flatten(observations))
        return self.tensors["table"][states.clip(max=len(self.pairs.states) - 1)]

    def __call__(self, observations: Any) -> Array:
        return self.action_space.at(draw(self.probabilities(observations), self.rng))

    def onnx(self, graph: OnnxGraph, observations: str) -> str:
        raise NotImplementedError
