"""Reads a column of numbers as spreadsheets write it, and never guesses.

That includes decimal commas and accountants' negatives.
"""

import re
from collections.abc import Sequence
from typing import Literal

from directives.errors import InputError
from evaluators.tasks.files.cells import Row

Mark = Literal[".", ","]

_SPACED = r"[1-9]\d{0,2}(?:[ '\u2019\u00a0\u202f]\d{3})++"
_NUMBER = re.compile(r"\d++(?:[.,]\d++)*+")
_ONE_NUMBER = re.compile(rf"\D*+({_SPACED}(?:[.,]\d++)?|{_NUMBER.pattern})(?:[eE][-+]?\d++)?\D*+")
_READINGS: dict[Mark, re.Pattern[str]] = {
    ".": re.compile(rf"(?:{_SPACED}|[1-9]\d{{0,2}}(?:,\d{{2,3}})*,\d{{3}}|\d++)(?:\.\d++)?"),
    ",": re.compile(rf"(?:{_SPACED}|[1-9]\d{{0,2}}(?:\.\d{{3}})++|\d++)(?:,\d++)?"),
}
# The marks that a file's delimiter leaves in doubt.
# Semicolons come from places that write decimal commas.
_DOUBTFUL = {";": ".,", "\t": ",", "|": ","}
_NEGATIVE = re.compile(r"\(([^\w()-]?\d[\d.,]*+ ?[^\w()]?)\)|(\d[\d.]*+(?:,\d++)*+(?:\.\d++)?)-")
_FORMULA_ERROR = re.compile(r"#[A-Z/0]++[!?]|#N/A|Err:\d++")


def with_plain_sign(row: Row, column: str) -> Row:
    """(5) and 5- become -5. A formula's error is refused, or #DIV/0! would be read as 0."""
    cell = row.cells.get(column)
    text = cell.strip() if isinstance(cell, str) else ""
    if _FORMULA_ERROR.fullmatch(text):
        raise InputError(
            f'{row.place}: the column "{column}" shows the error {text}. Fix its formula.'
        )
    negative = _NEGATIVE.fullmatch(text)
    return (
        Row(row.place, {**row.cells, column: f"-{negative[1] or negative[2]}"}) if negative else row
    )


def with_decimal_points(
    rows: Sequence[Row], column: str, decimal: Mark | None, delimiter: str = ""
) -> list[Row]:
    """Rewrite a column's numbers with decimal points.

    Values such as 1,5 or 1,234.5 can be read in one way only, and show how to read 1,234 in the
    same column.
    """
    numbers = {
        index: number
        for index, row in enumerate(rows)
        if (number := _sole_number(row.cells.get(column)))
    }
    marks = {index: _possible_marks(number) for index, number in numbers.items()}
    shown = {possible[0] for possible in marks.values() if len(possible) == 1}
    settled = decimal or (next(iter(shown)) if len(shown) == 1 else None)
    doubtful = ".," if shown else _DOUBTFUL.get(delimiter, "")
    result = list(rows)
    for index, row in enumerate(rows):
        number = numbers.get(index, "")
        possible = marks.get(index, [])
        if len(possible) == 1 and decimal and possible != [decimal]:
            raise InputError(
                f'{row.place}: "{number}" in the column "{column}" does not fit '
                f'data.decimal="{decimal}". '
                "Fix the value or the setting."
            )
        if len(possible) == 2 and not settled and any(mark in number for mark in doubtful):
            raise InputError(
                f'{row.place}: "{number}" in the column "{column}" could be '
                f"{number.replace(',', '.')} or {re.sub('[.,]', '', number)}. "
                "Say which mark starts the decimals: data.decimal=. or \"data.decimal=','\"."
            )
        cell = row.cells.get(column)
        if number and (possible == [","] or (possible and settled == ",")):
            result[index] = Row(
                row.place, {**row.cells, column: str(cell).replace(number, _pointed(number))}
            )
        elif (
            not number and decimal == "," and type(cell) is str
        ):  # a worked solution, with several numbers
            result[index] = Row(
                row.place,
                {**row.cells, column: _NUMBER.sub(lambda found: _pointed(found[0]), cell)},
            )
    return result


def _sole_number(cell: object) -> str | None:
    """The number in a cell of text, if there is just one and it has a mark.

    A typed number is never in doubt.
    """
    found = _ONE_NUMBER.fullmatch(cell) if type(cell) is str else None
    return found[1] if found and ("," in found[1] or "." in found[1]) else None


def _possible_marks(number: str) -> list[Mark]:
    return [mark for mark, reading in _READINGS.items() if reading.fullmatch(number)]


def _pointed(number: str) -> str:
    return (
        re.sub(r"[^\d,]", "", number).replace(",", ".")
        if _READINGS[","].fullmatch(number)
        else number
    )
