"""A calibration as a person reads it, and as it is stored."""

import textwrap
from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from rich.console import Console

from evaluators.tasks.splits import data_digest
from optimize.commands.calibrate.inputs import Calibration
from optimize.commands.calibrate.measure import Calibrated, TaskResult
from optimize.views.result import spend_figures
from optimize.views.terminal.console import say, table

FORMAT = 1
MAX_SHOWN, MAX_IDS = 20, 3
FEEDBACK_WIDTH = 200


def calibration_figures(calibration: Calibration, result: Calibrated) -> dict[str, Any]:
    config = calibration.config
    return {
        "name": config.name,
        "passed": result.passed,
        "data_hash": data_digest(calibration.examples),
        "settings": config.model_dump(
            mode="json",
            by_alias=True,
            include={"calibrate", "judge", "check"},
            exclude_defaults=True,
        ),
        "shallow_below": config.calibrate.shallow_below,
        "deep_above": config.calibrate.deep_above,
        "tasks": [asdict(task) for task in result.tasks],
        "check": {name: asdict(errors) for name, errors in result.check.items()},
        "spend": spend_figures(result.record),
        "notes": notes(calibration),
    }


def notes(calibration: Calibration) -> list[str]:
    said = []
    if bare := sum(not reference.evidence for reference in calibration.references):
        said.append(
            f"{bare:,} of the {len(calibration.references):,} tasks have no evidence, so their "
            "deep answers were not searched for quotations. calibrate.evidence names a column of "
            "it."
        )
    if exposed := calibration.exposed:
        hidden = ",".join([*calibration.config.data.hidden, *exposed])
        said.append(
            "Other commands show the references to a check unless you add "
            f"'data.hidden=[{hidden}]'."
        )
    return said


def show_calibration(to: Console, calibration: Calibration, result: Calibrated) -> None:
    bars = calibration.config.calibrate
    tasks = result.tasks
    rows = table("Reference", "must be", "lowest", "mean", "highest", "tasks that fail")
    for name, bar, answers in (
        ("shallow", f"below {bars.shallow_below:g}", [task.shallow for task in tasks]),
        ("deep", f"above {bars.deep_above:g}", [task.deep for task in tasks]),
    ):
        scores = [answer.score for answer in answers]
        rows.add_row(
            name,
            bar,
            *(f"{of(scores):.2f}" for of in (min, fmean, max)),
            f"{sum(not answer.ok for answer in answers):,}",
        )
    to.print(rows)
    failed = [task for task in tasks if not task.ok]
    for task in failed[:MAX_SHOWN]:
        _show_task(to, task)
    if len(failed) > MAX_SHOWN:
        say(
            to,
            f"\nTasks that fail beside these: {len(failed) - MAX_SHOWN:,}. The result file lists "
            "them.",
        )
    _show_leaks(to, tasks)
    if result.check:
        _show_check(to, result)
    say(to)
    for note in notes(calibration):
        say(to, f"Note: {note}", "yellow")
    if failed:
        say(
            to,
            f"Not calibrated: {len(failed):,} of {len(tasks):,} tasks fail. Mend the grader or "
            "their keys.",
            "bold red",
        )
    else:
        say(
            to,
            f"Calibrated: the grader tells shallow from deep on all {len(tasks):,} tasks.",
            "bold green",
        )


def _show_task(to: Console, task: TaskResult) -> None:
    say(to, f"\n{task.id} ({task.place}) fails", "bold")
    for name, graded in (("shallow", task.shallow), ("deep", task.deep)):
        if not graded.ok:
            reason = textwrap.shorten(graded.feedback, FEEDBACK_WIDTH, placeholder=" ...")
            say(to, f"  The {name} answer scores {graded.score:.2f}. {reason}".rstrip())


def _show_leaks(to: Console, tasks: Sequence[TaskResult]) -> None:
    """List the leaks by fact, since checklists made from one template share them."""
    leaks: dict[str, list[str]] = {}
    for task in tasks:
        for fact in task.leaks:
            leaks.setdefault(fact, []).append(task.id)
    if leaks:
        say(to, "\nFacts that leak to a shallow answer", "bold")
    for fact, ids in sorted(leaks.items(), key=lambda leak: -len(leak[1]))[:MAX_SHOWN]:
        more = f" and {len(ids) - MAX_IDS:,} more" * (len(ids) > MAX_IDS)
        say(to, f'  "{fact}" in {", ".join(ids[:MAX_IDS])}{more}')
    if len(leaks) > MAX_SHOWN:
        say(to, f"  And {len(leaks) - MAX_SHOWN:,} more, which the result file lists.")


def _show_check(to: Console, result: Calibrated) -> None:
    rows = table("The check, on", "passes what the judge fails", "fails what the judge passes")
    for name, errors in result.check.items():
        label = {"references": "the references", "run": "the run's first attempts"}[name]
        label += f" ({errors.lost:,} more got no grade)" * bool(errors.lost)
        rows.add_row(
            label,
            _share(errors.false_passes, errors.judge_fails),
            _share(errors.false_fails, errors.judge_passes),
        )
    say(to)
    to.print(rows)


def _share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,}" + (f" ({part / whole:.0%})" if whole else "")
