"""`beatblind report`: every view of a run, made again from its journal with no model call."""

import argparse
import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from directives.errors import InputError
from directives.registry import answering, sqlite_file, tracking_uri, without_credentials
from optimize.state.journal import Journal, open_journal, read_record
from optimize.state.record import Record
from optimize.views.labels import write_labels
from optimize.views.mlflow.registration import register_promotion
from optimize.views.mlflow.tracking import Tracker
from optimize.views.mlflow.watchdog import unless_frozen
from optimize.views.report.page import write_report
from optimize.views.result import result_of, write_result
from optimize.views.terminal.console import console, say


def report(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "beatblind report",
        description=(
            "Write a run's HTML report and log the run to MLflow again, from its "
            "journal. No model is called."
        ),
    )
    parser.add_argument("out", type=Path, help="the run's folder, such as runs/router-1a2b3c4d")
    parser.add_argument("--no-mlflow", action="store_true", help="write the files only")
    given, to = parser.parse_args(arguments), console()
    record = read_record(given.out)
    if not (record.started and record.opened):
        raise InputError(f"{given.out} holds a run that never began. Run its command again.")
    if record.started.identity["job"] == "bench":
        raise InputError(
            f"{given.out} holds a bench, which has no report. "
            "Its own command shows and logs it again."
        )
    if record.started.identity["job"] == "audit":
        raise InputError(
            f"{given.out} holds an audit. Its result is in summary.md and audit.json there."
        )
    if record.started.identity["job"] == "study":
        raise InputError(
            f"{given.out} holds a study. See it with: beatblind study show {given.out.parent}"
        )
    with ExitStack() as stack:
        try:
            journal = stack.enter_context(open_journal(given.out))
        except InputError:
            say(
                to,
                f"Report: {write_report(record, given.out)}. "
                "The run is still going, and will log itself.",
            )
            return 0
        if journal.record.decision:
            write_result(result_of(journal.record, given.out))
        if remark := write_labels(journal.record, given.out):
            say(to, remark)
        say(to, f"Report: {write_report(journal.record, given.out)}")
        if not given.no_mlflow:
            say(to, _elsewhere(journal.record) or _log(journal, given.out))
    return 0


def _elsewhere(record: Record) -> str:
    """A look at a run from some other folder should not leave a new store there."""
    database = sqlite_file(uri := tracking_uri())
    unasked = not os.environ.get("MLFLOW_TRACKING_URI") and database and not database.exists()
    if unasked and record.tracked and record.tracked.uri != uri:
        return (
            f"Not logged: the run is tracked in {record.tracked.uri}. "
            "Set MLFLOW_TRACKING_URI to log it."
        )
    return ""


def _log(journal: Journal, out: Path) -> str:
    record, place = journal.record, without_credentials(tracking_uri())
    with answering(place, "Run this again when it is well."):
        tracker = unless_frozen(partial(Tracker, record, out))
        if tracker.tracked != record.tracked:
            journal.emit(tracker.tracked)
        if record.decision:
            result = result_of(record, out)
            write_result(result)  # it names the MLflow run
            unless_frozen(partial(tracker.finish, result))
            unless_frozen(partial(register_promotion, record))
            unless_frozen(tracker.log_traces)
        else:
            unless_frozen(partial(tracker.log_unfinished, out, "KILLED"))
    return f"Logged to {place}. See it with: beatblind ui"
