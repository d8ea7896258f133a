"""Reads the grades from a sheet that comes back, however a spreadsheet saved it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from directives.errors import InputError, did_you_mean
from evaluators.tasks.files.cells import Row
from evaluators.tasks.files.headers import fold
from evaluators.tasks.files.tables import read_rows
from evaluators.tasks.task import find_field

ID, GRADE, NOTE = "id", "grade", "note"
MAX_FAULTS = 10
_WORDS = {
    **dict.fromkeys(("pass", "passed", "yes", "y", "true"), 1.0),
    **dict.fromkeys(("fail", "failed", "no", "n", "false"), 0.0),
}
# From 0 to 1, a comma can only start the decimals.
_NUMBER = re.compile(r"((?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?) ?(%?)", re.ASCII)
_FORMS = "Write pass or fail, yes or no, or a number from 0 to 1."


@dataclass(frozen=True)
class Judgment:
    grade: float
    note: str = ""


@dataclass(frozen=True)
class Graded:
    """A whole sheet. `sheet` is told by its ids, so the file may have any name. The mappings are by id."""

    path: Path
    sheet: str
    judgments: dict[str, Judgment]
    places: dict[str, str]


def read_sheet(path: Path, sheets: Mapping[str, Sequence[str]]) -> Graded:
    """`sheets` holds the ids of each sheet that this one may be. Every fault is named at once, up to a limit."""
    rows = _rows(path)
    owners = {name: sheet for sheet, names in sheets.items() for name in names}
    found = Counter(owners[name] for name in map(_id, rows) if name in owners)
    if not found:
        like = " or ".join(names[0] for names in sheets.values())
        raise InputError(
            f"{path} holds no id of this step, such as {like}. Name a sheet that this study exported."
        )
    sheet = found.most_common(1)[0][0]
    judgments: dict[str, Judgment] = {}
    places: dict[str, str] = {}
    faults: list[str] = []
    absent = set(sheets[sheet]).difference(map(_id, rows))
    for row in rows:
        name, cell = _id(row), _text(row.cells[GRADE])
        if name in places:
            faults.append(
                f"{row.place}: the id {name} is also that of {places[name]}. Keep one of the rows."
            )
        elif owners.get(name) == sheet:
            places[name] = row.place
            if (grade := read_grade(cell)) is None:
                cause = f'"{cell:.40}" is no grade' if cell else "the grade is empty"
                faults.append(f"{row.place}: {cause}. {_FORMS}")
            else:
                judgments[name] = Judgment(grade, _text(find_field(row.cells, NOTE)))
        else:
            cause = f'"{name:.40}" is no id of this sheet' if name else "the id is empty"
            hint = did_you_mean(name, absent) if len(faults) < MAX_FAULTS else ""
            faults.append(f"{row.place}: {cause}.{hint} Restore the id, or remove the row.")
    faults += [
        f"{path}: the id {name} is missing. It was row {row} as exported. Put that row back, and grade it."
        for row, name in enumerate(sheets[sheet], 2)
        if name in absent
    ]
    if faults:
        more = [f"And {len(faults) - MAX_FAULTS:,} more."] * (len(faults) > MAX_FAULTS)
        raise InputError("\n".join([*faults[:MAX_FAULTS], *more, "No grade was stored."]))
    return Graded(path, sheet, judgments, places)


def read_grade(cell: str) -> float | None:
    text = fold(cell)
    if (word := _WORDS.get(text.rstrip("."))) is not None:
        return word
    if not (number := _NUMBER.fullmatch(text)):
        return None
    # Rounded, so that 70% and 0.7 are no disagreement.
    grade = round(float(number[1].replace(",", ".")) / (100 if number[2] else 1), 9)
    return grade if grade <= 1 else None


def _rows(path: Path) -> list[Row]:
    try:
        return read_rows(path, [ID, GRADE])
    except InputError as error:
        # The reader's remedy for a missing column is a config key, and a review has none.
        cause, by_config, _ = str(error).partition(" Name one of them in the config")
        raise InputError(
            f"{cause} Restore the header as it was exported." if by_config else cause
        ) from error


def _id(row: Row) -> str:
    return fold(_text(row.cells[ID])).upper()


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell).strip()
