"""Attaching the views to a run, so that none of them can fail it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from rich.console import Console

from optimize.state.events import Event
from optimize.state.journal import Journal
from optimize.views.progress import ProgressView
from optimize.views.result import result_of, write_result
from optimize.views.terminal import console, say
from optimize.views.tracking import Tracker


@contextmanager
def viewing(journal: Journal, out: Path, progress: Console | None) -> Iterator[None]:
    """Show and track the job that runs inside, and write its files when it ends."""
    record = journal.record
    assert record.opened
    tracker = _track(journal)
    try:
        with ExitStack() as stack:
            if progress:
                view = stack.enter_context(ProgressView(progress, record, record.opened.plan))

                def show(event: Event) -> None:
                    with suppress(OSError, SystemExit):  # rich exits when a pipe closes
                        view(event)

                journal.listeners.append(show)
                stack.callback(journal.listeners.remove, show)
            yield
    except BaseException as error:
        if tracker:
            with harmless("MLflow"):
                tracker.stop("FAILED" if isinstance(error, Exception) else "KILLED")
        raise
    result = result_of(record, out)
    with harmless(f"Writing the results in {out}"):
        write_result(result)
    if tracker:
        with harmless("MLflow"):
            tracker.finish(result)


@contextmanager
def harmless(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001 - a failing view cannot fail a run
        cause = " ".join(str(error).split())[:300]
        remedy = "The journal holds everything: the same command again redoes this, with no model call."
        with suppress(OSError):
            say(console(stderr=True), f"Warning: {what} failed ({type(error).__name__}: {cause}). {remedy}", "yellow")


def _track(journal: Journal) -> Tracker | None:
    tracker = None
    with harmless("MLflow"):
        tracker = Tracker(journal.record)
    if tracker and tracker.tracked != journal.record.tracked:
        journal.emit(tracker.tracked)
    return tracker
