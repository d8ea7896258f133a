"""Attaching the views to a run, so that none of them can fail it."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from rich.console import Console

from directives.registry import cause_of
from evaluators.tasks.keyless import with_keys
from evaluators.tasks.task import Example
from optimize.state.journal import Journal
from optimize.state.record import Record
from optimize.views.host import HOST
from optimize.views.labels import write_labels
from optimize.views.mlflow.live import LiveLog
from optimize.views.mlflow.registration import register_promotion
from optimize.views.mlflow.tracking import Tracker
from optimize.views.mlflow.watchdog import is_frozen, unless_frozen
from optimize.views.report.page import write_report
from optimize.views.result import Result, result_of, write_result
from optimize.views.suspects import write_suspects
from optimize.views.terminal.console import console, say
from optimize.views.terminal.progress import ProgressView
from optimize.views.terminal.summary import show_summary

Tracking = TypeVar("Tracking", bound=Tracker)


@contextmanager
def viewing(
    journal: Journal,
    out: Path,
    progress: Console | None,
    *,
    summary: Console | None = None,
    examples: Sequence[Example] = (),
) -> Iterator[None]:
    """Show and track the job that runs inside. When it ends, write its files and its `summary`.

    MLflow comes last, so that no verdict waits for a server. The report quotes from `examples`.
    """
    record = journal.record
    tracker = track(journal, Tracker, out)
    live = LiveLog(record, tracker) if tracker else None
    try:
        with _following(journal, progress, live):
            yield
    except BaseException as error:
        with harmless(f"Writing the report in {out}"):
            write_report(record, out, with_keys(examples, record.taught))
        if tracker and live:
            with harmless("MLflow"):
                live.wait()
                unless_frozen(partial(tracker.log_unfinished, out, _status_after(error)))
        raise
    result = result_of(record, out)
    examples = with_keys(examples, record.taught)
    suspects = 0
    with harmless(f"Writing the results in {out}"):
        write_result(result)
        if examples:
            suspects = write_suspects(record, out, examples)
    with harmless(f"Writing the rows to label in {out}"):
        if (remark := write_labels(record, out)) and summary:
            say(summary, remark)
    with harmless(f"Writing the report in {out}"):
        write_report(record, out, examples)
    if summary:
        with harmless("The summary"):
            show_summary(summary, record, result, suspects)
    # A server that was down at the start may be back.
    tracker = tracker or track(journal, Tracker, out)
    if tracker:
        _log_ending(record, result, tracker, live)


@contextmanager
def _following(journal: Journal, progress: Console | None, live: LiveLog | None) -> Iterator[None]:
    assert journal.record.opened
    view = progress and ProgressView(progress, journal.record, journal.record.opened.plan)
    with ExitStack() as stack:
        # Otherwise the collector walks all that MLflow imported, over and over, between calls.
        gc.freeze()
        stack.callback(gc.unfreeze)
        if view and view.bar:
            stack.enter_context(view.bar)
        for listener in (live, view):
            if listener:
                journal.listeners.append(listener)
                stack.callback(journal.listeners.remove, listener)
        yield


def _log_ending(record: Record, result: Result, tracker: Tracker, live: LiveLog | None) -> None:
    with harmless("MLflow"):
        if live:
            live.wait()
        if result.details["mlflow_run_id"] != tracker.tracked.run_id:
            result = result_of(record, result.out)
            write_result(result)
        unless_frozen(partial(tracker.finish, result))
    if is_frozen():
        return
    # Each has its own guard, since a server may refuse prompts or traces and still take runs.
    with harmless("Registering the prompt in MLflow"):
        unless_frozen(partial(register_promotion, record))
    with harmless("Logging traces to MLflow"):
        unless_frozen(tracker.log_traces)


@contextmanager
def harmless(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001 - a failing view cannot fail a run
        cause = cause_of(error)
        remedy = (
            "The journal holds everything: the same command, or beatblind report, redoes this "
            "with no model call."
        )
        with suppress(OSError):
            say(
                console(stderr=True),
                f"Warning: {what} failed ({type(error).__name__}: {cause}). {remedy}",
                "yellow",
            )


def track(journal: Journal, kind: type[Tracking], out: Path | None = None) -> Tracking | None:
    if (host := HOST.get()) and not host.tracks:
        return None
    tracker = None
    with harmless("MLflow"):
        tracker = unless_frozen(partial(kind, journal.record, out))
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
                unless_frozen(partial(tracker.stop, _status_after(error)))
        raise


def _status_after(error: BaseException) -> str:
    return "FAILED" if isinstance(error, Exception) else "KILLED"
