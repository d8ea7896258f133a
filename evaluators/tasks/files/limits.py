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
# What a job takes in memory, measured on rows of 20 to 2,000 characters and rounded down.
BYTES_FOR_A_TASK, BYTES_FOR_A_CHARACTER = 2800, 6
USE_A_SAMPLE = (
    "A few thousand rows are plenty for a search and its gate, so save a sample to a file of its "
    "own."
)
_CONTAINER_MEMORY = Path("/sys/fs/cgroup/memory.max")
_PAGES_IN_USE = Path("/proc/self/statm")


def require_memory(source: str, rows: int, characters: int) -> None:
    """Refuses tasks that will not fit, since the system would end the process without a word."""
    needed = rows * BYTES_FOR_A_TASK + characters * BYTES_FOR_A_CHARACTER
    memory = _memory()
    if needed > memory:
        raise InputError(
            f"{source} has about {rows:,} rows, which need over {needed / 2**20:,.0f} MiB of "
            f"memory, and {max(memory, 0) / 2**20:,.0f} MiB are left. {USE_A_SAMPLE}"
        )


def _memory() -> float:
    """The bytes left to this process by the machine, its container and `ulimit -v`."""
    if sys.platform == "win32":
        return math.inf
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    mapped, resident, *_ = map(int, (_stated(_PAGES_IN_USE) or "0 0").split())
    left = [(os.sysconf("SC_PHYS_PAGES") - resident) * page]
    if (container := _stated(_CONTAINER_MEMORY)).isdecimal():
        left.append(int(container) - resident * page)
    if (addresses := resource.getrlimit(resource.RLIMIT_AS)[0]) > 0:
        left.append(addresses - mapped * page)
    return min(left)


def _stated(path: Path) -> str:
    return path.read_text().strip() if os.access(path, os.R_OK) else ""


def row_too_long(place: str) -> InputError:
    return InputError(
        f"{place}: the row is longer than the limit of {MAX_ROW_CHARS:,} characters. Shorten it."
    )


def nested_too_deep(place: str) -> InputError:
    return InputError(
        f"{place}: values are nested deeper than the limit of {MAX_NESTING} levels. Flatten them."
    )
