"""The simulator that policies are rolled out in, whichever class the model is of."""

from weakref import WeakKeyDictionary

from offline_lowrank.context import Context
from offline_lowrank.data.split import held_out_rows
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.gaussian import Gaussian
from offline_lowrank.models.protocol import Model
from offline_lowrank.models.simulator import LearnedSimulator
from offline_lowrank.models.simulator_fit import fit_simulator

# The simulator that was fitted for rollouts beside a model of another class.
_BESIDE = WeakKeyDictionary[Model, LearnedSimulator]()


def simulator_of(model: Model | None, data: Transitions, context: Context) -> LearnedSimulator:
    """The `model` itself if it is a simulator of these very rows, and else one that is fitted once for it."""
    if isinstance(model, LearnedSimulator) and model.outcomes.batches.data is data:
        return model
    if model and (earlier := _BESIDE.get(model)) and earlier.outcomes.batches.data is data:
        return earlier
    family = context.settings(Gaussian)
    simulator = fit_simulator(data, held_out_rows(data, context.seed), max(family.ranks), family.steps, context)[0]
    if model:
        _BESIDE[model] = simulator
    return simulator
