"""Minari's HDF5 storage: one group an episode."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from offline_lowrank.arrays import Array
from offline_lowrank.data.formats.hdf5 import Group, Stored, open_hdf5
from offline_lowrank.data.limits import check_size
from offline_lowrank.data.sources.minari.episodes import Episode, MiscountedError, decoded_frames, in_parts
from offline_lowrank.data.sources.minari.inference import described
from offline_lowrank.data.transitions import EXTRAS
from offline_lowrank.errors import InputError
from offline_lowrank.spaces.parsing import parse_space
from offline_lowrank.spaces.protocol import Space

FILE = "main_data.hdf5"


class Hdf5Storage:
    """The open files of one dataset. They are closed with `stack`."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self._folder, self._stack = folder, stack
        self.file = stack.enter_context(open_hdf5(folder / FILE))
        self._root = Group(self.file["/"].id)
        self._others: dict[str, Group] = {}
        self._names = sorted((name for name in self._root if re.fullmatch(r"episode_\d+", name)), key=_number)
        if not self._names:
            raise InputError(f"The dataset in {folder} is empty.")

    def steps(self) -> int:
        total = 0
        for name in self._names:
            total += math.prod(self._episode(name).array("rewards").shape)
            check_size(8 * total, self._folder)
        return total

    def inferred_space(self, key: str) -> Space:
        """The space that the values imply, for a dataset that stores none, as none from Minari 0.3 does."""
        return parse_space(described(self._episode(self._names[0]), lambda: map(self._episode, self._names), key))

    def episodes(self, spaces: Sequence[Space], own: bool, steps: int) -> Iterator[Episode]:
        for name in self._names:
            group = self._episode(name)
            stored = group.array("rewards")
            if (steps := steps - math.prod(stored.shape)) < 0:
                raise MiscountedError(f"{self._folder} holds more steps than it declares.")
            rewards = stored.read(np.float64).ravel()
            terminals, timeouts = (
                _at_most(group.array(key), len(rewards), name).read(np.int8).ravel()
                for key in ("terminations", "truncations")
            )
            observations = spaces[0].read(_Values(group, "observations", len(rewards), name))
            actions = spaces[1].read(_Values(group, "actions", len(rewards), name))
            keys = [key for key in ("next_known", *EXTRAS) if own and f"infos/{key}" in group]
            extras = {
                key: _at_most(group.array(f"infos/{key}"), len(rewards), name, spaces[1].width).read() for key in keys
            }
            yield Episode(name, observations, actions, rewards, terminals, timeouts, extras)

    def _episode(self, name: str) -> Group:
        """An episode's group.

        Until 0.4.1, Minari linked to later episodes in files beside the main one.
        """
        if (link := self._root.external_link(name)) is None:
            return self._root.group(name)
        target, inner = Path(link[0]), link[1].strip("/")
        path = self._folder / target.name
        if not (re.fullmatch(r"additional_data_\d+\.hdf5", target.name) and path.is_file() and not path.is_symlink()):
            raise InputError(f"{name} in {self._folder / FILE} is a link to {target}, outside its dataset.")
        if target.name not in self._others:
            self._others[target.name] = Group(self._stack.enter_context(open_hdf5(path))["/"].id)
        return self._others[target.name].group(inner)


def _number(name: str) -> int:
    return int(name.removeprefix("episode_"))


def _at_most(stored: Stored, steps: int, episode: str, width: int = 1) -> Stored:
    """The array, unless it is too large for so many steps.

    The dataset's size was checked by its rewards, so no other array may be far larger than those imply.
    """
    if (size := math.prod(stored.shape)) > 2 * (steps + 1) * width + 4096:
        check_size(4 * size, stored)
        raise InputError(f"{episode} has unequal lengths: {steps} rewards, but {stored} has shape {stored.shape}.")
    return stored


class _Values:
    def __init__(self, group: Group, key: str, steps: int, episode: str) -> None:
        self._member, self._key, self._steps, self._episode = group.member(key), key, steps, episode

    def parts(self, keys: Sequence[str] | None, count: int) -> "list[_Values] | None":
        if not isinstance(self._member, Group):
            return None
        names = keys or [f"_index_{index}" for index in range(count)]
        return [_Values(self._member, name, self._steps, self._episode) for name in names]

    def numbers(self, space: Space, shape: tuple[int, ...] = (-1,)) -> Array:
        return self._array(space).read()

    def images(self, space: Space, shape: tuple[int, ...], kept: Callable[[Array], Array]) -> Array:
        """The frames, decoded if they are JPEGs.

        The metadata's word on JPEG is unreliable, so the stored shape decides.
        """
        stored = self._array(space)
        read = (
            stored.read_objects
            if stored.shape[1:] == shape
            else lambda rows: decoded_frames(stored.read_objects(rows), shape)
        )
        return in_parts(read, math.prod(stored.shape[:1]), shape, kept)

    def strings(self, space: Space) -> Any:
        return self._array(space).read_objects()

    def _array(self, space: Space) -> Stored:
        if isinstance(self._member, Group):
            cause = f"'{self._key}' is a group, not {space}"
            raise InputError(f"{self._episode} does not match the declared spaces: {cause}.")
        return _at_most(self._member, self._steps, self._episode, space.width)
