"""The networks and the optimiser that the baselines' papers use: ReLU perceptrons, and Adam."""

import copy

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from offline_lowrank.nn.batches import Batches


class _Dropout(nn.Module):
    """torch's own would draw from its global generator."""

    def __init__(self, share: float, batches: Batches) -> None:
        super().__init__()
        self._share, self._batches = share, batches

    def forward(self, inputs: Tensor) -> Tensor:
        kept = self._batches.scaling.tensor(self._batches.rng.random(tuple(inputs.shape)) >= self._share)
        return inputs * kept / (1 - self._share)


def perceptron(
    batches: Batches, *sizes: int, layer_norm: bool = False, dropout: float = 0.0, last_bound: float | None = None
) -> nn.Sequential:
    """It starts as torch's layers do. With `last_bound`, it starts as in EDAC (An et al., arXiv 2110.01548) instead:
    hidden biases of 0.1, and a last layer that is uniform within that bound.
    """
    *hidden, last = batches.network(*sizes).linears()
    layers: list[nn.Module] = []
    for layer in hidden:
        layers += [layer, nn.ReLU(inplace=True)]
        layers += [nn.LayerNorm(layer.out_features, 1e-6)] if layer_norm else []
        layers += [_Dropout(dropout, batches)] if dropout else []
    if last_bound:
        for layer in hidden:
            layer.bias.fill_(0.1)
        for part in last.parameters():
            part.mul_(last.in_features**0.5 * last_bound)
    for layer in (*hidden, last):
        layer.weight = nn.Parameter(layer.weight.contiguous())  # the fused Adam reads it in its gradient's order
    return nn.Sequential(*layers, last).to(batches.scaling.device, torch.float32).requires_grad_()


class Critics(nn.ModuleList):
    def forward(self, states: Tensor, actions: Tensor) -> Tensor:
        """Each one's Q: (critics, rows)."""
        pairs = torch.cat([states, actions], dim=1)
        return torch.stack([critic(pairs)[:, 0] for critic in self])


class Target:
    """A slowly moving copy of a network, which gives no gradients."""

    def __init__(self, network: nn.Module, rate: float) -> None:
        self.network, self._rate = copy.deepcopy(network).requires_grad_(False), rate
        self._pairs = list(zip(self.network.parameters(), network.parameters(), strict=True))

    def __call__(self, *inputs: Tensor) -> Tensor:
        return self.network(*inputs)

    def follow(self) -> None:
        for mine, theirs in self._pairs:
            mine.lerp_(theirs.detach(), self._rate)


class Adam:
    """With torch's default constants. Making a `torch.optim.Adam` would import its compiler, which takes seconds."""

    def __init__(self, rate: float, *parameters: Tensor) -> None:
        self._rate, self._parameters = rate, list(parameters)
        self._means, self._squares = ([torch.zeros_like(part) for part in parameters] for _ in range(2))
        self._steps = [part.new_zeros(()) for part in parameters]

    def descend(self, loss: Tensor, rate_share: float = 1.0) -> None:
        """One step down the gradient with respect to these parameters alone."""
        gradients = [part.contiguous() for part in torch.autograd.grad(loss, self._parameters, materialize_grads=True)]
        with torch.no_grad():
            adam(
                self._parameters,
                gradients,
                self._means,
                self._squares,
                [],
                self._steps,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self._rate * rate_share,
                weight_decay=0.0,
                eps=1e-8,
                maximize=False,
            )
