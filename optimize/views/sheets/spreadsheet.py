"""Rows as CSV, in which users' text stays text."""

import csv
import io
import re
from collections.abc import Mapping, Sequence

from optimize.views.text import no_formula, printable

# Excel holds 32,767 UTF-16 units in a cell, and spills the rest into new rows. An emoji takes two.
MAX_CELL = 16_000
# Where a spreadsheet expects semicolons or tabs, it ignores the quotes, and a cell starts after
# each of these.
_INNER_FORMULA = re.compile(r'(?<=[;\t\n])(?=[ "]*+(?:=|[-+@][^;\t\n]*?(?:\w\(|![\w\'])))')
# A spreadsheet would show 1/2 as a date, 007 as 7 and 1.10 as 1.1.
_CONVERTIBLE = re.compile(
    r"(?!(?:0|[1-9]\d{0,10})(?:\.\d{0,3}[1-9])?\Z)[\s($]*+\.?\d[\d\s.,:/%eE)+-]*+"
)


def as_sheet(rows: Sequence[Mapping[str, str]]) -> str:
    """CSV that a spreadsheet shows as it is written, and never runs."""
    file = io.StringIO()
    cells = sheet_cells(rows)
    writer = csv.DictWriter(file, cells[0], quoting=csv.QUOTE_ALL)
    writer.writeheader()
    writer.writerows(cells)
    return "\ufeff" + file.getvalue()  # without the mark, Excel does not read UTF-8


def sheet_cells(rows: Sequence[Mapping[str, str]]) -> list[dict[str, str]]:
    """The rows as a spreadsheet holds them. A long text goes on in further columns."""
    parts = [{title: _cells(text) for title, text in row.items()} for row in rows]
    widths = {title: max(len(row[title]) for row in parts) for title in parts[0]}
    return [
        {
            f"{title} ({place + 1})" if place else title: "".join(row[title][place : place + 1])
            for title, width in widths.items()
            for place in range(width)
        }
        for row in parts
    ]


def _cells(text: str) -> list[str]:
    text = printable(text.replace("\r\n", "\n"))
    cells = [text[start : start + MAX_CELL] for start in range(0, len(text) or 1, MAX_CELL)]
    return [
        f"'{cell}" if _CONVERTIBLE.fullmatch(cell) else _INNER_FORMULA.sub("'", no_formula(cell))
        for cell in cells
    ]
