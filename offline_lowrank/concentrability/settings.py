"""The constants in the definition of "covered", beside the user's threshold, and of the search for the best covered."""

from dataclasses import dataclass

from offline_lowrank.settings import Share, Weight


@dataclass(frozen=True)
class CoverageSettings:
    name = "coverage"
    ridge: float = 1e-6  # of the mean eigenvalue
    ridge_rows: Weight = 4.0  # a network's ridge is at least this over the number of rows
    tail: Share = 0.01  # of the held-out rows, which are too wide to count as supported
    mass_margin: Share = 0.05
    unlogged_share: Share = 1e-3  # of a policy's steps, which may take an action never logged
    standard_errors: Weight = 2.5  # by which a policy must fail to be called not covered
    least_rows: int = 100
    most_floor_mass: Share = 0.25
    many_episodes: int = 100  # with fewer, the floor must lie further below the number of rows, down to a tenth
    frontier_levels: int = 5  # of Ĉ up to its limit, in a finite model
    frontier_rungs: int = 1  # further plans in any other model; one fewer at quick effort, or if the run did not plan
    frontier_effort: Weight = 0.25  # of each such plan, against a full one; 0 turns every search off
