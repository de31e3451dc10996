"""A fitted `gaussian` model as named arrays, and back."""

from collections.abc import Mapping

import numpy as np
from torch import Tensor

from offline_lowrank.arrays import Array
from offline_lowrank.models.gaussian import GaussianModel
from offline_lowrank.models.network import Network
from offline_lowrank.models.protocol import Model
from offline_lowrank.models.trainer import Trainer


def state_of(model: Model) -> dict[str, Array]:
    """Each attribute that its class lists in `FITTED`: a number, a tensor, a network or None."""
    assert isinstance(model, GaussianModel)
    state: dict[str, Array] = {}
    for name in model.FITTED:
        value = getattr(model, name)
        if isinstance(value, Network):
            state |= {f"{name}.{index}": part.cpu().numpy() for index, part in enumerate(value.parameters())}
        elif value is not None:
            state[name] = value.cpu().numpy() if isinstance(value, Tensor) else np.array(value, dtype=float)
    return state


def restored(rank: int, trainer: Trainer, state: Mapping[str, Array]) -> Model:
    """`trainer` must be on the same data and seed as the model's was."""
    model = GaussianModel(trainer, rank)
    for name in model.FITTED:
        if count := sum(key.startswith(f"{name}.") for key in state):
            parts = [trainer.tensor(state[f"{name}.{index}"]).clone() for index in range(count)]
            setattr(model, name, Network(list(zip(parts[::2], parts[1::2], strict=True))))
        elif getattr(model, name) is not None:
            setattr(model, name, trainer.tensor(state[name]).clone() if state[name].ndim else float(state[name]))
    return model
