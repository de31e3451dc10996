"""What every source of datasets provides."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from offline_lowrank.data.sources.roles import Roles
from offline_lowrank.data.transitions import Transitions


class Source(ABC):
    """What it is `given` is a `Path` that exists, or an object in memory."""

    has_columns: ClassVar[bool] = False
    """Whether users can say which of its columns holds what."""

    whole_frames = False
    """Whether to keep images at their size, however much memory they take."""

    @abstractmethod
    def recognises(self, given: Any) -> bool:
        """Whether it can read this path or object.

        Other libraries' objects are known by their attributes, without importing those libraries.
        """

    @abstractmethod
    def read(self, given: Any, roles: Roles) -> Transitions:
        """The dataset. Raises `InputError` for anything that is wrong with it."""
