"""Describing a dataset."""

from typing import Any

from offline_lowrank.api import names
from offline_lowrank.api.argument_types import Dataset
from offline_lowrank.api.config import configure
from offline_lowrank.api.environments import task_in_environment
from offline_lowrank.api.options import Options
from offline_lowrank.workflows.inspect import inspection


def inspect(dataset: Dataset, *, env: str | None = None) -> dict[str, Any]:
    """A dataset's sizes, spaces, returns, environment, references and findings, as `inspect --json` prints them.

    With `env`, the dataset is also checked against that environment.
    """

    (data, known), task = names.dataset(dataset), None
    if env is not None:
        task = task_in_environment(data, known, Options(env=env))
    return inspection(data, configure(), task)
