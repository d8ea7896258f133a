"""The closing summary: the verdict and why, the controls, the text's diff, and how to use it."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from rich.console import Console

from directives.store import Store
from evaluators.measure.compare import Comparison
from optimize.state.record import Record
from optimize.views.classes import show_classes
from optimize.views.result import Result, best_candidate
from optimize.views.terminal.console import say, table
from optimize.views.text import diff, interval, spend_line
from optimize.views.usage import lines_to_use

MAX_DIFF_LINES = 60
_COLOURS = {"promoted": "green", "not_proven": "yellow", "inconclusive": "yellow", "ungated": "cyan"}
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "dim"}


def show_summary(to: Console, record: Record, result: Result) -> None:
    assert record.decision and record.started
    best = best_candidate(record)
    standing = record.searched.standings.get(best.id) if record.searched else None
    heldout, test = standing and standing.heldout, record.decision.comparison
    say(to)
    say(to, f"Verdict: {result.verdict}", f"bold {_COLOURS[result.verdict]}")
    say(to, result.reason)
    if shown := test or heldout:
        say(to)
        say(to, f"On {shown.n:,} {'test' if test else 'held-out'} tasks, with cost matched in {shown.unit}:", "bold")
        show_controls(to, shown)
    if heldout:
        advice = "quote the test figure" if test else "only a test figure is fit to quote"
        say(to, f"Its held-out score, {heldout.score:.3f}, chose it and so is biased upward: {advice}.")
    if classes := result.details.get("by_class"):
        say(to)
        show_classes(to, classes)
    say(to)
    _show_text(to, record)
    say(to)
    show_spend(to, result.spend)
    say(to, f"In {result.out}: report.html, result.json, and the text in best/. For every candidate: beatblind ui")
    if result.verdict != "promoted":
        say(to, f"Next: {result.next_step}")
        return
    name, version = result.best.name, result.best.version
    in_use = Store().current(name)
    advice = "Commit the promoted folder, and load it with:" if in_use == version else f"v{in_use} is in use now."
    say(to, f"Promoted as {name} v{version}. {advice}", "bold")
    for line in lines_to_use(result.best, pinned=in_use != version):
        say(to, f"    {line}")


def show_controls(to: Console, comparison: Comparison) -> None:
    rows = table("Arm", "k", "score", "cost", "lift", "95% interval", "p")
    rows.add_row("directive", "", f"{comparison.score:.3f}", "1.00x", style="bold")
    for name, control in comparison.controls.items():
        lift = control.lift
        figures = (f"{control.k:.1f}", f"{control.score:.3f}", f"{control.cost_ratio:.2f}x", f"{lift.mean:+.3f}")
        rows.add_row(name, *figures, interval(lift.ci), f"{lift.p:.2g}")
    rows.add_row("oracle (a ceiling)", f"{comparison.oracle_k:.1f}", f"{comparison.oracle:.3f}", style="dim")
    to.print(rows)
    if comparison.lost:
        say(to, f"Outages took {comparison.lost} more tasks, which are left out of every arm.")


def _show_text(to: Console, record: Record) -> None:
    assert record.started and record.opened
    best = root = best_candidate(record)
    steps = 0
    while root.parents:
        root, steps = record.candidates[root.parents[0]], steps + 1
    if record.searched:
        made = f"evolved in {steps} step{'s' * (steps > 1)} from {root.source}" if steps else f"a seed ({root.source})"
        refused = Counter(refusal.kind for refusal in record.refusals)
        why = f" ({', '.join(f'{count} {kind}' for kind, count in refused.most_common())})" if refused else ""
        say(to, f"The best text, {best.id}, is {made}{'' if steps else ', not evolved'}.", "bold")
        say(
            to,
            f"{len(record.candidates)} candidates; {refused.total()} proposals refused{why}. {record.searched.reason}",
        )
        if "reflector" in record.accounts.by_role and record.opened.config["reflector"]["provider"] == "local":
            say(to, "A model this small reflects poorly. For real gains, name a stronger one with reflector.*.")
    lines = diff(record.started.base.texts, best.texts).splitlines()
    for line in lines[:MAX_DIFF_LINES]:
        say(to, f"  {line}", _DIFF_COLOURS.get(line[:1], ""))
    if len(lines) > MAX_DIFF_LINES:
        say(to, f"  ... and {len(lines) - MAX_DIFF_LINES} more lines")
    elif not lines:
        say(to, "  (the same as your base prompt)")


def show_spend(to: Console, spend: Mapping[str, Any]) -> None:
    roles = ", ".join(f"{role} {usage['calls']:,}" for role, usage in spend["by_role"].items())
    line = f"Spend: {spend_line(spend['calls'], spend['tokens'], spend['usd'])}" + (
        f" (calls: {roles})" if roles else ""
    )
    say(to, line + (f"; {spend['cache_hits']:,} replies came from the cache." if spend["cache_hits"] else "."))
    if spend["estimated_calls"]:
        say(to, f"The endpoint sent no token counts for {spend['estimated_calls']:,} calls, so theirs are estimates.")
    if unanswered := spend["unanswered"]["calls"]:
        say(
            to,
            f"{unanswered:,} more calls got no answer. They may have been billed, and count against caps.",
        )
