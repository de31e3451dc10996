"""The constants in the definition of "covered", and the settings of the search for the best covered policy."""

from dataclasses import dataclass

from offline_lowrank.settings import Weight

RIDGE = 1e-6  # of the mean eigenvalue
RIDGE_ROWS = 4.0  # the ridge of reduced features is at least this over the number of rows
MASS_MARGIN = 0.05
UNLOGGED_SHARE = 1e-3  # of a policy's steps, which may take an action never logged
STANDARD_ERRORS = 2.5  # by which a policy must fail to be called not covered
FEW_EPISODES = 30  # with so many, a verdict needs a margin of a factor of 2 about the threshold
LEAST_ROWS = 100
MOST_FLOOR_MASS = 0.25
MANY_EPISODES = 100  # with fewer, the floor must lie further below the number of rows, down to a tenth


@dataclass(frozen=True)
class CoverageSettings:
    name = "coverage"
    frontier_levels: int = 5  # of Ĉ up to its limit, in a finite model
    frontier_rungs: int = (
        1  # further plans where the learner has no candidates; one fewer at quick effort, or if it did not plan
    )
    frontier_effort: Weight = 0.25  # of each such plan, against a full one; 0 turns every search off
