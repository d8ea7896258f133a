"""The folder reader, and the environment's tools."""

from datetime import date
from pathlib import Path

import pytest

from directives.errors import InputError
from evaluators import Attempt, Task, ToolError
from evaluators.workers.config import WorkerConfig
from evaluators.workers.research.documents import read_documents
from evaluators.workers.research.environment import PAGE_CHARACTERS, Research

ARCHIVE = {
    "2031-03-01-notice.md": "The pump stopped. The pump is old. Pumps fail.",
    "lab/report.txt": (
        "Date: 2031-03-10\n\nA seal of the pump had cracked, the caf\u00e9 said, "
        "among many other words."
    ),
    "2031-03-11-bill.md": "The pump cost 900 crowns.",
}


def folder(files, name="docs"):
    for path, content in files.items():
        (file := Path(name, path)).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def reader(files=ARCHIVE, **fields):
    return Research.of(folder(files)).open(
        Task("t", ({"role": "user", "content": "Why?"},), fields)
    )


def found(results):
    return [line[1 : line.index("]")] for line in results.splitlines() if line.startswith("[")]


def test_search_ranks_by_bm25_and_ignores_case_accents_and_endings():
    tools = reader()
    assert found(tools.search("PUMPS"))[0] == "2031-03-01-notice.md"
    assert found(tools.search("pump cracks cafe"))[0] == "lab/report.txt"
    assert tools.search("turbine") == "No document matches."


@pytest.mark.parametrize(
    "query", ['"seal', "seal*) OR (", "text: seal", "NOT seal", "NEAR(seal)", "seal\0\ud800 \u2014"]
)
def test_a_query_is_only_words(query):
    assert found(reader().search(query)) == ["lab/report.txt"]


@pytest.mark.parametrize("column", ["as_of", "As of"])
def test_neither_search_nor_read_crosses_the_cutoff(column):
    tools = reader(**{column: "2031-03-10"})
    assert sorted(found(tools.search("pump crowns bill"))) == [
        "2031-03-01-notice.md",
        "lab/report.txt",
    ]
    refusals = []
    for name in ("2031-03-11-bill.md", "2031-03-11-none.md"):
        with pytest.raises(ToolError) as refusal:
            tools.read(name)
        refusals.append(str(refusal.value).replace(name, ""))
    assert refusals[0] == refusals[1]
    assert "cracked" in tools.read("Report.txt")
    assert tools.reads == ["lab/report.txt"]


def test_reading_cannot_leave_the_folder():
    Path("keys.txt").write_text("secret")
    tools = reader(
        {**ARCHIVE, "tasks.csv": "secret", ".git/notes.md": "secret", "~$draft.txt": b"\0"}
    )
    for name in ("../keys.txt", str(Path("keys.txt").resolve()), "tasks.csv", ".git/notes.md", ""):
        with pytest.raises(ToolError, match="no document"):
            tools.read(name)
    assert tools.search("secret") == "No document matches."
    Path("docs/link.md").symlink_to("../keys.txt")
    with pytest.raises(InputError, match=r"link\.md is a link that leads out"):
        read_documents("docs")


def test_a_long_document_is_read_in_pages():
    tools = reader({"long.md": "a" * PAGE_CHARACTERS + "the end"})
    assert tools.read("long.md", 2) == "[long.md] (undated), page 2 of 2\nthe end"
    with pytest.raises(ToolError, match="from 1 to 2"):
        tools.read("long.md", 3)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("2031/03/24/a.md", "text"),
        ("minutes_20310324.TXT", "text"),
        ("a.md", '---\ntitle: A\ndate: "2031-03-24T09:00:00Z"\n---\ntext'),
        ("a.md", "# A\n\n**Date:** March 24th, 2031"),
        ("a.txt", "Date: Mon, 24 Mar 2031 10:00:00 +0000\r\n".encode("utf-16")),
        ("a.txt", "Caf\u00e9\rPublished:\u00a024.03.2031".encode("cp1252")),
        ("2031-01-01.md", "Date: 2031-02-01\nLast updated: 3/24/2031"),
        ("a.md", "Published: 2031-01-01, revised 24 March 2031"),
    ],
)
def test_a_date_is_read_as_people_write_it_and_the_latest_counts(name, content):
    assert [document.day for document in read_documents(folder({name: content}))] == [
        date(2031, 3, 24)
    ]


@pytest.mark.parametrize(
    ("files", "as_of", "message"),
    [
        ({"a.md": "text"}, "2031-03-10", '"a.md" cannot be held .* it has no date'),
        ({"a.md": "Date: 03/04/2031"}, "2031-03-10", '"a.md" .* either way round'),
        (ARCHIVE, "2031-02-30", 'Task t, column "as_of": "2031-02-30" is no date'),
        ({"a.pdf": b"%PDF-"}, "", r"a.pdf is not plain text. Export it as a.txt"),
        ({"a.txt": b"%PDF-1.7\n%\xe2\xe3\xcf\xd3"}, "", "a.txt, line 2: .* The file is binary"),
        ({"a.txt": "\n"}, "", "a.txt is empty"),
        ({"a.png": b""}, "", "holds no documents"),
        ({}, "", "docs is not a folder"),
    ],
)
def test_what_cannot_be_read_or_dated_is_refused(files, as_of, message):
    with pytest.raises(InputError, match=message):
        reader(files, as_of=as_of)


def test_the_identity_follows_the_documents_and_not_their_place():
    def identity(name, **changed):
        return WorkerConfig.model_validate(
            {"documents": Path(folder(ARCHIVE | changed, name))}
        ).identity()

    assert identity("here") == identity("there", **{"lab/report.pdf": b"%PDF-"})
    assert identity("here") != identity(
        "here", **{"2031-03-11-bill.md": "The pump cost 901 crowns."}
    )


def test_the_check_rises_with_reading_and_fails_a_citation_of_what_was_only_searched():
    research, tools = Research.of(folder(ARCHIVE)), reader()
    tools.search("crowns")
    scores = []
    for name in ("lab/report.txt", "2031-03-01-notice.md"):
        tools.read(name)
        scores.append(research.score(tools, Attempt("A seal [report.txt]."))[0])
    assert 0 < scores[0] < scores[1] < 1
    assert research.score(tools, Attempt("A seal."))[0] == 0
    assert research.score(tools, Attempt("A seal [report.txt], for 900 [2031-03-11-bill.md].")) == (
        0,
        "It cites what was never read: 2031-03-11-bill.md.",
    )
