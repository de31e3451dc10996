"""What a card says of one dataset, apart from coverage."""

from offline_lowrank.results.record import Interval, Record
from offline_lowrank.unknown import Unknown


class Diversity(Record):
    """The `effective_rank` of the logged states or actions, and the `most` that it could be."""

    effective_rank: float
    most: int


class Description(Record):
    """A dataset's size, its episodes' returns, and how varied it is."""

    transitions: int
    episodes: int
    mean_return: float | Unknown
    mean_return_interval: Interval | None
    return_quartiles: tuple[float, ...] | None
    """The least return, the three quartiles and the greatest."""
    normalized_score: float | Unknown
    success_rate: float | Unknown
    """Where the reward has just two values, the share of episodes that earn the higher one."""
    success_rate_interval: Interval | None
    states: Diversity
    actions: Diversity
    unexplained_action_share: float | Unknown
    """The share of the actions' variance that the observation does not predict. It is an estimate, and errs high."""
    action_entropy: float | Unknown
    """The mean of −ln π_b(a|s) over the logged probabilities or densities, in nats."""
