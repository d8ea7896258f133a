"""A time limit that also ends blocking code, such as `time.sleep` or a runaway pattern.

Only a signal can do that, and so only on the main thread. SIGALRM is left to the user's code, which
often uses it.
"""

import asyncio
import signal
import sys
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar

TICK_SECONDS = 0.2
# How long code may hold the loop once it should have ended.
# Code that is cleaning up gets this much for each step.
GRACE_SECONDS = 1.0


class Watch:
    def __init__(self, limit: asyncio.Timeout) -> None:
        self.limit = limit
        self.was_interrupted = False
        self._loop = asyncio.get_running_loop()
        self._task = asyncio.current_task()
        # Cleaning up may begin after one.
        self._cancellations = self._task.cancelling() if self._task else 0
        self._held_since: float | None = None

    @property
    def is_late(self) -> bool:
        return self.limit.expired() or self._loop.time() > (self.limit.when() or 0)

    @property
    def is_cancelled(self) -> bool:
        return bool(self._task and self._task.cancelling() > self._cancellations)

    def is_stuck(self) -> bool:
        """Whether the body should have ended, and the loop that would end it has not run since."""
        if not (self.is_late or self.is_cancelled) or self._loop.is_closed():
            return False
        if (since := self._held_since) is None:
            since = self._held_since = time.monotonic()
            self._loop.call_soon_threadsafe(setattr, self, "_held_since", None)
        return time.monotonic() - since > GRACE_SECONDS


# Tasks inherit it, and a signal handler sees that of the code which it interrupts.
_OWN: ContextVar[Watch | None] = ContextVar("watch", default=None)
_watches: set[Watch] = set()  # those of the main thread
_patrol: threading.Thread | None = None
_patrol_lock = threading.Lock()


def on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@asynccontextmanager
async def time_limit(seconds: float) -> AsyncIterator[None]:
    """Raise `OverrunError` if the body ends too late, however it ends.

    The code may have swallowed its interruption.
    """
    watch = Watch(asyncio.timeout(seconds))
    try:
        async with watch.limit:
            with _watching(watch):
                yield
    except (Exception, asyncio.CancelledError):
        if watch.is_cancelled or not watch.is_late:
            raise
    if watch.is_cancelled and watch.was_interrupted:
        raise asyncio.CancelledError
    if watch.is_late:
        raise OverrunError


class OverrunError(Exception):
    """Unlike a TimeoutError, this cannot have come from the user's code."""


@contextmanager
def holding_the_loop() -> Iterator[None]:
    """Other calls cannot go on meanwhile, so the time is not counted against them."""
    started = time.monotonic()
    try:
        yield
    finally:
        for other in _watches - {_OWN.get()}:
            if not other.limit.expired():
                other.limit.reschedule((other.limit.when() or 0) + time.monotonic() - started)


@contextmanager
def _watching(watch: Watch) -> Iterator[None]:
    if sys.platform == "win32" or not on_main_thread():
        yield
        return
    token = _OWN.set(watch)
    if not _watches:
        signal.signal(signal.SIGVTALRM, _interrupt)
        # A pattern that is being matched lets no other thread run, but it does use the processor.
        signal.setitimer(signal.ITIMER_VIRTUAL, TICK_SECONDS, TICK_SECONDS)
    _watches.add(watch)
    _start_patrol()
    try:
        yield
    finally:
        _watches.discard(watch)
        if not _watches:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        _OWN.reset(token)


def _interrupt(number: int, frame: object) -> None:
    if (watch := _OWN.get()) and watch in _watches and watch.is_stuck():
        watch.was_interrupted = True
        raise asyncio.CancelledError


def _start_patrol() -> None:
    global _patrol
    with _patrol_lock:
        if _patrol is None or not _patrol.is_alive():  # none survives a fork
            _patrol = threading.Thread(target=_wake_sleepers, daemon=True)
            _patrol.start()


def _wake_sleepers() -> None:
    """Code that waits uses no processor time, so the timer never interrupts it."""
    global _patrol
    while True:
        time.sleep(TICK_SECONDS)
        with _patrol_lock:
            if not _watches:
                _patrol = None
                return
        if any(watch.is_stuck() for watch in _watches.copy()):
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGVTALRM)
