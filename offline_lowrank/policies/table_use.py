"""What a policy keeps of the table that it was learned from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from offline_lowrank.arrays import Array
from offline_lowrank.data.schema import Schema, parse_schema
from offline_lowrank.policies.gains import Gains
from offline_lowrank.policies.logged_support import LoggedSupport, parse_support
from offline_lowrank.spaces.factored import within


@dataclass(frozen=True, eq=False)
class TableUse:
    schema: Schema
    support: LoggedSupport
    gains: Gains | None = None

    def fields(self) -> dict[str, Any]:
        return self.schema.fields() | {"support": self.support.fields()}

    def tensors(self) -> dict[str, Array]:
        return {f"gains.{name}": values for name, values in vars(self.gains).items()} if self.gains else {}


def parse_table_use(fields: Mapping[str, Any], tensors: Mapping[str, Array]) -> TableUse:
    gains = within(tensors, "gains.")
    return TableUse(parse_schema(fields), parse_support(fields["support"]), Gains(**gains) if gains else None)
