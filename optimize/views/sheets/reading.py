"""Reads the answers from a sheet that comes back, however a spreadsheet saved it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from directives.errors import InputError, did_you_mean
from evaluators.tasks.files.cells import Row, as_text
from evaluators.tasks.files.headers import fold
from evaluators.tasks.files.tables import read_rows
from optimize.views.sheets.conversions import is_same_text, plain
from optimize.views.sheets.sheet import ID, NOTE, Sheet, UnreadableAnswer
from optimize.views.sheets.spreadsheet import sheet_cells

MAX_FAULTS = 10


@dataclass(frozen=True)
class Filled:
    """A file that came back, and which `sheet` it is. A row with no answer is only in `places`."""

    path: Path
    sheet: Sheet
    answers: dict[str, str] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)


def read_filled(path: Path, sheets: Sequence[Sheet], *, whole: bool = False) -> Filled:
    """Its ids tell which of the `sheets` it is. A `whole` one must answer every row.

    Every fault is named at once, up to a limit.
    """
    rows = rows_in(path, sheets[0].column)
    filled = Filled(path, _which(path, rows, sheets))
    faults = list(islice(_fill(filled, rows, whole=whole), MAX_FAULTS + 1))
    if faults:
        more = ["And more."] if len(faults) > MAX_FAULTS else []
        ending = f"Nothing was stored, and {path} is as you left it."
        raise InputError("\n".join([*faults[:MAX_FAULTS], *more, ending]))
    return filled


def rows_in(path: Path, column: str) -> list[Row]:
    if path.suffix.lower() in (".html", ".htm"):
        raise InputError(f"{path} is the page. Press its Save button, and name the CSV file.")
    try:
        return read_rows(path, [ID, column])
    except InputError as error:
        # The reader's remedy for a missing column is a config key, and a sheet has none.
        cause, by_config, _ = str(error).partition(" Name one of them in the config")
        if not by_config:
            raise
        raise InputError(
            f"{cause} If it is the right file, restore the header as it was written."
        ) from error


def id_of(row: Row) -> str:
    return fold(as_text(row.cells[ID])).upper()


def _which(path: Path, rows: Sequence[Row], sheets: Sequence[Sheet]) -> Sheet:
    owners = {item.id: place for place, sheet in enumerate(sheets) for item in sheet.items}
    found = Counter(owners[name] for name in map(id_of, rows) if name in owners)
    if not found:
        like = " or ".join(sheet.items[0].id for sheet in sheets)
        raise InputError(
            f"{path} holds no id of this step, such as {like}. It is the sheet of another run, "
            "or of an earlier step. Name the sheet that was written for this one."
        )
    return sheets[found.most_common(1)[0][0]]


def _fill(filled: Filled, rows: Sequence[Row], *, whole: bool) -> Iterator[str]:
    """Enter each row's answer, and yield the faults."""
    sheet = filled.sheet
    items = {item.id: item for item in sheet.items}
    cells = sheet_cells([item.cells for item in sheet.items])
    written = dict(zip(items, cells, strict=True))
    texts = {plain(text) for row in cells for text in row.values()}
    absent = items.keys() - map(id_of, rows)
    for row in rows:
        name = id_of(row)
        cell = as_text(row.cells[sheet.column]).strip()
        found = {fold(title): as_text(text) for title, text in row.cells.items()}
        if name not in items:
            if name or cell:  # otherwise it is a remark under the table
                yield f"{row.place}: {_foreign(name, absent)}"
            continue
        if name in filled.places:
            twin = filled.places[name]
            yield f"{row.place}: the id {name} is also that of {twin}. Keep one of the rows."
            continue
        filled.places[name] = row.place
        filled.notes[name] = found.get(NOTE, "").strip()
        if column := _edited_column(written[name], found, texts):
            yield (
                f'{row.place}: "{column}" is not what was written for {name}, so the answer may '
                "be to another question. Undo the edit, or the sorting of a single column."
            )
        elif cell or whole:
            try:
                filled.answers[name] = sheet.read(items[name], cell)
            except UnreadableAnswer as error:
                yield f"{row.place}: {error}"
    for number, name in enumerate(items if whole else (), 2):
        if name in absent:
            yield (
                f"{filled.path}: the id {name} is missing. It was row {number} as written. "
                "Put that row back, and answer it."
            )


def _foreign(name: str, absent: set[str]) -> str:
    if not name:
        return "the id is empty. Restore it, or remove the row."
    hint = did_you_mean(name, absent)
    cause = hint or " It may be from an earlier one."
    return f'"{name:.40}" is no id of this sheet.{cause} Restore the id, or remove the row.'


def _edited_column(written: Mapping[str, str], found: Mapping[str, str], texts: set[str]) -> str:
    """`texts` are all that the sheet had in any row. A column may be deleted or cleared."""
    for column, text in written.items():
        cell = found.get(fold(column), "")
        if plain(cell) in ("", plain(text)):
            continue
        if plain(cell) in texts or not is_same_text(text, cell):
            return column
    return ""
