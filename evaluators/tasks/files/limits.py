"""How large a data file may be. The limits turn a wrong or damaged file into a quick message."""

import math
import os
import sys
from pathlib import Path

from directives.errors import InputError

MAX_FILE_BYTES = 512 * 2**20  # also once unpacked
MAX_ROW_CHARS = 16 * 2**20
MAX_NESTING = 100
MAX_TITLE_ROWS = 50  # rows with content that are searched for the header
LEAST_BYTES_FOR_A_TASK = 800  # in memory, beside its text
USE_A_SAMPLE = "A few thousand rows are plenty for a search and its gate, so save a sample to a file of its own."
_CONTAINER_MEMORY = Path("/sys/fs/cgroup/memory.max")


def require_memory(source: str, rows: int, characters: int) -> None:
    """Refuses only what surely does not fit. The system would end the process without a word."""
    if (needed := rows * LEAST_BYTES_FOR_A_TASK + 2 * characters) > (memory := _memory()):
        raise InputError(
            f"{source} has about {rows:,} rows, which need over {needed / 2**30:.1f} GiB of memory, and there is "
            f"{memory / 2**30:.1f} GiB. {USE_A_SAMPLE}"
        )


def _memory() -> float:
    if sys.platform == "win32":
        return math.inf
    import resource

    stated = _CONTAINER_MEMORY.read_text().strip() if os.access(_CONTAINER_MEMORY, os.R_OK) else ""
    limits = (
        os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        resource.getrlimit(resource.RLIMIT_AS)[0],
    )
    return min(
        int(stated) if stated.isdecimal() else math.inf, *(limit for limit in limits if limit > 0)
    )


def row_too_long(place: str) -> InputError:
    return InputError(
        f"{place}: the row is longer than the limit of {MAX_ROW_CHARS:,} characters. Shorten it."
    )


def nested_too_deep(place: str) -> InputError:
    return InputError(
        f"{place}: values are nested deeper than the limit of {MAX_NESTING} levels. Flatten them."
    )
