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
    """Give the study its outcome.

    Conditions are never pooled, and all must pass, so testing several needs no smaller alpha.
    """
    conditions = measured.conditions
    rulings = [(condition, ruling) for condition in conditions for ruling in condition.rulings]
    failed = [pair for pair in rulings if pair[1].outcome == "not_proven"]
    unsettled = [pair for pair in rulings if pair[1].outcome == "inconclusive"]
    several = len(conditions) > 1
    reason = " ".join(
        f"On {condition.label}: " * several + ruling.reason
        for condition, ruling in failed or unsettled or rulings
    )
    if several and not failed and not unsettled:
        reason = f"Every rule held under each of the {len(conditions)} conditions, with no pooling."
    final = bool(failed) or all(ruling.final for _, ruling in unsettled)
    if failed:
        next_step = _what_would_settle(
            [condition for condition, ruling in failed if ruling.rule == "lift"], look
        )
    elif unsettled:
        next_step = "Remove that cause with beatblind study amend." if final else RESUME
    else:
        next_step = (
            "Commit the study's folder and promoted/, which holds its look. A study never "
            "promotes: that takes beatblind gate, best on fresh tasks in data.test."
        )
    outcome: Outcome
    if failed:
        outcome = "not_proven"
    elif unsettled:
        outcome = "inconclusive"
    else:
        outcome = "proven"
    flips = tuple(find_flips(conditions, budget_of))
    return replace(
        measured, outcome=outcome, reason=reason, next_step=next_step, final=final, flips=flips
    )


def find_flips(conditions: Sequence[Measured], budget_of: str) -> list[str]:
    """A warning for each model on which the directive leads at one budget and trails at another."""
    flips = []
    for model, of_model in groupby(conditions, key=lambda condition: condition.model):
        lifts = [(condition.budget, condition.lift) for condition in of_model if condition.lift]
        (low_at, low), (high_at, high) = (
            pick(lifts, key=lambda pair: pair[1].mean, default=(0, None)) for pick in (min, max)
        )
        if low and high and low.mean < -ZERO and high.mean > ZERO:
            if low.ci[1] < 0 < high.ci[0]:
                certainty = "Neither interval holds 0."
            else:
                certainty = "An interval holds 0, so this may be noise."
            flips.append(
                f"On {model} the winner flips: the directive leads at {budget_of}={high_at} "
                f"({high.mean:+.3f}) and trails at {budget_of}={low_at} ({low.mean:+.3f}). "
                f"{certainty}"
            )
    return flips


def _what_would_settle(short: Sequence[Measured], look: Look) -> str:
    lifts = [condition.lift for condition in short if condition.lift]
    needs = [
        families_needed(lift.mean, FIRST_ALPHA, look.min_lift, max(lift.spread, LEAST_SPREAD))
        for lift in lifts
    ]
    needed = max(need or HOPELESS_TASKS for need in needs or [None])
    if needed >= HOPELESS_TASKS:
        return "Report it as it is. To try another text, freeze a new study on fresh tasks."
    return (
        f"If the lift is as measured, a new study on about {needed:,} fresh families would show "
        "it four times in five."
    )
