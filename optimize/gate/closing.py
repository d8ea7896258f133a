"""Ending a look: its verdict goes into the ledger, and a text that passed is put in use."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from directives.store import BASE_VERSION
from evaluators.measure.compare import BEST, INCUMBENT
from optimize.gate.promotion import is_version_of, put_in_use
from optimize.gate.rules import passes
from optimize.state.events import PASSED, Decision, Look
from optimize.state.ledger import Ledger


def close_look(ledger: Ledger, look: Look, decision: Decision, *, promote: bool) -> Decision:
    """Record the verdict, and put a text that passed in use if `promote`.

    Return the verdict that stands. If another process has stored one meanwhile, it is that one.
    """
    with ledger.store.locked():
        stored = ledger.verdict(look.id)
        decision = stored or decision
        if decision.verdict in PASSED and not is_version_of(ledger.store, look, decision.version):
            if promote:
                decision = put_in_use(ledger, look, decision)
            else:
                decision = _proven(decision)
        # A text that was overtaken still passed its look, and may serve after a rollback.
        was_overtaken = stored is not None and decision.verdict == "inconclusive"
        if decision != stored and not was_overtaken:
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
    """Attach the provenance to a decision that passed.

    That of a cheaper text names the best version so far, which later texts must stay near. It is
    marked as surpassed if this text has proven better.
    """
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
