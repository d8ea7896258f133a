"""Serializes calls of a user's check or judge, since few are written to run concurrently."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import Any

from evaluators.scoring.functions import Function, HungError, call_user

# A function is the bottleneck once it has been busy for this long, and for this share of the time.
BUSY_SECONDS, BUSY_SHARE = 10.0, 0.5
# A slow call is followed by a pause this long, in which the replies that arrived meanwhile are
# read.
PAUSE_SECONDS, SLOW_SECONDS = 0.005, 0.05

_ADVISE: ContextVar[Callable[[str], None]] = ContextVar(
    "advise", default=logging.getLogger("beatblind").warning
)


@contextmanager
def advising(listener: Callable[[str], None]) -> Iterator[None]:
    """Tell `listener` when a function holds up the run."""
    token = _ADVISE.set(listener)
    try:
        yield
    finally:
        _ADVISE.reset(token)


class Turns:
    """Limits how many calls of a user's function run at once.

    With a concurrency of 1 the function is called as its author would call it: on this thread, and
    alone.

    So it may use a module's SQLite connection, a fixed scratch file, `redirect_stdout`, `chdir` or
    `signal.alarm`. `remedy` is the setting that lets its calls overlap, if there is one.
    """

    def __init__(
        self, function: Function, role: str, concurrency: int, timeout: float, remedy: str = ""
    ):
        self._function = function
        self._role = role
        self._timeout = timeout
        self._slots = asyncio.Semaphore(concurrency)
        self._alone = concurrency == 1
        self._remedy, self._may_advise = remedy, bool(remedy) and self._alone
        self._hang: HungError | None = None
        self._first_call: float | None = None
        self._busy = 0.0

    async def call(self, *arguments: object, what: str) -> Any:
        async with self._slots:
            if self._hang:  # or each call in the queue would wait out the limit again
                raise self._hang
            started = time.monotonic()
            try:
                with _coming_back() if self._alone else nullcontext():
                    result = await call_user(
                        self._function,
                        *arguments,
                        what=what,
                        timeout=self._timeout,
                        in_place=self._alone,
                    )
            except HungError as error:
                self._hang = error
                raise
            if self._alone and time.monotonic() - started > SLOW_SECONDS:
                await asyncio.sleep(PAUSE_SECONDS)
            self._count(started)
            return result

    def _count(self, started: float) -> None:
        now = time.monotonic()
        role = self._role
        self._first_call = self._first_call or started
        self._busy += now - started
        if self._may_advise and self._busy > max(
            BUSY_SECONDS, BUSY_SHARE * (now - self._first_call)
        ):
            self._may_advise = False
            _ADVISE.get()(
                f"Most of the time goes to your {role}, which is called for one reply at a time. "
                f"If its calls share no file, connection or global state, add {self._remedy}."
            )


@contextmanager
def _coming_back() -> Iterator[None]:
    """Restore the working folder afterwards, since the run's own paths are relative to it.

    A server's working folder may be gone, or closed to it.
    """
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(chdir(os.curdir))
        yield
