"""Reads any supported table into rows whose text is as typed. docs/files.md has the rules."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from directives.decoding import decode, encoding_of, read_bytes, too_large
from directives.errors import InputError
from evaluators.tasks.files.cells import Row, clean
from evaluators.tasks.files.decimals import with_decimal_points, with_plain_sign
from evaluators.tasks.files.delimited import read_delimited
from evaluators.tasks.files.frames import read_frame, read_parquet
from evaluators.tasks.files.grid import is_blank
from evaluators.tasks.files.limits import MAX_FILE_BYTES, require_memory
from evaluators.tasks.files.records import read_json, read_records
from evaluators.tasks.files.workbook import read_workbook

if TYPE_CHECKING:
    import pandas

_ZIP = b"PK\x03\x04"
_PARQUET = b"PAR1"
_FOREIGN_WORD = re.compile(r"(?<![A-Za-z])[A-Za-z]*+[^\x00-\x7f][^\s,;\"|]*+")
_JSON_START = re.compile(r'\s*+(?:\[\s*+)?\{\s*+"')


def read_rows(
    source: "Path | pandas.DataFrame | Sequence[Mapping[str, Any]]",
    columns: Sequence[str] = (),
    *,
    decimal: Literal[".", ","] | None = None,
    numeric: Sequence[str] = (),
    header: bool = True,
    encoding: str | None = None,
) -> list[Row]:
    """The rows of a file, a DataFrame or a list of records, without the blank ones.

    `columns` must exist; they are matched ignoring case and stray spaces, and their cells are keyed
    as asked. Of a dotted path, only the column in which it starts must exist. With no `header`,
    columns are named 1, 2 and so on. A cell that is a number arrives as text. In the `numeric`
    columns, decimal commas become points.
    """
    columns = list(dict.fromkeys([*columns, *numeric]))
    if isinstance(source, Path):
        rows, delimiter = _read_file(source, columns, header, encoding)
        require_memory(str(source), len(rows), 0)  # not every format tells its rows beforehand
    else:
        rows = _read_object(source, columns)
        delimiter = ""
    for column in dict.fromkeys(numeric):
        rows = with_decimal_points(
            [with_plain_sign(row, column) for row in rows], column, decimal, delimiter
        )
    return [row for row in map(clean, rows) if not all(map(is_blank, row.cells.values()))]


def encoding_note(path: Path, encoding: str | None) -> str | None:
    """Say how a file of text was decoded, unless as UTF-8.

    Only its reader can tell whether a word is garbled.
    """
    # Unlike Path, this takes a name of any length. A pipe is skipped, as it cannot be read again.
    data = _content(path) if os.path.isfile(path) else b""  # noqa: PTH113
    if data.startswith((_ZIP, _PARQUET)):
        return None
    used = encoding or encoding_of(data)
    if data.isascii() or codecs.lookup(used).name.startswith("utf-8"):
        return None
    text = decode(data, str(path), used)
    words = dict.fromkeys(found[0][:30] for found in islice(_FOREIGN_WORD.finditer(text), 100))
    sample = f', as in "{" ".join(list(words)[:5])}"' if words else ""
    remedy = " If that is garbled, name its encoding, as in data.encoding=cp1250." if words else ""
    return f"{path} was read as {used}{sample}.{remedy}"


def _read_object(source: object, columns: Sequence[str]) -> list[Row]:
    if isinstance(source, Sequence) and not isinstance(source, str | bytes):
        return read_records(enumerate(source, 1), "the data", columns)
    import pandas

    if isinstance(source, pandas.DataFrame):
        return read_frame(source, "the DataFrame", columns)
    raise InputError(
        f"The data is of type {type(source).__name__}. Give a path, a DataFrame or a list of dicts."
    )


def _read_file(
    path: Path, columns: Sequence[str], header: bool, encoding: str | None
) -> tuple[list[Row], str]:
    """Read the rows and their delimiter, if any.

    Content counts for more than the file's name, which is often wrong.
    """
    name = str(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    data = _content(path)
    if data.startswith(b"version https://git-lfs"):
        raise InputError(f"{name} is a Git LFS pointer, not the data. Fetch it with: git lfs pull")
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(
            f"{name} is an old .xls workbook, or has a password. Save it as plain .xlsx or CSV."
        )
    if data.startswith(_ZIP):
        return read_workbook(data, name, columns, has_header=header), ""
    if suffix == ".parquet" or (data.startswith(_PARQUET) and data.endswith(_PARQUET)):
        return read_parquet(data, name, columns), ""
    text = decode(data, name, encoding)
    del data
    if text.startswith("```"):
        raise InputError(f"{name}, line 1: a Markdown fence. Remove it, and the one at the end.")
    if suffix in (".json", ".jsonl", ".ndjson") or _JSON_START.match(text):
        require_memory(name, text.count("\n{"), len(text))
        return read_json(text, name, columns), ""
    return read_delimited(text, name, columns, tabs=suffix in (".tsv", ".tab"), header=header)


def _content(path: Path) -> bytes:
    data = read_bytes(path, limit=MAX_FILE_BYTES)
    return _gunzip(data, str(path)) if data.startswith(b"\x1f\x8b") else data


def _gunzip(data: bytes, name: str) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            # Measured first, so that a file that unpacks to too much is refused without being held
            # in memory.
            if file.seek(MAX_FILE_BYTES + 1) > MAX_FILE_BYTES:
                raise too_large(f"{name}, once unpacked,", MAX_FILE_BYTES)
        return gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"{name} is a damaged gzip file ({error}). Download or compress it again."
        ) from error
