"""Numbers and names, as every page and table spells them."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

from offline_lowrank.unknown import Unknown

Fields: TypeAlias = Mapping[str, Any]


def number(value: float | Unknown | None) -> str:
    """Three significant figures, or more where a whole number has them."""
    if value is None or isinstance(value, Unknown):
        return "n/a"
    if value == 0:
        return "0"
    if not 1e-3 <= abs(value) < 1e7:
        return f"{value:.2g}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def percent(share: float) -> str:
    return f"{share:.1%}"
