"""An audit from plan to result."""

from dataclasses import asdict, replace
from functools import partial

from rich.console import Console

from directives.errors import BeatblindError, InputError
from optimize.auditing.ending import Audited, conclude_audit
from optimize.auditing.subject import Subject
from optimize.auditing.view import Audit
from optimize.execute import plan_run, running
from optimize.gate.labels.look import decide_by_labels
from optimize.gate.look import draft_look, in_rounds
from optimize.gate.opponents import Opponent, Opponents, replaced_by_promotion
from optimize.gate.rounds import take_rounds
from optimize.job.main import record_use_when_paid
from optimize.job.planning.estimates import contest_cost, estimate
from optimize.job.planning.notes import assumptions, warnings
from optimize.job.planning.reading import reading
from optimize.job.resume import require_same_run
from optimize.job.runtime import Runtime
from optimize.runner import Ending, Output
from optimize.state.events import Decision, Look, Plan
from optimize.state.journal import FILE, record_in
from optimize.state.labels import stored_answers
from optimize.state.record import Record
from optimize.views.text import diff

_UNCHANGED = Decision(
    "ungated",
    "The text is the one in use, unchanged, so no model was called.",
    "",
    outcome="no_worse",
)


async def audit(subject: Subject, plan: Plan, output: Output) -> Ending[Audit]:
    record = record_in(subject.out)
    if record.started and _is_outdated(subject, record):
        (subject.out / FILE).rename(subject.out / f"journal-{record.started.id[:8]}.jsonl")
    async with running(subject, plan) as runtime:
        output.show_progress(runtime.journal, "audit", plan)
        look, opponents = _as_a_look(runtime, subject, plan.repeats), _facing(runtime, subject)
        in_use = replaced_by_promotion(opponents).arm.directive
        audited = Audited(
            version=subject.again.version if subject.again else None,
            model=subject.worker_name,
            notes=list(subject.notes),
            change="" if subject.again else diff(in_use.texts, look.finalist.texts),
        )
        arm = runtime.arm(look.finalist)
        if subject.again or any(opponent.arm.id != arm.id for opponent in opponents):
            decision = await _measure(runtime, subject, look, audited)
        else:
            decision = _UNCHANGED
        return conclude_audit(runtime.journal, subject.out, look, subject.claim, decision, audited)


async def plan_audit(subject: Subject, to: Console) -> Plan:
    afresh = _is_outdated(subject, record_in(subject.out))
    return await plan_run(subject, to, partial(_plan, subject), "audit", afresh=afresh)


def _plan(subject: Subject, runtime: Runtime) -> Plan:
    cost = contest_cost(runtime, subject.claim, _facing(runtime, subject), len(subject.tasks))
    text, blind = estimate(runtime, subject.directive), estimate(runtime, subject.base)
    budget = runtime.meter.budget
    affordable = (
        choice for choice in cost.choices if not budget.passed_by(cost(text, blind, choice))
    )
    opened = runtime.journal.record.opened
    repeats = opened.plan.repeats if opened else next(affordable, 1)
    audited = {example.task.id for example in subject.tasks}
    return Plan(
        sizes={
            name: sum(example.task.id in audited for example in split)
            for name, split in subject.splits.named().items()
        },
        parts={
            "the text": cost.finalist(text, repeats),
            "controls": cost.controls(text, blind, repeats),
        },
        priced=runtime.priced,
        repeats=repeats,
        labels=runtime.gate.most_labels,
        notes=(*subject.notes, *warnings(runtime)),
        basis=assumptions(runtime),
        reading=reading(subject),
    )


def _as_a_look(runtime: Runtime, subject: Subject, repeats: int) -> Look:
    """It is shaped like a look, and never recorded. The journal's id keeps its replies fresh."""
    gate, tasks, started = runtime.gate, subject.tasks, runtime.journal.record.started
    assert started
    look = draft_look(
        started.id[:16], subject.directive, tasks, 1, gate.config, gate.ledger, subject.claim
    )
    look = replace(in_rounds(look, tasks, gate.config, repeats), labels=gate.most_labels)
    return look if subject.again else replace(look, incumbent=gate.current, in_use=gate.in_use())


def _opponents(runtime: Runtime, subject: Subject) -> Opponents:
    """A version is held to what it replaced, and a new text to all that is in use."""
    opponents = replace(runtime.gate.opponents, best=None)
    if subject.again is None:
        return opponents
    if subject.was_cheaper:
        return replace(opponents, deploy=lambda base: runtime.lineup.best_replaced())
    return replace(opponents, deploy=None)


def _facing(runtime: Runtime, subject: Subject) -> list[Opponent]:
    opponents, gate = _opponents(runtime, subject), runtime.gate
    if subject.again:
        return opponents.facing(None, None)
    return opponents.facing(gate.current, gate.in_use())


async def _measure(runtime: Runtime, subject: Subject, look: Look, audited: Audited) -> Decision:
    if not subject.stay_sealed:
        record_use_when_paid(runtime, subject.tasks)
    claim, opponents = subject.claim, _opponents(runtime, subject)
    protected, purpose = runtime.gate.protected, f"audit/{look.id}"
    contest = claim.contest(runtime.engine, opponents, protected, look, purpose)
    if look.labels:
        record = runtime.journal.record
        if record.ballot and record.decision and record.decision.final:
            # It has ended, perhaps on a sheet that was stopped early, and must not ask again.
            answers = stored_answers(runtime.gate.ledger)
            return decide_by_labels(record.ballot, answers, look, claim, final=True)
        runtime.journal.emit(look)
        provenance = partial(asdict, audited)
        decision = await runtime.gate.ask_for_labels(
            look, claim, contest, subject.tasks, provenance
        )
    else:
        decision = await take_rounds(look, claim, contest, subject.tasks)
    if decision.follow_up == "resume":
        raise BeatblindError(
            f"{decision.reason} Run the same command again when the endpoint is well."
        )
    return decision


def _is_outdated(subject: Subject, record: Record) -> bool:
    """Whether `record` is of an earlier audit, which is set aside and not resumed.

    To measure again is to ask again, and a pull request's text changes.
    """
    if not record.started or record.started.identity["job"] != subject.job:
        return False
    try:
        require_same_run(subject, record)
    except InputError:
        return True
    return bool(subject.again and record.decision and record.decision.final)
