"""A budget on the cost, and what more or less of it would earn."""

from offline_lowrank.results.record import Interval, Record
from offline_lowrank.unknown import Unknown


class PricedPlan(Record):
    """The policy for the reward less `price` times the cost. Its figures are estimated on the rows it learned from."""

    price: float
    mean_cost: float | Unknown
    mean_cost_interval: Interval | Unknown | None
    mean_return: float | Unknown
    mean_return_interval: Interval | Unknown | None


class CostBudget(Record):
    """The `limit` on an episode's mean cost, and the `plans` that were tried, of which that at `price` was kept."""

    limit: float
    price: float
    met: bool
    """Whether the kept plan's estimated cost, with a margin, is within the limit. If not, it is the cheapest."""
    plans: tuple[PricedPlan, ...]
