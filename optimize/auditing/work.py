"""An audit from plan to result."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from rich.console import Console

from directives.errors import BeatblindError, InputError
from evaluators.measure.compare import INCUMBENT, Comparison
from evaluators.tasks.splits import count_families
from optimize.auditing.outcome import Outcome, outcome_of
from optimize.auditing.subject import Subject
from optimize.auditing.view import Audit, show_audit, write_audit
from optimize.execute import plan, running
from optimize.gate.contest import Contest, Opponents
from optimize.gate.look import draft_look
from optimize.gate.promotion import gate_figures
from optimize.gate.rounds import plan_rounds
from optimize.job.main import conclude, record_use_when_paid
from optimize.job.plan import assumptions, estimate, look_cost, warnings
from optimize.job.reading import reading
from optimize.job.resume import require_same_run
from optimize.job.runtime import Runtime
from optimize.state.events import Decision, Look, Plan
from optimize.state.journal import FILE, record_in
from optimize.state.ledger import FIRST_ALPHA
from optimize.views.result import spend_figures
from optimize.views.terminal.progress import progress_lines
from optimize.views.text import diff

_AFTER_A_LOST_GAIN = (
    "See whether your base prompt now serves as well, or search again on this model."
)


async def audit(subject: Subject, to: Console | None, progress: Console | None) -> Audit:
    _make_room(subject)
    made = await plan_audit(subject, to)
    async with running(subject, made) as runtime:
        record = runtime.journal.record
        if progress:
            runtime.journal.listeners.append(progress_lines(progress, "audit", record, made))
        look, opponents = _as_a_look(runtime, subject, made.repeats), _opponents(runtime, subject)
        deployed = opponents.deployed(look.incumbent, look.in_use)[INCUMBENT]
        comparison: Comparison | None = None
        outcome: Outcome = "no_worse"
        reason = "The text is the one in use, unchanged, so no model was called."
        if subject.again or deployed.id != runtime.arm(look.finalist).id:
            comparison, outcome, reason = await _measure(runtime, subject, look, opponents)
        conclude(
            runtime,
            Decision("ungated", f"This was an audit: {outcome}. {reason}", "See summary.md."),
        )
        details = {
            "name": subject.config.name,
            "outcome": outcome,
            "reason": reason,
            "version": subject.again and subject.again.version,
            "model": subject.worker_name,
            "audited_at": datetime.now(UTC).isoformat(timespec="seconds"),
            "figures": comparison and gate_figures(comparison, 0, FIRST_ALPHA),
            "spend": spend_figures(record),
            "notes": [*subject.notes, *record.notes],
        }
        if subject.again and subject.again.version:
            runtime.gate.ledger.store.add_audit(
                subject.config.name, subject.again.version, look.id, details
            )
    # What a version was promoted for is what it must still show.
    required = ("better",) if subject.again and look.margin is None else ("better", "no_worse")
    passed = outcome in required if subject.config.gate.require else outcome != "worse"
    details["next_step"] = _AFTER_A_LOST_GAIN if subject.again and outcome not in required else ""
    result = Audit(outcome, reason, passed, subject.out, details)
    write_audit(
        result,
        comparison,
        "" if subject.again else diff(deployed.directive.texts, look.finalist.texts),
    )
    if to:
        show_audit(to, result, comparison)
    return result


async def plan_audit(subject: Subject, to: Console | None) -> Plan:
    return await plan(subject, to, partial(_plan, subject), "audit")


def _plan(subject: Subject, runtime: Runtime) -> Plan:
    config, tasks = subject.config, len(subject.tasks)
    gate = replace(
        runtime.gate, opponents=_opponents(runtime, subject), unopposed=bool(subject.again)
    )
    cost = look_cost(replace(runtime, gate=gate))
    cost = replace(cost, trials=tasks * config.gate.fixed_repeats)
    own, blind = estimate(runtime, subject.directive), estimate(runtime, subject.base)
    fitting = (
        one
        for one in runtime.gate.choices(tasks)
        if not config.budget.passed_by(cost(own, blind, one))
    )
    repeats = next(fitting, 1)
    parts = {"the text": cost.own(own, repeats), "controls": cost.controls(own, blind, repeats)}
    own_ids, splits = {one.task.id for one in subject.tasks}, subject.splits.named()
    sizes = {name: sum(one.task.id in own_ids for one in split) for name, split in splits.items()}
    about = {
        "notes": (*subject.notes, *warnings(runtime)),
        "basis": assumptions(runtime),
        "reading": reading(subject),
    }
    return Plan(sizes, parts, runtime.priced, repeats=repeats, **about)  # type: ignore[arg-type]


def _as_a_look(runtime: Runtime, subject: Subject, repeats: int) -> Look:
    """It is shaped like a look, and is never recorded as one. The journal's id keeps its replies fresh."""
    gate, tasks, started = runtime.gate, subject.tasks, runtime.journal.record.started
    assert started
    look = draft_look(started.id[:16], subject.directive, tasks, 1, gate.config, gate.ledger)
    look = replace(look, min_saving=0.0)
    if gate.config.repeats == "auto":
        look = replace(
            look,
            repeats=repeats,
            rounds=plan_rounds(len(tasks), count_families(tasks), repeats),
            auto=True,
        )
    return look if subject.again else replace(look, incumbent=gate.incumbent())


def _opponents(runtime: Runtime, subject: Subject) -> Opponents:
    """A cheaper version is held to what it replaced, and a new text only to what is in use."""
    opponents = runtime.gate.opponents
    return replace(
        opponents, baseline=opponents.best if subject.again else opponents.baseline, best=None
    )


async def _measure(
    runtime: Runtime, subject: Subject, look: Look, opponents: Opponents
) -> tuple[Comparison, Outcome, str]:
    if not subject.stay_sealed:
        record_use_when_paid(runtime, subject.tasks)
    contest = Contest(runtime.engine, opponents, runtime.gate.protected, look, f"audit/{look.id}")
    async for decision in contest.rounds(subject.tasks):
        if not (decision.final and (comparison := decision.comparison)):
            raise BeatblindError(
                f"{decision.reason} Run the same command again when the endpoint is well."
            )
        outcome, reason = outcome_of(
            comparison, decision.alpha, subject.config.gate.margin, again=bool(subject.again)
        )
        # A version's gain may yet show in a later round, and so may harm to a slice.
        may_change = outcome == "no_worse" and look.margin is None and comparison.lift.mean > 0
        may_change |= outcome != "worse" and any(
            change.p_harm < 1 for change in comparison.slices.values()
        )
        if outcome != "unclear" and not may_change:
            break
    assert comparison
    return comparison, outcome, reason


def _make_room(subject: Subject) -> None:
    """To measure again is to ask again, and a pull request's text changes. An earlier audit's journal is set aside."""
    record = record_in(subject.out)
    if record.started and record.started.identity["job"] == subject.job:
        try:
            require_same_run(subject, record)
            is_over = bool(subject.again and record.decision)
        except InputError:
            is_over = True
        if is_over:
            (subject.out / FILE).rename(subject.out / f"journal-{record.started.id[:8]}.jsonl")
