"""Writing a finalist that passed into the promoted store, with its evidence."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from directives.store import Store
from evaluators.measure.compare import Comparison
from optimize.state.events import Look


def promote(store: Store, look: Look, comparison: Comparison, provenance: Mapping[str, Any]) -> int | None:
    """The new version, or None if the one in use is no longer the one that the look froze.

    The caller holds `store.locked()`. A look that was killed after promoting does not do so again.
    """
    name = look.finalist.name
    newest = max(store.versions(name), default=None)
    if newest and store.load(name, newest).evidence.get("look_id") == look.id:
        store.use(name, newest)
        return newest
    if store.current(name) != (look.in_use and look.in_use.version):
        return None
    evidence = {
        "lift": comparison.lift.mean,
        "ci": comparison.lift.ci,
        "against": comparison.strongest,
        **gate_figures(comparison, look.number, look.alpha),
        "look_id": look.id,
        "gated_at": look.opened_at,
        "incumbent_version": look.in_use and look.in_use.version,
        **provenance,
    }
    return store.promote(replace(look.finalist, evidence=evidence)).version


def gate_figures(comparison: Comparison, look: int, alpha: float) -> dict[str, Any]:
    """The figures of a look, as `result.json` and a directive's evidence hold them."""
    return {
        "n": comparison.n,
        "families": comparison.families,
        "lost": comparison.lost,
        "look": look,
        "alpha": alpha,
        "score": comparison.score,
        "score_ci": comparison.ci,
        "cost": comparison.cost,
        "matched_on": comparison.unit,
        "controls": control_figures(comparison),
        "oracle": {"k": comparison.oracle_k, "score": comparison.oracle},
    }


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
