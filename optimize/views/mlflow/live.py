"""Logging while a job runs: on a thread, from a copy of the record, so no call waits for it."""

import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from copy import copy
from functools import partial
from math import inf
from typing import Any

from optimize.state.events import Event
from optimize.state.record import Record
from optimize.views.mlflow.tracking import Tracker
from optimize.views.mlflow.watchdog import in_background, waited_for
from optimize.views.result import spend_figures

PAUSE_SECONDS = 10.0
# The thread shares the interpreter with the job, so it rests this many times as long as it worked.
REST = 20.0


class LiveLog:
    """A journal listener."""

    def __init__(self, record: Record, tracker: Tracker) -> None:
        self._record = record
        self._tracker = tracker
        self._due = time.monotonic() + PAUSE_SECONDS
        self._logging: Future[None] | None = None

    def __call__(self, _: Event) -> None:
        if time.monotonic() >= self._due:
            self._due = inf
            log = partial(self._log, _snapshot(self._record), spend_figures(self._record))
            self._logging = in_background(log)

    def wait(self) -> None:
        """Let what is being logged end, so that it cannot overwrite the final figures."""
        if self._logging:
            waited_for(self._logging)

    def _log(self, record: Record, spend: Mapping[str, Any]) -> None:
        started = time.monotonic()
        # The job's end logs all of this again, and reports a failure.
        with suppress(Exception):
            self._tracker.log_progress(record, spend)
        ended = time.monotonic()
        self._due = ended + max(PAUSE_SECONDS, REST * (ended - started))


def _snapshot(record: Record) -> Record:
    """Events never change, so it is enough to copy what holds them. The accounts are not copied."""
    still = copy(record)
    still.rollouts = record.rollouts.copy()
    still.candidates = record.candidates.copy()
    still.leaders = record.leaders.copy()
    return still
