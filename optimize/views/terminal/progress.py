"""What a run shows while it goes: its plan, then spend, time left and each new leader."""

import time
from collections.abc import Callable
from contextlib import suppress

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from evaluators.models.accounts import NOTHING, Answered, Reused
from optimize.state.events import Event, Led, Look, Noted, Plan, Searched
from optimize.state.record import Record
from optimize.views.terminal.console import say, table
from optimize.views.text import dollars, duration, spend_line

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
    if plan.detectable_lift is not None:
        what = (
            "show that an equal text loses at most"
            if plan.goal == "cheaper"
            else "detect a lift of"
        )
        line = f"The test can {what} about {plan.detectable_lift:.2f} ({100 * plan.detectable_lift:.0f} points)"
        line += f", on {plan.families:,} independent tasks" * (plan.families != sizes["test"])
        line += f". This is look {plan.look} at them, so the bar is higher" * (plan.look > 1)
        line += f". It takes up to {plan.rounds} rounds, and stops once the answer is clear" * (
            plan.rounds > 1
        )
        say(to, f"{line}.")
    show_estimates(to, plan)


def show_estimates(to: Console, plan: Plan) -> None:
    for line in plan.reading:
        say(to, line)
    estimates = table("Estimate", "calls", "tokens", *["dollars"] * plan.priced)
    for name, part in {**plan.parts, "total": sum(plan.parts.values(), NOTHING)}.items():
        estimates.add_row(
            name, f"{part.calls:,.0f}", f"{part.tokens:,.0f}", *[dollars(part.usd)] * plan.priced
        )
    to.print(estimates)
    say(to, plan.basis, "dim")
    for note in plan.notes:
        say(to, f"Note: {note}", "yellow")


def progress_lines(to: Console, job: str, record: Record, plan: Plan) -> Callable[[Event], None]:
    """A journal listener."""
    due, planned = (
        time.monotonic() + SECONDS_BETWEEN_LINES,
        sum(part.calls for part in plan.parts.values()),
    )

    def listen(event: Event) -> None:
        nonlocal due
        if isinstance(event, Answered) and time.monotonic() >= due:
            due, spend = time.monotonic() + SECONDS_BETWEEN_LINES, record.accounts.spend
            spent = spend_line(spend.calls, spend.tokens, spend.usd)
            with suppress(OSError, SystemExit):  # rich exits when a pipe closes
                say(to, f"{job}: {spent}; the estimate is {planned:,.0f} calls")

    return listen


class ProgressView:
    """A journal listener: a live `bar` on a terminal, which its owner enters, and plain lines elsewhere."""

    def __init__(self, to: Console, record: Record, plan: Plan) -> None:
        self._to, self._record = to, record
        self._search = plan.parts.get("search", NOTHING).calls
        self._gate = sum(part.calls for part in plan.parts.values()) - self._search
        self._leader = ""
        self._first_answer: tuple[float, float] | None = None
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
                case Answered() | Reused() if (
                    time.monotonic() >= self._next_update or not self._first_answer
                ):
                    self._update()
                case Led() if event.id != self._leader:
                    self._leader = event.id
                    origin = self._record.candidates[event.id].source or "evolved"
                    say(
                        self._to,
                        f"New leader: {event.id} ({origin}), {event.score:.0%} on {event.n} held-out tasks so far.",
                    )
                case Searched():
                    say(self._to, f"Search ended: {event.reason}")
                case Look():
                    say(self._to, f"Testing the best text on {len(event.tasks):,} sealed tasks.")
                case Noted():
                    say(self._to, f"Note: {event.text}", "yellow")

    def _update(self) -> None:
        now, accounts = time.monotonic(), self._record.accounts
        searched, looked = len(accounts.asked["search"]), len(accounts.asked["look"])
        searching = bool(self._search) and not self._record.look
        done = searched + looked
        left = max(0.0, self._gate - looked) + (
            max(0.0, self._search - searched) if searching else 0
        )
        self._first_answer = began, done_before = self._first_answer or (now, done)
        if now < self._next_update:
            return
        spend = accounts.spend
        line = f"{'search' if searching else 'gate'}: {spend_line(spend.calls, spend.tokens, spend.usd)}"
        if left and done > done_before and now - began > 2:
            # The plan counts every attempt and every round, and most runs need fewer.
            line += f"; up to about {duration(left * (now - began) / (done - done_before))} left"
        if self.bar and self._row is not None:
            self.bar.update(self._row, description=line, completed=done, total=done + left + 1)
        else:
            say(self._to, line)
        self._next_update = now + (SECONDS_BETWEEN_FRAMES if self.bar else SECONDS_BETWEEN_LINES)
