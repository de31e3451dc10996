"""The types of the public functions' arguments."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from offline_lowrank.data.transitions import Transitions
from offline_lowrank.models.candidates import Candidates
from offline_lowrank.models.linear import Features, ModelClass

Location: TypeAlias = str | os.PathLike[str]
Dataset: TypeAlias = Location | Transitions | Mapping[str, Any] | Any  # other libraries' objects are duck-typed
Compared: TypeAlias = Dataset | Callable[[Any], Any]
Comparators: TypeAlias = Sequence[Compared] | Mapping[str, Compared]
ModelChoice: TypeAlias = str | Features | ModelClass | Candidates
Changes: TypeAlias = Mapping[str, Mapping[str, Any]]
"""Settings, by the name of their group."""
