"""A learner's settings, and the checks that come before any fitting."""

import math
import re
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

from offline_lowrank.data.spaces import MAX_NETWORK_INPUTS, Box, Discrete, has_text
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.errors import InputError
from offline_lowrank.imports import imported
from offline_lowrank.models.candidates import Candidates
from offline_lowrank.models.linear import Linear, ModelClass

ALGORITHMS = ("rep-lcb", "rep-lcb-untrained", "bc", "bc-top10", "iql")
MODELS = ("auto", "tabular", "latent", "linear", "gaussian")
PENALTIES = ("both", "elliptical", "support")
EFFORTS = {"quick": 0.25, "default": 1.0, "thorough": 3.0}
MAX_ACTIONS = 1024
MAX_TABLE_ENTRIES = 50_000_000


@dataclass(frozen=True)
class Config:
    """The options of a fit, saved with its result."""

    gamma: float
    algorithm: str = "rep-lcb"
    model: Any = "auto"  # a name, once checked
    alpha: float | Literal["auto", "theory"] = "auto"
    penalty: str = "both"
    effort: str = "default"
    seed: int = 0
    device: str = "cpu"
    plugin: ModelClass | Candidates | None = None

    def __post_init__(self) -> None:
        if self.plugin is None and (not isinstance(self.model, str) or ":" in self.model):
            for name, value in zip(("model", "plugin"), _plugged(self.model), strict=True):
                object.__setattr__(self, name, value)
        for name, allowed in {
            "algorithm": ALGORITHMS,
            "model": (self.model,) if self.plugin else MODELS,
            "penalty": PENALTIES,
            "effort": EFFORTS,
        }.items():
            if getattr(self, name) not in allowed:
                raise InputError(f"{name} must be one of {', '.join(allowed)}, not {getattr(self, name)!r}.")
        if not (isinstance(self.gamma, Real) and 0 <= self.gamma < 1):
            raise InputError(f"gamma must be at least 0 and below 1, not {self.gamma!r}.")
        if self.alpha not in ("auto", "theory") and not (isinstance(self.alpha, Real) and 0 <= self.alpha < math.inf):
            raise InputError(f"alpha must be auto, theory or a finite number from 0 up, not {self.alpha!r}.")
        if not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise InputError(f"seed must be a whole number from 0 up, not {self.seed!r}.")
        if self.device != "cpu":
            _check_device(self.device)
        # NumPy's scalars pass the checks above, but cannot be written as JSON.
        object.__setattr__(self, "gamma", float(self.gamma))
        object.__setattr__(self, "seed", int(self.seed))
        object.__setattr__(self, "alpha", self.alpha if isinstance(self.alpha, str) else float(self.alpha))

    def fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "plugin"}


def _plugged(given: Any) -> tuple[str, ModelClass | Candidates]:
    """A user's model class, or function of features, with a name for it."""
    found = imported(given, "model") if isinstance(given, str) else given
    name = given if isinstance(given, str) else None
    if isinstance(found, ModelClass | Candidates) and not isinstance(found, type):
        return name or type(found).__name__.lower(), found
    if not callable(found) or isinstance(found, type):
        raise InputError(f"A model is a name, a function of features or an object with a fit method, not {given!r}.")
    return name or "linear", Linear(found)


def _check_device(device: str) -> None:
    if not re.fullmatch(r"cuda(:\d+)?", str(device)):
        raise InputError(f"device must be cpu, cuda or cuda:N, not {device!r}.")
    import torch

    if int(device[5:] or 0) >= (count := torch.cuda.device_count()):
        raise InputError(f"device {device} is not available: torch sees {count} CUDA devices.")


def default_gamma(data: Transitions) -> float:
    """Look half the longest episode ahead, from 10 to 200 steps.

    Where episodes terminate, a better policy may outlast the logged ones, so look at least 100 steps ahead.
    """
    horizon = min(max(int(data.episode_lengths().max()) / 2, 100 if data.terminals.any() else 10), 200)
    return round(1 - 1 / horizon, 4)


def check_learnable(data: Transitions, config: Config) -> None:
    """Raise unless `config` can be fitted to `data`."""
    observations, actions = data.observation_space, data.action_space
    if not isinstance(actions, Discrete | Box):
        raise InputError(f"To fit, actions must be one integer or one vector, and these are {actions}.")
    if has_text(observations):
        raise InputError(f"The learners cannot read text, and the observations are {observations}. Encode it first.")
    if isinstance(actions, Discrete) and actions.n > MAX_ACTIONS:
        raise InputError(
            f"The data has {actions.n} discrete actions; the limit is {MAX_ACTIONS}. "
            "If they are quantities, store them as floats."
        )
    if len(data) < 2:
        raise InputError("The dataset has one step; a fit needs at least two.")
    if not (data.next_known | data.terminals).any():
        raise InputError("No step has a known successor or ends its episode, so there are no transitions to fit.")
    finite = isinstance(observations, Discrete) and isinstance(actions, Discrete)
    if config.model == "tabular" and not finite:
        raise InputError(
            f"The tabular model needs discrete observations and actions, not {observations} and {actions}."
        )
    if (config.plugin or config.model in ("latent", "linear")) and not isinstance(actions, Discrete):
        raise InputError(f"The {config.model} model needs discrete actions, not {actions}.")
    if isinstance(config.plugin, Candidates):
        config.plugin._check(data)
    elif (
        config.plugin is None
        and config.model == "linear"
        and (observations.width + 1) * actions.width > MAX_NETWORK_INPUTS
    ):
        raise InputError(f"The default linear features would pass the limit of {MAX_NETWORK_INPUTS}. Give your own.")
    if config.algorithm == "rep-lcb-untrained" and config.model not in ("auto", "gaussian"):
        raise InputError("rep-lcb-untrained uses the random features of the gaussian model, and takes no other.")
    if uses_tables(data, config) and min(observations.width, 2 * len(data)) * actions.width > MAX_TABLE_ENTRIES:
        raise InputError(f"The table of states and actions would pass the limit of {MAX_TABLE_ENTRIES:,} entries.")
    needs_network = config.algorithm != "rep-lcb" or not uses_tables(data, config)
    if needs_network and observations.width > MAX_NETWORK_INPUTS:
        raise InputError(
            f"Observations need {observations.width} network inputs; the limit is {MAX_NETWORK_INPUTS}. "
            "If they are images, encode them as shorter vectors first."
        )


def uses_tables(data: Transitions, config: Config) -> bool:
    """Whether the model is fitted to counts, with no network."""
    finite = isinstance(data.observation_space, Discrete) and isinstance(data.action_space, Discrete)
    counted = isinstance(config.plugin, Candidates) or (
        not config.plugin and config.model not in ("gaussian", "linear")
    )
    return finite and counted and config.algorithm != "rep-lcb-untrained"
