"""The one rule that a lift must pass. Pure."""

from collections.abc import Sequence

from evaluators.measure.compare import Control, Lift
from evaluators.measure.statistics import ZERO


def passes(lift: Lift, alpha: float, min_lift: float = 0.0) -> bool:
    """Whether a lift is proven at `alpha`, and is at least `min_lift`.

    The test counts each family once. The mean over tasks must be above zero too, or a text could
    gain on small families and lose on large ones.
    """
    return (
        lift.ci[0] > ZERO
        and lift.mean >= min_lift - ZERO
        and lift.task_mean > ZERO
        and lift.p <= alpha
    )


def beats(control: Control, alpha: float, min_lift: float = 0.0) -> bool:
    """Whether the lift passes, also if tasks lost in the text's own calls score 0 for it."""
    return all(
        passes(lift, alpha, min_lift) for lift in (control.lift, control.with_losses) if lift
    )


def harder(controls: Sequence[Control], alpha: float, min_lift: float) -> Control:
    """The control that is hardest to beat, and the first of equals."""

    def hardness(control: Control) -> tuple[bool, bool, float]:
        fails = not passes(control.lift, alpha, min_lift)
        return fails, not beats(control, alpha, min_lift), round(control.score, 12)

    return max(controls, key=hardness)
