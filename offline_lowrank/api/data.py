"""Reading, listing and converting datasets."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from offline_lowrank.api import names
from offline_lowrank.api.argument_types import Dataset, Location
from offline_lowrank.context import Progress, silent
from offline_lowrank.data.catalogue import d4rl_ids, families, locations, minari_ids, ogbench_ids
from offline_lowrank.data.sources.roles import Columns
from offline_lowrank.data.transitions import Transitions
from offline_lowrank.data.writers import format_of, write
from offline_lowrank.envs.packages import register_if_needed
from offline_lowrank.errors import InputError


def load(
    source: Dataset,
    *,
    columns: Columns | None = None,
    download: bool = False,
    whole_frames: bool = False,
    progress: Progress = silent,
) -> Transitions:
    """Read a dataset.

    `source` is a path, a Minari, D4RL or OGBench id, "demo", a dict of arrays, a DataFrame, a Minari dataset or a d4rl
    environment. `columns` says which columns of a table hold what, as in `{"observation": ["x", "y"]}` or
    `["observation=x,y"]`. With `download`, an id that is not in its library's cache is fetched into it.
    A Minari dataset's images are shrunk as they are read if they would take over 1 GiB, unless `whole_frames`.
    """
    return names.dataset(source, columns, download, progress, whole_frames=whole_frames)[0]


def convert(dataset: Dataset, out: Location, *, to: str | None = None) -> list[str]:
    """Write a dataset as "minari", "d4rl" or "parquet", by default as `out` is named. `out` must not exist.

    Gives a sentence for each thing that the format cannot hold.
    """

    form = format_of(path := Path(out).expanduser(), to)
    if (data := load(dataset, whole_frames=True)).observation_space.whole is not data.observation_space:
        raise InputError(
            "The frames were shrunk on loading. Convert the dataset's path, or load it with whole_frames=True."
        )
    if form == "minari" and data.origin.env:
        with suppress(InputError):  # a missing extra, which the writer reports as a loss
            register_if_needed(data.origin.env.id)
    return write(data, path, form)


def datasets() -> list[dict[str, Any]]:
    """The built-in datasets, the catalogues of Minari, D4RL and OGBench, and this machine's other Minari datasets.

    Each has its `id`, `source`, `path` on this machine, `family` and size in `megabytes`. Its `result` says whether a
    policy gets a "score", a "return" or "none", `scoring` says how or why not, and `extra` is the extra of this package
    that has its environment. What is not known is None.
    """
    minari = minari_ids.megabytes()
    d4rl = {name: each.bytes and round(each.bytes / 1e6, 1) for name, each in d4rl_ids.entries().items()}
    catalogued = {locations.account_and_id(name)[1] for name in minari}
    return [
        *(_listed(name, "built-in", families.BUILT_IN) for name in names.BUILT_IN),
        *(_listed(name, "minari", None) for name in locations.local_minari_ids() if name not in catalogued),
        *(_listed(name, "minari", families.family_of(name), size) for name, size in minari.items()),
        *(_listed(name, "d4rl", families.family_of(name), size) for name, size in d4rl.items()),
        *(_listed(name, "ogbench", families.family_of(name)) for name in ogbench_ids.ids()),
    ]


def _listed(name: str, source: str, family: families.Family | None, megabytes: float | None = None) -> dict[str, Any]:
    path = locations.cache_path(name)
    return {
        "id": name,
        "source": source,
        "path": str(path) if path and os.path.exists(path) else None,
        "family": family and family.name,
        "megabytes": megabytes,
        "result": family and family.result,
        "scoring": family and family.scoring,
        "extra": family and family.extra,
    }
