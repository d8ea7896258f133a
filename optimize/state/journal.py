"""`out/journal.jsonl`, the run's record: a header with the format, then one event a line."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, get_args

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from directives.credentials import masked
from directives.errors import BeatblindError, InputError
from directives.stored import check_format
from optimize.state.events import Decided, Event, Look, Noted, Opened, Searched
from optimize.state.findings import Findings
from optimize.state.record import Record

FORMAT = 1
FILE = "journal.jsonl"

_KINDS = {kind.__name__.encode(): kind for kind in get_args(Event)}
_codec: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


class Journal:
    """An event is written before it takes effect. With no file, the journal lives in memory."""

    def __init__(self, record: Record | None = None, file: BinaryIO | None = None) -> None:
        self.record = record or Record()
        self.listeners: list[Callable[[Event], None]] = []
        self._file = file
        self._failure: BeatblindError | None = None

    def emit(self, event: Event) -> None:
        if self._file:
            self._write(self._file, event)
        self.record.apply(event)
        for listener in self.listeners:
            listener(event)

    def note(self, text: str) -> None:
        if text not in self.record.notes:
            self.emit(Noted(text))

    def _write(self, file: BinaryIO, event: Event) -> None:
        # After a failed write the last line may be torn, and nothing may follow it.
        if self._failure:
            raise self._failure
        try:
            line = memoryview(encode(event))
            while line:
                line = line[file.write(line) :]
            if isinstance(event, Searched | Look | Decided | Findings):
                os.fsync(file.fileno())
        except OSError as error:
            self._failure = BeatblindError(
                f"{file.name} cannot be written: {error.strerror}. "
                "Free some space, then run the same command again."
            )
            raise self._failure from error


@contextmanager
def open_journal(out: Path) -> Iterator[Journal]:
    """Fold the journal in `out`, or begin one, and keep other processes out of it."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock = FileLock(out / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another process is working in {out}. Wait for it to end, or choose another out=."
        ) from None
    except OSError as error:
        raise InputError(
            f"out: {out} cannot be used as a folder ({error.strerror}). Choose another."
        ) from error
    with lock, (out / FILE).open("ab", buffering=0) as file:
        record, whole = _fold(out / FILE)
        file.truncate(whole)
        if not whole:
            file.write(json.dumps({"format": FORMAT}).encode() + b"\n")
        yield Journal(record, file)


def read_record(out: Path) -> Record:
    """The state of the run in `out`, which may still be going."""
    if not (out / FILE).is_file():
        raise InputError(f"{out} holds no {FILE}. Name the `out` folder of a run.")
    return _fold(out / FILE)[0]


def record_in(out: Path) -> Record:
    """Blank if no run has begun there."""
    return read_record(out) if (out / FILE).exists() else Record()


def first_config(out: Path) -> Mapping[str, Any]:
    """The config that the run in `out` began with, if any, read without the rest."""
    with suppress(OSError, ValueError), (out / FILE).open("rb") as file:
        for line in islice(file, 3):
            if line.startswith(b'{"Opened"') and isinstance(opened := decode(line), Opened):
                return opened.config
    return {}


def encode(event: Event) -> bytes:
    body = _codec(type(event)).dump_json(event, exclude_defaults=True, fallback=repr)
    return b'{"%b":%b}\n' % (type(event).__name__.encode(), _masked(body))


def decode(line: bytes) -> Event:
    name, _, body = line[2:].partition(b'":')
    event: Event = _codec(_KINDS[name]).validate_json(_masked(body.rstrip()[:-1]))
    return event


def _masked(body: bytes) -> bytes:
    """An event without the credentials that stored format 1 may hold in a model's settings."""
    if b'base_url":' not in body and b'"command":' not in body:
        return body
    document = json.loads(body)
    hidden = masked(document)
    return body if hidden == document else json.dumps(hidden).encode()


def _fold(path: Path) -> tuple[Record, int]:
    """Read the record, and the size of the whole lines.

    A last line with no end was torn by a kill, and is ignored.
    """
    record = Record()
    whole = 0
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                break
            try:
                if number == 1:
                    check_format(path, json.loads(line).get("format"), FORMAT)
                else:
                    record.apply(decode(line))
            except InputError:
                raise
            except (ValueError, KeyError, AttributeError) as error:
                raise InputError(
                    f"{path}, line {number}, is damaged or from a later release. "
                    "Upgrade beatblind, or choose another out=; replies that were paid for stay "
                    "in the reply cache."
                ) from error
            whole += len(line)
    return record, whole
