import csv
import gzip
import io
import json
import subprocess
import sys
from datetime import datetime

import numpy
import openpyxl
import pandas
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from directives.errors import InputError
from evaluators.tasks.files.tables import read_rows

COLUMNS = ["prompt", "answer"]
TYPED = ["007", "NA", "null", "1.10", "12345678901234567891"]
RECORDS = [
    {"prompt": f'Café, "{{x}}"; ${{y}} {{#\n  {answer}', "answer": answer} for answer in TYPED
]


def delimited(records=RECORDS, delimiter=",", end="\n"):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerows([records[0], *(record.values() for record in records)])
    return text.getvalue().replace("\n", end)


def workbook(formats=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell, number_format in formats:
            sheet[cell].number_format = number_format
    book.save(data := io.BytesIO())
    return data.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(name, content, columns=COLUMNS, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_rows(tmp_path / name, columns, **options)

    return read


def cells(rows):
    return [row.cells for row in rows]


JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS)
SHEET = [COLUMNS, *(list(record.values()) for record in RECORDS)]
SAVED = {
    "plain.csv": delimited(),
    "excel.csv": delimited(end="\r\n").encode("utf-8-sig"),
    "mac.csv": delimited(end="\r"),
    "german.csv": delimited(delimiter=";").encode("cp1252"),
    "hint.csv": "sep=|\n" + delimited(delimiter="|"),
    "unicode.txt": delimited(delimiter="\t").encode("utf-16"),
    "title.csv": "Prompt,\nExported, by me, today\n\n" + delimited() + ",\n \n",
    "header.csv": delimited().replace("prompt,answer", " Prompt\u00a0,ANSWER "),
    "joined.csv": delimited(RECORDS[:2]) + "\ufeff" + delimited(RECORDS[2:]),
    "index.csv": pandas.DataFrame(RECORDS).to_csv(),
    "packed.tsv.gz": gzip.compress(delimited(delimiter="\t").encode()),
    "list.json": json.dumps(RECORDS, indent=1),
    "wrapped.json": json.dumps({"version": 1, "authors": [{"name": "x"}], "data": RECORDS}),
    "lines.json": JSONL,
    "spaced.jsonl": JSONL.replace("\n", "\r\n\r\n").replace('"prompt"', '"Prompt "'),
    "packed.jsonl.gz": gzip.compress(JSONL.encode()),
    "plain.parquet": pandas.DataFrame(RECORDS).to_parquet(),
    "sheets.xlsx": workbook(notes=[["Read me"]], tasks=[["My tasks"], [], *SHEET]),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_rows(read, name):
    assert cells(read(name, SAVED[name])) == RECORDS


@pytest.mark.parametrize(
    "source", [RECORDS, pandas.DataFrame(RECORDS), pandas.DataFrame(RECORDS).set_index("answer")]
)
def test_python_objects_give_the_same_rows(source):
    assert cells(read_rows(source, COLUMNS)) == RECORDS


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", 'prompt, answer\nq, "a, b"\n', {"prompt": "q", "answer": "a, b"}),
        ("a.csv", "prompt,answer\nq,  indented,\n", {"prompt": "q", "answer": "  indented"}),
        ("a.tsv", 'prompt\tanswer\n"Hi" she said\ta\n', {"prompt": '"Hi" she said', "answer": "a"}),
        (
            "a.csv",
            "prompt,answer\n" + "q" * 200_000 + ",a",
            {"prompt": "q" * 200_000, "answer": "a"},
        ),
        ("a.tsv", 'prompt\tanswer\n"if x:\n\ty()"\ta\n', {"prompt": "if x:\n\ty()", "answer": "a"}),
        ("a.csv", "prompt,Answer,answer\nq,a,b", {"prompt": "q", "Answer": "a", "answer": "b"}),
        (
            "a.jsonl",
            '{"prompt": [{"n": 1.5}], "answer": 1.10}',
            {"prompt": [{"n": 1.5}], "answer": "1.10"},
        ),
        ("a.jsonl", '{"prompt": "\\ud83d", "answer": NaN}', {"prompt": "\ufffd", "answer": None}),
        (
            "a.json",
            '[{"prompt": true, "answer": 12345678901234567891}]',
            {"prompt": True, "answer": TYPED[-1]},
        ),
    ],
    ids=range(9),
)
def test_single_rows(read, name, content, expected):
    assert cells(read(name, content)) == [expected]


def test_one_column_may_hold_commas(read):
    assert cells(read("a.csv", "prompt\nHello, you\nBye, you\n", ["prompt"])) == [
        {"prompt": "Hello, you"},
        {"prompt": "Bye, you"},
    ]


def test_a_json_row_may_lack_a_column(read):
    rows = read("a.jsonl", '{"prompt": "q"}\n\n{"prompt": "r", "answer": 1}')
    assert cells(rows) == [{"prompt": "q"}, {"prompt": "r", "answer": "1"}]
    assert rows[1].place.endswith("a.jsonl, row 3")


def test_typed_columns_become_json_values(read):
    frame = pandas.DataFrame(
        {
            "whole": [7, None],
            "long": [2**62 + 1, 1],
            "small": numpy.array([0.1, "nan"], "float32"),
            "day": [datetime(2024, 1, 5), pandas.NaT],
            "list": [numpy.array([1, 2]), None],
        }
    )
    expected = [
        {"whole": "7", "long": str(2**62 + 1), "small": "0.1", "day": "2024-01-05", "list": [1, 2]},
        {"whole": None, "long": "1", "small": None, "day": None, "list": None},
    ]
    assert cells(read_rows(frame)) == cells(read("a.parquet", frame.to_parquet(), [])) == expected


@pytest.mark.parametrize(
    ("value", "number_format", "typed"),
    [
        (7, "000", "007"),
        (1.1, "0.00", "1.10"),
        (1.256, "0.0", "1.256"),
        (0.5, "0%", "50%"),
        (0.1 + 0.2, "@", "0.3"),
    ],
)
def test_excel_formats_restore_what_was_typed(read, value, number_format, typed):
    (row,) = read("a.xlsx", workbook([("B2", number_format)], tasks=[COLUMNS, ["q", value]]))
    assert row.cells["answer"] == typed


@pytest.mark.parametrize(
    ("delimiter", "decimal", "typed", "expected"),
    [
        (";", None, ["1,5", "1,234", "1.234", "-1 234,5 €"], ["1.5", "1.234", "1234", "-1234.5 €"]),
        (";", None, ["1.5", "1,234"], ["1.5", "1,234"]),
        (";", ",", ["1,234", "1,5 + 1 = 2,5"], ["1.234", "1.5 + 1 = 2.5"]),
        (";", ".", ["1,234"], ["1,234"]),
        (",", None, ["1,234", "1.234", "007"], ["1,234", "1.234", "007"]),
        (",", None, ["(5)", "0.5-"], ["-5", "-0.5"]),
    ],
)
def test_numeric_columns(read, delimiter, decimal, typed, expected):
    content = delimited([{"prompt": "1,5", "answer": answer} for answer in typed], delimiter)
    rows = read("a.csv", content, numeric=["answer"], decimal=decimal)
    assert cells(rows) == [{"prompt": "1,5", "answer": answer} for answer in expected]


def test_a_typed_number_keeps_its_point(read):
    (row,) = read("a.jsonl", '{"prompt": "q", "answer": 1.234}', numeric=["answer"], decimal=",")
    assert row.cells["answer"] == "1.234"


REFUSED = [
    (
        "a.csv",
        "Title\nprompt,answers\nq,a",
        'no column "answer".*"prompt", "answers". Did you mean "answers"',
    ),
    ("a.jsonl", '{"prompt": "q"}', 'no column "answer"'),
    ("a.csv", "prompt,answer,answer \nq,a,b", 'row 1: 2 columns are named "answer"'),
    ("a.csv", "prompt,Answer,ANSWER\nq,a,b", "could be the column"),
    ("a.csv", 'prompt,answer\n"q\nq",a\nq,r,a', r"row 3 \(line 4\): the row has 3 cells"),
    ("a.csv", "prompt,answer\nq,a\nq\n", "row 3: the row has 1 cell"),
    ("a.csv", "prompt,answer,note\nq,1,\nq,1,5,\n", "row 3: the row has 4 cells"),
    ("a.csv", 'prompt,answer\nq,a\n"q,a\nq,a\n', "row 3: a quote is never closed"),
    ("a.csv", 'prompt,answer\n"q "x" q",a\n', "row 2: a quote does not end"),
    ("a.tsv", 'prompt\tanswer\n"q\t1\nr\t2\n12"\t3\n', "row 2: .*either 1 or 3"),
    ("a.csv", "```csv\nprompt,answer\nq,1\n```", "line 1: a Markdown fence"),
    ("a.csv", "prompt;answer\nq;1,234", "row 2: .*1.234 or 1234.*data.decimal"),
    ("a.csv", "prompt,answer\nq,#DIV/0!", "row 2: .*#DIV/0!"),
    (
        "a.jsonl",
        '{"prompt": "q", "answer": 1}\n{"prompt": "q",}',
        "line 2, column .*not valid JSON",
    ),
    ("a.jsonl", '{"prompt": "q", "answer": 1, "answer": 2}', '"answer" is given twice'),
    ("a.json", '["q"]', "row 1: this is not a record"),
    ("a.json", json.dumps({"train": RECORDS, "test": RECORDS}), "several lists"),
    ("a.json", "[" * 100_000, "nested deeper"),
    (
        "a.jsonl",
        '{"answer": 1, "prompt": ' + "[" * 102 + "]" * 102 + "}",
        "row 1: values are nested deeper",
    ),
    ("a.csv.gz", gzip.compress(b"prompt,answer")[:-5], "damaged gzip"),
    ("a.parquet", b"PAR1 cut short", "not a readable Parquet"),
    ("a.xlsx", SAVED["sheets.xlsx"][:200], "not a readable .xlsx"),
    ("a.xlsx", workbook(train=SHEET, test=SHEET), "both hold tasks"),
    ("a.xlsx", workbook(tasks=[COLUMNS, ["#REF!", 1]]), "row 2: .*#REF!"),
]


@pytest.mark.parametrize(("name", "content", "message"), REFUSED, ids=[case[2] for case in REFUSED])
def test_faults_are_named_with_their_place(read, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(name, content, numeric=["answer"])


@pytest.mark.parametrize(
    ("limit", "name", "message"),
    [
        ("tables.MAX_FILE_BYTES", "plain.csv", "larger than"),
        ("tables.MAX_FILE_BYTES", "packed.jsonl.gz", "once unpacked"),
        ("workbook.MAX_FILE_BYTES", "sheets.xlsx", "once unpacked"),
        ("frames.MAX_FILE_BYTES", "plain.parquet", "once unpacked"),
    ],
)
def test_size_limits(read, monkeypatch, limit, name, message):
    monkeypatch.setattr(f"evaluators.tasks.files.{limit}", 200)
    with pytest.raises(InputError, match=message):
        read(name, SAVED[name])


def test_a_row_has_a_limit():
    with pytest.raises(InputError, match="row 1: the row is longer"):
        read_rows([{"prompt": "x" * (2**24 + 1)}])


texts = st.text(st.sampled_from('ab1 ,;|\t\n"é€'), max_size=8)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(texts, texts), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_any_text_survives_any_delimiter(tmp_path_factory, pairs, delimiter):
    may_pass_for_rows = any({"\t", "\n"} <= set(cell) for pair in pairs for cell in pair)
    assume(delimiter != "\t" or not may_pass_for_rows)
    records = [{"prompt": f"{prompt}?", "answer": answer} for prompt, answer in pairs]
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    path.write_bytes(delimited(records, delimiter).encode())
    assert cells(read_rows(path, COLUMNS)) == records


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
def test_under_a_memory_limit_a_small_file_is_read_and_a_large_one_refused(tmp_path):
    for name, rows in (("small.csv", 500), ("large.csv", 300_000)):
        (tmp_path / name).write_text("prompt,answer\n" + "What is 1 + 2?,3\n" * rows)
    script = """
import pathlib, resource
resource.setrlimit(resource.RLIMIT_AS, (500 * 2**20, 500 * 2**20))
from evaluators.tasks.files.tables import read_rows
for name in ("small.csv", "large.csv"):
    print(len(read_rows(pathlib.Path(name))))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "500\n"
    assert "InputError: large.csv has about 300," in done.stderr
