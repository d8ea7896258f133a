"""From a file to text, whichever editor or spreadsheet saved it."""

import re
from pathlib import Path

from directives.errors import InputError

DEFAULT_LIMIT = 16 * 2**20
_CHUNK = 2**20
# With more to choose from, Western text is misread, which would also change its tasks' hashes:
# prices in £ pass for Windows-1250, and Italian for Windows-1251.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp932", "gb18030"),
)
# No Western word has so many accented letters in a row. Cyrillic or Greek read as Western does.
_GARBLED = re.compile("[\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u00ff]{5,}")


def read_text(path: Path, *, limit: int = DEFAULT_LIMIT) -> str:
    """The text of a file of at most `limit` bytes. Line ends stay as they are."""
    return decode(read_bytes(path, limit=limit), str(path))


def read_bytes(path: Path, *, limit: int = DEFAULT_LIMIT) -> bytes:
    data = bytearray()
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file in it.")
        if path.stat().st_size > limit:
            raise too_large(str(path), limit)
        with path.open("rb") as file:
            # In chunks: a pipe has no size to ask for, and `read(limit)` sets that much memory
            # aside.
            while len(data) <= limit and (chunk := file.read(_CHUNK)):
                data += chunk
    except (FileNotFoundError, NotADirectoryError) as error:
        start = "" if path.is_absolute() else f", which starts from {Path.cwd()}"
        raise InputError(f"{path} does not exist. Check the path{start}.") from error
    except OSError as error:
        raise InputError(
            f"{path} cannot be read ({error.strerror}). Check the path and its permissions."
        ) from error
    if len(data) > limit:
        raise too_large(str(path), limit)
    return bytes(data)


def too_large(name: str, limit: int) -> InputError:
    size = f"{limit // 2**20} MiB" if limit >= 2**20 else f"{limit} bytes"
    return InputError(
        f"{name} is larger than the limit of {size}. "
        "Check that it is the right file, or shorten it."
    )


def encoding_of(data: bytes) -> str:
    import chardet  # late, so that loading a directive needs only the standard library

    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    return found["encoding"] or "utf-8"


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """The text of the file called `name`, in the `encoding` that is given or else detected."""
    is_given = bool(encoding)
    encoding = encoding or encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError(
            f"{name}, line {line}: this is not valid {encoding.upper()}. The file is binary, "
            "damaged or in another encoding. Save it as plain text in UTF-8."
        ) from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"{name}, line {line}: a zero byte, so the file is binary or damaged. "
            "Save it as plain text in UTF-8."
        )
    if not is_given and "1252" in encoding and (garbled := _GARBLED.search(text)):
        line = text.count("\n", 0, garbled.start()) + 1
        raise InputError(
            f'{name}, line {line}: "{garbled[0]:.20}" is no Western word, so the file is in '
            "another code page. Save it as UTF-8, or for data add data.encoding, as in cp1251."
        )
    return text.lstrip("\ufeff").removesuffix("\x1a")  # DOS tools end a file with Ctrl-Z
