"""Loading attempts that another tool recorded, from any table, by naming its fields."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from directives.digest import digest
from directives.errors import InputError, did_you_mean
from evaluators.measure.judging.judges import JudgeConfig
from evaluators.models.usage import Usage
from evaluators.settings import Names, Settings
from evaluators.tasks.config import DataConfig
from evaluators.tasks.dataset import load_examples
from evaluators.tasks.files.cells import Row
from evaluators.tasks.files.headers import fold
from evaluators.tasks.files.tables import read_rows
from evaluators.tasks.task import Example
from optimize.commands.replay.corpus import UNKNOWN_USAGE, Corpus, Drawn, Entry, Recorded

Found = dict[str, list[Any]]  # for each setting, one value for each attempt in a row

_BOOL = TypeAdapter(bool)
_WHOLE = re.compile(r"(\d+|\d{1,3}(?:[,\s']\d{3})+)(?:\.00?)?")


class Fields(Settings):
    """Where a table holds each part of an attempt.

    Each is a column, or a dotted path into one, or several. A list gives one value for each item,
    as does `*`.
    """

    output: Names = ()
    check: Names = ()  # a score that was known without the key
    grade: Names = ()
    tokens: Names = ()
    steered: Names = ()
    order: Names = ()  # of the attempts at one task; default: as they are in the file
    drawn: Drawn | None = None  # default: told from the attempts


def read_foreign(path: Path, fields: Fields, data: DataConfig, judge: JudgeConfig) -> Corpus:
    """Read a table of attempts.

    A row holds all attempts at its task. If every row holds just one, rows with the same task are
    joined.
    """
    reads_answer = judge.needs_answer or "answer" in data.model_fields_set
    answer = [data.answer] if data.answer and reads_answer else []
    asked = [*data.prompt, *answer, *filter(None, [data.id])]
    rows = read_rows(
        path, asked, decimal=data.decimal, numeric=answer if judge.kind == "numeric" else ()
    )
    if not rows:
        raise InputError(f"{path} holds no attempts. Name another file.")
    paths = {
        name: named
        for name in Fields.model_fields
        if name != "drawn" and (named := getattr(fields, name))
    }
    if "steered" not in paths and any("steered" in map(fold, row.cells) for row in rows):
        paths["steered"] = ("steered",)
    taken = {
        column
        for name, field_paths in paths.items()
        for field_path in field_paths
        for column in _columns(path, rows, name, field_path)
    }
    found = [(row, _values(row, paths)) for row in rows]
    one_each = all(len(values["output"]) == 1 for _, values in found)
    groups = _by_task(found, data, answer) if one_each else [[row_values] for row_values in found]
    # Attempts and their grades must not reach a check as public fields of the task.
    examples = _examples([group[0][0] for group in groups], taken - set(asked), data, judge)
    entries = [
        Entry(id=example.task.id, drawn=fields.drawn, attempts=_attempts(group))
        for example, group in zip(examples, groups, strict=True)
    ]
    return Corpus({example.task.id: example for example in examples}, entries, normalized=False)


def _columns(source: Path, rows: Sequence[Row], setting: str, path: str) -> set[str]:
    """The columns in which `path` finds anything."""
    names = list(dict.fromkeys(name for row in rows for name in row.cells))
    found = {
        name
        for name in names
        if any(
            value is not None
            for row in rows
            for value in _follow({name: row.cells.get(name)}, path)
        )
    }
    if not found:
        sample = {name: rows[0].cells.get(name) for name in names}
        inner = {
            name: cell[0] if isinstance(cell, list) and cell else cell
            for name, cell in sample.items()
        }
        known = [
            f"{name}.{key}" if key else name
            for name, cell in inner.items()
            for key in (cell if isinstance(cell, Mapping) else [""])
        ]
        raise InputError(
            f"corpus.{setting}: no row of {source} has a value at "
            f'"{path}".{did_you_mean(path, known)} '
            f"Name one of: {', '.join(known[:30])}."
        )
    return found


def _follow(value: Any, path: str) -> list[Any]:
    """What `path` leads to, with None for what is missing.

    A name may itself hold dots, as in gpt-5.5.
    """
    if isinstance(value, str) and path and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):  # a spreadsheet holds nested values as JSON text
            value = json.loads(value)
    step, _, rest = path.partition(".")
    if isinstance(value, list):
        return [leaf for item in value for leaf in _follow(item, rest if step == "*" else path)]
    if not path:
        return [value]
    if not isinstance(value, Mapping):
        return [None]
    if step == "*":
        return [
            leaf for item in value.values() for leaf in _follow(item, rest) if leaf is not None
        ] or [None]
    parts = path.split(".")
    names = {fold(name): name for name in value}
    for end in range(len(parts), 0, -1):
        if (name := names.get(fold(".".join(parts[:end])))) is not None:
            return _follow(value[name], ".".join(parts[end:]))
    return [None]


def _values(row: Row, paths: Mapping[str, Sequence[str]]) -> Found:
    found = {
        name: [value for path in field_paths for value in _follow(row.cells, path)]
        for name, field_paths in paths.items()
    }
    count = len(found["output"])
    if len(found.get("steered", ())) == 1:
        found["steered"] *= count
    for name, values in found.items():
        if len(values) != count:
            raise InputError(
                f"{row.place}: corpus.output finds {count} attempts, and corpus.{name} "
                f"{len(values)} values. Name one value for each attempt, in the same order."
            )
    return found


def _by_task(
    found: Sequence[tuple[Row, Found]], data: DataConfig, answer: Sequence[str]
) -> list[list[tuple[Row, Found]]]:
    groups: dict[str, list[tuple[Row, Found]]] = {}
    for row, values in found:
        naming = [row.cells.get(column) for column in ([data.id] if data.id else data.prompt)]
        group = groups.setdefault(digest([_spaced(cell) for cell in naming]), [])
        group.append((row, values))
        for column in (*data.prompt, *answer):
            if _spaced(row.cells.get(column)) != _spaced(group[0][0].cells.get(column)):
                raise InputError(
                    f"{row.place}: this is the task of {group[0][0].place}, with another "
                    f'"{column}". '
                    "Correct it, or name the column that tells tasks apart in data.id."
                )
    return list(groups.values())


def _spaced(cell: Any) -> Any:
    return cell.split() if isinstance(cell, str) else cell


def _examples(
    rows: Sequence[Row], taken: set[str], data: DataConfig, judge: JudgeConfig
) -> list[Example]:
    records = [
        {name: cell for name, cell in row.cells.items() if name not in taken} for row in rows
    ]
    try:
        # Decimal commas were settled when the file was read.
        config = data.model_copy(
            update={"kind": "file", "path": records, "test": None, "decimal": None}
        )
        examples, _ = load_examples(config, needs_answer=judge.needs_answer)
    except InputError as error:
        message = re.sub(
            r"the data, row (\d+)", lambda match: rows[int(match[1]) - 1].place, str(error)
        )
        raise InputError(message) from error
    if len(examples) < len(rows):
        bare = next(
            row
            for row, record in zip(rows, records, strict=True)
            if not any(map(_spaced, record.values()))
        )
        raise InputError(
            f"{bare.place}: these attempts have no task. Fill in its prompt, or remove the row."
        )
    return [replace(example, place=row.place) for example, row in zip(examples, rows, strict=True)]


def _attempts(group: Sequence[tuple[Row, Found]]) -> tuple[Recorded, ...]:
    made = [
        (row.place, {name: values[at] for name, values in found.items()})
        for row, found in group
        for at in range(len(found["output"]))
    ]
    if "order" in group[0][1]:
        made.sort(key=lambda placed: _whole(placed[1]["order"], placed[0], "order"))
    while made and made[-1][1]["output"] is None:
        made.pop()
    if not made:
        raise InputError(
            f"{group[0][0].place}: corpus.output finds no attempt. Add one, or remove the row."
        )
    return tuple(_attempt(values, place) for place, values in made)


def _attempt(values: Mapping[str, Any], place: str) -> Recorded:
    output = values["output"]
    if isinstance(output, Mapping):
        raise InputError(
            f"{place}: corpus.output finds an object, not a reply. Add its field to the path: "
            f".{', .'.join(output)}."
        )
    if output is None:
        text = ""
    elif isinstance(output, str):
        text = output
    else:
        text = json.dumps(output)
    given = {
        name: value for name, value in values.items() if value is not None and str(value).strip()
    }
    scores = {
        name: _share(given[name], place, name)
        for name in ("check", "grade", "steered")
        if name in given
    }
    usage = UNKNOWN_USAGE
    if "tokens" in given:
        usage = Usage(1, 0, _whole(given["tokens"], place, "tokens"))
    return Recorded(
        output=text,
        status="ok" if text.strip() else "empty",
        check=scores.get("check"),
        grade=scores.get("grade"),
        steered=bool(scores.get("steered")),
        usage=usage,
    )


def _share(value: Any, place: str, setting: str) -> float:
    text = str(value).strip()
    with suppress(ValueError):
        return float(_BOOL.validate_python(text))
    with suppress(ValueError):
        share = float(text.removesuffix("%").replace(",", ".")) / (100 if "%" in text else 1)
        if 0 <= share <= 1:
            return share
    raise InputError(
        f"{place}: corpus.{setting} finds {value!r:.60}. Write true, false or a number from 0 to 1."
    )


def _whole(value: Any, place: str, setting: str) -> int:
    if not (match := _WHOLE.fullmatch(str(value).strip())):
        raise InputError(
            f"{place}: corpus.{setting} finds {value!r:.60}. Write a whole number, such as 1200."
        )
    return int(re.sub(r"\D", "", match[1]))
