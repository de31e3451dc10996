"""What a result was made from, and what is needed to repeat it."""

from collections.abc import Mapping

from pydantic import ConfigDict, Field, JsonValue

from offline_lowrank.results.record import Record
from offline_lowrank.unknown import Unknown


class Histogram(Record):
    """The `counts` of episodes between each two `edges`."""

    edges: tuple[float, ...]
    counts: tuple[int, ...]


class Dataset(Record):
    """The logged data. Its `fingerprint` is the SHA-256 of its rows."""

    name: str
    format: str
    fingerprint: str
    observation_space: str
    action_space: str
    mean_return: float | Unknown
    return_histogram: Histogram


class Environment(Record):
    """Where policies ran, and for how many `episodes` each."""

    id: str
    kwargs: Mapping[str, str]
    step_limit: int
    episodes: int


class FitConfig(Record):
    """The options of the fit, with any `settings` that were changed. A learner may add fields of its own."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue] = Field(init=False)

    gamma: float
    algorithm: str
    model: str
    alpha: float | str | None
    penalty: str | None
    history: int | str
    effort: str
    seed: int
    device: str
    seconds: float | None = None
    budget: float | None = None
    settings: Mapping[str, Mapping[str, JsonValue]] | None = None


class ExplorationConfig(FitConfig):
    """The options of an exploration, with its `epsilon` if it was ε-greedy."""

    epsilon: float | None


class Inputs(Record):
    """What was asked for, as it would be typed. An object that was passed from Python is None."""

    dataset: str | None
    columns: Mapping[str, tuple[str, ...]]
    env: str | None
    env_kwargs: str | None
    offline: bool
    references: tuple[float, float] | None
    compare: tuple[str | None, ...]
    deterministic: bool
    episodes: int


class ExplorationInputs(Record):
    """What `explore` was asked for."""

    env: str
    env_kwargs: str | None
    budget: int
    batch: int
    episodes: int


class Provenance(Record):
    """How a result was made. `settings` holds every group of settings that it used."""

    interval_level: float
    config: FitConfig
    settings: Mapping[str, Mapping[str, JsonValue]]
    versions: Mapping[str, str]
