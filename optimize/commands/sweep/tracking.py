"""A sweep in MLflow: the run of its gate becomes the parent of its jobs' runs."""

from collections.abc import Mapping
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING

from optimize.commands.sweep.ranking import Entry
from optimize.commands.sweep.view import Answer
from optimize.views.mlflow.saved_views import JOB_ORDER, KIND, STATUS, order_key
from optimize.views.mlflow.store import open_client
from optimize.views.mlflow.tracking import PARENT, RUN_NAME, Tracker, log_curve
from optimize.views.mlflow.watchdog import unless_frozen
from optimize.views.report.page import FILE as REPORT
from optimize.views.result import result_of
from optimize.views.sweep_files import FILE

if TYPE_CHECKING:
    from mlflow import MlflowClient

BEST_SO_FAR = "sweep_best_heldout_score"
MAX_NAME = 120


def nest_jobs(answer: Answer) -> None:
    """Put the jobs' runs under the sweep's. Doing it again changes nothing."""
    unless_frozen(partial(_nest_jobs, answer))


def _nest_jobs(answer: Answer) -> None:
    if not (answer.record and answer.record.tracked):
        return
    client, parent = open_client(), answer.record.tracked
    _tag(client, parent.run_id, _name(answer), {KIND: "sweep"})
    began = client.get_run(parent.run_id).info.start_time
    for rank, entry in enumerate(answer.ranked, 1):
        tracked = entry.record.tracked
        if tracked is None or tracked.uri != parent.uri:
            continue
        if entry is answer.winner and answer.is_tested:
            _log_verdict(entry)
        tags = {
            PARENT: parent.run_id,
            JOB_ORDER: order_key(began, rank),
            STATUS: answer.status(entry) or "ended",
        }
        name = f"winner: {entry.label}" if entry is answer.winner else entry.label
        _tag(client, tracked.run_id, name, tags)
    client.log_artifact(parent.run_id, str(answer.question.out / REPORT))
    client.log_dict(parent.run_id, answer.figures(), FILE)
    # The step of each point is the calls spent by the jobs so far.
    scores = [entry.heldout.score if entry.heldout else 0.0 for entry in answer.entries]
    spent = accumulate(entry.record.accounts.spend.calls for entry in answer.entries)
    log_curve(client, parent.run_id, BEST_SO_FAR, zip(spent, accumulate(scores, max), strict=True))


def _log_verdict(winner: Entry) -> None:
    Tracker(winner.record).finish(result_of(winner.record, winner.job.experiment.out))


def _tag(client: "MlflowClient", run_id: str, name: str, tags: Mapping[str, str]) -> None:
    from mlflow.entities import RunTag

    named = {RUN_NAME: name[:MAX_NAME], **tags}
    client.log_batch(run_id, tags=[RunTag(key, value) for key, value in named.items()])


def _name(answer: Answer) -> str:
    """The winner comes first, since the table cuts a long name short."""
    is_tuning = any(entry.label.startswith("trial=") for entry in answer.entries)
    kind, parts = ("tune", "trials") if is_tuning else ("sweep", "jobs")
    winner = answer.winner.label if answer.winner else "none"
    return f"{kind} won by {winner} ({len(answer.entries)} {parts})"
