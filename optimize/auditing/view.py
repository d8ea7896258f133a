"""An audit's result: for Python, the terminal, `audit.json`, and `summary.md` as a pull request's comment."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rich.console import Console

from directives.stored import write_json, write_whole
from evaluators.measure.compare import Comparison
from optimize.auditing.outcome import Outcome
from optimize.views.terminal.console import say
from optimize.views.terminal.summary import (
    control_rows,
    further_lines,
    show_controls,
    show_further,
    show_spend,
)
from optimize.views.text import printable, spend_line

FORMAT = 1
MOST_DIFF_LINES = 200
_COLOURS = {"better": "green", "no_worse": "green", "unclear": "yellow", "worse": "red"}


@dataclass(frozen=True)
class Audit:
    """It has `passed` unless it is `worse`, or falls short under gate.require. `details` is `audit.json`."""

    outcome: Outcome
    reason: str
    passed: bool
    out: Path
    details: dict[str, Any] = field(repr=False)


def write_audit(audit: Audit, comparison: Comparison | None, change: str) -> None:
    write_json(audit.out / "audit.json", audit.details, version=FORMAT)
    details, spend = audit.details, audit.details["spend"]
    lines = [
        f"### {_literal(details['name'])}: {audit.outcome.replace('_', ' ')}",
        "",
        _literal(audit.reason),
        "",
    ]
    if comparison:
        title, *rows = [
            " | ".join(map(_literal, row))
            for row in control_rows(comparison, again=bool(details["version"]))
        ]
        lines += [
            f"| {title} |",
            "| --- " + "| ---: " * title.count(" | ") + "|",
            *(f"| {row} |" for row in rows),
            "",
        ]
        lines += [f"- {_literal(line)}" for line in further_lines(comparison)]
    lines += [f"- {_literal(note)}" for note in details["notes"]]
    lines += [
        f"- Spend: {_literal(spend_line(spend['calls'], spend['tokens'], spend['usd']))}. Nothing was promoted."
    ]
    if shown := printable("\n".join(change.split("\n")[:MOST_DIFF_LINES])):
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", shown)), default=0))
        lines += [
            "",
            "<details><summary>The change</summary>",
            "",
            f"{fence}diff",
            shown,
            fence,
            "",
            "</details>",
        ]
    write_whole(audit.out / "summary.md", "\n".join(lines) + "\n")


def show_audit(to: Console, audit: Audit, comparison: Comparison | None) -> None:
    say(to)
    next_step = audit.details["next_step"]
    colour = "yellow" if next_step and audit.outcome == "no_worse" else _COLOURS[audit.outcome]
    say(to, f"Outcome: {audit.outcome}", f"bold {colour}")
    say(to, audit.reason)
    if comparison:
        say(to)
        show_controls(to, comparison, again=bool(audit.details["version"]))
        show_further(to, comparison)
    show_spend(to, audit.details["spend"])
    say(
        to, f"Nothing was promoted. In {audit.out}: summary.md, for a pull request, and audit.json."
    )
    if next_step:
        say(to, f"Next: {next_step}", "bold")


def _literal(text: str) -> str:
    """Class names and notes are users' text, which must not become markup, a link or a mention."""
    one_line = " ".join(printable(text).split())
    return re.sub(r"[\\`*_\[\]<>|&~$#!]|:(?=//)|(?<=www)\.", r"\\\g<0>", one_line).replace(
        "@", "@\u2060"
    )
