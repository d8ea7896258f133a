"""A sweep in MLflow: the run of its gate becomes the parent of its jobs' runs."""

from itertools import accumulate

from optimize.commands.sweep.view import FILE, Answer
from optimize.views.mlflow.saved_views import JOB_ORDER, KIND, STATUS, order_key
from optimize.views.mlflow.store import open_client
from optimize.views.mlflow.tracking import PARENT, log_curve
from optimize.views.report.page import FILE as REPORT

BEST_SO_FAR = "sweep_best_heldout_score"
MAX_NAME = 120


def nest_jobs(answer: Answer) -> None:
    """Doing it again changes nothing."""
    if not (answer.record and answer.record.tracked):
        return
    client, parent = open_client(), answer.record.tracked
    from mlflow.entities import RunTag

    def tag(run_id: str, name: str, tags: dict[str, str]) -> None:
        named = {"mlflow.runName": name[:MAX_NAME], **tags}
        client.log_batch(run_id, tags=[RunTag(key, value) for key, value in named.items()])

    tag(parent.run_id, _name(answer), {KIND: "sweep"})
    began = client.get_run(parent.run_id).info.start_time
    for rank, entry in enumerate(answer.ranked, 1):
        if (own := entry.record.tracked) and own.uri == parent.uri:
            place = {PARENT: parent.run_id, JOB_ORDER: order_key(began, rank)}
            tag(own.run_id, entry.label, {**place, STATUS: answer.status(entry) or "ended"})
    client.log_artifact(parent.run_id, str(answer.question.out / REPORT))
    client.log_dict(parent.run_id, answer.figures(), FILE)
    # The step of each point is the calls spent by the jobs so far.
    scored = [(entry.heldout.score if entry.heldout else 0.0) for entry in answer.entries]
    spent = accumulate(entry.record.accounts.spend.calls for entry in answer.entries)
    log_curve(client, parent.run_id, BEST_SO_FAR, zip(spent, accumulate(scored, max), strict=True))


def _name(answer: Answer) -> str:
    keys = dict.fromkeys(
        word.partition("=")[0]
        for one in answer.entries
        for word in one.label.split()
        if "=" in word
    )
    kind, count = ("tune", "trials") if answer.fair_lifts else ("sweep", "jobs")
    return (
        f"{kind} {', '.join(key for key in keys if key != 'trial')} ({len(answer.entries)} {count})"
    )
