"""The one account of a run's result. The terminal, the report, the files and MLflow lay it out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from directives.compose import examples_in, pooled_surfaces
from directives.directive import Directive
from evaluators.measure.classes import ClassReport
from evaluators.measure.compare import Lengths, Pair
from evaluators.measure.judging.judges import JUDGES
from evaluators.measure.length import reply_length
from optimize.gate.wording import how_long
from optimize.state.events import Decision, Proposed
from optimize.state.record import Record
from optimize.views.classes import class_report, fallen_classes
from optimize.views.costs import total_cost
from optimize.views.in_use import InUse, heldout_replies, in_use_of, model_of, tested_replies
from optimize.views.measure import capitalized, metric_name
from optimize.views.next_step import NextStep, next_step_of
from optimize.views.scoreboard import Scoreboard, scoreboard_of

UNFINISHED = NextStep("Run the same command again. It goes on from here.")
RIGHT_OR_WRONG = tuple(name for name, kind in JUDGES.items() if kind.is_right_or_wrong)
_ENDINGS = {
    "proven": "Proven, and not put in use.",
    "not_proven": "Not proven.",
    "ungated": "Not tested.",
    "awaiting_labels": "The test awaits your labels.",
}


@dataclass(frozen=True)
class Bill:
    """What a month of so many `tasks` would cost, with what is in use and with the best text."""

    tasks: int
    before: str
    after: str

    def __str__(self) -> str:
        return f"For {self.tasks:,} tasks a month: {self.before} -> {self.after}."


@dataclass(frozen=True)
class Account:
    """Every "before" in it is `in_use`. `decision` is None until the run has ended.

    `scoreboard` is on the test tasks if they were opened, else on the held-out ones, and None if
    nothing was scored. `replies` pairs the best text's rollouts there with those of what is in use.
    """

    decision: Decision | None
    candidate: Proposed | None
    best: Directive
    model: str
    in_use: InUse
    split: Literal["test", "heldout"]
    measure: str
    scoreboard: Scoreboard | None
    replies: Sequence[Pair]
    classes: ClassReport | None
    next_step: NextStep
    tasks_per_month: int | None
    model_labelled: int = 0  # how many of the search's keys a teacher wrote
    is_judged_by_rubric: bool = False

    @property
    def split_name(self) -> str:
        return "test" if self.split == "test" else "held-out"

    @property
    def ending(self) -> str:
        if self.decision is None:
            return "Unfinished."
        if self.decision.verdict == "promoted":
            return f"Promoted as {self.best.name} v{self.best.version}."
        return _ENDINGS.get(self.decision.verdict, "Nothing is proven.")

    @property
    def headline(self) -> str:
        if self.scoreboard is None:
            return self.ending
        caveat = ""
        if self.split == "heldout":
            tasks = f"{self.scoreboard.tasks:,} held-out tasks"
            if self.model_labelled:
                tasks += " with model-labelled keys"
            caveat = f" on {tasks}, which chose the text and so flatter it"
        return f"{self.scoreboard.headline(self.measure, caveat)} {self.ending}"

    @property
    def bill(self) -> Bill | None:
        board, tasks = self.scoreboard, self.tasks_per_month
        if not (board and tasks):
            return None
        before, after = (
            total_cost(row.cost * tasks, board.comparison.unit)
            for row in (board.before, board.after)
        )
        return Bill(tasks, before, after)

    @property
    def warnings(self) -> list[str]:
        warnings = []
        if fallen := self.classes and fallen_classes(self.classes):
            warnings.append(
                f"Recall fell for {fallen}. gate.protect=classes would veto proven harm."
            )
        if self.split == "heldout" and self.is_judged_by_rubric and self.replies:
            after, before = map(reply_length, zip(*self.replies, strict=True))
            warnings.append(how_long(Lengths(before, after)))
        if self.model_labelled:
            examples = " The worked examples may show them." * bool(examples_in(self.best.texts))
            warnings.append(
                f"{self.model_labelled:,} train and held-out keys are model-labelled, so held-out "
                "scores show agreement with the teacher. "
                f"They decide nothing in the test.{examples}"
            )
        texts = self.best.texts
        if pools := {surface: texts[surface] for surface in pooled_surfaces(texts)}:
            rows = {example.question for example in examples_in(pools)}
            warnings.append(
                f"The text holds {len(rows):,} rows, with their answers. A promotion stores them "
                "in promoted/ and in the Prompt Registry."
            )
        return warnings


def account_of(record: Record, out: Path | None = None) -> Account:
    """`out` is the folder that holds the look, for a next step that names it."""
    assert record.started and record.opened
    decision, candidate, in_use = record.decision, best_so_far(record), in_use_of(record)
    best = candidate.directive(record.started.template) if candidate else record.started.base
    best = replace(best, version=decision.version if decision else None)
    tested = decision.comparison if decision else None
    scoreboard, replies = heldout_scoreboard(record)
    if candidate and tested:
        scoreboard = scoreboard_of(tested)
        replies = tested_replies(record, candidate, tested) if scoreboard.has_scores else []
    next_step = UNFINISHED
    if decision:
        next_step = next_step_of(
            decision, best, out, look=record.look, model=model_of(record), model_in_use=in_use.model
        )
    return Account(
        decision=decision,
        candidate=candidate,
        best=best,
        model=model_of(record),
        in_use=in_use,
        split="test" if tested else "heldout",
        measure=_measure(record),
        scoreboard=scoreboard,
        replies=replies,
        classes=class_report(record, replies),
        next_step=next_step,
        tasks_per_month=record.opened.config.get("tasks_per_month"),
        model_labelled=record.model_labelled,
        is_judged_by_rubric=record.opened.config["judge"]["kind"] == "rubric",
    )


def _measure(record: Record) -> str:
    assert record.opened
    tested = record.decision.comparison if record.decision else None
    if tested and tested.labelled and record.ballot and record.ballot.kind == "open":
        return "Wins minus losses"
    if metric := metric_name(record):
        return capitalized(metric)
    return "Accuracy" if record.opened.config["judge"]["kind"] in RIGHT_OR_WRONG else "Score"


def heldout_scoreboard(record: Record) -> tuple[Scoreboard | None, list[Pair]]:
    """The best candidate beside what is in use, once the search has ended, and their replies."""
    best = best_so_far(record)
    standing = record.searched.standings.get(record.searched.best) if record.searched else None
    if not (best and standing and standing.heldout):
        return None, []
    replies, is_other_than_base = heldout_replies(record, best, standing.heldout)
    return scoreboard_of(standing.heldout, replies if is_other_than_base else ()), replies


def best_so_far(record: Record) -> Proposed | None:
    if record.searched:
        return record.candidates.get(record.searched.best)
    if record.leaders:
        return record.candidates[record.leaders[-1].id]
    return next(iter(record.candidates.values()), None)
