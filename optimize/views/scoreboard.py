"""A comparison as the rows and sentences that every view shows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isclose
from statistics import fmean

from evaluators.measure.class_metrics import METRIC_NAMES
from evaluators.measure.compare import (
    BLIND,
    INCUMBENT,
    RANDOM,
    VOTE,
    Comparison,
    Control,
    Pair,
    mean_score,
)
from evaluators.measure.rollout import Rollout
from optimize.gate.protect import FEWEST_IN_A_SLICE, METRIC
from optimize.gate.wording import moved
from optimize.state.names import BASE_PROMPT, IN_USE, NEW_TEXT, control_name
from optimize.views.costs import cost_change, cost_of
from optimize.views.measure import capitalized
from optimize.views.text import percent, points, span

# Costs that differ by no more than this share are called the same.
SAME_COST = 0.05
_ARMS = {"directive": NEW_TEXT, "base": BASE_PROMPT, INCUMBENT: IN_USE}


@dataclass(frozen=True)
class Row:
    """One arm's score, and its cost for one task. A control also has the text's lift over it.

    Where labels decided, only the gaps between scores mean anything.
    """

    name: str
    score: float
    cost: float
    control: Control | None = None


@dataclass(frozen=True)
class Scoreboard:
    """The text (`after`) beside what is in use (`before`), and beside each distinct control.

    Those two are on the `tasks` that both had, which a search may have cut short.
    """

    comparison: Comparison
    tasks: int
    before: Row
    after: Row
    controls: Sequence[Row]

    @property
    def has_scores(self) -> bool:
        """A person labels only rows on which the answers differ, which gives lifts alone."""
        return self.comparison.labelled is None

    @property
    def change(self) -> str:
        """From what is in use to the text."""
        if self.has_scores:
            return f"{percent(self.before.score)} -> {percent(self.after.score)}"
        return f"{points(self.after.score - self.before.score)} points"

    def level(self, row: Row) -> str:
        """A row's score or, if that is unknown, how far it lies from the text's."""
        if self.has_scores:
            return percent(row.score)
        gap = self.after.score - row.score
        return f"{100 * abs(gap):.1f} points {'ahead' if gap < 0 else 'behind'}"

    @property
    def on_all_tasks(self) -> Row:
        return Row(self.after.name, self.comparison.score, self.comparison.cost)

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
        cost = self.comparison.cost
        if not cost or abs(row.cost / cost - 1) <= SAME_COST:
            return "at the same cost"
        return "at a higher cost" if row.cost > cost else "at a lower cost"

    def headline(self, measure: str = "Score", caveat: str = "") -> str:
        measure = capitalized(METRIC_NAMES.get(self.comparison.metric, measure))
        line = f"{measure} {self.change}"
        if self.comparison.labelled and not self.comparison.labelled.labels:
            line += " at worst"
        if self.cost_ratio is not None:
            line += f", cost {cost_change(self.cost_ratio)}"
        sentences = [f"{line}{caveat}."]
        if self.retries:
            score = self.level(self.retries)
            cost = self.cost_beside_text(self.retries)
            sentences.append(f"{self.retries.name.capitalize()}: {score} {cost}.")
        harmed = [name for name, change in self.comparison.slices.items() if change.harmed]
        if harmed:
            sentences.append(f"It harms {', '.join(harmed)}.")
        return " ".join(sentences)

    def table(self, split: str = "") -> list[list[str]]:
        """The titles, then the text, what is in use and each control."""
        tasks = " ".join(filter(None, ["On", f"{self.comparison.n:,}", split, "tasks"]))
        measure = METRIC_NAMES.get(self.comparison.metric, "score")
        cells = [[tasks, measure, "cost", "lift, in points", "95% interval"]]
        rows = [self.after, *([] if self.before.control else [self.before]), *self.controls]
        if self.tasks != self.comparison.n:
            on_some = [
                replace(row, name=f"{row.name}, on {self.tasks:,} of them")
                for row in (self.after, self.before)
            ]
            rows = [self.on_all_tasks, *self.controls, *on_some]
        for row in rows:
            lift = row.control and row.control.lift
            figures = [points(lift.mean), span(lift.ci)] if lift else ["", ""]
            cells.append([row.name, f"{row.score:.1%}", self.cost(row), *figures])
        if self.has_scores:
            return cells
        return [[name, *figures] for name, _, *figures in cells]

    def further_lines(self) -> list[str]:
        """Failures, then what is protected with the worst first, then other metrics."""
        comparison = self.comparison
        lines = []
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
            if change.harmed:  # the verdict names those
                continue
            finding = "Harm is not proven" if change.p_harm < 1 else "No harm detected"
            if change.n < FEWEST_IN_A_SLICE:
                finding = "Too few tasks to rule out harm"
            lines.append(f"{finding} in {name}: {moved(change, name)}.")
        for name, change in comparison.metrics.items():
            if f'{METRIC} "{name}"' not in comparison.slices:
                lines.append(f'The metric "{name}" went {moved(change, METRIC)}.')
        return lines


def scoreboard_of(comparison: Comparison, replies: Sequence[Pair] = ()) -> Scoreboard:
    """`replies` pairs the text with what is in use, for a comparison that leaves that out."""
    controls = _distinct_controls(comparison)
    if not replies:
        after = Row(NEW_TEXT, comparison.score, comparison.cost)
        return Scoreboard(comparison, comparison.n, _before(comparison), after, controls)
    new, old = zip(*replies, strict=True)
    before, after = _mean_row(IN_USE, old, comparison), _mean_row(NEW_TEXT, new, comparison)
    return Scoreboard(comparison, len({rollout.task for rollout in new}), before, after, controls)


def _mean_row(name: str, rollouts: Sequence[Rollout], comparison: Comparison) -> Row:
    score = mean_score(rollouts)
    return Row(name, score, fmean(rollout.cost(comparison.unit) for rollout in rollouts))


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
