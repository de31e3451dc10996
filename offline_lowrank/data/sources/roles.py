"""Which columns of a table, or keys of a dict, hold which part of a step. Only names decide it."""

import difflib
import fnmatch
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from offline_lowrank.data.checks.findings import Finding
from offline_lowrank.data.sources.names import (
    ALIASES,
    ENDINGS,
    VECTORS,
    hinted_roles,
    listed,
    part_of,
    plain,
    successor_of,
    usual_columns,
    words,
)
from offline_lowrank.errors import InputError
from offline_lowrank.json_files import malformed, read_json
from offline_lowrank.parsing import parse_toml

Roles: TypeAlias = Mapping[str, str | Sequence[str]]
"""From a role to the names of its columns. A name may be a pattern, such as `joint_*`."""
Columns: TypeAlias = Roles | Sequence[str | Path] | str | Path
"""Roles, also as the command takes them: one or more of "observation=x,y", or a file of them."""
Assigned: TypeAlias = dict[str, list[str]]
"""Roles with each pattern replaced by the columns that it stands for."""

KINDS = ("categorical", "quantity", "continuous")
NOTATIONS = ("decimal_comma", "decimal_point", "day_first", "month_first")
DECLARATIONS = (*KINDS, *NOTATIONS)
"""These say how to read a column, which may have a role too."""
STATEMENTS = {
    "rows": ("series", "decisions"),
    "order": ("file",),
    "ends": ("terminal", "timeout"),
    "layout": ("steps", "rlds", "dreamer"),
}
"""These say something of the whole log, and take one of their words in place of a column."""
REST = "*"
_SEVERAL = (*VECTORS, *DECLARATIONS, "ignore")
_OR_FEATURES = ("allowed", "cost")  # a column with such a name is a feature if its kind is declared
_ALIKE = {"action_prob": ("action_log_prob",), "terminal": ("done",), "episode": ENDINGS}


def by_role(columns: Columns | None) -> dict[str, list[str]]:
    """Roles in any of their forms as a mapping."""
    if isinstance(columns, Mapping):
        return {str(role): list(map(str, _one_or_more(names))) for role, names in columns.items()}
    roles: dict[str, list[str]] = {}
    for text in () if columns is None else _one_or_more(columns):
        if isinstance(text, Path) or (isinstance(text, str) and "=" not in text and text.endswith((".toml", ".json"))):
            roles |= _from_file(Path(text).expanduser())
            continue
        role, _, names = text.partition("=") if isinstance(text, str) else ("", "", "")
        if not names:
            raise InputError(f"--column (columns= in Python) takes ROLE=NAME, as in reward=score, not {text!r}.")
        roles.setdefault(role, []).extend(names.split(","))
    return roles


def given_roles(given: Roles | None) -> dict[str, list[str]]:
    """What the user gave, under each role's own name."""
    return {_role(role): list(_one_or_more(wanted)) for role, wanted in (given or {}).items()}


def assign(names: Sequence[str], given: Roles | None) -> Assigned:
    """The columns of each role: those that the user named, else those with its usual names.

    The observation is left out unless the user named it, since a table and arrays settle it differently.
    """
    assigned = {
        role: _stated(role, wanted) if role in STATEMENTS else _named(names, wanted)
        for role, wanted in given_roles(given).items()
        if (role, wanted) != ("observation", [REST])
    }
    named, declared = set(assigned), {name for kind in KINDS for name in assigned.get(kind, ())}
    for role in ALIASES:
        redundant = (role == "episode_start" and "episode" in assigned) or (role == "step" and "order" in assigned)
        if role not in assigned and not role.endswith("observation") and not redundant:
            free = [name for name in remaining(names, assigned) if name not in declared or role not in _OR_FEATURES]
            assigned |= {role: found} if (found := usual_columns(free, role)) else {}
    # Where the action had to be named, so may a reward have to be.
    if "reward" not in assigned and "cost" in assigned and ("cost" in named or "action" not in named):
        assigned["reward"] = assigned["cost"]
    for role in ("action", "reward"):
        if role not in assigned:
            raise no_column(role, names)
    for role, columns in assigned.items():
        if len(columns) > 1 and role not in _SEVERAL:
            raise InputError(f"The {role} takes one column, not {listed(columns)}.")
    return assigned


def with_observation(names: Sequence[str], assigned: Assigned) -> Assigned:
    """The roles, with the observation and its successor under their usual names where the user named none."""
    assigned = dict(assigned)
    for role in ("next_observation", "observation"):
        if role not in assigned and (found := usual_columns(remaining(names, assigned), role)):
            assigned[role] = found
    if "observation" not in assigned:
        raise no_column("observation", names)
    if successors := assigned.get("next_observation"):
        order = {part_of(name, "observation"): index for index, name in enumerate(assigned["observation"])}
        if {part_of(name, "next_observation") for name in successors} == set(order):
            assigned["next_observation"] = sorted(successors, key=lambda name: order[part_of(name, "next_observation")])
    elif all(following := [successor_of(name, remaining(names, assigned)) for name in assigned["observation"]]):
        assigned["next_observation"] = list(map(str, following))
    return assigned


def remaining(names: Sequence[str], assigned: Mapping[str, Sequence[str]]) -> list[str]:
    """The columns that have no role."""
    taken = {name for role, columns in assigned.items() if role in (*ALIASES, "ignore") for name in columns}
    return [name for name in names if name not in taken]


def only(assigned: Mapping[str, Sequence[str]], role: str) -> str | None:
    """The one column of a role, or the word of a statement."""
    return assigned[role][0] if role in assigned else None


def minimises(assigned: Mapping[str, Sequence[str]]) -> bool:
    """Whether there is only a cost. Its column is then the reward's too, with the sign turned."""
    return "cost" in assigned and list(assigned["cost"]) == list(assigned["reward"])


def about_costs(assigned: Assigned) -> list[Finding]:
    """A finding where a cost is minimised, and one where a column that is named as one is maximised."""
    name = assigned["reward"][0]
    if minimises(assigned):
        remedy = "Returns are that cost with the sign turned, so higher is better."
        return [Finding("cost_alone", f"No column is the reward, so the cost {name} is minimised.", remedy)]
    if (words(name)[-1].removesuffix("s")) in ("cost", "expense"):
        remedy = f"If less is better, give --column cost={name} in place of the reward."
        return [Finding("cost_as_reward", f"The reward {name} is named as a cost, and is maximised.", remedy)]
    return []


def overlooked(names: Sequence[str], assigned: Mapping[str, Any]) -> list[Finding]:
    """A finding for each role that no column has, where one of these columns is named as if it had it."""
    alike: dict[str, list[str]] = {}
    for name in names:
        for role in hinted_roles(name):
            alike.setdefault(role, []).append(name)
    return [
        Finding(
            "unused_column",
            f"By its name, {listed(columns)} may hold the {role.replace('_', ' ')}, and is not used as that.",
            f"If it does, give --column {role}={columns[0]}.",
        )
        for role, columns in alike.items()
        if not assigned.keys() & {role, *_ALIKE.get(role, ())}
    ]


def no_column(role: str, names: Sequence[str]) -> InputError:
    return InputError(
        f"No column holds the {role}s. Name it with --column {role}=NAME; the columns are {listed(names)}."
    )


def _from_file(path: Path) -> dict[str, list[str]]:
    """A TOML or JSON file of roles, or a saved policy's own."""
    if path.suffix == ".json":
        fields = read_json(path)
    else:
        try:
            fields = parse_toml(path.read_text("utf-8-sig"), path)
        except (OSError, UnicodeError) as error:
            raise InputError(f"Cannot read the roles in {path}: {error}.") from error
    with malformed(path):
        return by_role(dict(fields["table"]["roles"]) if "format_version" in fields else fields)


def _one_or_more(given: Any) -> Iterable[Any]:
    return given if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _role(typed: str) -> str:
    others = ("ignore", *DECLARATIONS, *STATEMENTS)
    if plain(typed) in others:
        return plain(typed)
    for role, aliases in ALIASES.items():
        if {plain(typed), plain(typed).removesuffix("s")} & set(aliases.split()):
            return role
    raise InputError(f"{typed!r} is not a column's role. The roles are {', '.join([*reversed(ALIASES), *others])}.")


def _stated(statement: str, wanted: Sequence[str]) -> list[str]:
    if len(wanted) != 1 or plain(wanted[0]) not in STATEMENTS[statement]:
        raise InputError(f"--column {statement}= takes {' or '.join(STATEMENTS[statement])}, not {listed(wanted)}.")
    return [plain(wanted[0])]


def _named(names: Sequence[str], wanted: Sequence[str]) -> list[str]:
    columns = []
    for pattern in wanted:
        found = [name for name in names if name == pattern] or [
            name for name in names if fnmatch.fnmatchcase(name.strip().casefold(), pattern.strip().casefold())
        ]
        if not found:
            near = difflib.get_close_matches(pattern, names, n=1)
            hint = f"Did you mean {near[0]}?" if near else f"The columns are {listed(names)}."
            raise InputError(f"No column is named {pattern}. {hint}")
        columns += found
    if not columns:
        raise InputError("A role needs at least one column.")
    return columns
