"""A row of a data file.

Whatever a reader found in a cell becomes a JSON value that can be hashed, sent and stored.
"""

import ast
import json
import math
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

from directives.errors import InputError
from evaluators.tasks.files.limits import MAX_NESTING, MAX_ROW_CHARS, nested_too_deep, row_too_long

_SURROGATE = re.compile("[\ud800-\udfff]")
_OPENS = re.compile(r"\s*+[\[{]")
# NumPy writes array([...], dtype=object), and no commas: Python would read ['a' 'b'] as the one
# text "ab".
_NUMPY = re.compile(
    r"""('(?:[^'\\]++|\\.)*+'?|"(?:[^"\\]++|\\.)*+"?|[\]}\d])(\s++(?=['"\[{\d]))?|\barray(?=\()"""
    r"""|,\s*+dtype=[^)]*+"""
)


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a table.

    `place` reads like `tasks.csv, row 14`. `cells` holds JSON values; text stays as it was typed.
    """

    place: str
    cells: Mapping[str, Any]
    numbers: tuple[str, ...] = ()  # the columns whose text was stored as a number


class Numeral(str):
    """The text of a cell that its format knows to be a number: its point is a decimal point."""

    __slots__ = ()


class RepeatedKey(dict[str, Any]):
    """A JSON object that gives `key` twice.

    The parser cannot say in which row, so the error is raised later.
    """

    key: str

    def error(self, place: str) -> InputError:
        return InputError(
            f'{place}: the key "{self.key}" is given twice in one object. Remove or rename one.'
        )


def clean(row: Row) -> Row:
    cells = {}
    length = 0
    numbers: tuple[str, ...] = ()
    for name, cell in row.cells.items():
        if isinstance(cell, Numeral | Real | Decimal) and not isinstance(cell, bool):
            numbers += (name,)
        if type(cell) is Numeral:
            cell = str(cell)
        elif not (type(cell) is str and cell.isascii()):
            cell = _json_value(cell, row.place, 0)
        cells[name] = cell
        length += len(cell if isinstance(cell, str) else str(cell))
    if length > MAX_ROW_CHARS:
        raise row_too_long(row.place)
    return Row(row.place, cells, numbers)


def parse_json(text: str) -> Any:
    """None if the text is no JSON, or is nested too deep to read."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def unpacked(cell: Any) -> Any:
    """The list or object that a cell of text spells, as JSON or as pandas writes one.

    Any other cell stays as it is.
    """
    if not isinstance(cell, str) or not _OPENS.match(cell):
        return cell
    with suppress(ValueError, RecursionError, InputError):
        return _json_value(json.loads(cell, strict=False), "", 0)
    source = _NUMPY.sub(lambda found: (found[1] or "") + ("," if found[2] else ""), cell.strip())
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError, InputError):
        with warnings.catch_warnings(action="ignore"):  # about escapes
            value = ast.literal_eval(source)
        return _json_value(value, "", 0) if isinstance(value, list | dict) else cell
    return cell


def as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    return "" if cell is None else json.dumps(cell, ensure_ascii=False)


def _json_value(value: Any, place: str, depth: int) -> Any:
    """A number that is a whole cell becomes text, so that every format gives the same row."""
    if value is None or isinstance(value, bool):
        return value
    if depth > MAX_NESTING:
        raise nested_too_deep(place)
    if isinstance(value, Numeral):
        return _parsed(value)
    if isinstance(value, str):
        return _encodable(str(value))
    if isinstance(value, RepeatedKey):
        raise value.error(place)
    if isinstance(value, Mapping):
        return {
            _encodable(str(key)): _json_value(item, place, depth + 1) for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_json_value(item, place, depth + 1) for item in value]
    if isinstance(value, Real | Decimal):
        return _number(value, depth)
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        return _json_value(value.tolist(), place, depth)
    return _other(value, place)


def _number(value: Real | Decimal, depth: int) -> Any:
    if value != value:
        return None
    text = str(value)
    if depth:
        return int(value) if isinstance(value, Integral) else _parsed(text)
    # One missing value makes pandas store a column of whole numbers as floats.
    return text if isinstance(value, Decimal) else text.removesuffix(".0")


def _parsed(numeral: str) -> int | float | str:
    """A number that Python or JSON cannot hold stays text."""
    try:
        return int(numeral)
    except ValueError:
        number = math.inf if "/" in numeral else float(numeral)
        return number if math.isfinite(number) else str(numeral)


def _other(value: Any, place: str) -> str | None:
    # By name, so that pandas need not be imported.
    if type(value).__name__ in (
        "NAType",
        "NaTType",
    ):
        return None
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError as error:
            raise InputError(
                f"{place}: a cell holds binary data, not text. Drop that column."
            ) from error
    return _encodable(str(value))


def _encodable(text: str) -> str:
    """Half of an emoji, left by a cut, cannot be written as UTF-8. It becomes U+FFFD."""
    if _SURROGATE.search(text):
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text
