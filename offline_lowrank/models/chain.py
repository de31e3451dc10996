"""The `chain` class: a low-rank model at a longer time scale, for tasks of reaching a far goal."""

from collections.abc import Mapping
from dataclasses import dataclass

from offline_lowrank.arrays import Array
from offline_lowrank.context import Context
from offline_lowrank.data.limits import check_network_inputs
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.models.chain_model import ChainModel, restored_chain
from offline_lowrank.models.latent_graph import LatentGraph, fit_graph
from offline_lowrank.models.protocol import Model, ModelFamily, Trial, candidate


@dataclass(frozen=True)
class Chain(ModelFamily):
    """It predicts no single step, so it has no likelihood to compete by."""

    name = "chain"
    dynamics = "graph"
    cached = takes_states = True
    span: int = 20
    latents: int = 300
    follower_width: int = 128

    @classmethod
    def may_claim(cls, data: Transitions) -> bool:
        return not data.observation_space.count

    def check(self, data: Transitions) -> None:
        if data.observation_space.count:
            raise InputError(f"The chain model needs observations that are vectors, not {data.observation_space}.")
        check_network_inputs(data.observation_space)

    def graph(self, data: Transitions, seed: int) -> LatentGraph | None:
        """None where the task is not one of reaching a goal."""
        return fit_graph(data, self.span, max(self.latents, 2), seed)

    def claim(self, data: Transitions, context: Context) -> Trial | None:
        graph = self.graph(data, context.seed)
        return _trial(ChainModel(graph)) if graph and graph.has_places and graph.has_far_goal else None

    def trial(self, data: Transitions, held_out: Array, context: Context) -> Trial:
        if (graph := self.graph(data, context.seed)) is None:
            raise InputError(
                f"The chain model found no goal. It needs many episodes of over {self.span} steps that seldom fail, "
                "and a reward for being near some values of slowly changing columns. Choose auto or gaussian."
            )
        return _trial(ChainModel(graph))

    def restore(self, arrays: Mapping[str, Array], parameters: int, data: Transitions, context: Context) -> Model:
        return restored_chain(arrays)


def _trial(model: ChainModel) -> Trial:
    return Trial([candidate(model, float("nan"))], {"log_likelihood": None}, lambda: model)
