"""A verdict's reason and next step, in plain words. Pure."""

from evaluators.measure.compare import (
    BEST,
    BLIND,
    INCUMBENT,
    RANDOM,
    VOTE,
    Change,
    Comparison,
    Control,
    Lift,
)
from evaluators.measure.statistics import ZERO, families_needed
from optimize.gate.protect import METRIC
from optimize.gate.rounds import is_steady
from optimize.state.events import Decision, Look
from optimize.state.ledger import FIRST_ALPHA

# A small sample can show next to no spread, which would promise too much of a few more tasks.
LEAST_SPREAD = 0.2
HOPELESS_TASKS = 100_000
SAME_COST = 0.05
KEEP = "Keep what you have. More tasks are unlikely to help; try a stronger reflector or another surface, or search again."

PLAIN_NAMES = {
    BLIND: "one attempt with your prompt",
    RANDOM: "the same cost in retries",
    VOTE: "a vote of the same cost",
    INCUMBENT: "what is in use, at the same cost",
    BEST: "the best version so far",
}
_AT_ANOTHER_COST = {RANDOM: "retries", VOTE: "a vote", INCUMBENT: "what is in use"}


def plain_name(name: str, control: Control) -> str:
    """One attempt may cost more than the text, and retries that stop at a pass may cost less."""
    if name not in _AT_ANOTHER_COST or abs(control.cost_ratio - 1) <= SAME_COST:
        return PLAIN_NAMES[name]
    return f"{_AT_ANOTHER_COST[name]} at {control.cost_ratio:.2f} times its cost"


def figures(lift: Lift, word: str = "lift") -> str:
    return f"{word} {points(lift.mean)}, 95% interval {100 * lift.ci[0]:+.1f} to {100 * lift.ci[1]:+.1f}"


def points(difference: float) -> str:
    return f"{100 * difference:+.1f} points"


def margin_of(margin: float) -> str:
    return f"{100 * margin:g} points"


def moved(change: Change, name: str = "") -> str:
    """A score is a share. A metric may be any number."""
    low, high = change.change_ci
    if name.startswith(METRIC):
        return f"from {change.before:.3g} to {change.score:.3g} (95% interval of the change {low:+.3g} to {high:+.3g})"
    return f"from {change.before:.0%} to {change.score:.0%} (95% interval {100 * low:+.0f} to {100 * high:+.0f} points)"


def shortfall(lift: Lift, look: Look) -> str:
    """Said only where the interval alone would mislead."""
    if lift.ci[0] <= ZERO:
        return ""
    if lift.mean < look.min_lift - ZERO:
        return f"That is below gate.min_lift={look.min_lift:g}."
    if lift.task_mean <= ZERO:
        return "It gains on small families, but not over all tasks."
    return f"But p = {lift.p:.2g}, and look {look.number} at these tasks needs at most {look.alpha:.2g}."


def harms(comparison: Comparison) -> str:
    return "; ".join(
        f"{name} went {moved(change, name)}"
        for name, change in comparison.slices.items()
        if change.harmed
    )


def not_proven(reason: str, lift: Lift, comparison: Comparison, look: Look) -> Decision:
    """With what would settle it."""
    needed = families_needed(lift.mean, FIRST_ALPHA, look.min_lift, max(lift.spread, LEAST_SPREAD))
    steady = (
        "The model answers nearly alike each time, so only more rows can help, not repeats. "
        * is_steady(comparison)
    )
    if needed is None or needed > HOPELESS_TASKS or lift.task_mean <= ZERO:
        return Decision(
            "not_proven", reason, f"{steady * (lift.mean > ZERO)}{KEEP}", follow_up="search"
        )
    unit = "tasks" if lift.n == comparison.n else "task families"
    next_step = (
        f"{steady}If this result is true, about {needed:,} fresh {unit} would show it four times in five. "
        "Add rows to the data, and put the best text through `beatblind gate`: the old test rows may count again."
    )
    return Decision("not_proven", reason, next_step, follow_up="retest")


def below_deployed(comparison: Comparison, look: Look) -> str:
    """An incumbent is beaten at equal cost, but it may be deployed with more attempts than that buys."""
    change, deployed = comparison.in_use, look.in_use or look.incumbent
    if not (change and deployed and change.change < -ZERO):
        return ""
    return (
        f" But what is in use runs at k={deployed.k} and scores more: with this text in its place, "
        f"your score falls {moved(change)}."
    )
