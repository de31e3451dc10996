"""Training a `gaussian` model on its own predictions, so that its errors do not compound in a rollout."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from offline_lowrank.models.gaussian_model import GaussianModel


def unrolled_outputs(model: GaussianModel, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The errors that have built up after each step, and the outputs for that step's deviations.

    Every step but the first starts from the predicted state, with the logged action. `targets` are standardised changes
    and rewards, as the errors are. All are (steps, windows, columns).
    """
    drift, errors, stds = torch.zeros_like(targets[0, :, :-1]), [], []
    for logged, target in zip(inputs, targets, strict=True):
        moved = pad(drift * model.std[:-1], (0, logged.shape[1] - drift.shape[1]))
        means, outputs = model.network(logged + moved).chunk(2, dim=1)
        errors.append(pad(drift, (0, 1)) + means - target)
        stds.append(outputs)
        drift = errors[-1][:, :-1]
    return torch.stack(errors), torch.stack(stds)


def later_steps_loss(errors: Tensor, stds: Tensor, known: Tensor) -> Tensor:
    """Squared within the deviation that has built up, and linear beyond it."""
    spread = stds.detach().square().cumsum(dim=0).sqrt()
    return (torch.hypot(spread, errors) * known)[1:].mean()
