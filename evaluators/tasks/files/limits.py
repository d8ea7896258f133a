"""How large a data file may be. The limits turn a wrong or damaged file into a quick message."""

from directives.errors import InputError

MAX_FILE_BYTES = 512 * 2**20  # also once unpacked
MAX_ROW_CHARS = 16 * 2**20
MAX_NESTING = 100
MAX_TITLE_ROWS = 50  # rows with content that are searched for the header


def row_too_long(place: str) -> InputError:
    return InputError(f"{place}: the row is longer than the limit of {MAX_ROW_CHARS:,} characters. Shorten it.")


def nested_too_deep(place: str) -> InputError:
    return InputError(f"{place}: values are nested deeper than the limit of {MAX_NESTING} levels. Flatten them.")
