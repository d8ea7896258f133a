"""One record of a data file, with the place to name in an error."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Row:
    """`place` reads like `tasks.csv, row 14`. `cells` holds JSON values; text stays as it was typed."""

    place: str
    cells: Mapping[str, Any]
