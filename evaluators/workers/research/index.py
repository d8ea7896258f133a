"""BM25 search over documents, by SQLite's FTS5."""

import re
import sqlite3
import threading
import unicodedata
import weakref
from collections.abc import Sequence
from datetime import date

from evaluators.workers.research.documents import Document

MAX_TERMS = 64
SNIPPET_WORDS = 24
SNIPPET_CHARACTERS = 300


class Index:
    """A full-text index of the documents.

    It is built at the first search, and serves all attempts, from any thread.
    """

    def __init__(self, documents: Sequence[Document]) -> None:
        self._documents = documents
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None

    def search(self, query: str, until: date | None, limit: int) -> list[tuple[Document, str]]:
        """The best matches up to the day `until` for any word of `query`, with snippets."""
        # Each word is quoted, so that nothing in a query is read as FTS5's own syntax.
        words = list(
            dict.fromkeys(re.findall(r'[^\s"\x00]+', unicodedata.normalize("NFC", query)))
        )[:MAX_TERMS]
        terms = " OR ".join(
            f'"{part}"' for word in words for part in re.split(r"[!-/:-@\[-`{-~]", word) if part
        )
        if not terms:
            return []
        with self._lock:
            self._database = self._database or self._build()
            rows = self._database.execute(
                "SELECT rowid, snippet(pages, 1, '', '', '...', ?) FROM pages WHERE pages MATCH ? "
                "AND day <= ? ORDER BY bm25(pages), rowid LIMIT ?",
                (
                    SNIPPET_WORDS,
                    terms.encode(errors="replace").decode(),
                    (until or date.max).toordinal(),
                    limit,
                ),
            ).fetchall()
        return [
            (self._documents[at], " ".join(snippet.split())[:SNIPPET_CHARACTERS])
            for at, snippet in rows
        ]

    def _build(self) -> sqlite3.Connection:
        database = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, database.close)
        database.execute(
            "CREATE VIRTUAL TABLE pages USING fts5(name, text, day UNINDEXED, "
            "tokenize='porter unicode61')"
        )
        rows = (
            (at, document.name, document.text, (document.day or date.max).toordinal())
            for at, document in enumerate(self._documents)
        )
        database.executemany("INSERT INTO pages (rowid, name, text, day) VALUES (?, ?, ?, ?)", rows)
        return database
