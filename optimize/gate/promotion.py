"""Writing a finalist that passed into the promoted store, with its evidence."""

import re
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from directives.directive import Directive
from directives.errors import InputError
from directives.store import BASE_VERSION, Store
from directives.surfaces import members
from evaluators.measure.compare import BEST, Change, Comparison
from optimize.gate.wording import how_to_load
from optimize.state.events import PASSED, Decision, Look
from optimize.state.ledger import Ledger

PROVEN_WITH = "proven_with"  # in a version's evidence: the judge, data and thresholds of its look


def put_in_use(ledger: Ledger, look: Look, decision: Decision) -> Decision:
    """Promote the finalist of a look that passed. The caller holds `store.locked()`."""
    assert decision.comparison
    if version := _promote(ledger.store, look, decision.comparison, decision.provenance):
        return replace(
            decision,
            verdict="promoted",
            next_step=how_to_load(look),
            version=version,
            follow_up="",
        )
    return replace(
        decision,
        verdict="inconclusive",
        reason=(
            "It beat its controls, but the version in use has changed since, and it "
            "never faced that one."
        ),
        next_step=(
            "Put the best text through `beatblind gate` with "
            f"current=promoted:{look.finalist.name}."
        ),
        version=None,
        follow_up="face",
    )


def use_proven(ledger: Ledger, look_id: str | None) -> int:
    """Promote a text that passed and that the store lacks. The caller holds `store.locked()`."""
    store = ledger.store
    passed = [
        (look, decision)
        for look in ledger.looks()
        if look_id in (None, look.id)
        and (decision := ledger.verdict(look.id))
        and decision.verdict in PASSED
    ]
    if not passed:
        raise InputError(_nothing_passed(ledger, look_id))
    waiting = [
        (look, decision)
        for look, decision in passed
        if not is_version_of(store, look, decision.version)
    ]
    if not waiting:  # so that a job which runs at every merge may run twice
        name = passed[-1][0].finalist.name
        version = max(decision.version or 0 for _, decision in passed)
        if version and version == store.current(name):
            return version
        raise InputError(
            f"That text is v{version}. To put it in use again: "
            f"beatblind promoted rollback {name} {version}"
        )
    usable = [(look, decision) for look, decision in waiting if _faced_what_is_in_use(store, look)]
    if len(usable) > 1:
        ids = ", ".join(f"{look.id} ({look.opened_at})" for look, _ in usable)
        raise InputError(f"Several texts have passed. Name one: {ids}.")
    look, decision = (usable or waiting)[-1]
    decision = put_in_use(ledger, look, decision)
    if decision.version is None:
        raise InputError(f"{decision.reason} {decision.next_step}")
    ledger.record_verdict(look.id, decision)
    return decision.version


def _nothing_passed(ledger: Ledger, look_id: str | None) -> str:
    if look_id and re.fullmatch(r"c\d{1,5}", look_id):
        return (
            f"{look_id} is a candidate, and has not been tested. To test it, save its text in a "
            "file and run: beatblind gate directive=<that file>, with the settings of its search."
        )
    test = f"look {look_id}" if look_id else "the gate"
    return f"No text that passed {test} waits in {ledger.folder}. Run beatblind gate first."


def is_version_of(store: Store, look: Look, version: int | None) -> bool:
    """Whether the store has that version, and it came from this look.

    A merge may have kept another branch's, or its folder may be gone.
    """
    name = look.finalist.name
    return (
        version in store.versions(name)
        and store.load(name, version).evidence.get("look_id") == look.id
    )


def _promote(
    store: Store, look: Look, comparison: Comparison, provenance: Mapping[str, Any]
) -> int | None:
    """Store the finalist as a new version, and return its number.

    Return None if the version in use is no longer the one that the look froze. A look that was
    killed after promoting does not promote again.
    """
    name = look.finalist.name
    newest = max(store.versions(name), default=None)
    if newest and is_version_of(store, look, newest):
        store.use(name, newest)
        return newest
    if not _faced_what_is_in_use(store, look):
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
    if newest is None and (base := _replaced_by(look, evidence)):
        store.keep_base(base)
    return store.promote(replace(look.finalist, evidence=evidence)).version


def recover_base(ledger: Ledger, first: Directive) -> Directive | None:
    """What the `first` version replaced, for a folder of stored format 1 that has no base."""
    look = ledger.look(str(first.evidence.get("look_id")))
    return _replaced_by(look, first.evidence) if look else None


def as_base(version: Directive, texts: Mapping[str, str]) -> Directive:
    """The base `texts` as the controls of `version` ran them: one attempt, on its settings."""
    surfaces = tuple(surface for surface in version.surfaces if members(texts, surface))
    return replace(version, texts=texts, surfaces=surfaces or ("system",), strategy="sample", k=1)


def _replaced_by(look: Look, evidence: Mapping[str, Any]) -> Directive | None:
    """What was in use before a first promotion: the `current=` text, or else the base prompt."""
    if look.incumbent:
        replaced = replace(look.incumbent, name=look.finalist.name)
    elif look.base is not None:
        replaced = as_base(look.finalist, look.base)
    else:
        return None
    proven_with, best = evidence.get(PROVEN_WITH, {}), evidence.get(BEST, {})
    if baseline_model := proven_with.get("baseline") or best.get("model"):
        return replace(replaced, settings={**replaced.settings, "model": baseline_model})
    return replaced


def _faced_what_is_in_use(store: Store, look: Look) -> bool:
    """Whether the version in use now is the one that the look measured.

    The texts are compared too, since two branches may each have a version of one number.
    """
    name, faced = look.finalist.name, look.in_use
    if not store.versions(name):
        return faced is None
    in_use = store.load(name)
    if faced is None:  # it met the base alone, which a rollback may have put in use again
        return in_use.version == BASE_VERSION and in_use.texts == look.base
    return (in_use.version, in_use.fingerprint) == (faced.version, faced.fingerprint)


def gate_figures(comparison: Comparison, look: int, alpha: float) -> dict[str, Any]:
    """The figures of a look, as `result.json` and a directive's evidence hold them."""
    saving, labelled = comparison.saving, comparison.labelled
    return {
        "goal": "cheaper" if saving else "better",
        "n": comparison.n,
        "families": comparison.families,
        "repeats": comparison.repeats,
        "lost": comparison.lost,
        "look": look,
        "alpha": alpha,
        "score": None if labelled else comparison.score,
        "metric": comparison.metric or None,
        "score_ci": None if labelled else comparison.ci,
        "labelled": labelled and asdict(labelled),
        "cost": comparison.cost,
        "matched_on": comparison.unit,
        "controls": control_figures(comparison),
        "oracle": {"k": comparison.oracle_k, "score": comparison.oracle},
        "failures": {
            arm: {"failed": bad, "attempts": made}
            for arm, (bad, made) in comparison.failures.items()
        },
        "metrics": change_figures(comparison.metrics),
        "slices": change_figures(comparison.slices),
        "balanced_accuracy": comparison.balanced and _known_figures(comparison.balanced),
        "reply_characters": comparison.lengths and asdict(comparison.lengths),
        "in_use": comparison.in_use and _known_figures(comparison.in_use),
        "saving": saving and {**asdict(saving), "unit": comparison.unit},
    }


def change_figures(changes: Mapping[str, Change]) -> dict[str, Any]:
    return {name: _known_figures(change) for name, change in changes.items()}


def _known_figures(change: Change) -> dict[str, Any]:
    unknown = ("score", "ci", "before") if change.is_relative else ()
    return asdict(change) | dict.fromkeys(unknown)


def control_figures(comparison: Comparison) -> dict[str, dict[str, Any]]:
    return {
        name: {
            "k": control.k,
            "score": None if comparison.labelled else control.score,
            "cost_ratio": control.cost_ratio,
            "lift": control.lift.mean,
            "ci": control.lift.ci,
            "p": control.lift.p,
            **({"with_losses": asdict(control.with_losses)} if control.with_losses else {}),
        }
        for name, control in comparison.controls.items()
    }
