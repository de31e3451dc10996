"""The ensemble's tuned constants, apart from its networks so that reading them needs no torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EnsembleSettings:
    name = "ensemble"
    members: int = 3
    width: int = 160
    depth: int = 3
    span: int = 4  # steps that are predicted in a row
    steps: int = 2400
    epochs: float = 15.0
    learning_rate: float = 6e-3
    rollouts: int = 32  # in each member, and in their mean
