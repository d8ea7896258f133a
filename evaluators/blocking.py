"""Waiting for a coroutine from plain code, also where an event loop is already running, as in a notebook."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

Value = TypeVar("Value")


def wait_for(coroutine: Coroutine[Any, Any, Value]) -> Value:
    if not _loop_is_running():
        return asyncio.run(coroutine)
    started: Future[asyncio.Task[Value]] = Future()

    async def main() -> Value:
        task = asyncio.create_task(coroutine)
        started.set_result(task)
        return await task

    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(asyncio.run, main())
        try:
            return outcome.result()
        except KeyboardInterrupt:
            # The interrupt reaches this thread only, and the other would go on spending.
            with suppress(RuntimeError):
                started.result().get_loop().call_soon_threadsafe(started.result().cancel)
            raise


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
