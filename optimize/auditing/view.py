"""An audit's result for Python, the terminal, `audit.json` and a pull request's `summary.md`."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rich.console import Console

from directives.stored import write_json, write_whole
from evaluators.measure.compare import Comparison
from optimize.gate.claims.no_worse import Outcome
from optimize.state.names import IN_USE
from optimize.views.scoreboard import Row, Scoreboard, scoreboard_of
from optimize.views.terminal.console import say
from optimize.views.terminal.summary import show_scoreboard, show_spend
from optimize.views.text import printable, spend_line

FORMAT = 1
MOST_DIFF_LINES = 200
_COLOURS = {"better": "green", "no_worse": "green", "worse": "red"}
_AFTER_A_NEW_TEXT = {
    "better": (
        "An audit promotes nothing, so a gate is still needed. To prove this text on sealed "
        "tasks, run beatblind gate with the same settings."
    ),
    "no_worse": (
        "No loss was shown, but an audit promotes nothing. To put it in use, run beatblind gate "
        "with the same settings: it must prove better there, or cheaper with gate.goal=cheaper."
    ),
    "worse": "Keep what is in use. Mend the text where it loses, and audit it again.",
}
_AFTER_NO_ANSWER = "Keep what is in use for now. Add rows, and audit it again."
_AFTER_A_KEPT_GAIN = "Keep it in use. Audit it again when the model or the data changes."
_AFTER_A_LOST_GAIN = (
    "See whether your base prompt now serves as well, or search again on this model."
)


@dataclass(frozen=True)
class Audit:
    """It has `passed` unless it is `worse`, or falls short under gate.require.

    `details` is the whole of `audit.json`.
    """

    outcome: Outcome
    reason: str
    passed: bool
    out: Path
    details: dict[str, Any] = field(repr=False)

    @property
    def next_step(self) -> str:
        return str(self.details["next_step"])


def next_step(outcome: Outcome, *, of_version: bool, holds: bool) -> str:
    """What to do after an audit. A version `holds` if it still shows what it was promoted for."""
    if of_version:
        return _AFTER_A_KEPT_GAIN if holds else _AFTER_A_LOST_GAIN
    return _AFTER_A_NEW_TEXT.get(outcome, _AFTER_NO_ANSWER)


def write_audit(audit: Audit, comparison: Comparison | None, change: str) -> None:
    write_json(audit.out / "audit.json", audit.details, version=FORMAT)
    spend = audit.details["spend"]
    board = _scoreboard(audit, comparison)
    blocks = [f"### {_literal(audit.details['name'])}: {audit.outcome.replace('_', ' ')}"]
    if board:
        blocks += [f"**{_literal(board.headline())}**", _literal(audit.reason), _table(board)]
    else:
        blocks.append(_literal(audit.reason))
    remarks = [
        *(board.further_lines() if board else ()),
        *audit.details["notes"],
        f"Spend: {spend_line(spend['calls'], spend['tokens'], spend['usd'])}. "
        "Nothing was promoted.",
    ]
    blocks.append("\n".join(f"- {_literal(remark)}" for remark in remarks))
    blocks.append(f"**Next:** {_literal(audit.next_step)}")
    if change:
        blocks += ["<details><summary>The change</summary>", _fenced(change), "</details>"]
    write_whole(audit.out / "summary.md", "\n\n".join(blocks) + "\n")


def show_audit(to: Console, audit: Audit, comparison: Comparison | None) -> None:
    board = _scoreboard(audit, comparison)
    colour = _COLOURS.get(audit.outcome, "yellow")
    if audit.outcome == "no_worse" and audit.next_step == _AFTER_A_LOST_GAIN:
        colour = "yellow"
    say(to)
    say(to, f"Outcome: {audit.outcome}", f"bold {colour}")
    if board:
        say(to, board.headline(), "bold")
    say(to, audit.reason)
    if board:
        say(to)
        show_scoreboard(to, board)
    show_spend(to, audit.details["spend"])
    files = f"In {audit.out}: summary.md, for a pull request, and audit.json."
    say(to, f"Nothing was promoted. {files}")
    say(to, f"Next: {audit.next_step}", "bold")


def _scoreboard(audit: Audit, comparison: Comparison | None) -> Scoreboard | None:
    if comparison is None:
        return None
    board = scoreboard_of(comparison)
    return _of_version(board) if audit.details["version"] else board


def _of_version(board: Scoreboard) -> Scoreboard:
    """Here the text is itself what is in use, and a cheaper one meets what it replaced."""

    def renamed(row: Row) -> Row:
        return replace(row, name=row.name.replace(IN_USE, "the best earlier version"))

    return replace(
        board,
        before=renamed(board.before),
        after=replace(board.after, name="the promoted version"),
        controls=[renamed(row) for row in board.controls],
    )


def _table(board: Scoreboard) -> str:
    titles, *rows = [[_literal(cell) for cell in row] for row in board.table()]
    alignments = ["---", *["---:"] * (len(titles) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (titles, alignments, *rows))


def _fenced(change: str) -> str:
    shown = printable("\n".join(change.split("\n")[:MOST_DIFF_LINES]))
    longest_run = max(map(len, re.findall("`+", shown)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return f"{fence}diff\n{shown}\n{fence}"


def _literal(text: str) -> str:
    """Class names and notes are users' text, which must not become markup, a link or a mention."""
    one_line = " ".join(printable(text).split())
    return re.sub(r"[\\`*_\[\]<>|&~$#!]|:(?=//)|(?<=www)\.", r"\\\g<0>", one_line).replace(
        "@", "@\u2060"
    )
