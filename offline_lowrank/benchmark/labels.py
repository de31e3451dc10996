"""What a leaderboard says of a dataset: its family of tasks, and whether its rows are the official ones."""

import re
from pathlib import Path

from offline_lowrank.data.catalogue import d4rl_ids, locations, minari_ids
from offline_lowrank.data.origin import Origin

TOY = "toy MDPs"
BUILT_IN, OFFICIAL, SUBSET, REPLICA, UNVERIFIED = "built-in", "official", "subset", "replica", "unverified"
_FAMILIES = {
    "OGBench": "-(singletask|fivetasks)-",
    "grids": "minigrid|babyai",
    "mazes": "antmaze|pointmaze|maze2d",
    "hands": r"adroit|\b(door|hammer|pen|relocate)[-/](human|cloned|expert)",
    "kitchen": "kitchen",
    "MetaWorld": "metaworld",
    "Atari": r"\b(ale|atari)/",
    "locomotion": r"hopper|walker2d|halfcheetah|humanoid|swimmer|\bant[-/]",
    "classic control": "cartpole|pendulum|acrobot|mountaincar|lunarlander",
}


def family_of(name: str, data_format: str | None = None) -> str:
    """The family of tasks for an environment's id or, where there is none, for the dataset's name."""
    if data_format == BUILT_IN:
        return TOY
    return next((family for family, pattern in _FAMILIES.items() if re.search(pattern, name.lower())), "other")


def origin_of(source: str, origin: Origin) -> str:
    """Whether a dataset is built in, official or unverified.

    Official only if it has the size that is published for its id: D4RL's in bytes, or Minari's to 0.1 MB.
    """
    if origin.format == BUILT_IN:
        return BUILT_IN
    path = locations.locate(source)
    if entry := d4rl_ids.entries().get(origin.name):
        return OFFICIAL if path.stat().st_size == entry.bytes else UNVERIFIED
    published = minari_ids.megabytes().get(origin.name)
    return OFFICIAL if published and round(_size(path / "data") / 1e6, 1) == published else UNVERIFIED


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
