"""A study as a person reads it, and as `result.json` holds it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rich.console import Console

from evaluators.measure.engine import key_of
from evaluators.measure.rollout import Rollout, kept
from evaluators.models.accounts import Amount
from optimize.commands.study.manifest import Manifest
from optimize.commands.study.measure import PILOT, STUDY
from optimize.gate.promotion import gate_figures
from optimize.state.findings import Findings, Measured
from optimize.state.record import Record
from optimize.views.result import spend_figures
from optimize.views.terminal.console import say, table
from optimize.views.terminal.summary import show_controls, show_spend
from optimize.views.text import dollars, interval, spend_line

FORMAT = 1
FILE = "result.json"
OTHER_CONTROLS = "other attempts of the controls"
_COLOURS = {"proven": "green", "not_proven": "yellow", "inconclusive": "yellow"}


def study_figures(
    manifests: Sequence[Manifest], findings: Findings, record: Record, before: Amount
) -> dict[str, Any]:
    manifest = manifests[-1]
    return {
        "name": manifest.name,
        "outcome": findings.outcome,
        "partial": not findings.final,
        "is_pilot": manifest.is_pilot,
        "reason": findings.reason,
        "next_step": findings.next_step,
        "manifest": {
            "number": manifest.number,
            "hash": manifest.hash,
            "frozen_at": manifest.frozen_at,
        },
        "amendments": [asdict(version.amendment) for version in manifests if version.amendment],
        "look": findings.look,
        "alpha": findings.alpha,
        "other_looks": findings.other_looks,
        "conditions": [_condition(measured, findings) for measured in findings.conditions],
        "pilot": [_condition(measured, findings) for measured in findings.pilot],
        "flips": findings.flips,
        "arms": {purpose: tallies(record, purpose) for purpose in (PILOT, STUDY)},
        "spend": spend_figures(record),
        "spend_before": {"calls": before.calls, "tokens": before.tokens, "usd": before.usd or None},
        "mlflow_run_id": record.tracked and record.tracked.run_id,
    }


def tallies(record: Record, purpose: str) -> dict[str, dict[str, Any]]:
    """What became of each arm's rollouts, finished or not.

    An outage is counted even if a resume made up for it.
    """
    by_arm: defaultdict[str, list[Rollout]] = defaultdict(list)
    for rollout in record.rollouts.values():
        if rollout.purpose.partition("/")[0] == purpose:
            by_arm[rollout.arm].append(rollout)
    named = {name: by_arm[candidate.arm] for name, candidate in record.candidates.items()}
    ids = {candidate.arm for candidate in record.candidates.values()}
    named[OTHER_CONTROLS] = [
        rollout for arm, rollouts in by_arm.items() if arm not in ids for rollout in rollouts
    ]
    return {name: _tally(rollouts, record) for name, rollouts in named.items() if rollouts}


def show_heading(to: Console, manifests: Sequence[Manifest]) -> None:
    manifest = manifests[-1]
    sealed = f"{manifest.hash[:12]}, frozen {manifest.frozen_at}" if manifest.hash else "a draft"
    say(to, f"Study {manifest.name}: manifest {manifest.number}, {sealed}", "bold")
    sizes = {"to test": manifest.tasks, "in the pilot": manifest.pilot}
    parts = [
        f"{len(tasks):,} in {len({task.family for task in tasks}):,} families {use}"
        for use, tasks in sizes.items()
        if tasks
    ]
    excluded = [f"{len(manifest.excluded):,} excluded as used in development"] * bool(
        manifest.excluded
    )
    say(to, f"Tasks: {', '.join([*parts, *excluded])}.")
    for version in manifests:
        if amended := version.amendment:
            when = (
                f"after results were seen ({amended.seen})" if amended.seen else "before any result"
            )
            say(
                to,
                f"Manifest {version.number} amended it {when}: {'; '.join(amended.changes)}.",
                "yellow" * bool(amended.seen),
            )
            say(to, f"  Reason: {amended.reason}")


def show_findings(to: Console, findings: Findings, record: Record, before: Amount) -> None:
    """Print the findings. `before` is what the study spent on its other looks."""
    for stage, conditions in (("Pilot on ", findings.pilot), ("", findings.conditions)):
        for measured in conditions:
            say(to)
            _show_condition(
                to, stage, measured, alone=len(findings.conditions) == len(measured.rulings) == 1
            )
    purpose = STUDY if findings.look else PILOT
    if arms := tallies(record, purpose):
        say(to)
        _show_tallies(to, arms)
    if record.accounts.asked:
        say(to)
        _show_roles(to, record)
    if before.calls:
        spent = spend_line(before.calls, before.tokens or None, before.usd or None)
        say(to, f"Before it was amended it spent {spent} more, which count against its caps.")
    say(to)
    state = "" if findings.final else " (stopped; these figures are partial)"
    say(to, f"Outcome: {findings.outcome}{state}", f"bold {_COLOURS[findings.outcome]}")
    say(to, findings.reason)
    if findings.look:
        say(
            to,
            f"This is look {findings.look} at these tasks under its name, with alpha "
            f"{findings.alpha:.3g}.",
        )
    if others := ", ".join(f"{count} under {name}" for name, count in findings.other_looks.items()):
        say(to, f"Warning: these tasks are not fresh. Other looks at them: {others}.", "yellow")
    for flip in findings.flips:
        say(to, f"Warning: {flip}", "yellow")
    say(to, f"Next: {findings.next_step}")


def _condition(measured: Measured, findings: Findings) -> dict[str, Any]:
    lift = measured.lift
    comparison = measured.comparison
    return {
        **{
            key: getattr(measured, key)
            for key in ("label", "model", "budget", "score", "against", "control_score")
        },
        **({"lift": lift.mean, "ci": lift.ci, "p": lift.p, "families": lift.n} if lift else {}),
        "gate": comparison and gate_figures(comparison, findings.look, findings.alpha),
        "rules": {
            ruling.rule: {"outcome": ruling.outcome, "reason": ruling.reason, **ruling.figures}
            for ruling in measured.rulings
        },
    }


def _tally(rollouts: Sequence[Rollout], record: Record) -> dict[str, Any]:
    statuses = Counter(
        shot.attempt.status for rollout in kept(rollouts) for shot in rollout.work.shots
    )
    return {
        "rollouts": len(kept(rollouts)),
        "attempts": dict(statuses.most_common()),
        "outages": sum(record.outages[key_of(rollout)] for rollout in rollouts),
        "lost": len(rollouts) - len(kept(rollouts)),
    }


def _show_condition(to: Console, stage: str, measured: Measured, *, alone: bool) -> None:
    lift = measured.lift
    comparison = measured.comparison
    if comparison:
        sizes = f"{comparison.n:,} tasks in {comparison.families:,} families"
        say(to, f"{stage}{measured.label}: {sizes}, with cost matched in {comparison.unit}", "bold")
        show_controls(to, comparison)
    elif lift:
        say(to, f"{stage}{measured.label}: {lift.n:,} families", "bold")
        scores = (
            f"The directive scored {measured.score:.3f} and the baseline "
            f"{measured.control_score:.3f}"
        )
        say(to, f"{scores}: {lift.mean:+.3f} {interval(lift.ci)}, with cost not matched.")
    else:
        say(to, f"{stage}{measured.label}: every task was lost", "bold")
    for ruling in () if alone else measured.rulings:
        say(to, f"{ruling.rule}: {ruling.outcome}. {ruling.reason}", _COLOURS[ruling.outcome])


def _show_tallies(to: Console, arms: dict[str, dict[str, Any]]) -> None:
    faults = sorted(
        {status for tally in arms.values() for status in tally["attempts"]} - {"ok"}
        | {"refused", "cut_off"}
    )
    rows = table(
        "Arm", "rollouts", "attempts", *(fault.replace("_", " ") for fault in faults), "outages"
    )
    for name, tally in arms.items():
        counts = [
            tally["rollouts"],
            sum(tally["attempts"].values()),
            *(tally["attempts"].get(fault, 0) for fault in faults),
        ]
        rows.add_row(name, *(f"{count:,}" for count in (*counts, tally["outages"])))
    to.print(rows)


def _show_roles(to: Console, record: Record) -> None:
    spend = spend_figures(record)
    priced = spend["usd"] is not None
    rows = table("Role", "calls", "fresh input", "cached input", "output", *["dollars"] * priced)
    for role, usage in record.accounts.by_role.items():
        counts = (
            usage.prompt_tokens - usage.cached_tokens,
            usage.cached_tokens,
            usage.completion_tokens,
        )
        tokens = ["unknown" if usage.tokens is None else f"{count:,}" for count in counts]
        rows.add_row(role, f"{usage.calls:,}", *tokens, *[dollars(usage.known_usd)] * priced)
    if record.accounts.by_role:
        to.print(rows)
    show_spend(to, spend)
