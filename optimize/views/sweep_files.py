"""What the views of a run read from the sweep that it is, or that it belongs to."""

from copy import copy
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

from directives.stored import read_json
from optimize.state.journal import record_in
from optimize.state.record import Record

FILE = "sweep.json"
FORMAT = 1


def jobs_in(out: Path) -> list[dict[str, Any]]:
    """The jobs of the sweep in `out`, the winner first. Its own journal holds only the winner."""
    if not (out / FILE).exists():
        return []
    questions = read_json(out / FILE, version=FORMAT)["questions"]
    jobs = [job for question in questions for job in question["jobs"]]
    return sorted(jobs, key=lambda job: (job["status"] != "winner", job.get("rank", 0)))


def tested_in(record: Record, out: Path) -> Path:
    """The folder of the sweep that the job in `out` won, or else `out`."""
    if not (record.searched and record.decision) or record.look:
        return out
    whole = out.resolve()
    winners = [job for job in jobs_in(whole.parent) if job["status"] == "winner"]
    # This kind of path reads either separator.
    if not any(PureWindowsPath(job["out"]).name == whole.name for job in winners):
        return out
    return out.parent if out.parent.resolve() == whole.parent else whole.parent


def with_sweep_verdict(record: Record, out: Path) -> Record:
    """Add the sweep's test and verdict to the record of the job that won it.

    Any other record is returned as it is.
    """
    folder = tested_in(record, out)
    if folder == out or not record.searched:
        return record
    sweep = record_in(folder)
    if not (sweep.searched and sweep.look and sweep.decision):
        return record
    tested = sweep.searched.best
    if record.candidates.get(tested) != sweep.candidates[tested]:
        return record
    joined = copy(record)
    joined.look = sweep.look
    joined.decision = sweep.decision
    joined.rollouts = {**record.rollouts, **sweep.rollouts}
    standings = {**record.searched.standings, tested: sweep.searched.standings[tested]}
    joined.searched = replace(record.searched, best=tested, standings=standings)
    return joined
