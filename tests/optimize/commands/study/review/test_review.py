"""The blind review, through its command, on outputs whose right grades are known."""

import csv
import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import openpyxl
import pytest

from directives.errors import InputError
from optimize.commands.study.review import command
from optimize.commands.study.review.figures import agreement
from optimize.commands.study.review.key import Output, Outputs
from optimize.commands.study.review.sheets import read_grade
from optimize.views.sheets.sheet import Turn
from optimize.views.sheets.spreadsheet import MAX_CELL, as_sheet

SAMPLES = sorted((Path(__file__).parents[4] / "fixtures" / "formats").glob("*/review"))
FOLDER = Path("study/review")
A, B, SETTLE = (
    FOLDER / "sheets" / f"{name}.csv" for name in ("reviewer-A", "reviewer-B", "settle")
)


def outputs():
    """Family 0 has three tasks and the others one.

    The directive is right in families 0 and 1, the baseline in 3.

    The grader passes everything that the directive wrote. At task 4 both arms give the same wrong
    text.
    """
    made = []
    for task, family in enumerate([0, 0, 0, 1, 2, 3]):
        for arm, right in (("directive", family < 2), ("baseline", family == 3)):
            text = f"{'Right' if right else 'Wrong'}, café {task}"
            score = float(right or arm == "directive")
            made.append(
                Output(
                    "tiny-model",
                    arm,
                    f"T-{task}",
                    f"F-{family}",
                    0,
                    f"Question {task}?",
                    text,
                    score,
                )
            )
    return Outputs("c0ffee", 0, made)


@pytest.fixture
def review(monkeypatch, capsys):
    def run(step, *sheets, study=None):
        monkeypatch.setattr(command, "finished_outputs", lambda folder: study or outputs())
        assert command.review([step, "study", *map(str, sheets)]) == 0
        return capsys.readouterr().out

    Path("study").mkdir()
    return run


def read(path):
    return list(csv.DictReader(io.StringIO(path.read_text(encoding="utf-8-sig"), newline="")))


def write(path, rows, **dialect):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def graded(path, *mistakes):
    """Its rows, with the right grade for all but the texts in `mistakes`."""
    right = lambda text: text.startswith("Right") != (text in mistakes)  # noqa: E731
    return [{**row, "grade": "pass" if right(row["output"]) else "fail"} for row in read(path)]


def fill(path, *mistakes):
    return write(path, graded(path, *mistakes))


def stored(name):
    return json.loads((FOLDER / name).read_text(encoding="utf-8"))


def test_sheets_are_the_same_whichever_arm_model_or_score_each_text_had(review):
    review("export")
    before = [path.read_bytes() for path in sorted(A.parent.iterdir())]
    shutil.rmtree(FOLDER)
    other = {"directive": "baseline", "baseline": "directive"}
    swapped = [
        replace(output, arm=other[output.arm], condition="big", score=0.5)
        for output in outputs().outputs[::-1]
    ]
    review("export", study=replace(outputs(), outputs=swapped))
    assert [path.read_bytes() for path in sorted(A.parent.iterdir())] == before
    assert sorted(A.parent.iterdir()) == [A, A.with_suffix(".html"), B, B.with_suffix(".html")]


def test_each_reviewer_has_every_text_once_in_another_order_under_other_ids(review):
    assert "12 outputs make 11 rows" in review("export")
    first, other = ([row["output"] for row in read(path)] for path in (A, B))
    assert first != other and sorted(first) == sorted(other) == sorted(
        {output.text for output in outputs().outputs}
    )
    assert [text[-1] for text in first] != sorted(text[-1] for text in first)
    assert not {row["id"][2:] for row in read(A)} & {row["id"][2:] for row in read(B)}


def test_an_export_keeps_a_sheet_that_is_there(review):
    review("export")
    before, blank = fill(A).read_bytes(), B.read_bytes()
    B.unlink()
    assert f"Kept {A}" in review("export")
    assert (A.read_bytes(), B.read_bytes()) == (before, blank)


def test_disagreements_are_settled_blind_and_the_lift_is_by_family(review):
    review("export")
    said = review("import", fill(B, "Right, café 0", "Wrong, café 4"), fill(A))
    assert "9 of 11 (81.8%); Cohen's kappa is 0.63" in said
    assert "directive" not in said and not (FOLDER / "review.json").exists()
    disputed = {row["output"]: (row["A gave"], row["B gave"]) for row in read(SETTLE)}
    assert disputed == {"Right, café 0": ("1", "0"), "Wrong, café 4": ("0", "1")}
    with pytest.raises(InputError, match=r"settle\.csv, row 2: the grade is empty"):
        review("settle")

    fill(SETTLE)
    assert "+0.250" in review("settle")
    result = stored("review.json")
    condition = result["conditions"]["tiny-model"]
    assert (
        condition["pairs"],
        condition["families"],
        condition["directive"],
        condition["baseline"],
    ) == (6, 4, 0.5, 0.25)
    assert (condition["lift"], condition["ci"], condition["grader_lift"]) == (
        0.25,
        [-0.5, 1.0],
        0.75,
    )
    assert [result["grader"][arm]["false_passes"] for arm in ("all", "directive", "baseline")] == [
        2,
        2,
        0,
    ]
    assert {"A": 1, "B": 0} in [item["first"] for item in result["items"] if item["grade"] == 1]
    assert list(Path("study").iterdir()) == [FOLDER]

    fill(SETTLE, "Wrong, café 4")
    with pytest.raises(InputError, match="would not be blind"):
        review("settle", SETTLE)


def test_conditions_are_not_pooled_and_full_agreement_needs_no_settling(review):
    second = [
        replace(output, condition="big-model", text="Right") for output in outputs().outputs[:-1]
    ]
    study = replace(outputs(), outputs=[*outputs().outputs, *second])
    review("export", study=study)
    review("import", fill(A), fill(B), study=study)
    figures = {
        name: (condition["pairs"], condition["lift"])
        for name, condition in stored("review.json")["conditions"].items()
    }
    assert figures == {"tiny-model": (6, 0.25), "big-model": (5, 0)} and not SETTLE.exists()


def test_first_judgments_are_never_replaced(review):
    review("export")
    assert "reviewer A are stored" in review("import", fill(A))
    before = stored("first-A.json")
    with pytest.raises(InputError, match="no grades from reviewer B"):
        review("settle", B)
    with pytest.raises(
        InputError, match=r"row \d+: the grade is 0, and 1 was stored .* never replaced"
    ):
        review("import", fill(B), fill(A, "Right, café 1"))
    assert stored("first-A.json") == before and not (FOLDER / "first-B.json").exists()


def test_one_reviewer_is_enough(review):
    review("export")
    with pytest.raises(InputError, match="no grades from reviewer A or B"):
        review("settle")
    said = review("import", fill(A))
    assert "study review settle study" in said and "directive" not in said
    fill(B)
    with pytest.raises(InputError, match="holds grades of reviewer B"):
        review("settle")
    B.rename("late.csv")
    assert "+0.250" in review("settle")
    result = stored("review.json")
    assert (result["reviewers"], result["conditions"]["tiny-model"]["lift"]) == (None, 0.25)
    with pytest.raises(InputError, match="settled with one reviewer"):
        review("import", "late.csv")
    assert "+0.250" in review("settle")


def test_a_reviewer_sees_the_context_that_the_model_saw(review):
    context = (Turn("article", "The harbour froze in 1963."),)
    shown = [replace(output, context=context) for output in outputs().outputs]
    review("export", study=replace(outputs(), outputs=shown))
    assert {row["context"] for row in read(A)} == {"The harbour froze in 1963."}
    assert "The harbour froze in 1963." in A.with_suffix(".html").read_text(encoding="utf-8")


def test_one_sheet_cannot_stand_for_both_reviewers(review):
    review("export")
    copy = write(Path("second.csv"), graded(A, "Right, café 1"))
    with pytest.raises(InputError, match="both the sheet of reviewer A"):
        review("import", fill(A), copy)
    review("import", A)
    with pytest.raises(InputError, match="imported before"):
        review("import", A)


def test_every_fault_of_a_sheet_is_named_by_its_row(review):
    review("export")
    rows = graded(A)
    rows[0]["grade"], rows[1]["grade"], lost = "7", "", rows[3]["id"]
    rows[3]["id"], rows[5]["id"] = lost[:-1], read(B)[0]["id"]
    with pytest.raises(InputError) as caught:
        review("import", write(A, [*rows, rows[2]]))
    for fault in (
        'row 2: "7" is no grade',
        "row 3: the grade is empty",
        f'row 5: "{lost[:-1]}" is no id of this sheet. Did you mean "{lost}"?',
        f'row 7: "{rows[5]["id"]}" is no id of this sheet',
        f"row 13: the id {rows[2]['id']} is also that of {A}, row 4",
        f"the id {lost} is missing. It was row 5",
    ):
        assert fault in str(caught.value)
    with pytest.raises(
        InputError, match=r'no column "grade".*restore the header as it was written\.$'
    ):
        review("import", write(A, [{"id": lost, "mark": 1}]))


def test_sheets_import_as_spreadsheets_save_them(review):
    review("export")
    rows = [{" ID": row["id"].lower(), "Grade": "0,7", "Note": "a; b"} for row in read(A)[::-1]]
    book = openpyxl.Workbook()
    for row in (["Graded on Friday"], ["id", "grade"], *([row["id"], 0.7] for row in read(B))):
        book.active.append(row)
    book.active["B3"].number_format = "0%"
    book.save("b.xlsx")
    assert "kappa is undefined" in review(
        "import", write(Path("a.csv"), rows, delimiter=";"), "b.xlsx"
    )
    assert list(stored("first-A.json")["grades"].values()) == [{"grade": 0.7, "note": "a; b"}] * 11


def test_a_review_belongs_to_one_manifest_and_its_outputs(review):
    review("export")
    amended = replace(outputs(), manifest="decade")
    with pytest.raises(InputError, match="belongs to another manifest"):
        review("import", fill(A), study=amended)
    with pytest.raises(InputError, match="belongs to other outputs"):
        review("import", A, study=replace(outputs(), outputs=outputs().outputs[1:]))
    FOLDER.rename("old")
    with pytest.raises(InputError, match="holds no id of this step"):
        review("import", "old/sheets/reviewer-A.csv", study=amended)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda folder: folder.parent.name)
def test_a_stored_review_opens_to_the_same_result(review, sample):
    shutil.copytree(sample, FOLDER)
    before = stored("review.json")
    (FOLDER / "review.json").unlink()
    review("settle")
    assert {key: stored("review.json")[key] for key in before} == before


def test_kappa_matches_the_textbook_table():
    pairs = [(1, 1)] * 20 + [(1, 0)] * 5 + [(0, 1)] * 10 + [(0, 0)] * 15
    assert (agreement(pairs).agreed, agreement(pairs).kappa) == (35, pytest.approx(0.4))


def test_grades_as_people_write_them():
    grades = {"PASS": 1, "No.": 0, "TRUE": 1, "1.0": 1, ",5": 0.5, "70 %": 0.7, "5E-01": 0.5}
    grades |= dict.fromkeys(["2", "-1", "101%", "nan", "1/2", "pass?", "not pass", ""])
    assert {cell: read_grade(cell) for cell in grades} == grades


def test_a_spreadsheet_neither_runs_nor_converts_nor_cuts_a_text():
    shown = {
        "=1+1": "'=1+1",
        " @SUM(A1)": "' @SUM(A1)",
        "a;=1+1\n-cmd|' /C calc'!A0": "a;'=1+1\n'-cmd|' /C calc'!A0",
        "Steps:\r\n- one (first)\x1b": "Steps:\n- one (first)\\x1b",
        "1/2": "'1/2",
        "007": "'007",
        "42": "42",
        "x" * MAX_CELL + "=tail": "x" * MAX_CELL,
    }
    Path("sheet.csv").write_bytes(
        as_sheet([{"output": text, "grade": ""} for text in shown]).encode()
    )
    rows = read(Path("sheet.csv"))
    assert [row["output"] for row in rows] == list(shown.values())
    assert (rows[-1]["output (2)"], rows[0]["output (2)"], rows[0]["grade"]) == ("'=tail", "", "")
