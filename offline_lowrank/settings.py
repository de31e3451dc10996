"""What a user may tune. Each group is a frozen dataclass beside its algorithm, with a `name` to change it by."""

from collections.abc import Collection, Mapping
from dataclasses import fields, is_dataclass
from typing import Annotated, Any, Protocol, TypeAlias, TypeVar

import numpy as np
from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from offline_lowrank.errors import InputError
from offline_lowrank.registry import check_choice

_Number: TypeAlias = Annotated[float, Field(strict=True, allow_inf_nan=False)]
_Count: TypeAlias = Annotated[int, Field(strict=True, gt=0)]
Share: TypeAlias = Annotated[_Number, Field(ge=0, le=1)]
Weight: TypeAlias = Annotated[_Number, Field(ge=0)]

# What a field's type allows, and the words for that.
_KINDS: dict[Any, tuple[Any, str]] = {
    Share: (Share, "a number from 0 to 1"),
    Weight: (Weight, "a number from 0 up"),
    float: (Annotated[_Number, Field(gt=0)], "a number above 0"),
    int: (_Count, "a whole number above 0"),
    tuple[int, ...]: (
        Annotated[list[_Count], Field(min_length=1), AfterValidator(lambda counts: tuple(sorted(counts)))],
        "a list of one or more whole numbers above 0",
    ),
}


class Named(Protocol):
    @property
    def name(self) -> str: ...


Group = TypeVar("Group", bound=Named)


class Settings:
    """Makes each group with the user's `changes`, and remembers in `used` which ones a result depends on."""

    def __init__(self, changes: Mapping[str, Mapping[str, Any]] | None = None) -> None:
        self.changes, self.used = dict(changes or {}), dict[str, dict[str, Any]]()

    def __call__(self, group: type[Group]) -> Group:
        made = group(**self.changes.get(getattr(group, "name", ""), {}))
        if values := values_of(made):
            self.used[made.name] = values
        return made


def values_of(group: Any) -> dict[str, Any]:
    """A group's settings, as JSON holds them. A class that is no dataclass has none."""
    values = {each.name: getattr(group, each.name) for each in fields(group)} if is_dataclass(group) else {}
    return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}


def checked_changes(group: Any, changes: object) -> dict[str, Any]:
    """`changes` in the types of the fields of the dataclass `group`."""
    kinds = {each.name: each.type for each in fields(group)}
    if not isinstance(changes, Mapping):
        raise InputError(
            f"The settings of {group.name} must map names to values, as in {{{next(iter(kinds))!r}: ...}}."
        )
    for name in changes:
        check_name(f"A setting of {group.name}", name, kinds)
    return {name: _checked(f"{group.name}.{name}", kinds[name], value) for name, value in changes.items()}


def check_name(label: str, name: str, names: Collection[str]) -> None:
    """Raise `InputError` unless a group or a setting is one of `names`."""
    try:
        check_choice(label, name, names)
    except InputError as error:
        raise InputError(f"{error} If an earlier release had it, CHANGELOG.md says what replaces it.") from None


def _checked(label: str, kind: Any, value: Any) -> Any:
    allowed, words = _KINDS[kind]
    try:
        return TypeAdapter(allowed).validate_python(_plain(value))
    except ValidationError:
        raise InputError(f"{label} must be {words}, not {value!r}.") from None


def _plain(value: Any) -> Any:
    """The value with Python's numbers in place of NumPy's."""
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
