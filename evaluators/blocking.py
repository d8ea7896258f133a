"""Waits for a coroutine from plain code, also under a running event loop, as in a notebook."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

Value = TypeVar("Value")


def wait_for(coroutine: Coroutine[Any, Any, Value]) -> Value:
    """Run a coroutine to its end.

    It runs on the caller's thread, where the caller's SQLite connections work and Ctrl-C arrives.
    """
    with outside_the_loop():
        return asyncio.run(coroutine)


@contextmanager
def outside_the_loop() -> Iterator[None]:
    """Let plain code start an event loop of its own.

    The running loop is held up by that code in any case.
    """
    running = asyncio._get_running_loop()
    # From Python 3.14 a thread has one current task, whichever loop it belongs to.
    task = asyncio.current_task() if running else None
    if running and task:
        asyncio._leave_task(running, task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(running)
        if running and task:
            asyncio._enter_task(running, task)
        if running:
            asyncio.set_event_loop(running)  # `asyncio.run` unsets it
