"""The end of a sweep: one table of its jobs, on the terminal and in `sweep.json`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rich.console import Console

from directives.stored import write_json
from evaluators.measure.compare import Comparison
from evaluators.models.usage import total
from optimize.commands.sweep.jobs import Job
from optimize.commands.sweep.questions import Question
from optimize.commands.sweep.ranking import Entry
from optimize.state.record import Record
from optimize.views import result
from optimize.views.account import best_so_far
from optimize.views.costs import cost_of
from optimize.views.measure import metric_name
from optimize.views.next_step import labelling_step
from optimize.views.report.page import write_report
from optimize.views.sweep_files import FILE, FORMAT
from optimize.views.terminal.console import console, say, table
from optimize.views.text import points, printable, span, spend_line


@dataclass(frozen=True)
class Answer:
    """How one question ended. `record` is the gate's. There is no winner if every job failed."""

    question: Question
    entries: Sequence[Entry]
    fair_lifts: Mapping[str, float | None]  # of tuning trials, by label
    max_cost: float | None
    winner: Entry | None = None
    record: Record | None = None

    @property
    def verdict(self) -> str | None:
        return self.record.decision.verdict if self.record and self.record.decision else None

    @property
    def is_tested(self) -> bool:
        return bool(self.record and self.record.look)

    @cached_property
    def ranked(self) -> list[Entry]:
        """The winner, then those that finished the held-out set, then the rest; each by score."""
        return sorted(
            self.entries,
            key=lambda entry: (
                entry is not self.winner,
                not entry.complete,
                -entry.heldout.score if entry.heldout else 1,
            ),
        )

    def shown(self, entry: Entry) -> Entry:
        """The job as its row shows it.

        The winner's has the tested text, whatever it found since.
        """
        if entry is self.winner and self.record and self.is_tested:
            return replace(entry, record=self.record, error="")
        return entry

    def untested(self, entry: Entry) -> str | None:
        """The id of the text that the winner has come to prefer since its test."""
        now, then = entry.record.searched, self.shown(entry).record.searched
        return now.best if now and then and now.best != then.best else None

    def fair_lift(self, entry: Entry) -> float | None:
        return None if self.untested(entry) else self.fair_lifts.get(entry.label)

    def status(self, entry: Entry) -> str:
        if entry is self.winner and self.is_tested:
            return "winner"
        marks = {
            "failed": entry.error,
            "over max_cost": entry.costs_over(self.max_cost),
            "winner": entry is self.winner,
            "pruned": entry.pruned,
            "not scored": not entry.heldout,
            "partial": not entry.complete,
            "no lead": not entry.leads,
        }
        return next((mark for mark, holds in marks.items() if holds), "")

    def figures(self) -> dict[str, Any]:
        return {
            "name": self.question.name,
            "out": str(self.question.out),
            "verdict": self.verdict,
            "winner": self.winner and self.winner.label,
            "jobs": [self._job_figures(entry) for entry in self.entries],
        }

    def _job_figures(self, entry: Entry) -> dict[str, Any]:
        shown, spend = self.shown(entry), entry.record.accounts.spend
        heldout, best = shown.heldout, best_so_far(shown.record)
        return {
            "label": entry.label,
            "out": str(entry.job.experiment.out),
            "status": self.status(entry),
            "rank": 1 + [other.label for other in self.ranked].index(entry.label),
            "error": entry.error or None,
            "mlflow_run_id": entry.record.tracked and entry.record.tracked.run_id,
            "texts": best.texts if heldout and best else None,
            "untested": self.untested(entry),
            "heldout": heldout and _heldout_figures(heldout),
            **({"fair_lift": self.fair_lift(entry)} if self.fair_lifts else {}),
            "cost": heldout and {heldout.unit: heldout.cost},
            "spend": {"calls": spend.calls, "tokens": spend.tokens, "usd": spend.usd},
        }


def _heldout_figures(heldout: Comparison) -> dict[str, Any]:
    return {
        "n": heldout.n,
        "score": heldout.score,
        "ci": heldout.ci,
        "lift": heldout.lift.mean,
        "lift_ci": heldout.lift.ci,
    }


def announce(job: Job, news: str) -> None:
    with suppress(OSError):
        say(console(stderr=True), f"Job {job.label}: {news}.", "bold")


def write_answers(root: Path, answers: Sequence[Answer]) -> None:
    write_json(root / FILE, {"questions": [answer.figures() for answer in answers]}, version=FORMAT)
    if len(answers) > 1:
        gated = [
            result.details(answer.record, answer.question.out)
            for answer in answers
            if answer.record
        ]
        write_json(root / "result.json", {"questions": gated}, version=result.FORMAT)
    for answer in answers:
        if answer.record:
            write_json(
                answer.question.out / FILE, {"questions": [answer.figures()]}, version=FORMAT
            )
            write_report(answer.record, answer.question.out)
        if answer.winner and answer.is_tested:  # its own files now carry the verdict
            job = answer.winner.job.experiment
            result.write_result(result.result_of(answer.winner.record, job.out))
            write_report(answer.winner.record, job.out, job.examples)


def show_answers(to: Console, answers: Sequence[Answer]) -> None:
    if any(answer.winner for answer in answers):
        _show_table(to, answers)
    for answer in answers:
        _show_ending(to, answer)


def _show_table(to: Console, answers: Sequence[Answer]) -> None:
    tuned = any(answer.fair_lifts for answer in answers)
    lifts = ["lift, in points", "95% interval", *(["fair lift"] if tuned else [])]
    measures = (
        metric_name(entry.record) or "score" for answer in answers for entry in answer.entries
    )
    rows = table("Job", " or ".join(dict.fromkeys(measures)), *lifts, "cost", "calls", "")
    for answer in answers:
        if len(answers) > 1:
            rows.add_row(answer.question.name, style="underline")
        for entry in answer.entries:
            style = "bold" if entry is answer.winner else ""
            rows.add_row(*_cells(answer, entry, tuned=tuned), style=style)
    say(to)
    caveat = "These figures chose the winner, so they flatter it"
    entries = [entry for answer in answers for entry in answer.entries]
    keys = " with model-labelled keys" * any(entry.record.model_labelled for entry in entries)
    say(to, f"Each job's best text on held-out tasks{keys}. {caveat}:", "bold")
    to.print(rows)
    say(to, "Each lift is over that job's own control, so a weaker model can show a larger one.")
    if tuned:
        fair_lift = "The fair lift, over the strongest control of that cost under any setting"
        say(to, f"{fair_lift}, is what was tuned.")


def _cells(answer: Answer, entry: Entry, *, tuned: bool) -> list[str]:
    heldout, fair_lift = answer.shown(entry).heldout, answer.fair_lift(entry)
    figures, cost = ["", "", ""], ""
    if heldout:
        figures = [f"{heldout.score:.1%}", points(heldout.lift.mean), span(heldout.lift.ci)]
        cost = cost_of(heldout.cost, heldout.unit)
    if tuned:
        figures.append("" if fair_lift is None else points(fair_lift))
    calls = f"{entry.record.accounts.spend.calls:,}"
    return [printable(entry.label), *figures, cost, calls, answer.status(entry)]


def _show_ending(to: Console, answer: Answer) -> None:
    for entry in answer.entries:
        if entry.error:
            say(to, f"The job {entry.label} failed: {entry.error}", "red")
        if answer.untested(entry):
            newer = f"That job has since found {answer.untested(entry)}, which was not."
            say(to, f"The winner's row shows the text that was tested. {newer}", "yellow")
    name = answer.question.name
    if answer.winner and answer.record:
        spend = answer.record.accounts.spend
        ending = f"{name}: {answer.verdict} ({answer.winner.label})."
    else:
        spend = total(entry.record.accounts.spend for entry in answer.entries)
        ending = f"{name}: every job failed, so the test stays sealed."
    say(
        to,
        f"{ending} In all: "
        f"{spend_line(spend.calls, spend.tokens, spend.usd if spend.calls else None)}.",
        "bold",
    )
    if answer.verdict == "awaiting_labels":
        say(to, f"Next: {labelling_step(answer.question.out)}")
