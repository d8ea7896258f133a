"""An audit's outcome, in plain words. Pure."""

from typing import Literal

from evaluators.measure.compare import BEST, INCUMBENT, Comparison, Control
from optimize.gate.rules import beats, passes
from optimize.gate.wording import figures, harms, margin_of, plain_name

Outcome = Literal["better", "no_worse", "unclear", "worse"]


def outcome_of(
    comparison: Comparison, alpha: float, margin: float, *, again: bool
) -> tuple[Outcome, str]:
    """Against the control that it fares worst with. `again` is for a promoted version, and not a new text."""
    name = comparison.strongest
    control = comparison.controls[name]
    names = {
        INCUMBENT: "the best earlier version" if again else "what is in use",
        BEST: "the best version so far",
    }
    other, shown = (
        names.get(name, "the promoted version") if control.within else plain_name(name, control),
        figures(control.lift, "change"),
    )
    if harmed := harms(comparison):
        return "worse", f"It harms what gate.protect names: {harmed}."
    if all(beats(one, alpha) for one in comparison.controls.values()):
        return "better", f"It {'still ' * again}beats {other}: {shown}."
    gone = "Its gain is no longer shown. " * (again and not control.within)
    if all(_is_within(one, alpha, margin) for one in comparison.controls.values()):
        return "no_worse", f"{gone}It is at most {margin_of(margin)} below {other}: {shown}."
    if control.lift.ci[1] < 0 and control.p_worse <= alpha:
        return "worse", f"It is worse than {other}: {shown}."
    return (
        "unclear",
        f"{gone}These tasks cannot tell whether it is within {margin_of(margin)} of {other}: {shown}.",
    )


def _is_within(control: Control, alpha: float, margin: float) -> bool:
    return passes(control.within, alpha) if control.within else control.lift.ci[0] > -margin
