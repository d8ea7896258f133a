"""A comparison in the words and figures of someone who is new."""

from math import floor, isclose, log10

from evaluators.measure.compare import BLIND, INCUMBENT, RANDOM, VOTE, Comparison, Control
from optimize.views.costs import cost_of

_PLAIN = {
    BLIND: "your prompt, one attempt",
    RANDOM: "the same cost in retries",
    VOTE: "the same cost in a vote",
    INCUMBENT: "the text in use",
}


def plain(control: str) -> str:
    return _PLAIN.get(control, control)


def percent(share: float) -> str:
    return f"{share:.0%}"


def points(lift: float) -> str:
    return f"{100 * lift:+.1f}"


def span(ci: tuple[float, float]) -> str:
    return " to ".join(map(points, ci))


def figure(value: float, sign: str = "") -> str:
    """Three digits that matter, since a metric may be a share or a count of words."""
    digits = max(0, min(6, 2 - floor(log10(abs(value))))) if abs(value) > 1e-9 else 0
    return f"{value:{sign},.{digits}f}"


def distinct_controls(comparison: Comparison) -> list[tuple[str, Control]]:
    """A text that costs no more than one attempt buys no retry, so its controls coincide. They are shown once."""
    shown: dict[str, Control] = {}
    for name, control in comparison.controls.items():
        if name not in (RANDOM, VOTE) or not any(_same(control, other) for other in shown.values()):
            attempts = f" ({control.k:.1f} attempts)" if name in (RANDOM, VOTE) else ""
            shown[plain(name) + attempts] = control
    return list(shown.items())


def cards(comparison: Comparison, split: str) -> list[tuple[str, str, str]]:
    """The title, the figure and a remark, for each of the figures that head the page."""
    controls = comparison.controls
    name = BLIND if BLIND in controls else INCUMBENT
    before, cost = controls[name], cost_of(comparison.cost, comparison.unit)
    each = "tasks" if comparison.unit == "usd" else "a task"
    scores = f"{percent(before.score)} → {percent(comparison.score)}"
    shown = [(f"Score on {comparison.n:,} {split} tasks", scores, f"from {plain(name)}")]
    if before.cost_ratio:
        shown.append(("Cost", f"{1 / before.cost_ratio - 1:+.0%}", f"now {cost} {each}"))
    if retries := [controls[one] for one in (RANDOM, VOTE) if one in controls]:
        best = max(retries, key=lambda one: one.score)
        remark = "the new text costs too little to buy a retry" if _same(best, before) else "with your prompt"
        shown.append(("The same cost in retries gives", percent(best.score), remark))
    return shown


def _same(one: Control, other: Control) -> bool:
    return all(map(isclose, (one.k, one.score, *one.lift.ci), (other.k, other.score, *other.lift.ci)))
