"""From a file to text, whichever editor or spreadsheet saved it."""

import codecs
import re
from pathlib import Path

from directives.errors import InputError

DEFAULT_LIMIT = 16 * 2**20

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "UTF-32-LE"),
    (codecs.BOM_UTF32_BE, "UTF-32-BE"),
    (codecs.BOM_UTF16_LE, "UTF-16-LE"),
    (codecs.BOM_UTF16_BE, "UTF-16-BE"),
    (codecs.BOM_UTF8, "UTF-8"),
)
_BINARY_STARTS = (
    b"%PDF-",
    b"PK\x03\x04",
    b"\x1f\x8b",
    b"\x89PNG",
    b"\xff\xd8\xff",
    b"\xd0\xcf\x11\xe0",
)
# Windows-1252 decodes nearly any bytes. These are signs that the result would be garbage: UTF-8's accents, quotes
# and emoji, or a run of accented letters that no Western word has.
_NOT_WESTERN = rb"\xc3[\x80-\xbf]|\xe2[\x80-\x82][\x80-\xbf]|\xf0\x9f|[\xc0-\xff]{5}|(?:[\xc0-\xff][\x80-\xff]){4}"


def read_text(path: Path, *, limit: int = DEFAULT_LIMIT) -> str:
    """The text of a file of at most `limit` bytes. Line ends stay as they are."""
    return decode(read_bytes(path, limit=limit), str(path))


def read_bytes(path: Path, *, limit: int = DEFAULT_LIMIT) -> bytes:
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file in it.")
        if path.stat().st_size > limit:
            raise too_large(str(path), limit)
        with path.open("rb") as file:
            data = file.read(limit + 1)  # a pipe has no size to ask for
    except (FileNotFoundError, NotADirectoryError) as error:
        start = "" if path.is_absolute() else f", which starts from {Path.cwd()}"
        raise InputError(f"{path} does not exist. Check the path{start}.") from error
    except OSError as error:
        raise InputError(
            f"{path} cannot be read ({error.strerror}). Check the path and its permissions."
        ) from error
    if len(data) > limit:
        raise too_large(str(path), limit)
    return data


def too_large(name: str, limit: int) -> InputError:
    size = f"{limit // 2**20} MiB" if limit >= 2**20 else f"{limit} bytes"
    return InputError(
        f"{name} is larger than the limit of {size}. Check that it is the right file, or shorten it."
    )


def decode(data: bytes, name: str) -> str:
    return decode_as(data, name)[0]


def decode_as(
    data: bytes, name: str, encoding: str | None = None, other_remedy: str = ""
) -> tuple[str, str]:
    """The text and its encoding: that of a byte-order mark, else `encoding`, else UTF-16, UTF-8 or Windows-1252."""
    if data.startswith(_BINARY_STARTS):
        raise _binary(name)
    marked = next((own for mark, own in _MARKS if data.startswith(mark)), None)
    declared = marked or encoding or _unmarked_utf16(data)
    try:
        text = data.decode(declared or "UTF-8")
    except UnicodeDecodeError as error:
        if not declared and b"\0" in data:
            raise _binary(name) from error
        western = None if declared else _as_western(data)
        if western is None:
            line = data[: error.start].decode(declared or "UTF-8", "replace").count("\n") + 1
            raise InputError(
                f"{name}, line {line}: this is not valid {declared or 'UTF-8'}; the file is damaged, or in another "
                f"encoding or a mix of them. Save it again as UTF-8{other_remedy}."
            ) from error
        text, declared = western, "Windows-1252"
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"{name}, line {line}: a zero byte, so the file is binary or damaged. Save it as plain text."
        )
    return text.lstrip("\ufeff").removesuffix(
        "\x1a"
    ), declared or "UTF-8"  # DOS tools end a file with Ctrl-Z


def _unmarked_utf16(data: bytes) -> str | None:
    """In UTF-16, each space, digit and line end has a zero byte, always on the same side."""
    head = data[:4096]
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) <= max(4 * min(even, odd), len(head) // 20):
        return None
    return "UTF-16-BE" if even > odd else "UTF-16-LE"


def _as_western(data: bytes) -> str | None:
    if re.search(_NOT_WESTERN, data):
        return None
    try:
        return data.decode("cp1252")
    except UnicodeDecodeError:
        return None


def _binary(name: str) -> InputError:
    return InputError(f"{name} is a binary file, not text. Export it as plain text in UTF-8.")
