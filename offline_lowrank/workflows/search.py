"""Policies that trade coverage for value: exact ones in a finite model, and else plans along a ladder of penalties."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from offline_lowrank.algorithms.protocol import Config
from offline_lowrank.arrays import Array, draw
from offline_lowrank.concentrability.condition import regularised
from offline_lowrank.concentrability.frontier import OccupancyProgramme, known_flows, learned_flows
from offline_lowrank.models.finite import FiniteModel
from offline_lowrank.models.pairs import PairCounts
from offline_lowrank.ope.assessment import Assessment
from offline_lowrank.planning.penalty import Penalty
from offline_lowrank.planning.registry import planner_for
from offline_lowrank.planning.value_iteration import penalty_costs
from offline_lowrank.policies.learned import LearnedPolicy
from offline_lowrank.policies.preprocessed import preprocessed
from offline_lowrank.settings import Settings
from offline_lowrank.spaces.protocol import OnnxGraph
from offline_lowrank.workflows.assessor import Assessor

_MOST_ENTRIES = 300_000
_MARGIN = 0.97  # of the limit on Ĉ
_CORRECTIONS = 2
_LENGTHS = ("steps", "epochs", "rounds")


def is_solvable(assessor: Assessor) -> bool:
    """Whether the model is finite, and small enough for its linear programmes to be quick."""
    model = assessor.representation.selection.model
    if not isinstance(model, FiniteModel):
        return False
    return int(model.emissions.nnz if model.one_hot else np.count_nonzero(model.logged_features)) <= _MOST_ENTRIES


def over_occupancies(assessor: Assessor, penalty: Penalty) -> Iterator[tuple[dict[str, Any], Assessment]]:
    """The best policy at any Ĉ, and at levels from the limit down towards 1.

    A known MDP lends its own transitions and rewards. A learned one is penalised, or the search would find its errors.
    The programme's episodes have no horizon, so the measured Ĉ may miss a level. The limit is then aimed at again.
    """
    coverage, distribution = assessor.coverage, assessor.coverage.distribution
    model, floor, limit = cast(FiniteModel, distribution.model), coverage.floor, coverage.condition_limit
    exact, gamma = assessor.exact, assessor.task.gamma
    if exact:
        flows = known_flows(exact.mdp, model.pairs)
    else:
        flows = learned_flows(model, distribution.data, penalty_costs(model, penalty, gamma), penalty.scale.lowest)
    unsupported = floor.unsupported_mass + distribution.settings.mass_margin / 2
    moment = regularised(distribution.moment, distribution.ridge)
    programme = OccupancyProgramme(flows, model, moment, gamma, unsupported)

    def point(table: Array, level: float) -> tuple[dict[str, Any], Assessment]:
        name = "best at any Ĉ" if math.isinf(level) else f"best at Ĉ up to {level:.3g}"
        fields = {"name": name, "level": None if math.isinf(level) else float(level)}
        if exact:
            return fields, exact.assess_table(table)
        pairs, rng = model.pairs, np.random.default_rng(0)
        policy = _Drawn(pairs.observation_space, pairs.action_space, {"table": table}, pairs=pairs, rng=rng)
        return fields, assessor.assess(name, preprocessed(policy, assessor.preprocessed.preprocessor))

    if (found := programme.best(math.inf)) is None:
        return
    yield point(found[0], math.inf)
    highest, top = found[1], min(found[1], _MARGIN * limit)
    levels = np.geomspace(top, 1, distribution.settings.frontier_levels + 1)[:-1]
    for level in np.unique(levels[levels < _MARGIN * highest])[::-1]:
        aimed = level == top
        for _ in range(1 + _CORRECTIONS * aimed):
            if (found := programme.best(level)) is None:
                return
            yield (made := point(found[0], level))
            measured = distribution.shift(made[1].occupancy).condition_number if aimed else limit
            if 0.9 * limit <= measured <= limit or not math.isfinite(measured):
                break
            level *= _MARGIN * limit / measured


def along_ladder(assessor: Assessor, penalty: Penalty, config: Config) -> Iterator[tuple[dict[str, Any], Assessment]]:
    """Short plans with both terms of the penalty scaled by each weight."""
    model, data, own = assessor.representation.selection.model, assessor.preprocessed.data, assessor.coverage
    for weight in own.distribution.settings.ladder:
        settings = _scaled(config.settings, weight, own.distribution.settings.ladder_effort)
        errors = {name: weight * getattr(penalty, name) for name in ("alpha", "model_error", "reward_error")}
        scaled = replace(penalty, support=penalty.support and weight > 0, **errors)
        context = replace(config, settings=settings)
        policy = planner_for(model, settings).plan(model, scaled, data, assessor.task.gamma, context)
        name = f"penalty × {weight:g}"
        policy = preprocessed(policy, assessor.preprocessed.preprocessor)
        yield {"name": name, "penalty_weight": weight}, assessor.assess(name, policy)


def _scaled(settings: Settings, weight: float, effort: float) -> Settings:
    """The run's own settings, with shorter training, a support term of this weight, and no second, looser plan."""
    changes = {name: dict(values) for name, values in settings.used.items()}
    for values in changes.values():
        for name, value in values.items():
            if name.endswith(_LENGTHS) and not isinstance(value, list):
                values[name] = math.ceil(effort * value) if isinstance(value, int) else effort * value
    if weight and (planner := changes.get("actor-critic")):
        planner |= {name: planner[name] * weight for name in ("least_model_error", "max_least_multiplier")}
        planner |= {"radius": planner["radius"] / weight, "relaxed_persistent_error": -math.inf}
        planner |= {"least_temperature_share": math.inf}
    if weight and (actor := changes.get("actor")):
        actor |= {name: actor[name] * weight for name in ("temperature", "short_temperature")}
    return Settings(changes)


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
