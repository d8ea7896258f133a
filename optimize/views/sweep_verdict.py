"""A verdict that came after its sweep had ended, written to the files and runs of that sweep."""

from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

from directives.stored import read_json, write_json
from optimize.state.journal import read_record
from optimize.state.record import Record
from optimize.views import result
from optimize.views.mlflow.store import open_client
from optimize.views.mlflow.tracking import Tracker
from optimize.views.mlflow.watchdog import unless_frozen
from optimize.views.report.page import write_report
from optimize.views.sweep_files import FILE, FORMAT, jobs_in
from optimize.views.viewing import harmless


def spread_verdict(record: Record, out: Path) -> None:
    """`record` is the one in `out`. Nothing happens unless that is a sweep."""
    if not (out / FILE).exists():
        return
    with harmless(f"Writing the results of the sweep in {out}"):
        figures = _restate(record, out)
        folder = out / PureWindowsPath(jobs_in(out)[0]["out"]).name
        winner = read_record(folder)
        job_result = result.result_of(winner, folder)
        result.write_result(job_result)
        write_report(winner, folder)
        if record.tracked:
            with harmless("MLflow"):
                unless_frozen(partial(_log, record.tracked.run_id, figures, winner, job_result))


def _restate(record: Record, out: Path) -> dict[str, Any]:
    """The question's figures with the new verdict. A sweep of several also lists them above."""
    assert record.decision
    (before,) = read_json(out / FILE, version=FORMAT)["questions"]
    figures: dict[str, Any] = {**before, "verdict": record.decision.verdict}
    root = out.resolve().parent
    questions = (
        read_json(root / FILE, version=FORMAT)["questions"] if (root / FILE).exists() else []
    )
    for place, question in enumerate(questions):
        if question["out"] == before["out"]:
            # A question whose jobs all failed has no place in result.json.
            gated = sum(earlier["verdict"] is not None for earlier in questions[:place])
            _replace_question(root / FILE, place, figures, FORMAT)
            _replace_question(
                root / "result.json", gated, result.details(record, out), result.FORMAT
            )
    _replace_question(out / FILE, 0, figures, FORMAT)
    return figures


def _replace_question(path: Path, place: int, figures: dict[str, Any], version: int) -> None:
    content = read_json(path, version=version)
    content["questions"][place] = figures
    write_json(path, content, version=version)


def _log(run_id: str, figures: dict[str, Any], winner: Record, job_result: result.Result) -> None:
    open_client().log_dict(run_id, figures, FILE)
    if winner.tracked:
        Tracker(winner).finish(job_result)
