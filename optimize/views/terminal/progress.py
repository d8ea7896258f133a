"""What a run shows while it goes: its plan, then spend, time left and each new leader."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from evaluators.measure.rollout import Rollout
from evaluators.models.accounts import NOTHING, Answered, Reused
from optimize.state.events import Event, Led, Look, Noted, Plan, Searched
from optimize.state.record import Record
from optimize.views.measure import metric_name
from optimize.views.terminal.console import say, table
from optimize.views.terminal.time_left import TimeLeft
from optimize.views.text import dollars, spend_line

SECONDS_BETWEEN_LINES = 15
SECONDS_BETWEEN_FRAMES = 0.25
_USES = {
    "train": "train (to learn from)",
    "heldout": "held-out (to compare)",
    "test": "test (sealed)",
}


def show_plan(to: Console, heading: str, plan: Plan) -> None:
    say(to, heading, "bold")
    sizes = plan.sizes
    parts = [f"{sizes[key]:,} {use}" for key, use in _USES.items() if sizes[key]]
    say(to, f"Tasks: {', '.join(parts)}.")
    if plan.labels:
        when = "Once the texts have run, you will be asked"
        say(to, f"{when} for at most {plan.labels:,} labels, on rows where their answers differ.")
    if plan.detectable_lift is not None:
        say(to, " ".join(_power(plan, plan.detectable_lift)))
    show_estimates(to, plan)


def _power(plan: Plan, lift: float) -> Iterator[str]:
    """The sentences that say what the test can show."""
    kind = "test tasks" if plan.families == plan.sizes["test"] else "independent test tasks"
    tasks = f"With {plan.families:,} {kind}"
    gap = f"{100 * lift:.0f} points"
    if plan.labels:
        tasks += " and enough labels"
    if plan.goal == "cheaper":
        yield f"{tasks}, a text that is as good would usually be proven to be within {gap}."
    else:
        yield f"{tasks}, a gain of {gap} would usually be proven."
    if plan.look > 1:
        yield f"This is look {plan.look} at them, so the bar is higher."
    if plan.rounds > 1:
        yield f"The test takes up to {plan.rounds} rounds, and stops once the answer is clear."


def show_estimates(to: Console, plan: Plan) -> None:
    for line in plan.reading:
        say(to, line)
    estimates = table("Estimate", "calls", "tokens", *["dollars"] * plan.priced)
    for name, part in {**plan.parts, "total": sum(plan.parts.values(), NOTHING)}.items():
        estimates.add_row(
            name, f"{part.calls:,.0f}", f"{part.tokens:,.0f}", *[dollars(part.usd)] * plan.priced
        )
    to.print(estimates)
    if plan.spread and plan.parts:
        say(to, _range(plan, *plan.spread))
    say(to, plan.basis, "dim")
    for note in plan.notes:
        say(to, f"Note: {note}", "yellow")


def _range(plan: Plan, least: float, most: float) -> str:
    total = sum(plan.parts.values(), NOTHING)
    if not plan.priced:
        low, high = total.tokens * least, total.tokens * most
        return f"It should use between {low:,.0f} and {high:,.0f} tokens."
    low, high = total.usd * least, total.usd * most
    is_capped = plan.most_usd is not None and plan.most_usd < high
    high = min(high, plan.most_usd or high)
    ending = ", where budget.usd stops it." if is_capped else "."
    return f"It should cost between {dollars(min(low, high))} and {dollars(high)}{ending}"


def progress_lines(to: Console, job: str, record: Record, plan: Plan) -> Callable[[Event], None]:
    """A journal listener."""
    due = time.monotonic() + SECONDS_BETWEEN_LINES
    planned = sum(part.calls for part in plan.parts.values())

    def listen(event: Event) -> None:
        nonlocal due
        if isinstance(event, Answered) and time.monotonic() >= due:
            due = time.monotonic() + SECONDS_BETWEEN_LINES
            spend = record.accounts.spend
            spent = spend_line(spend.calls, spend.tokens, spend.usd)
            with suppress(OSError, SystemExit):  # rich exits when a pipe closes
                say(to, f"{job}: {spent}; the estimate is {planned:,.0f} calls")

    return listen


class ProgressView:
    """A journal listener. On a terminal it has a live `bar`, which its owner enters."""

    def __init__(self, to: Console, record: Record, plan: Plan) -> None:
        self._to = to
        self._record = record
        self._time_left = TimeLeft(record, plan)
        self._leader = ""
        self._next_update = time.monotonic() + (0 if to.is_terminal else SECONDS_BETWEEN_LINES)
        columns = (SpinnerColumn(), BarColumn(20), TextColumn("{task.description}", markup=False))
        self.bar = (
            Progress(*columns, console=to, transient=True, refresh_per_second=4)
            if to.is_terminal
            else None
        )
        self._row = self.bar.add_task("starting", total=None) if self.bar else None

    def __call__(self, event: Event) -> None:
        with suppress(OSError, SystemExit):  # rich exits when a pipe closes
            match event:
                case Answered() | Reused():
                    self._update()
                case Rollout():
                    self._time_left.count([event])
                case Led() if event.id != self._leader:
                    self._leader = event.id
                    origin = self._record.candidates[event.id].source or "evolved"
                    metric = f" {name}" if (name := metric_name(self._record)) else ""
                    keys = ", by model-labelled keys" if self._record.model_labelled else ""
                    score = f"{event.score:.0%}{metric} on {event.n} held-out tasks so far{keys}"
                    say(self._to, f"New leader: {event.id} ({origin}), {score}.")
                case Searched():
                    self._time_left.end_search()
                    say(self._to, f"Search ended: {event.reason}")
                case Look():
                    # Its early rounds take only some of the tasks.
                    is_in_parts = len({families for families, _ in event.rounds}) > 1
                    tasks = f"{'up to ' if is_in_parts else ''}{len(event.tasks):,} sealed tasks"
                    say(self._to, f"Testing the best text on {tasks}.")
                case Noted():
                    say(self._to, f"Note: {event.text}", "yellow")

    def _update(self) -> None:
        now = time.monotonic()
        time_left = self._time_left.words(now)
        if now < self._next_update:
            return
        stage = self._time_left.stage
        spend = self._record.accounts.spend
        line = f"{stage.name}: {spend_line(spend.calls, spend.tokens, spend.usd)}"
        if time_left:
            line += f"; {time_left}"
        if self.bar and self._row is not None:
            total = max(stage.total, stage.done) + 1
            self.bar.update(self._row, description=line, completed=stage.done, total=total)
        else:
            say(self._to, line)
        self._next_update = now + (SECONDS_BETWEEN_FRAMES if self.bar else SECONDS_BETWEEN_LINES)
