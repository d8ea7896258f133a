"""The closing summary: the account of a run, on the terminal. The report has the rest."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.console import Console

from evaluators.measure.compare import Comparison
from optimize.state.record import Record
from optimize.views.account import Account, account_of
from optimize.views.examples import described_examples
from optimize.views.host import HOST
from optimize.views.result import Result
from optimize.views.scoreboard import Scoreboard, scoreboard_of
from optimize.views.suspects import FILE as SUSPECTS
from optimize.views.terminal.console import say, table
from optimize.views.text import diff, printable, spend_line

MAX_DIFF_LINES = 24
MAX_FURTHER_LINES = 4
_COLOURS = {"promoted": "green", "proven": "green", "ungated": "cyan"}
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "dim"}


def show_summary(to: Console, record: Record, result: Result, suspects: int = 0) -> None:
    account = account_of(record, result.out)
    emphasis = f"bold {_COLOURS.get(result.verdict, 'yellow')}"
    verdict = f"Verdict: {result.verdict}. {result.reason}"
    say(to)
    if account.scoreboard:
        say(to, account.headline, emphasis)
        say(to, verdict)
        say(to)
        show_scoreboard(to, account.scoreboard, account.split_name)
    else:
        say(to, verdict, emphasis)
    if account.bill:
        say(to, str(account.bill))
    for warning in account.warnings:
        say(to, warning, "yellow")
    say(to)
    _show_origin(to, record, account)
    _show_change(to, account)
    say(to)
    show_spend(to, result.spend)
    if suspects:
        rows = f"{suspects:,} row{'s' * (suspects > 1)}"
        say(to, f"On {rows} the best candidates agree against the key: {result.out / SUSPECTS}")
    _show_files(to, result.out)
    if HOST.get() and result.verdict == "proven":  # the host says how to put it in use
        return
    say(to, f"Next: {account.next_step.prose}", "bold")
    for line in account.next_step.code:
        say(to, f"    {line}")


def show_controls(to: Console, comparison: Comparison) -> None:
    _show_table(to, scoreboard_of(comparison).table())


def show_scoreboard(to: Console, board: Scoreboard, split: str = "") -> None:
    _show_table(to, board.table(split))
    lines = board.further_lines()
    for line in lines[:MAX_FURTHER_LINES]:
        say(to, line)
    if len(lines) > MAX_FURTHER_LINES:
        say(to, f"... and {len(lines) - MAX_FURTHER_LINES} more such figures, in the files below.")


def _show_table(to: Console, cells: list[list[str]]) -> None:
    titles, text, *others = cells
    rows = table(*titles)
    rows.add_row(*text, style="bold")
    for row in others:
        rows.add_row(*map(printable, row))
    to.print(rows)


def _show_origin(to: Console, record: Record, account: Account) -> None:
    assert record.opened
    if not (record.searched and account.candidate):
        return
    seed = account.candidate
    steps = 0
    while seed.parents:
        seed = record.candidates[seed.parents[0]]
        steps = steps + 1
    origin = f"a seed ({seed.source}), not evolved"
    if steps:
        origin = f"evolved in {steps} step{'s' if steps > 1 else ''} from {seed.source}"
    say(to, f"The best of {len(record.candidates)} candidates was {origin}.", "bold")
    if not record.look:
        say(to, record.searched.reason)
    is_local = record.opened.config["reflector"]["provider"] == "local"
    if is_local and "reflector" in record.accounts.by_role:
        advice = "For real gains, name a stronger one with reflector.*."
        say(to, f"A model this small reflects poorly. {advice}")


def _show_change(to: Console, account: Account) -> None:
    before, after = account.in_use.texts, account.best.texts
    in_brief = diff(
        {**before, **described_examples(before)}, {**after, **described_examples(after)}
    )
    # Two pools of one size get the same sentence, so only their rows show a change.
    lines = (in_brief or diff(before, after)).splitlines()
    for line in lines[:MAX_DIFF_LINES]:
        say(to, f"  {line}", _DIFF_COLOURS.get(line[:1], ""))
    if len(lines) > MAX_DIFF_LINES:
        say(to, f"  ... and {len(lines) - MAX_DIFF_LINES} more lines")
    elif not lines:
        say(to, f"  (the same text as {account.in_use.name})")


def _show_files(to: Console, out: Path) -> None:
    files = f"Details: {out / 'report.html'}    The text: {out / 'best'}"
    say(to, files if HOST.get() else f"{files}    All candidates: beatblind ui")


def show_spend(to: Console, spend: Mapping[str, Any]) -> None:
    line = f"Spend: {spend_line(spend['calls'], spend['tokens'], spend['usd'])}"
    roles = [f"{role} {usage['calls']:,}" for role, usage in spend["by_role"].items()]
    if roles:
        line += f" (calls: {', '.join(roles)})"
    if spend["cache_hits"]:
        line += f"; {spend['cache_hits']:,} replies came from the cache"
    say(to, f"{line}.")
    estimated = spend["estimated_calls"]
    unanswered = spend["unanswered"]["calls"]
    if estimated:
        cause = f"The endpoint sent no token counts for {estimated:,} calls"
        say(to, f"{cause}, so theirs are estimates.")
    if unanswered:
        caveat = "They may have been billed, and count against caps."
        say(to, f"{unanswered:,} more calls got no answer. {caveat}")
