"""A sheet of labels, written and read back after people and spreadsheets have had it."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest

from directives.errors import InputError
from optimize.views.sheets.files import as_page, write_sheet
from optimize.views.sheets.reading import read_filled
from tests.support import helpdesk
from tests.support.ballots import question, sheet
from tests.support.helpdesk import read_sheet

FILE = Path("labels.csv")
BANDS = {"normalizer": "label", "classes": ("1", "2", "1-2", "10-20", "007", "true", "+1", "50%")}
PAIRS = [
    question(1, "Où est Łódź?", "March 4", "007"),
    question(2, "أين طلبي؟", "في الطريق", "لا أعرف"),
    question(3, "=1+1\r\nsecond line", "Yes.", "Yes!"),
]


def filled(made, *answers):
    write_sheet(made, FILE)
    return [{**row, made.column: cell} for row, cell in zip(read_sheet(FILE), answers, strict=True)]


def read(made, rows, **dialect):
    return read_filled(helpdesk.write_sheet(FILE, rows, **dialect), [made]).answers


def answer(cell, replies=(), **ballot):
    made = sheet([question(1, "Which?", *replies)], **ballot)
    return read(made, filled(made, cell))["Q1"]


@pytest.mark.parametrize(
    ("cell", "meant"),
    [
        *[(date, "1-2") for date in ("1-2", "2-Jan", "01. Feb", "2026-01-02", "1/2/2026")],
        *[("Oct-20", "10-20"), ("7", "007"), ("'007", "007"), ("TRUE", "true"), ("WAHR", "true")],
        *[("'+1", "+1"), ("'1", "1"), ("2.0", "2"), ("0,5", "50%"), ("Cannot tell", "?")],
    ],
)
def test_a_class_is_read_as_it_was_meant(cell, meant):
    assert answer(cell, **BANDS) == meant


@pytest.mark.parametrize(
    ("normalizer", "replies", "cell", "meant"),
    [
        ("numeric", ("12", "15"), "12.0", "12"),
        ("numeric", ("12", "15"), "1,5", "1.5"),
        ("numeric", ("1234", "15"), "1,234", "1234"),
        ("numeric", ("-3", "3"), "'-3", "-3"),
        ("text", ("00501", "paris"), "501", "00501"),
        ("text", ("00501", "paris"), "'501", "501"),
        ("text", ("march 4", "9:30"), "4-Mar", "march 4"),
        ("text", ("march 4", "9:30"), "09:30:00", "9:30"),
        ("text", ("1.50", "1.5"), "1.50", "1.50"),
        ("text", ("lyon", "paris"), "Rome.", "rome"),
    ],
)
def test_another_closed_answer_is_read_as_it_was_meant(normalizer, replies, cell, meant):
    assert answer(cell, replies, normalizer=normalizer) == meant


@pytest.mark.parametrize(
    ("cell", "ballot", "cause"),
    [
        ("1", BANDS, r'"1" may be "1" or "\+1"'),
        ("2-Okt", BANDS, "a spreadsheet seems to have made"),
        ("4-Mar", {"normalizer": "numeric"}, "a spreadsheet seems to have made"),
        ("1.23457E+12", {"normalizer": "numeric"}, "a spreadsheet seems to have made"),
        ("dunno", {"normalizer": "numeric"}, "holds no numeric answer"),
        ("biling", {"normalizer": "label", "classes": ("billing",)}, 'Did you mean "billing"'),
    ],
)
def test_an_answer_in_doubt_is_refused_by_its_row(cell, ballot, cause):
    with pytest.raises(InputError, match=f"labels.csv, row 2: .*{cause}"):
        answer(cell, **ballot)


def test_a_sheet_comes_back_the_same_from_a_spreadsheet():
    made, meant = sheet(PAIRS, kind="open"), {"Q1": "left", "Q2": "tie", "Q3": "right"}
    rows = filled(made, "Left", "t", " R ")
    assert rows[2]["prompt"].startswith("'=")
    rows[0] |= {"left": "4-Mar", "right": "7"}
    assert read(made, rows[::-1], delimiter=";", encoding="cp1252") == meant
    book = openpyxl.Workbook()
    rows[0]["left"] = datetime(2026, 3, 4)
    for cells in (["Labelled on Friday"], list(rows[0]), *(list(row.values()) for row in rows)):
        book.active.append(cells)
    book.save("labels.xlsx")
    assert read_filled(Path("labels.xlsx"), [made]).answers == meant


@pytest.mark.parametrize(
    ("row", "edit", "cause"),
    [
        (2, {"left": "Yes!", "right": "Yes."}, '"left" is not what was written for Q3'),
        (1, {"left": "وصل أمس"}, '"left" is not what was written for Q2'),
        (0, {"prompt": "Where is Rome?"}, '"prompt" is not what was written for Q1'),
        (0, {"id": "Q2"}, "is also that of"),
        (0, {"id": "QFROMBEFORE"}, "is no id of this sheet"),
        (0, {"better": "both"}, '"both" is no answer'),
    ],
)
def test_an_edited_sheet_is_refused_by_name(row, edit, cause):
    made = sheet(PAIRS, kind="open")
    rows = filled(made, "left", "left", "left")
    rows[row] |= edit
    with pytest.raises(InputError, match=rf"labels\.csv, row \d: .*{cause}"):
        read(made, rows)


def test_another_runs_sheet_is_refused_and_set_aside_with_its_answers():
    earlier, later = sheet(PAIRS[:1], kind="open"), sheet(PAIRS[1:], kind="open")
    begun = helpdesk.write_sheet(FILE, filled(earlier, "left")).read_bytes()
    with pytest.raises(InputError, match=r"labels\.csv holds no id .* sheet of another run"):
        read_filled(FILE, [later])
    assert "labels-earlier-1.csv" in write_sheet(later, FILE)
    assert Path("labels-earlier-1.csv").read_bytes() == begun
    assert write_sheet(earlier, FILE) == "" and [row["id"] for row in read_sheet(FILE)] == ["Q1"]


@pytest.mark.parametrize("kind", ["open", "closed"])
def test_the_page_is_the_same_whichever_arm_wrote_what(kind):
    swapped = [replace(asked, weights=((-1.0, 1.0),), judged=(0.2, 0.9)) for asked in PAIRS]
    assert as_page(sheet(PAIRS, kind=kind), "a.csv") == as_page(sheet(swapped, kind=kind), "a.csv")
