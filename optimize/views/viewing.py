"""Attaching the views to a run, so that none of them can fail it."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from rich.console import Console

from directives.registry import cause_of
from optimize.state.journal import Journal
from optimize.views.guest import HOST
from optimize.views.mlflow.live import logging_live
from optimize.views.mlflow.registration import register_promotion
from optimize.views.mlflow.tracking import Tracker
from optimize.views.report.page import write_report
from optimize.views.result import result_of, write_result
from optimize.views.terminal.console import console, say
from optimize.views.terminal.progress import ProgressView

Tracking = TypeVar("Tracking", bound=Tracker)


@contextmanager
def viewing(journal: Journal, out: Path, progress: Console | None) -> Iterator[None]:
    """Show and track the job that runs inside, and write its files when it ends."""
    record = journal.record
    assert record.opened
    tracker = track(journal, Tracker)
    try:
        with ExitStack() as stack:
            # Otherwise the collector walks all that MLflow imported, over and over, between model calls.
            gc.freeze()
            stack.callback(gc.unfreeze)
            if tracker:
                stack.enter_context(logging_live(journal, tracker))
            if progress:
                view = ProgressView(progress, record, record.opened.plan)
                if view.bar:
                    stack.enter_context(view.bar)
                journal.listeners.append(view)
                stack.callback(journal.listeners.remove, view)
            yield
    except BaseException as error:
        with harmless(f"Writing the report in {out}"):
            write_report(record, out)
        if tracker:
            with harmless("MLflow"):
                tracker.log_unfinished(out, _status_after(error))
        raise
    tracker = tracker or track(journal, Tracker)  # a server that was down at the start may be back
    result = result_of(record, out)
    with harmless(f"Writing the results in {out}"):
        write_result(result)
    with harmless(f"Writing the report in {out}"):
        write_report(record, out)
    if tracker:
        with harmless("MLflow"):
            tracker.finish(result)
        # Each has its own guard, since a server may refuse prompts or traces and still take runs.
        with harmless("Registering the prompt in MLflow"):
            register_promotion(record)
        with harmless("Logging traces to MLflow"):
            tracker.log_traces()


@contextmanager
def harmless(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001 - a failing view cannot fail a run
        cause = cause_of(error)
        remedy = "The journal holds everything: the same command, or beatblind report, redoes this with no model call."
        with suppress(OSError):
            say(
                console(stderr=True),
                f"Warning: {what} failed ({type(error).__name__}: {cause}). {remedy}",
                "yellow",
            )


def track(journal: Journal, kind: type[Tracking]) -> Tracking | None:
    if (host := HOST.get()) and not host.tracks:
        return None
    tracker = None
    with harmless("MLflow"):
        tracker = kind(journal.record)
    if tracker and tracker.tracked != journal.record.tracked:
        journal.emit(tracker.tracked)
    return tracker


@contextmanager
def tracking(journal: Journal, kind: type[Tracking]) -> Iterator[Tracking | None]:
    """For a job with views of its own. It finishes the tracker itself, unless it fails."""
    tracker = track(journal, kind)
    try:
        yield tracker
    except BaseException as error:
        if tracker:
            with harmless("MLflow"):
                tracker.stop(_status_after(error))
        raise


def _status_after(error: BaseException) -> str:
    return "FAILED" if isinstance(error, Exception) else "KILLED"
