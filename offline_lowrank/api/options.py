"""The options that the public functions share, as the one object that they travel in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from offline_lowrank.algorithms.protocol import Learner
from offline_lowrank.api.argument_types import Changes, Location, ModelChoice
from offline_lowrank.context import Progress, silent
from offline_lowrank.data.sources.roles import Columns


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options, unchecked. `config_of` checks those of the fit, and `resolve_task` the others."""

    # Reading the data, and where its policies run.
    columns: Columns | None = None
    download: bool = False
    env: str | None = None
    env_kwargs: Mapping[str, Any] | None = None
    offline: bool = False
    gamma: float | None = None

    # The fit.
    algorithm: str | Callable[..., Any] | Learner = "rep-lcb"
    model: ModelChoice = "auto"
    alpha: float | Literal["auto", "theory"] = "auto"
    penalty: str = "both"
    history: int | Literal["auto"] = "auto"
    effort: str = "default"
    seconds: float | None = None
    budget: float | None = None
    seed: int = 0
    device: str = "cpu"
    settings: Changes | None = None
    cache: Location | None = None
    checkpoints: Location | None = None
    progress: Progress = silent

    # The assessment.
    references: Sequence[float] | None = None
    deterministic: bool = False
    episodes: int = 20
    threshold: float = 10.0
