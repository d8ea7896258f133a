"""Logging while a job runs. It happens on a thread, from a copy of the record, so no model call waits for MLflow."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from copy import copy
from math import inf

from optimize.state.events import Event
from optimize.state.journal import Journal
from optimize.state.record import Record
from optimize.views.mlflow.tracking import Tracker
from optimize.views.result import spend_figures

PAUSE_SECONDS = 10.0
# The thread shares the interpreter with the job, so it rests this many times as long as it worked.
REST = 20.0


@contextmanager
def logging_live(journal: Journal, tracker: Tracker) -> Iterator[None]:
    due = time.monotonic() + PAUSE_SECONDS

    def log(record: Record, spend: dict[str, float | None]) -> None:
        nonlocal due
        started = time.monotonic()
        # The job's end logs all of this again, and reports a failure.
        with suppress(Exception):
            tracker.log_progress(record, spend)
        ended = time.monotonic()
        due = ended + max(PAUSE_SECONDS, REST * (ended - started))

    def listen(_: Event) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = inf
            thread.submit(log, _snapshot(journal.record), spend_figures(journal.record))

    with ThreadPoolExecutor(1, "beatblind-mlflow") as thread:
        journal.listeners.append(listen)
        try:
            yield
        finally:
            journal.listeners.remove(listen)


def _snapshot(record: Record) -> Record:
    """Events never change, so it is enough to copy what holds them. The accounts are not copied."""
    still = copy(record)
    still.rollouts, still.candidates = record.rollouts.copy(), record.candidates.copy()
    still.leaders = record.leaders.copy()
    return still
