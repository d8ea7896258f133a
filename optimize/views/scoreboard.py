"""A comparison as the rows and sentences that every view shows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isclose

from evaluators.measure.compare import BLIND, INCUMBENT, RANDOM, VOTE, Comparison, Control
from optimize.gate.protect import METRIC
from optimize.gate.wording import moved
from optimize.state.names import BASE_PROMPT, IN_USE, NEW_TEXT, control_name
from optimize.views.costs import cost_change, cost_of
from optimize.views.text import percent, points, span

# Costs that differ by no more than this share are called the same.
SAME_COST = 0.05
_ARMS = {"directive": NEW_TEXT, "base": BASE_PROMPT, INCUMBENT: IN_USE}


@dataclass(frozen=True)
class Row:
    """One arm's score, and its cost for one task. A control also has the text's lift over it."""

    name: str
    score: float
    cost: float
    control: Control | None = None


@dataclass(frozen=True)
class Scoreboard:
    """The text (`after`) beside what is in use (`before`), and beside each distinct control."""

    comparison: Comparison
    before: Row
    after: Row
    controls: Sequence[Row]

    @property
    def cost_ratio(self) -> float | None:
        """Of the text to what is in use. None where only attempts were counted, and are equal."""
        if not self.before.cost:
            return None
        ratio = self.after.cost / self.before.cost
        return None if self.comparison.unit == "attempts" and isclose(ratio, 1) else ratio

    @property
    def retries(self) -> Row | None:
        """The best that the base prompt did with more than one attempt."""
        controls = self.comparison.controls
        rows = [
            _row(key, self.comparison)
            for key in (RANDOM, VOTE)
            if key in controls and controls[key].k > 1
        ]
        return max(rows, key=lambda row: row.score, default=None)

    def cost(self, row: Row) -> str:
        return cost_of(row.cost, self.comparison.unit)

    def cost_beside_text(self, row: Row) -> str:
        if not self.after.cost or abs(row.cost / self.after.cost - 1) <= SAME_COST:
            return "at the same cost"
        return "at a higher cost" if row.cost > self.after.cost else "at a lower cost"

    def headline(self, measure: str = "Score", caveat: str = "") -> str:
        line = f"{measure} {percent(self.before.score)} -> {percent(self.after.score)}"
        if self.cost_ratio is not None:
            line += f", cost {cost_change(self.cost_ratio)}"
        sentences = [f"{line}{caveat}."]
        if self.retries:
            score, cost = percent(self.retries.score), self.cost_beside_text(self.retries)
            sentences.append(f"{self.retries.name.capitalize()}: {score} {cost}.")
        harmed = [name for name, change in self.comparison.slices.items() if change.harmed]
        if harmed:
            sentences.append(f"It harms {', '.join(harmed)}.")
        return " ".join(sentences)

    def table(self, split: str = "") -> list[list[str]]:
        """The titles, then the text, what is in use and each control."""
        tasks = " ".join(filter(None, ["On", f"{self.comparison.n:,}", split, "tasks"]))
        cells = [[tasks, "score", "cost", "lift, in points", "95% interval"]]
        in_use = [] if self.before.control else [self.before]
        for row in (self.after, *in_use, *self.controls):
            lift = row.control and row.control.lift
            figures = [points(lift.mean), span(lift.ci)] if lift else ["", ""]
            cells.append([row.name, f"{row.score:.1%}", self.cost(row), *figures])
        return cells

    def further_lines(self) -> list[str]:
        """Failures, then what is protected with the worst first, then other metrics."""
        comparison, lines = self.comparison, []
        if any(failed for failed, _ in comparison.failures.values()):
            counts = ", ".join(
                f"{_ARMS.get(arm, arm)} {failed:,} of {made:,}"
                for arm, (failed, made) in comparison.failures.items()
            )
            lines.append(f"Empty, cut-off or refused replies, which score 0: {counts}.")
        if comparison.lost:
            lines.append(
                f"Outages took {comparison.lost} tasks, which are left out for every text."
            )
        for name, change in sorted(comparison.slices.items(), key=lambda item: item[1].p_harm):
            if not change.harmed:  # the verdict names those
                lines.append(f"No harm detected in {name}: {moved(change, name)}.")
        for name, change in comparison.metrics.items():
            if f'{METRIC} "{name}"' not in comparison.slices:
                lines.append(f'The metric "{name}" went {moved(change, METRIC)}.')
        return lines


def scoreboard_of(comparison: Comparison, *, in_use: Comparison | None = None) -> Scoreboard:
    """`in_use` holds the figures of what is in use, where it was measured apart from the text."""
    if in_use and not comparison.saving and in_use.unit == comparison.unit:
        before = Row(IN_USE, in_use.score, in_use.cost)
        if in_use.n != comparison.n:
            before = replace(before, name=f"{IN_USE}, on {in_use.n:,} of them")
    else:
        before = _before(comparison)
    after = Row(NEW_TEXT, comparison.score, comparison.cost)
    return Scoreboard(comparison, before, after, _distinct_controls(comparison))


def _before(comparison: Comparison) -> Row:
    if INCUMBENT not in comparison.controls:
        return _row(BLIND, comparison)
    incumbent = _row(INCUMBENT, comparison)
    if comparison.in_use is None:
        return incumbent
    # As a control it may be retried to match the text's cost, which is not how it is deployed.
    deployed = Row(IN_USE, comparison.in_use.before, comparison.cost * comparison.in_use_cost_ratio)
    return incumbent if _coincide(deployed, incumbent) else deployed


def _distinct_controls(comparison: Comparison) -> list[Row]:
    """Show once the controls that coincide, as they do for a text too cheap to buy a retry."""
    rows: dict[str, Row] = {}
    for key in comparison.controls:
        row = _row(key, comparison)
        is_copy = key == VOTE and any(_coincide(row, other) for other in rows.values())
        if not is_copy or key == comparison.strongest:
            rows.setdefault(row.name, row)
    return list(rows.values())


def _row(key: str, comparison: Comparison) -> Row:
    control = comparison.controls[key]
    cost = comparison.cost * control.cost_ratio
    return Row(control_name(key, control), control.score, cost, control)


def _coincide(first: Row, second: Row) -> bool:
    return isclose(first.score, second.score) and isclose(first.cost, second.cost)
