"""A run inside another tool, which decides whether it is tracked and how its result is used."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Host(NamedTuple):
    tracks: bool


HOST: ContextVar[Host | None] = ContextVar("host", default=None)


@contextmanager
def hosted(*, tracks: bool) -> Iterator[None]:
    token = HOST.set(Host(tracks))
    try:
        yield
    finally:
        HOST.reset(token)
