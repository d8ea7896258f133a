"""The end of a sweep: one table of its jobs, on the terminal and in `sweep.json`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rich.console import Console

from directives.stored import write_json
from evaluators.models.usage import total
from optimize.commands.sweep.jobs import Job
from optimize.commands.sweep.questions import Question
from optimize.commands.sweep.ranking import Entry
from optimize.state.record import Record
from optimize.views import result
from optimize.views.costs import cost_of
from optimize.views.report.page import SWEEP_FILE, SWEEP_FORMAT, write_report
from optimize.views.terminal.console import console, say, table
from optimize.views.text import interval, printable, spend_line

FILE, FORMAT = SWEEP_FILE, SWEEP_FORMAT


@dataclass(frozen=True)
class Answer:
    """How one question ended. `record` is of the gate's journal. It has no winner only if every job failed."""

    question: Question
    entries: Sequence[Entry]
    fair_lifts: Mapping[str, float | None]  # of tuning trials, by label
    max_cost: float | None
    winner: Entry | None = None
    record: Record | None = None

    @property
    def verdict(self) -> str | None:
        return self.record.decision.verdict if self.record and self.record.decision else None

    @cached_property
    def ranked(self) -> list[Entry]:
        """The winner, then the jobs that finished the held-out set, then the rest; each group by score."""
        return sorted(
            self.entries,
            key=lambda one: (
                one is not self.winner,
                not one.complete,
                -one.heldout.score if one.heldout else 1,
            ),
        )

    def status(self, entry: Entry) -> str:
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
        own, spend = entry.heldout, entry.record.accounts.spend
        heldout = own and {
            "n": own.n,
            "score": own.score,
            "ci": own.ci,
            "lift": own.lift.mean,
            "lift_ci": own.lift.ci,
        }
        return {
            "label": entry.label,
            "out": str(entry.job.experiment.out),
            "status": self.status(entry),
            "rank": 1 + [one.label for one in self.ranked].index(entry.label),
            "error": entry.error or None,
            "mlflow_run_id": entry.record.tracked and entry.record.tracked.run_id,
            "texts": result.best_candidate(entry.record).texts if own else None,
            "heldout": heldout,
            **({"fair_lift": self.fair_lifts[entry.label]} if self.fair_lifts else {}),
            "cost": own and {own.unit: own.cost},
            "spend": {"calls": spend.calls, "tokens": spend.tokens, "usd": spend.usd},
        }


def announce(job: Job, news: str) -> None:
    with suppress(OSError):
        say(console(stderr=True), f"Job {job.label}: {news}.", "bold")


def write_answers(root: Path, answers: Sequence[Answer]) -> None:
    write_json(root / FILE, {"questions": [answer.figures() for answer in answers]}, version=FORMAT)
    if len(answers) > 1:
        gated = [result.details(answer.record) for answer in answers if answer.record]
        write_json(root / "result.json", {"questions": gated}, version=result.FORMAT)
    for answer in answers:
        if answer.record:
            write_json(
                answer.question.out / FILE, {"questions": [answer.figures()]}, version=FORMAT
            )
            write_report(answer.record, answer.question.out)


def show_answers(to: Console, answers: Sequence[Answer]) -> None:
    if any(answer.winner for answer in answers):
        _show_table(to, answers)
    for answer in answers:
        _show_ending(to, answer)


def _show_table(to: Console, answers: Sequence[Answer]) -> None:
    tuned = any(answer.fair_lifts for answer in answers)
    rows = table(
        "Job", "score", "lift", "95% interval", *["fair lift"] * tuned, "cost", "calls", ""
    )
    for answer in answers:
        if len(answers) > 1:
            rows.add_row(answer.question.name, style="underline")
        for entry in answer.entries:
            own, fair = entry.heldout, answer.fair_lifts.get(entry.label)
            figures = (
                [f"{own.score:.3f}", f"{own.lift.mean:+.3f}", interval(own.lift.ci)]
                if own
                else [""] * 3
            )
            figures += ["" if fair is None else f"{fair:+.3f}"] * tuned
            cost = cost_of(own.cost, own.unit) if own else ""
            calls, style = (
                f"{entry.record.accounts.spend.calls:,}",
                "bold" if entry is answer.winner else "",
            )
            rows.add_row(
                printable(entry.label), *figures, cost, calls, answer.status(entry), style=style
            )
    say(to)
    say(
        to,
        "Each job's best text on held-out tasks. These figures chose the winner, so they are biased upward:",
        "bold",
    )
    to.print(rows)
    if tuned:
        say(
            to,
            "The fair lift, over the strongest control of that cost under any setting, is what was tuned.",
        )


def _show_ending(to: Console, answer: Answer) -> None:
    for entry in answer.entries:
        if entry.error:
            say(to, f"The job {entry.label} failed: {entry.error}", "red")
    name = answer.question.name
    if answer.winner and answer.record:
        spend = answer.record.accounts.spend
        ending = f"{name}: {answer.verdict} ({answer.winner.label})."
    else:
        spend = total(entry.record.accounts.spend for entry in answer.entries)
        ending = f"{name}: every job failed, so the test stays sealed."
    say(
        to,
        f"{ending} In all: {spend_line(spend.calls, spend.tokens, spend.usd if spend.calls else None)}.",
        "bold",
    )
