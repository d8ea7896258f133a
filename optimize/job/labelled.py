"""Ending a look that waits for labels, from its journal alone. No model is called."""

from collections.abc import Mapping

from directives.store import Store
from optimize.gate.claims import claim_of
from optimize.gate.closing import close_look, with_provenance
from optimize.gate.labels.look import decide_by_labels
from optimize.state.events import Decided, Decision
from optimize.state.journal import Journal
from optimize.state.labels import store_answers, stored_answers
from optimize.state.ledger import Ledger


def end_look(journal: Journal, answers: Mapping[str, str], *, final: bool = False) -> Decision:
    """Stores the answers, and decides once all are there or the person says that they are `final`.

    An answer to a closed question must be as the ballot's normalizer reads it.
    """
    record = journal.record
    look = record.look
    ballot = record.ballot
    assert record.started and record.opened and look and ballot
    ledger = Ledger(Store(), look.finalist.name)
    ledger.hold(look.finalist, look.incumbent, record.started.base)
    store_answers(ledger, answers, ballot)
    decision = ledger.verdict(look.id)
    if decision is None:
        decision = decide_by_labels(
            ballot, stored_answers(ledger), look, claim_of(look), final=final
        )
        decision = with_provenance(decision, ballot.provenance)
    if decision.final:
        promote = record.opened.config["gate"]["promote"]
        decision = close_look(ledger, look, decision, promote=promote)
    if decision != record.decision:
        journal.emit(Decided(decision, record.limits))
    return decision
