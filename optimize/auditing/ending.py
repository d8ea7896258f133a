"""From an audit's decision to its result and files. It needs only the journal."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from directives.store import Store
from optimize.auditing.view import Audit, next_step, show_audit, write_audit
from optimize.gate.claims import claim_of
from optimize.gate.claims.no_worse import NoWorse, outcome_of
from optimize.gate.labels.look import decide_by_labels
from optimize.gate.promotion import gate_figures
from optimize.runner import Ending
from optimize.state.events import Decided, Decision, Look
from optimize.state.journal import Journal
from optimize.state.labels import store_answers, stored_answers
from optimize.state.ledger import FIRST_ALPHA, Ledger
from optimize.views.labels import write_labels
from optimize.views.next_step import labelling_step
from optimize.views.result import spend_figures


@dataclass(frozen=True)
class Audited:
    """What was audited: a promoted `version`, or else a new text, as a diff in `change`."""

    version: int | None
    model: str
    notes: list[str]
    change: str


def end_audit(
    journal: Journal, out: Path, answers: Mapping[str, str], *, final: bool = False
) -> Ending[Audit]:
    """Ends an audit that waits for labels, as `end_look` ends a look. No model is called."""
    record = journal.record
    look = record.look
    ballot = record.ballot
    assert record.opened and look and ballot
    ledger = Ledger(Store(), look.finalist.name)
    audited = Audited(**ballot.provenance)
    store_answers(ledger, answers, ballot)
    margin = record.opened.config["gate"]["margin"]
    claim = NoWorse(claim_of(look), margin, again=audited.version is not None)
    decision = decide_by_labels(ballot, stored_answers(ledger), look, claim, final=final)
    return conclude_audit(
        journal=journal, out=out, look=look, claim=claim, decision=decision, audited=audited
    )


def conclude_audit(
    journal: Journal, out: Path, look: Look, claim: NoWorse, decision: Decision, audited: Audited
) -> Ending[Audit]:
    record = journal.record
    name = look.finalist.name
    assert record.opened
    outcome = outcome_of(decision)
    comparison = decision.comparison
    recorded = decision
    if decision.final:
        reason = f"This was an audit: {outcome}. {decision.reason}"
        recorded = Decision("ungated", reason, "See summary.md.")
    if recorded != record.decision:
        journal.emit(Decided(recorded, record.limits))
    details = {
        "name": name,
        "outcome": outcome,
        "reason": decision.reason,
        "version": audited.version,
        "model": audited.model,
        "audited_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "figures": comparison and gate_figures(comparison, 0, FIRST_ALPHA),
        "spend": spend_figures(record),
        "notes": [*audited.notes, *record.notes],
    }
    if audited.version is not None and decision.final:
        Store().add_audit(name, audited.version, look.id, details)
    holds = claim.holds(decision, look)
    usual_step = next_step(outcome, of_version=audited.version is not None, holds=holds)
    details["next_step"] = decision.next_step or usual_step
    if outcome == "awaiting_labels":
        details["next_step"] = f"{write_labels(record, out)} {labelling_step(out)}".strip()
    passed = holds if record.opened.config["gate"]["require"] else outcome != "worse"
    result = Audit(outcome, decision.reason, passed, out, details)
    write_audit(result, comparison, audited.change)
    return Ending(result, show=lambda to: show_audit(to, result, comparison))
