"""CSV and its relatives: which delimiter a file uses, and where its rows or quotes are broken."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from statistics import mode

from directives.errors import InputError
from evaluators.tasks.files.cells import Row
from evaluators.tasks.files.grid import Line, find_header, name_cells, numbered
from evaluators.tasks.files.headers import count_matches
from evaluators.tasks.files.limits import (
    MAX_ROW_CHARS,
    MAX_TITLE_ROWS,
    require_memory,
    row_too_long,
)

_SAMPLE_CHARS = 2**18
_EXCEL_HINT = re.compile(r'"?sep=([^\n"])"?[,;\t]*\n', re.IGNORECASE)


@dataclass(frozen=True)
class _Dialect:
    delimiter: str
    padded: bool = False  # a space follows each delimiter
    quotes: bool = True
    header: bool = True


def read_delimited(
    text: str, source: str, columns: Sequence[str], *, tabs: bool, header: bool = True
) -> tuple[list[Row], str]:
    """Read the rows, and return them with the delimiter that was found.

    `tabs` says that the file's name suggests tabs.
    """
    # The csv module's limit is global and defaults to 128 KB, which a long prompt passes.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARS))
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    delimiters = "\t,;|" if tabs else ",;\t|"
    if hint := _EXCEL_HINT.match(text):
        text = text[hint.end() - 1 :]
        delimiters = hint[1]
    dialects = [_Dialect(delimiter, header=header) for delimiter in delimiters]
    titles = columns if header else ()
    dialect = max(dialects, key=lambda dialect: _fit(_sample(text, dialect), titles))
    dialect = replace(dialect, padded=_is_padded(_sample(text, dialect), titles))
    head = text[:_SAMPLE_CHARS]
    rows = sum(1 for cells in csv.reader(io.StringIO(head), delimiter=dialect.delimiter) if cells)
    require_memory(source, rows * len(text) // max(1, len(head)), len(text))
    if dialect.delimiter == "\t":
        return _rows_between_tabs(text, dialect, source, columns), "\t"
    return _rows(text, dialect, source, columns), dialect.delimiter


def _rows_between_tabs(
    text: str, dialect: _Dialect, source: str, columns: Sequence[str]
) -> list[Row]:
    """Many programs write tabs with no quoting at all, so a quote may be just a character."""
    unquoted = replace(dialect, quotes=False)
    try:
        rows = _rows(text, dialect, source, columns)
    except InputError:
        with suppress(InputError):
            return _rows(text, unquoted, source, columns)
        raise
    # Two stray quotes pair up, and make one cell of the rows between them.
    suspect = next(filter(_may_hold_rows, rows), None)
    if suspect is None:
        return rows
    try:
        lines = _rows(text, unquoted, source, columns)
    except InputError:
        return rows
    raise InputError(
        f"{suspect.place}: a quote opens a cell that runs over further rows, so the number of rows "
        f"is either {len(rows):,} or {len(lines):,}. "
        "If the quote is part of the text, put the whole "
        'cell in quotes and double it (""). If the cell is meant so, save the file as .xlsx or CSV.'
    )


def _may_hold_rows(row: Row) -> bool:
    return any(cell and "\n" in cell and "\t" in cell for cell in row.cells.values())


def _sample(text: str, dialect: _Dialect) -> list[Line]:
    """The first lines, read leniently."""
    records = csv.reader(io.StringIO(text[:_SAMPLE_CHARS]), delimiter=dialect.delimiter)
    return [
        Line("", cells)
        for cells in islice((r for r in records if "".join(r).strip()), MAX_TITLE_ROWS)
    ]


def _fit(head: list[Line], columns: Sequence[str]) -> tuple[int, bool, float, int]:
    """The right delimiter reveals the asked columns, and cuts the rows as it cuts the header."""
    if not head:
        return 0, False, 0, 0
    start = find_header(head, columns)
    width = len(head[start].cells)
    regular = sum(len(line.cells) == width for line in head[start:]) / len(head)
    return (
        count_matches(head[start].cells, columns),
        width > 1 and (start == 0 or regular > 0.5),
        regular,
        width,
    )


def _is_padded(head: list[Line], columns: Sequence[str]) -> bool:
    """Whether both the header and the first row have spaces after their delimiters.

    A stray space in the header alone must not cost indentation.
    """
    top = head[find_header(head, columns) :][:2] if head else []
    spaced = [[cell.startswith(" ") for cell in line.cells[1:] if cell] for line in top]
    return len(top) == 2 and all(spaced[0]) and any(spaced[1])


def _rows(text: str, dialect: _Dialect, source: str, columns: Sequence[str]) -> list[Row]:
    lines = list(_lines(text, dialect, source))
    if not lines:
        return []
    if dialect.header:
        header, *body = lines[find_header(lines[:MAX_TITLE_ROWS], columns) :]
    else:
        header, *body = numbered(lines, mode(len(line.cells) for line in lines))
    rows = list(name_cells(header, body, columns, source))
    _refuse_ragged(header, body, dialect)
    return rows


def _lines(text: str, dialect: _Dialect, source: str) -> Iterator[Line]:
    """Split the text into rows, each with its place.

    Rows are numbered as a spreadsheet shows them; an editor's line is added once the two differ.
    """
    reader = csv.reader(
        io.StringIO(text),
        delimiter=dialect.delimiter,
        skipinitialspace=dialect.padded,
        quoting=csv.QUOTE_MINIMAL if dialect.quotes else csv.QUOTE_NONE,
        strict=True,
    )
    row = 0
    while True:
        row = row + 1
        line = reader.line_num + 1
        place = f"{source}, row {row}" if row == line else f"{source}, row {row} (line {line})"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            if "field limit" in str(error):
                raise row_too_long(place) from error
            cause = (
                "is never closed"
                if "end of data" in str(error)
                else "does not end where its cell ends"
            )
            raise InputError(
                f"{place}: a quote {cause}. "
                'Put the whole cell in quotes, and double each quote inside it ("").'
            ) from error
        if cells is None:
            return
        if "".join(cells).strip():
            yield Line(place, cells)


def _refuse_ragged(header: Line, body: Sequence[Line], dialect: _Dialect) -> None:
    """Refuse a row of another width than the header.

    An unquoted delimiter or line break moves cells into the wrong column.
    """
    named = max(index for index, title in enumerate(header.cells, 1) if title.strip())
    # An empty cell too many is harmless only if every row has it: alone, it may be a last cell
    # pushed outwards.
    widest = max(len(header.cells), min((len(line.cells) for line in body), default=0))
    for place, cells in body:
        if not named <= len(cells) <= widest or "".join(cells[len(header.cells) :]).strip():
            mark = "a tab" if dialect.delimiter == "\t" else f'"{dialect.delimiter}"'
            model = "the header has" if dialect.header else "most rows have"
            raise InputError(
                f"{place}: the row has {len(cells)} cell{'s' * (len(cells) > 1)}, "
                f"but {model} {named}. "
                f"Put quotes around any cell that holds {mark} or a line break, add missing cells, "
                "or remove the row."
            )
