"""A comparison in the words and figures of someone who is new."""

from math import floor, isclose, log10

from evaluators.measure.compare import BLIND, INCUMBENT, RANDOM, VOTE, Comparison, Control
from optimize.gate.wording import plain_name
from optimize.views.costs import cost_of

IN_USE = "what is in use"


def plain(name: str, comparison: Comparison) -> str:
    if name == INCUMBENT and comparison.saving:
        return IN_USE
    return plain_name(name, comparison.controls[name]).replace("the incumbent", IN_USE)


def percent(share: float) -> str:
    return f"{share:.0%}"


def points(lift: float) -> str:
    return f"{100 * lift:+.1f}"


def span(ci: tuple[float, float]) -> str:
    return " to ".join(map(points, ci))


def figure(value: float, sign: str = "") -> str:
    """Three digits that matter, since a metric may be a share or a count of words."""
    if abs(value) < 1e-9:
        return "0"
    digits = max(0, min(6, 2 - floor(log10(abs(value)))))
    return f"{value:{sign},.{digits}f}"


def distinct_controls(comparison: Comparison) -> list[tuple[str, Control]]:
    """A text that costs no more than one attempt buys no retry, so its controls coincide. They are shown once."""
    shown: dict[str, Control] = {}
    for name, control in comparison.controls.items():
        if name not in (RANDOM, VOTE) or not any(_same(control, other) for other in shown.values()):
            shown[plain(name, comparison)] = control
    return list(shown.items())


def cards(comparison: Comparison, split: str) -> list[tuple[str, str, str]]:
    """The title, the figure and a remark, for each of the figures that head the page."""
    controls, in_use = comparison.controls, comparison.in_use
    name = BLIND if BLIND in controls else INCUMBENT
    first, against = controls[name], plain(name, comparison)
    before, was = (in_use.before, IN_USE) if in_use and INCUMBENT in controls else (first.score, against)
    scores = f"{percent(before)} → {percent(comparison.score)}"
    shown = [(f"Score on {comparison.n:,} {split} tasks", scores, f"from {was}")]
    if first.cost_ratio:
        cost = f"{cost_of(comparison.cost, comparison.unit)} {'tasks' if comparison.unit == 'usd' else 'a task'}"
        remark = f"now {cost}" if was == against else f"from {against}, to {cost}"
        shown.append(("Cost", f"{1 / first.cost_ratio - 1:+.0%}", remark))
    if retries := [controls[one] for one in (RANDOM, VOTE) if one in controls]:
        best = max(retries, key=lambda one: one.score)
        tried = f"{best.k:.1f} attempts with your prompt"
        remark = "the new text costs too little to buy a retry" if _same(best, first) else tried
        shown.append(("The same cost in retries gives", percent(best.score), remark))
    return shown


def _same(one: Control, other: Control) -> bool:
    return all(map(isclose, (one.k, one.score, *one.lift.ci), (other.k, other.score, *other.lift.ci)))
