"""A verdict's reason and next step, in plain words. Pure."""

import math

from evaluators.measure.compare import (
    AS_LONG,
    BLIND,
    Change,
    Comparison,
    Control,
    Labelled,
    Lengths,
    Lift,
)
from evaluators.measure.statistics import ZERO, families_needed
from optimize.gate.opponents import model_of
from optimize.gate.protect import METRIC
from optimize.gate.schedule import is_steady
from optimize.state.events import Decision, Look
from optimize.state.ledger import alpha_of
from optimize.state.names import control_name

# A small sample can show next to no spread, which would promise too much of a few more tasks.
LEAST_SPREAD = 0.2
HOPELESS_TASKS = 100_000
SAME_COST = 0.05
KEEP = (
    "Keep what you have. More tasks are unlikely to help; try a stronger reflector or another "
    "surface, or search again."
)
_STEADY = "The model answers nearly alike each time, so only more rows can help, not repeats. "


def plain_name(name: str, control: Control) -> str:
    """A control's name, with its cost where that could not be matched to the text's."""
    if name in (BLIND, AS_LONG) or abs(control.cost_ratio - 1) <= SAME_COST:
        return control_name(name, control)
    return f"{control_name(name, control)}, at {control.cost_ratio:.2f} times the text's cost"


def figures(lift: Lift, word: str = "lift") -> str:
    low, high = lift.ci
    return f"{word} {points(lift.mean)}, 95% interval {100 * low:+.1f} to {100 * high:+.1f}"


def points(difference: float) -> str:
    return f"{100 * difference:+.1f} points"


def margin_of(margin: float) -> str:
    return f"{100 * margin:g} points"


def moved(change: Change, name: str = "") -> str:
    """From what to what. A score is a share, and a metric may be any number."""
    low, high = change.change_ci
    if name.startswith(METRIC):
        interval = f"95% interval of the change {low:+.3g} to {high:+.3g}"
        return f"from {change.before:.3g} to {change.score:.3g} ({interval})"
    interval = f"95% interval {100 * low:+.0f} to {100 * high:+.0f} points"
    if change.is_relative:
        return f"by {points(change.change)} ({interval})"
    return f"from {change.before:.0%} to {change.score:.0%} ({interval})"


def shortfall(lift: Lift, look: Look) -> str:
    """Why a lift whose interval lies above zero did not pass. Empty for any other."""
    if lift.ci[0] <= ZERO:
        return ""
    if lift.mean < look.min_lift - ZERO:
        return f"That is below gate.min_lift={look.min_lift:g}."
    if lift.task_mean <= ZERO:
        return "It gains on small families, but not over all tasks."
    return (
        f"But p = {lift.p:.2g}, and look {look.number} at these tasks needs at most "
        f"{look.alpha:.2g}."
    )


def both_models(comparison: Comparison, look: Look) -> str:
    """Names them, if the text and what is in use ran on different ones."""
    new, old = model_of(look.finalist), comparison.in_use_model
    if old and old != new:
        return f"The text ran on {new}, and what is in use on {old}."
    promoted_on = model_of(look.in_use) if look.in_use else ""
    if old and promoted_on not in ("", old):
        return f"The version in use was promoted on {promoted_on}, and ran here on {old}."
    return ""


def how_long(lengths: Lengths | None) -> str:
    if lengths is None:
        return ""
    return f"A reply had {lengths.before:,.0f} characters before, and has {lengths.after:,.0f} now."


def who_decided(labelled: Labelled | None) -> str:
    if not (labelled and labelled.labels):
        return ""
    sentence = f"Your {labelled.labels:,} labels decided, on rows where the answers differ."
    if labelled.judged:
        sentence += f" The judge agreed with you on {labelled.agreed:,} of {labelled.judged:,}."
    return sentence


def promoted(reason: str, look: Look) -> Decision:
    return Decision("promoted", reason, how_to_load(look))


def how_to_load(look: Look) -> str:
    return f"Load it with directives.load({look.finalist.name!r}), and commit the promoted folder."


def not_proven(reason: str, lift: Lift, comparison: Comparison, look: Look) -> Decision:
    """The verdict, with how many more rows would settle it."""
    alpha = alpha_of(look.number + 1)  # the same text on more rows is the next look
    needed = families_needed(lift.mean, alpha, look.min_lift, max(lift.spread, LEAST_SPREAD))
    steady = _STEADY if is_steady(comparison) and lift.mean > ZERO else ""
    if needed is None or needed > HOPELESS_TASKS or lift.task_mean <= ZERO:
        return Decision("not_proven", reason, steady + KEEP, follow_up="search")
    if comparison.labelled and comparison.labelled.labels:
        labels = math.ceil(needed * comparison.labelled.labels / lift.n)
        next_step = (
            f"If this result is true, about {labels:,} labels among {needed:,} test tasks would "
            "show it four times in five. Raise gate.labels, or add rows, and put the best text "
            "through `beatblind gate`. No row is asked twice."
        )
        return Decision("not_proven", reason, next_step, follow_up="retest")
    unit = "tasks" if lift.n == comparison.n else "task families"
    more = f", {needed - lift.n:,} more than were tested" if needed > lift.n else ""
    next_step = (
        f"{steady}If this result is true, about {needed:,} test {unit} would show it four times "
        f"in five{more}. Add rows until the test's share of them, by data.split, is that many. "
        "Then put the best text through `beatblind gate`: the old test rows may count again."
    )
    return Decision("not_proven", reason, next_step, follow_up="retest")
