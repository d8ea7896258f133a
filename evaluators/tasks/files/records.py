"""Rows that carry their own keys: JSON, JSON Lines, and mappings from Python."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from directives.errors import InputError
from evaluators.tasks.files.cells import Numeral, RepeatedKey, Row
from evaluators.tasks.files.headers import count_matches, positions, require
from evaluators.tasks.files.limits import nested_too_deep

# Files that were joined end to end have byte-order marks inside.
_CONTENT = re.compile(r"[^\s\ufeff]")


def read_json(text: str, source: str, columns: Sequence[str]) -> list[Row]:
    """Read JSON or JSON Lines.

    The content decides which, because each is often saved under the other's name.
    """
    values = list(_values(text if "\n" in text else text.replace("\r", "\n"), source))
    if len(values) == 1 and (records := _record_list(values[0][1], source, columns)) is not None:
        return read_records(enumerate(records, 1), source, columns)
    return read_records(values, source, columns)


def read_records(
    records: Iterable[tuple[int, Any]], source: str, columns: Sequence[str]
) -> list[Row]:
    """Numbered records as rows. An asked column must be in at least one of them."""
    layouts: dict[tuple[Any, ...], dict[str, int]] = {}
    rows = []
    for number, record in records:
        place = f"{source}, row {number}"
        if record is None:
            continue
        if isinstance(record, RepeatedKey):
            raise record.error(place)
        if not isinstance(record, Mapping):
            raise InputError(
                f"{place}: this is not a record. "
                'Write each task as {"prompt": ..., "answer": ...}.'
            )
        keys = tuple(record)
        cells = tuple(record.values())
        if keys not in layouts:
            layouts[keys] = positions([str(key) for key in keys], columns, place)
        rows.append(Row(place, {name: cells[index] for name, index in layouts[keys].items()}))
    if rows:
        require(
            columns, dict.fromkeys(name for layout in layouts.values() for name in layout), source
        )
    return rows


def _values(text: str, source: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value, with the line on which it starts."""
    decoder = json.JSONDecoder(
        parse_int=Numeral,
        parse_float=Numeral,
        parse_constant=lambda name: None if name == "NaN" else Numeral(name),
        object_pairs_hook=_object,
        strict=False,  # a raw tab or line break in a string can mean only itself
    )
    line, start, end = 1, 0, 0
    while content := _CONTENT.search(text, end):
        line += text.count("\n", start, content.start())
        start = content.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except RecursionError as error:
            raise nested_too_deep(f"{source}, line {line}") from error
        except json.JSONDecodeError as error:
            within = (
                ""
                if error.lineno == line or text[start] == "["
                else f" in the record from line {line}"
            )
            raise InputError(
                f"{source}, line {error.lineno}, column {error.colno}: this is not "
                f"valid JSON{within} ({error.msg.removesuffix(' at')}). "
                "Look for a missing quote or bracket, a stray comma or a comment."
            ) from error
        yield line, value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        record = RepeatedKey(record)
        record.key = Counter(key for key, _ in pairs).most_common(1)[0][0]
    return record


def _record_list(value: Any, source: str, columns: Sequence[str]) -> list[Any] | None:
    """The records in a file's only value, or None if that value is itself the one record."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else None
    if isinstance(value, RepeatedKey):
        raise value.error(source)
    if columns and count_matches(value, columns) == len(columns):
        return None
    lists = {
        key: item
        for key, item in value.items()
        if isinstance(item, list) and item and isinstance(item[0], dict)
    }
    fitting = {key: item for key, item in lists.items() if count_matches(item[0], columns)} or lists
    if len(fitting) > 1:
        names = ", ".join(f'"{key}"' for key in fitting)
        raise InputError(
            f"{source} holds several lists of records ({names}). "
            "Save the one to use in its own file."
        )
    return next(iter(fitting.values()), None)
