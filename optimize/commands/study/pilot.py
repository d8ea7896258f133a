"""Whether a pilot may go on to the study. Pure."""

from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean

from evaluators.measure.statistics import ZERO
from evaluators.models.accounts import NOTHING, Amount
from evaluators.models.meter import UNITS, Budget
from evaluators.models.usage import total
from optimize.commands.study.config import PilotSettings
from optimize.commands.study.measure import PILOT
from optimize.commands.study.reduction import Pair
from optimize.state.findings import Measured
from optimize.state.record import Record


def pilot_caps(whole: Budget, pilot: Budget, before: Amount) -> tuple[Budget, Amount]:
    """In each unit the tighter cap, with what is used of it already.

    `before` counts against `whole` alone.
    """
    caps, used = whole.model_dump(), asdict(before)
    for unit in UNITS:
        if (cap := getattr(pilot, unit)) and (caps[unit] is None or cap <= caps[unit] - used[unit]):
            caps[unit], used[unit] = cap, 0
    return Budget.model_validate(caps), Amount(**used)


def unmet(measured: Measured, pairs: Sequence[Pair], settings: PilotSettings) -> list[str]:
    """Each stated condition that does not hold."""
    if measured.lift is None or measured.control_score is None:
        return ["every task was lost"]
    arms = zip(*pairs, strict=True)
    failed = max(
        fmean(bool(rollout.lost) or rollout.chosen.attempt.status != "ok" for rollout in arm)
        for arm in arms
    )
    lift = measured.lift.mean
    control = measured.control_score
    faults = []
    if settings.min_lift is not None and lift < settings.min_lift - ZERO:
        faults.append(
            f"the lift of {lift:+.3f} is below study.pilot.min_lift={settings.min_lift:g}"
        )
    if settings.max_baseline is not None and control > settings.max_baseline + ZERO:
        faults.append(
            f"the control's {control:.3f} is above "
            f"study.pilot.max_baseline={settings.max_baseline:g}"
        )
    if settings.max_failures is not None and failed > settings.max_failures + ZERO:
        faults.append(
            f"{failed:.0%} of an arm failed, which is over "
            f"study.pilot.max_failures={settings.max_failures:g}"
        )
    return faults


def projected(record: Record, growth: float) -> Amount:
    """The pilot's cost times `growth`.

    A reply that came from the cache counts, since the study's will not.
    """
    paid = record.accounts.by_purpose[PILOT]
    asked = len(record.accounts.asked[PILOT])
    rollouts = [
        rollout
        for rollout in record.rollouts.values()
        if rollout.purpose == PILOT and not rollout.lost
    ]
    usage = (
        paid
        if paid.calls >= asked
        else total(rollout.usage + rollout.grade.usage for rollout in rollouts)
    )
    return Amount.of(usage) * (growth * asked / usage.calls) if usage.calls else NOTHING
