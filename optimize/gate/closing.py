"""Ending a look: its verdict goes into the ledger, and a text that passed is put in use."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from directives.store import BASE_VERSION
from evaluators.measure.compare import BEST, INCUMBENT
from optimize.gate.promotion import holds, put_in_use
from optimize.gate.rules import passes
from optimize.state.events import PASSED, Decision, Look
from optimize.state.ledger import Ledger


def close_look(ledger: Ledger, look: Look, decision: Decision, *, promote: bool) -> Decision:
    """The verdict that stands. If another process has stored one meanwhile, it is that one."""
    with ledger.store.locked():
        stored = ledger.verdict(look.id)
        decision = stored or decision
        if decision.verdict in PASSED and not holds(ledger.store, look, decision.version):
            decision = put_in_use(ledger, look, decision) if promote else _proven(decision)
        # A text that was overtaken still passed its look, and may serve after a rollback.
        if decision != stored and not (stored and decision.verdict == "inconclusive"):
            ledger.record_verdict(look.id, decision)
        return _as_of_now(decision, look, ledger.store.current(look.finalist.name))


def _as_of_now(decision: Decision, look: Look, in_use: int | None) -> Decision:
    """A stored verdict, with the next step that fits the version `in_use` today."""
    name = look.finalist.name
    version = decision.version
    if in_use is None:
        return decision
    if version and version != in_use:
        next_step = (
            f"It is v{version}, but v{in_use} is in use now. To return to it: "
            f"beatblind promoted rollback {name} {version}"
        )
        return replace(decision, next_step=next_step)
    faced = (look.in_use and look.in_use.version) or BASE_VERSION
    if decision.verdict in ("not_proven", "proven") and faced != in_use:
        next_step = (
            f"This verdict is from before v{in_use} was put in use. To test the text against "
            f"that, put it through `beatblind gate` with current=promoted:{name}."
        )
        return replace(decision, next_step=next_step, follow_up="face")
    return decision


def with_provenance(decision: Decision, provenance: Mapping[str, Any]) -> Decision:
    """A cheaper text names the best version so far, unless it has proven better than that."""
    comparison = decision.comparison
    if decision.verdict != "promoted" or comparison is None:
        return decision
    best = comparison.controls.get(BEST) or comparison.controls.get(INCUMBENT)
    if best and BEST in provenance and passes(best.lift, decision.alpha):
        provenance = {**provenance, BEST: {**provenance[BEST], "surpassed": True}}
    return replace(decision, provenance=provenance)


def _proven(decision: Decision) -> Decision:
    next_step = (
        "Nothing in use has changed. When you are ready, put it in use with "
        "`beatblind promoted use`."
    )
    return replace(decision, verdict="proven", next_step=next_step, version=None, follow_up="use")
