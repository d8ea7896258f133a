"""A durable store of replies that every run on one machine shares."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from directives.errors import BeatblindError
from directives.stored import check_format

FORMAT = 1


class ReplyCache:
    """Stores replies by their request's key. With no path it lives in memory."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        with self._explained():
            if path is None:
                self._connect(":memory:")
                return
            path.parent.mkdir(parents=True, exist_ok=True)
            # SQLite does not wait for other processes while it switches to a write-ahead log.
            with FileLock(path.with_suffix(".lock")):
                self._connect(str(path))

    def get(self, key: str) -> bytes | None:
        with self._explained():
            row = self._database.execute(
                "SELECT CAST(value AS BLOB) FROM replies WHERE key = ?", (key,)
            ).fetchone()
        return row[0] if row else None

    def put(self, key: str, value: bytes) -> None:
        with self._explained():
            self._database.execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", (key, value))

    def close(self) -> None:
        self._database.close()

    def _connect(self, location: str) -> None:
        self._database = sqlite3.connect(
            location, timeout=60, isolation_level=None, check_same_thread=False
        )
        (found,) = self._database.execute("PRAGMA user_version").fetchone()
        check_format(Path(location), found, FORMAT)
        self._database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, value BLOB NOT NULL);"
        )
        if not found:
            self._database.execute(f"PRAGMA user_version = {FORMAT}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise BeatblindError(
                f"The reply cache {self._path} failed: {error}. "
                "Free some disk space, or move the file away if it is "
                "damaged, then run the same command again."
            ) from error
