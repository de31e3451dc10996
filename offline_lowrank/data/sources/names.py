"""The usual names of each role, for a table's columns, a dict's keys and an HDF5 file's arrays alike."""

import re
from collections.abc import Sequence

from offline_lowrank.errors import InputError

# Earlier roles claim their columns first, so `action_prob` is no action and `obs_next` no observation.
ALIASES = {
    "action_log_prob": "action_log_prob action_logp action_logprob log_prob logprob logp infos_action_log_prob",
    "action_prob": "action_prob action_probability propensity propensity_score pscore action_propensity "
    "behavior_prob behaviour_prob logging_prob",
    "allowed": "allowed action_mask allowed_action available_action avail_action legal_action valid_action",
    "next_known": "next_known",
    "cost": "cost",
    "reward": "reward rew r",
    "terminal": "terminal terminated termination is_terminal",
    "timeout": "timeout truncated truncation",
    "done": "done",
    "episode_end": "episode_end is_last",
    "episode_start": "episode_start is_first",
    "episode": "episode episode_id eps_id ep_id ep episode_index episode_number trajectory trajectory_id traj_id "
    "collector_traj_id",
    "step": "step t timestep time_step step_id step_index frame_index transition_number",
    "next_observation": "next_observation next_obs new_obs obs_next observation_next next_state state_next s_next",
    "observation": "observation obs state s",
    "action": "action act a",
}
VECTORS = ("observation", "next_observation", "action")
FLAGS = ("terminal", "timeout", "done")
ENDINGS = (*FLAGS, "episode_start", "episode_end")
_HINTS = {
    "action_prob": "propensity pscore prob probability logprob logp",
    "next_observation": "next prime successor",
    "terminal": "terminal terminated termination done mask absorbing",
    "timeout": "timeout truncated truncation",
    "episode": "episode trajectory traj",
    "step": "timestamp datetime timestep",
}
"""Words in a column's name that hint at a role."""


def plain(name: str) -> str:
    """A name without its case and punctuation."""
    return re.sub(r"[\W_]+", "_", re.sub("['′’]$", "_prime", name.strip().casefold())).strip("_")


def words(name: str) -> list[str]:
    """The words of a name in lower case, also where capitals divide them."""
    return plain(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).split("_")


def listed(names: Sequence[str], longest: int = 40) -> str:
    """The first names, shortened for a message."""
    return ", ".join(" ".join(name.split())[:longest] for name in names[:20]) + (", …" if len(names) > 20 else "")


def is_usual(name: str, role: str) -> bool:
    """Whether it is a name of the role or, for a vector, starts with one."""
    return _match(name, role) is not None


def hinted_roles(name: str) -> list[str]:
    """The roles that a word of the name hints at."""
    parts = plain(name).split("_")
    own = {word.removesuffix("s") for word in parts if word != "next" or word in (parts[0], parts[-1])}
    return [role for role, hints in _HINTS.items() if own & set(hints.split())]


def usual_columns(names: Sequence[str], role: str) -> list[str]:
    """One column under a name of the role or, for a vector, the columns that start with one.

    TorchRL and LeRobot put a step's outcome under `next`, and TorchRL also has the previous step's flags outside it.
    """
    if role in ("reward", *FLAGS):
        nested = [name for name in names if re.match(r"\W*next\W", name.casefold())]
        if found := [name for name in nested if is_usual(plain(name).removeprefix("next_"), role)]:
            return found
    groups: dict[str, list[str]] = {}
    for name in names:
        if match := _match(name, role):
            groups.setdefault(match["alias"], []).append(name)
    if len(groups) > 1:  # a single letter counts only where no word does
        groups = {alias: columns for alias, columns in groups.items() if len(alias) > 1} or groups
    columns = [name for group in groups.values() for name in group]
    whole = [name for name in columns if not part_of(name, role)]
    if len(whole) > 1 or (len(groups) > 1 and not whole):
        raise InputError(f"The {role} could be any of {listed(whole or columns)}. Choose with --column {role}=NAME.")
    numbered = [name for name in columns if part_of(name, role).isdecimal()]
    if whole and numbered:
        raise InputError(f"The {role} could be {whole[0]} or {listed(numbered)}. Choose with --column {role}=NAME.")
    if len(numbered) == len(columns):
        columns.sort(key=lambda name: int(part_of(name, role)))
    return whole or columns


def names_a_vector(names: Sequence[str]) -> bool:
    """Whether any of these can only be an observation, as `obs`, `state.x` or `obs_0` can, and `state_tax` cannot."""
    return any(
        (match := _match(name, "observation"))
        and (
            (match["alias"].startswith("obs") and not match["part"])
            or re.match(r"[a-z]+[./\[]", name.strip().casefold())
            or re.fullmatch(r"(.*_)?0+", match["part"])
            or (len(match["alias"]) > 1 and match["part"] == "2")
        )
        for name in names
    )


def part_of(name: str, role: str) -> str:
    """What follows the role's name in a column's."""
    return match["part"] if (match := _match(name, role)) else re.sub(r"^(next|new)_|_next$", "", plain(name))


def successor_of(name: str, names: Sequence[str]) -> str | None:
    """The column that is named as this one a step later, as `next_x`, `x'` and `sp` are."""
    own = plain(name)
    forms = {f"next_{own}", f"next{own}", *(f"{own}_{mark}" for mark in ("next", "prime", "tp1"))}
    if match := re.fullmatch(r"s(_.*|\d*)", own):
        forms |= {f"sp{match[1]}", f"ns{match[1]}", f"sprime{match[1]}", f"s_prime{match[1]}"}
    return next((other for other in names if plain(other) in forms), None)


def _match(name: str, role: str) -> re.Match[str] | None:
    part = r"(?:_?(?=\d)|_|$)(?P<part>.*)" if role in VECTORS else "(?P<part>)"
    return re.fullmatch(f"(?P<alias>{'|'.join(ALIASES[role].split())})(?:(?<=..)s)?{part}", plain(name))
