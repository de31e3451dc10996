"""Minari's Arrow and Parquet storages: one folder an episode, whose table ends in a row of padding."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from offline_lowrank.data.arrow import import_pyarrow, open_parquet
from offline_lowrank.data.limits import check_size
from offline_lowrank.data.minari.episodes import Episode, decoded_frames
from offline_lowrank.data.spaces import Box, Composite, Space, Text
from offline_lowrank.errors import InputError

_COLUMNS = ["observations", "actions", "rewards", "terminations", "truncations"]


class ArrowStorage:
    def __init__(self, folder: Path, form: str) -> None:
        self._pyarrow, self._form = import_pyarrow(), form
        numbers = sorted(int(path.name) for path in folder.iterdir() if re.fullmatch(r"0|[1-9]\d*", path.name))
        self._parts = {number: sorted((folder / str(number)).glob(f"part-*.{form}")) for number in numbers}
        for number, paths in self._parts.items():
            if not paths:
                raise InputError(f"{folder / str(number)} has no part-0.{form}. Download or copy the dataset again.")
        check_size(sum(path.stat().st_size for paths in self._parts.values() for path in paths), folder)

    def steps(self) -> int:
        return sum(max(sum(map(self._rows, paths)) - 1, 0) for paths in self._parts.values())

    def episodes(self, spaces: Sequence[Space], own: bool, steps: int) -> Iterator[Episode]:
        for number, paths in self._parts.items():
            with self._reading(paths[0]):
                table = self._pyarrow.concat_tables(map(self._table, paths))
                columns = [table[name].combine_chunks() for name in _COLUMNS]
                observations, actions = self._nested(columns[0], spaces[0]), self._nested(columns[1][:-1], spaces[1])
                rewards, terminals, timeouts = (column[:-1].to_numpy(zero_copy_only=False) for column in columns[2:])
            yield Episode(f"episode_{number}", observations, actions, rewards, terminals, timeouts)

    def _rows(self, path: Path) -> int:
        import pyarrow.dataset

        with self._reading(path):
            return int(pyarrow.dataset.dataset(path, format=self._form).count_rows())

    def _table(self, path: Path) -> Any:
        """All of it: a long episode is several record batches."""
        if self._form == "parquet":
            return open_parquet(path).read(_COLUMNS)
        with self._pyarrow.ipc.open_file(path) as file:
            return file.read_all()

    def _nested(self, column: Any, space: Space) -> Any:
        types = self._pyarrow.types
        if isinstance(space, Composite) and types.is_struct(column.type):
            names = space.keys or [str(index) for index in range(len(space.parts))]
            parts = [self._nested(column.field(name), part) for name, part in zip(names, space.parts, strict=True)]
            return dict(zip(names, parts, strict=True)) if space.keys else tuple(parts)
        if isinstance(space, Text):
            return column.to_pylist()
        if isinstance(space, Box) and types.is_binary(column.type):
            return decoded_frames(column.to_pylist(), space)
        if not types.is_nested(column.type):
            return column.to_numpy(zero_copy_only=False)
        values = column.flatten().to_numpy(zero_copy_only=False)
        return values.reshape(len(column), *(space.shape if isinstance(space, Box) else (-1,)))

    @contextmanager
    def _reading(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (OSError, KeyError, ValueError, self._pyarrow.ArrowException) as error:
            cause = " ".join(str(error).split()).rstrip(".")
            raise InputError(f"Cannot read {path}: {cause}. If it is damaged, download or copy it again.") from error
