"""From what a user typed or passed to the dataset or policy that it stands for."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeAlias

from offline_lowrank.algorithms import store
from offline_lowrank.data import catalogue, locations
from offline_lowrank.data.objects import read_object
from offline_lowrank.data.roles import Roles
from offline_lowrank.data.sources import is_table, read
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.envs import demo
from offline_lowrank.envs.finite import KnownTask
from offline_lowrank.errors import InputError
from offline_lowrank.policies.protocol import Policy
from offline_lowrank.progress import Progress, silent

Location: TypeAlias = str | os.PathLike[str]
Dataset: TypeAlias = Location | Transitions | Mapping[str, Any] | Any  # other libraries' objects are duck-typed
Comparator: TypeAlias = Dataset | Policy


def dataset(
    source: Dataset, roles: Roles | None = None, download: bool = False, progress: Progress = silent
) -> tuple[Transitions, KnownTask | None]:
    if isinstance(source, Transitions):
        return source, None
    if (text := typed(source)) is None:
        return read_object(source, roles), None
    if isinstance(source, str) and source == demo.NAME:
        return demo.demo_task()
    if download:
        from offline_lowrank.data.download import fetch

        fetch(text, progress)
    return read(locations.locate(text), roles), None


def comparator(given: Comparator, roles: Roles | None, download: bool, progress: Progress) -> Policy | Transitions:
    """`roles` are the main dataset's, and apply to a comparator that is a table too."""
    if callable(given):
        return given
    if (text := typed(given)) is not None:
        if os.path.exists(os.path.join(os.path.expanduser(text), store.MANIFEST)):
            return store.read_policy(locations.locate(text))
        if re.fullmatch(r"[\w.]+:[\w.]+", text) and not os.path.exists(text):
            try:
                return resolve_name(text)
            except Exception as error:  # importing a user's module may raise anything
                raise InputError(f"Cannot import the policy {text}: {error}.") from error
    return dataset(given, roles if text is None or is_table(text) else None, download, progress)[0]


def named(compare: Sequence[Comparator] | Mapping[str, Comparator]) -> list[tuple[str, Comparator]]:
    if isinstance(compare, Mapping):
        return [(str(name), given) for name, given in compare.items()]
    if isinstance(compare, str) or not isinstance(compare, Sequence):
        raise InputError("compare takes a list of comparators, or a mapping from names to comparators.")
    return [(typed(given) or f"comparator {number}", given) for number, given in enumerate(compare, start=1)]


def typed(source: object) -> str | None:
    """What a user would type for this on the command line, if anything."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def folder(given: Location | None) -> Path | None:
    return None if given is None else Path(given).expanduser()


def known_datasets() -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = [{"id": demo.NAME, "source": "built-in", "path": None}]
    for source, ids in (("minari", locations.local_minari_ids()), ("d4rl", catalogue.entries())):
        for name in ids:
            path = locations.cache_path(name)
            found.append({"id": name, "source": source, "path": str(path) if path and path.exists() else None})
    return found
