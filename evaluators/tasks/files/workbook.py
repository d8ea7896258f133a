"""Excel workbooks: which sheet holds the tasks, and what was typed into its cells."""

import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import closing
from decimal import Decimal
from typing import Any

from directives.decoding import too_large
from directives.errors import InputError
from evaluators.tasks.files.cells import Numeral, Row
from evaluators.tasks.files.grid import Line, find_header, is_blank, name_cells, numbered
from evaluators.tasks.files.headers import count_matches
from evaluators.tasks.files.limits import MAX_FILE_BYTES, MAX_TITLE_ROWS

# openpyxl has no error of its own for a damaged file. XML parsers raise subclasses of SyntaxError.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    LookupError,
    SyntaxError,
    TypeError,
    ValueError,
)
_PADDED_FORMAT = re.compile(r"(0+)(?:\.(0+))?")


class _Failed(str):
    """What a formula left in place of a value, such as #DIV/0!."""

    __slots__ = ()


def read_workbook(
    data: bytes, source: str, columns: Sequence[str], *, has_header: bool = True
) -> list[Row]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        sheets = _visible_sheets(data, source) if unpacked <= MAX_FILE_BYTES else None
    except _DAMAGE as error:
        raise InputError(
            f"{source} is not a readable .xlsx workbook ({error}). Save it as .xlsx or CSV."
        ) from error
    if sheets is None:
        raise too_large(f"{source}, once unpacked,", MAX_FILE_BYTES)
    tables = {
        name: _from_header(lines, columns, has_header) for name, lines in sheets.items() if lines
    }
    if not tables:
        return []
    header, *body = _choose(tables, source, columns)
    rows = list(name_cells(header, body, columns, source))
    for row in rows:
        for column in columns:
            if isinstance(cell := row.cells.get(column), _Failed):
                raise InputError(
                    f'{row.place}: the column "{column}" shows the error {cell}. Fix its formula.'
                )
    return rows


def _from_header(lines: list[Line], columns: Sequence[str], has_header: bool) -> list[Line]:
    if has_header:
        return lines[find_header(lines[:MAX_TITLE_ROWS], columns) :]
    return numbered(lines, max(len(line.cells) for line in lines))


def _choose(tables: dict[str, list[Line]], source: str, columns: Sequence[str]) -> list[Line]:
    matches = {name: count_matches(lines[0].texts, columns) for name, lines in tables.items()}
    complete = [
        name for name, count in matches.items() if count == len(columns) and len(tables[name]) > 1
    ]
    if columns and len(complete) > 1:
        raise InputError(
            f'{source}: the sheets "{complete[0]}" and "{complete[1]}" both hold tasks. '
            "Hide the sheets to leave out, or save each in its own file."
        )
    return tables[complete[0] if complete else max(matches, key=matches.__getitem__)]


def _visible_sheets(data: bytes, source: str) -> dict[str, list[Line]]:
    import openpyxl

    with (
        warnings.catch_warnings(
            action="ignore", category=UserWarning
        ),  # about styles and extensions that it skips
        closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as book,
    ):
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        return {
            s.title: _lines(s, f'{source}, sheet "{s.title}"' if len(sheets) > 1 else source)
            for s in sheets
        }


def _lines(sheet: Any, source: str) -> list[Line]:
    sheet.reset_dimensions()  # some programs state a size that would cut the sheet short
    lines = (
        Line(f"{source}, row {n}", [_typed(cell) for cell in row])
        for n, row in enumerate(sheet.iter_rows(), 1)
    )
    return [line for line in lines if not all(map(is_blank, line.cells))]


def _typed(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        if cell.data_type == "e":
            return _Failed(value)
        return value.replace("_x000D_", "\r").replace("\r\n", "\n")
    if isinstance(value, int | float) and not isinstance(value, bool):
        return Numeral(_shown(value, cell.number_format or ""))
    return value


def _shown(value: float, number_format: str) -> str:
    """A cell's value as Excel shows it, but never rounded.

    Excel keeps the zeros of 007 and 1.10, and the sign of 50%, in the format.
    """
    # Excel shows 15 digits, which hides the noise in a sum such as 0.1 + 0.2.
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
    if number_format.endswith("%") and not number_format.endswith("\\%"):
        return f"{number.scaleb(2):f}%"
    if not (padding := _PADDED_FORMAT.fullmatch(number_format)):
        return f"{number:f}"
    whole, _, decimals = f"{number.copy_abs():f}".partition(".")
    decimals = decimals.ljust(len(padding[2] or ""), "0")
    return f"{'-' * (number < 0)}{whole.zfill(len(padding[1]))}.{decimals}".removesuffix(".")
