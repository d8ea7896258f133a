"""Writing a finalist that passed into the promoted store, with its evidence."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from directives.directive import Directive
from directives.store import Store
from evaluators.measure.compare import Change, Comparison
from optimize.gate.rules import promoted
from optimize.state.events import Decision, Look
from optimize.state.ledger import Ledger


def put_in_use(ledger: Ledger, look: Look, decision: Decision) -> Decision:
    """For a look that passed. The caller holds `store.locked()`."""
    assert decision.comparison
    if version := _promote(ledger.store, look, decision.comparison, decision.provenance):
        return replace(decision, verdict="promoted", next_step=promoted("", look).next_step, version=version)
    return replace(
        decision,
        verdict="inconclusive",
        reason="It beat its controls, but the version in use has changed since, and it never faced that one.",
        next_step=f"Put the best text through `beatblind gate` with current=promoted:{look.finalist.name}.",
        version=None,
    )


def holds(store: Store, look: Look, version: int | None) -> bool:
    """Whether that version is this look's. A merge may have kept another branch's, or its folder may be gone."""
    name = look.finalist.name
    return version in store.versions(name) and store.load(name, version).evidence.get("look_id") == look.id


def _promote(store: Store, look: Look, comparison: Comparison, provenance: Mapping[str, Any]) -> int | None:
    """The new version, or None if the one in use is no longer the one that the look froze.

    A look that was killed after promoting does not do so again.
    """
    name = look.finalist.name
    newest = max(store.versions(name), default=None)
    if newest and holds(store, look, newest):
        store.use(name, newest)
        return newest
    if _identity(store.load(name) if newest else None) != _identity(look.in_use):
        return None
    evidence = {
        "lift": comparison.lift.mean,
        "ci": comparison.lift.ci,
        "against": comparison.strongest,
        **gate_figures(comparison, look.number, look.alpha),
        **({} if look.margin is None else {"margin": look.margin, "min_saving": look.min_saving}),
        "look_id": look.id,
        "gated_at": look.opened_at,
        "incumbent_version": look.in_use and look.in_use.version,
        **provenance,
    }
    return store.promote(replace(look.finalist, evidence=evidence)).version


def _identity(directive: Directive | None) -> tuple[int | None, str] | None:
    return directive and (directive.version, directive.fingerprint)


def gate_figures(comparison: Comparison, look: int, alpha: float) -> dict[str, Any]:
    """The figures of a look, as `result.json` and a directive's evidence hold them."""
    saving = comparison.saving
    return {
        "goal": "cheaper" if saving else "better",
        "n": comparison.n,
        "families": comparison.families,
        "repeats": comparison.repeats,
        "lost": comparison.lost,
        "look": look,
        "alpha": alpha,
        "score": comparison.score,
        "score_ci": comparison.ci,
        "cost": comparison.cost,
        "matched_on": comparison.unit,
        "controls": control_figures(comparison),
        "oracle": {"k": comparison.oracle_k, "score": comparison.oracle},
        "failures": {arm: {"failed": bad, "attempts": made} for arm, (bad, made) in comparison.failures.items()},
        "metrics": change_figures(comparison.metrics),
        "slices": change_figures(comparison.slices),
        "in_use": comparison.in_use and asdict(comparison.in_use),
        "saving": saving and {**asdict(saving), "unit": comparison.unit},
    }


def change_figures(changes: Mapping[str, Change]) -> dict[str, Any]:
    return {name: asdict(change) for name, change in changes.items()}


def control_figures(comparison: Comparison) -> dict[str, dict[str, Any]]:
    return {
        name: {
            "k": control.k,
            "score": control.score,
            "cost_ratio": control.cost_ratio,
            "lift": control.lift.mean,
            "ci": control.lift.ci,
            "p": control.lift.p,
            **({"with_losses": asdict(control.with_losses)} if control.with_losses else {}),
        }
        for name, control in comparison.controls.items()
    }
