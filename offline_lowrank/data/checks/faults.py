"""Faults that any dataset can have. These findings change nothing."""

from collections.abc import Iterator

import numpy as np

from offline_lowrank.data.allowed_actions import took_allowed
from offline_lowrank.data.checks.findings import Finding, at_rows, numbered
from offline_lowrank.data.checks.outliers import outliers
from offline_lowrank.data.episodes import first_copies
from offline_lowrank.data.transitions import Transitions, constant_columns


def findings(data: Transitions, step_limit: int | None) -> list[Finding]:
    """What reading the data found, and then what these checks find."""
    extreme = [found.finding() for found in outliers(data)]
    return [*data.origin.findings, *_of_episodes(data, step_limit), *_of_columns(data), *extreme]


def _of_episodes(data: Transitions, step_limit: int | None) -> Iterator[Finding]:
    starts, lengths = data.episode_starts(), data.episode_lengths()
    last, longest = starts + lengths - 1, int(lengths.max())
    if step_limit and longest > step_limit:
        yield at_rows(
            "past_step_limit",
            starts[lengths > step_limit] + step_limit,
            f"Episodes run past the environment's limit of {step_limit} steps at {{rows}}, the longest to {longest}.",
            f"Every row is learned from. Comparators taken from logs count their first {step_limit} steps.",
        )
    at_limit = last[(lengths == longest) & data.terminals[last] & ~data.timeouts[last]]
    if longest >= 10 and len(at_limit) >= max(3, data.episodes / 4) and not data.timeouts[:-1].any():
        yield at_rows(
            "terminal_at_limit",
            at_limit,
            f"The terminals at {{rows}} all come after {longest} steps, the most there are, as a time limit would.",
            "If it is one, flag them as timeouts: a terminal says that nothing more can be earned.",
        )
    if (longest > 1 or not data.origin.schema) and len(
        copies := np.flatnonzero(first_copies(data) != np.arange(data.episodes))
    ):
        yield at_rows(
            "duplicate_episodes",
            starts[copies],
            f"Earlier episodes are duplicated by {numbered('episode', copies)}, starting at {{rows}}.",
            "Copies are held out together, but they overstate coverage. Remove them unless they are meant as weights.",
        )


def _of_columns(data: Transitions) -> Iterator[Finding]:
    if data.rewards.min() == data.rewards.max():
        counts = data.rewards[0] != 0 and data.terminals.any()
        yield Finding(
            "constant_rewards",
            f"The rewards are constant: every one is {data.rewards[0]:g}.",
            "Only an episode's length counts, which is right if the task is to last or to finish."
            if counts
            else "No policy is better than another under them. Store the task's rewards.",
        )
    real = any(data.observation_space.real_parts(data.observations, ""))
    if real and len(columns := np.flatnonzero(constant_columns(data))):
        named = np.array(data.observation_names)[columns] if data.observation_names else columns
        yield Finding(
            "constant_columns",
            f"Observations are constant in {len(columns)} of {data.observation_space.width} columns: "
            f"{numbered('column', named)}.",
            "The learners ignore them.",
        )
    space = data.action_space
    undeclared = not data.spaces_declared and not data.origin.schema
    if undeclared and not space.count and space.width == 1 and not (data.actions % 1).any():
        yield Finding(
            "whole_number_actions",
            "The actions are whole numbers stored as floats, and so are taken as continuous.",
            "If they are ids, store them as integers or give the environment with --env.",
        )
    if len(barred := np.flatnonzero(~took_allowed(data))):
        yield at_rows(
            "action_not_allowed",
            barred,
            "The log takes an action that is not allowed at {rows}.",
            "Those rows are learned from, and policies keep to what is allowed. Check that the column is right.",
        )
    if space.count and len(logged := np.unique(data.actions)) < space.count:
        unseen = np.setdiff1d(space.at(np.arange(min(space.count, len(logged) + 100_000))), logged)
        yield Finding(
            "unseen_actions",
            f"The data never takes {numbered('action', unseen)} of the {space}.",
            "A policy that relies on such an action is not covered. Log it to learn what it does.",
        )
