"""Writing a sheet as a spreadsheet and as a page, with no answer lost."""

from base64 import b64encode
from dataclasses import asdict, replace
from hashlib import sha256
from importlib.resources import files
from itertools import count
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from directives.errors import InputError
from directives.stored import write_whole
from evaluators.tasks.files.cells import as_text
from optimize.views.sheets.reading import id_of, rows_in
from optimize.views.sheets.sheet import ID, Item, Sheet
from optimize.views.sheets.spreadsheet import as_sheet, sheet_cells
from optimize.views.text import printable


def write_sheet(sheet: Sheet, path: Path) -> str:
    """Write `path`, and the page beside it. Returns what became of a sheet that held answers."""
    write_whole(page_beside(path), as_page(sheet, path.name))
    remark = ""
    if path.exists():
        ids, is_blank = _contents(path, sheet)
        if not is_blank and ids >= {item.id for item in sheet.items}:
            return f"Kept {path}, which holds answers."
        if not is_blank:
            names = (path.with_stem(f"{path.stem}-earlier-{number}") for number in count(1))
            aside = path.rename(next(name for name in names if not name.exists()))
            remark = f"The sheet that was in {path} may hold answers, and is now {aside}."
    write_whole(path, as_sheet(sheet.blank_rows()))
    return remark


def may_hold_answers(path: Path, sheet: Sheet) -> bool:
    return path.exists() and not _contents(path, sheet)[1]


def page_beside(path: Path) -> Path:
    return path.with_suffix(".html")


def as_page(sheet: Sheet, file_name: str) -> str:
    """One file that needs no network. It saves the answers as `file_name`."""
    folder = files(__package__) / "templates"
    markup, style, script = (
        (folder / f"page.{kind}").read_text(encoding="utf-8") for kind in ("html", "css", "js")
    )
    rows = sheet_cells(sheet.blank_rows())
    content = {
        "storageKey": sheet.storage_key,
        "fileName": file_name,
        "column": sheet.column,
        "choices": [asdict(choice) for choice in sheet.choices],
        "takesText": sheet.takes_text,
        "columns": list(rows[0]),
        "items": [_shown(item, sheet, row) for item, row in zip(sheet.items, rows, strict=True)],
    }
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return environment.from_string(markup).render(
        sheet=sheet,
        content=content,
        style=style,
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def _shown(item: Item, sheet: Sheet, row: dict[str, str]) -> dict[str, object]:
    return {
        "id": item.id,
        "turns": [asdict(replace(turn, text=_visible(turn.text))) for turn in item.turns],
        "panels": [{"title": title, "text": _visible(item.cells[title])} for title in sheet.panels],
        "choices": [asdict(choice) for choice in item.choices],
        "cells": row,
    }


def _visible(text: str) -> str:
    return printable(text.replace("\r\n", "\n"))


def _contents(path: Path, sheet: Sheet) -> tuple[set[str], bool]:
    """The ids in the file, and whether it is sure that nobody has written in it."""
    try:
        rows = rows_in(path, sheet.column)
    except InputError:
        return set(), False
    ours = (ID, *sheet.items[0].cells)
    is_blank = not any(
        as_text(cell).strip()
        for row in rows
        for column, cell in row.cells.items()
        if column.partition(" (")[0] not in ours  # a long text goes on in "prompt (2)"
    )
    return set(map(id_of, rows)), is_blank
