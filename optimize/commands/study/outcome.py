"""From the rulings of every condition to one outcome. Pure."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from evaluators.measure.statistics import ZERO, families_needed
from optimize.gate.wording import HOPELESS_TASKS, LEAST_SPREAD
from optimize.state.events import Look
from optimize.state.findings import Findings, Measured, Outcome
from optimize.state.ledger import FIRST_ALPHA

RESUME = "Run it again to go on. Nothing paid for is bought twice."


def conclude(measured: Findings, look: Look, budget_of: str) -> Findings:
    """Conditions are never pooled, and all must pass, so testing several needs no smaller alpha."""
    conditions = measured.conditions
    rulings = [(one, ruling) for one in conditions for ruling in one.rulings]
    failed = [pair for pair in rulings if pair[1].outcome == "not_proven"]
    unsettled = [pair for pair in rulings if pair[1].outcome == "inconclusive"]
    several = len(conditions) > 1
    reason = " ".join(
        f"On {one.label}: " * several + ruling.reason
        for one, ruling in failed or unsettled or rulings
    )
    if several and not failed and not unsettled:
        reason = f"Every rule held under each of the {len(conditions)} conditions, with no pooling."
    final = bool(failed) or all(ruling.final for _, ruling in unsettled)
    if failed:
        next_step = _what_would_settle(
            [one for one, ruling in failed if ruling.rule == "lift"], look
        )
    elif unsettled:
        next_step = "Remove that cause with beatblind study amend." if final else RESUME
    else:
        next_step = (
            "Commit the study's folder and promoted/, which holds its look. A study never promotes: that takes "
            "beatblind gate, best on fresh tasks in data.test."
        )
    outcome: Outcome = "not_proven" if failed else "inconclusive" if unsettled else "proven"
    flips = tuple(find_flips(conditions, budget_of))
    return replace(
        measured, outcome=outcome, reason=reason, next_step=next_step, final=final, flips=flips
    )


def find_flips(conditions: Sequence[Measured], budget_of: str) -> list[str]:
    """For each model on which the directive leads at one budget and trails at another."""
    flips = []
    for model, own in groupby(conditions, key=lambda one: one.model):
        lifts = [(one.budget, one.lift) for one in own if one.lift]
        (low_at, low), (high_at, high) = (
            pick(lifts, key=lambda pair: pair[1].mean, default=(0, None)) for pick in (min, max)
        )
        if low and high and low.mean < -ZERO and high.mean > ZERO:
            sure = low.ci[1] < 0 < high.ci[0]
            flips.append(
                f"On {model} the winner flips: the directive leads at {budget_of}={high_at} ({high.mean:+.3f}) and "
                f"trails at {budget_of}={low_at} ({low.mean:+.3f}). "
                + (
                    "Neither interval holds 0."
                    if sure
                    else "An interval holds 0, so this may be noise."
                )
            )
    return flips


def _what_would_settle(short: Sequence[Measured], look: Look) -> str:
    lifts = [one.lift for one in short if one.lift]
    needs = [
        families_needed(lift.mean, FIRST_ALPHA, look.min_lift, max(lift.spread, LEAST_SPREAD))
        for lift in lifts
    ]
    needed = max(need or HOPELESS_TASKS for need in needs or [None])
    if needed >= HOPELESS_TASKS:
        return "Report it as it is. To try another text, freeze a new study on fresh tasks."
    return f"If the lift is as measured, a new study on about {needed:,} fresh families would show it four times in five."
