"""A comparison in the words and figures of someone who is new."""

from math import floor, isclose, log10

from evaluators.measure.compare import BLIND, INCUMBENT, RANDOM, VOTE, Change, Comparison, Control
from evaluators.measure.statistics import ZERO
from optimize.gate.wording import SAME_COST, plain_name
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


def change_cells(change: Change, *, is_score: bool) -> list[str]:
    """Before, after, its interval, the change and its interval. A metric may be a share or a count of words."""
    largest = max(abs(change.before), abs(change.score))
    digits = max(0, min(6, 2 - floor(log10(largest)))) if largest > ZERO else 0
    level = percent if is_score else f"{{:,.{digits}f}}".format
    step = points if is_score else f"{{:+,.{digits}f}}".format
    levels = [level(change.before), level(change.score), " to ".join(map(level, change.ci))]
    return [*levels, step(change.change), " to ".join(map(step, change.change_ci))]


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
    before, was = (
        (in_use.before, IN_USE) if in_use and INCUMBENT in controls else (first.score, against)
    )
    scores = f"{percent(before)} → {percent(comparison.score)}"
    shown = [(f"Score on {comparison.n:,} {split} tasks", scores, f"from {was}")]
    if first.cost_ratio:
        cost = f"{cost_of(comparison.cost, comparison.unit)} {'tasks' if comparison.unit == 'usd' else 'a task'}"
        remark = f"now {cost}" if was == against else f"from {against}, to {cost}"
        shown.append(("Cost", f"{1 / first.cost_ratio - 1:+.0%}", remark))
    if retries := [controls[one] for one in (RANDOM, VOTE) if one in controls]:
        shown.append(_retry_card(max(retries, key=lambda one: one.score), first))
    return shown


def _retry_card(retries: Control, blind: Control) -> tuple[str, str, str]:
    title, remark = "The same cost in retries gives", f"{retries.k:.1f} attempts with your prompt"
    if (
        retries.cost_ratio < 1 - SAME_COST
    ):  # they stop at a pass, or the search could not pay for more
        title, remark = (
            "Retries give",
            f"{retries.k:.1f} attempts, at {retries.cost_ratio:.0%} of the cost",
        )
    elif _same(retries, blind):
        remark = "the new text costs too little to buy a retry"
    return title, percent(retries.score), remark


def _same(one: Control, other: Control) -> bool:
    return all(
        map(isclose, (one.k, one.score, *one.lift.ci), (other.k, other.score, *other.lift.ci))
    )
