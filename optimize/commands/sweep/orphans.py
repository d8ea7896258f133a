"""A sweep's workers must not outlive its driver, or they would spend with nobody to stop them."""

import multiprocessing
import os
import threading
import time
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from directives.errors import InputError
from optimize.state.journal import FILE

POLL_SECONDS = 0.1
# Enough for the workers of a driver that was just killed to end.
WAIT_SECONDS = 5.0


@cache
def end_with(driver: int) -> None:
    """In a process that `driver` started. Ray's workers are not, and Ray ends them itself."""
    parent = multiprocessing.parent_process()
    if parent and parent.pid == driver:
        _exit_if_orphaned(driver)
        threading.Thread(target=_watch, args=(driver,), daemon=True).start()


def wait_until_free(out: Path) -> None:
    """A job that another process holds has not failed, so the sweep may not gate the others without
    it.
    """
    if not (out / FILE).exists():
        return
    try:
        with FileLock(out / ".lock", timeout=WAIT_SECONDS):
            pass
    except Timeout:
        raise InputError(
            f"Another process is working in {out}, which is a job of this sweep. "
            "Wait for it to end, then run the same command again."
        ) from None


def _watch(driver: int) -> None:
    while True:
        time.sleep(POLL_SECONDS)
        _exit_if_orphaned(driver)


def _exit_if_orphaned(driver: int) -> None:
    if os.getppid() != driver:
        os._exit(1)  # the journal is safe at any moment, and an orderly end would make more calls
