"""The closing summary: what changed, the verdict, the text's diff, and what to do next. The report has the rest."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console

from directives.store import Store
from evaluators.measure.compare import BLIND, INCUMBENT, RANDOM, VOTE, Comparison
from optimize.gate.protect import METRIC
from optimize.gate.wording import moved
from optimize.state.events import PASSED
from optimize.state.record import Record
from optimize.views.guest import HOST
from optimize.views.report.words import distinct_controls, percent, points, span
from optimize.views.result import Result, best_candidate
from optimize.views.terminal.console import say, table
from optimize.views.text import diff, printable, spend_line
from optimize.views.usage import lines_to_use

MAX_DIFF_LINES = 24
MAX_FURTHER_LINES = 4
_RIGHT_OR_WRONG = ("exact", "numeric", "choice", "label", "math")
_COLOURS = {"promoted": "green", "proven": "green", "ungated": "cyan"}
_ENDINGS = {
    "proven": "Proven, and not put in use.",
    "not_proven": "Not proven.",
    "ungated": "Not tested.",
}
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "dim"}
_ARMS = {"directive": "the new text", "base": "your prompt", INCUMBENT: "what is in use"}


def show_summary(to: Console, record: Record, result: Result) -> None:
    assert record.decision
    standing = record.searched.standings.get(best_candidate(record).id) if record.searched else None
    test = record.decision.comparison
    shown, colour = test or (standing and standing.heldout), _COLOURS.get(result.verdict, "yellow")
    say(to)
    if shown:
        say(to, headline(record, result, shown), f"bold {colour}")
    say(to, f"Verdict: {result.verdict}. {result.reason}", "" if shown else f"bold {colour}")
    if shown:
        say(to)
        show_controls(
            to, shown, "test" if test else "held-out", _promoted_row(record) if not test else ()
        )
        show_further(to, shown)
    if fallen := _fallen_classes(result.details.get("by_class")):
        say(to, f"Recall fell for {fallen}. gate.protect=classes would veto proven harm.", "yellow")
    say(to)
    _show_text(to, record)
    say(to)
    show_spend(to, result.spend)
    files, host = (
        f"Details: {result.out / 'report.html'}    The text: {result.out / 'best'}",
        HOST.get(),
    )
    say(to, files if host else f"{files}    All candidates: beatblind ui")
    if result.verdict in PASSED and (old := record.decision.provenance.get("baseline")):
        say(
            to,
            f"It was proven on {record.decision.provenance['model']}. Call that model in place of {old}.",
            "bold",
        )
    if host and result.verdict == "proven":  # the host says how to put it in use
        return
    if result.verdict != "promoted":
        say(to, f"Next: {result.next_step}", "bold")
        return
    in_use = Store().current(result.best.name)
    pinned = in_use != result.best.version
    say(
        to,
        f"v{in_use} is in use now. To load this one:"
        if pinned
        else "Next: commit the promoted folder, and use it:",
        "bold",
    )
    for line in lines_to_use(result.best, pinned=pinned):
        say(to, f"    {line}")


def headline(record: Record, result: Result, shown: Comparison) -> str:
    """From what is deployed today, which is the base prompt until something is promoted."""
    assert record.opened and record.decision
    controls, what = (
        shown.controls,
        "Accuracy" if record.opened.config["judge"]["kind"] in _RIGHT_OR_WRONG else "Score",
    )
    first = controls.get(BLIND) or controls[INCUMBENT]
    in_use = shown.in_use if INCUMBENT in controls else None
    before, ratio = (
        (in_use.before, shown.in_use_cost_ratio) if in_use else (first.score, first.cost_ratio)
    )
    line = f"{what} {percent(before)} -> {percent(shown.score)}" + (
        f", cost {_times(1 / ratio)}" if ratio and (shown.unit != "attempts" or ratio != 1) else ""
    )
    line += (
        "."
        if record.decision.comparison
        else " on held-out tasks, which chose the text and so flatter it."
    )
    if retries := [
        controls[name] for name in (RANDOM, VOTE) if name in controls and controls[name].k > 1
    ]:
        own = " with your base prompt" * bool(in_use)
        line += (
            f" The same cost in retries{own} gives {percent(max(one.score for one in retries))}."
        )
    if harmed := [name for name, change in shown.slices.items() if change.harmed]:
        line += f" It harms {', '.join(harmed)}."
    promoted = f"Promoted as {result.best.name} v{result.best.version}."
    return f"{line} {promoted if result.verdict == 'promoted' else _ENDINGS.get(result.verdict, 'Nothing is proven.')}"


def _times(ratio: float) -> str:
    return f"{ratio - 1:+.0%}" if ratio < 3 else f"x{ratio:.1f}"


def control_rows(
    comparison: Comparison, split: str = "", *, again: bool = False
) -> list[list[str]]:
    """The titles, the text, and each control that differs from the others. `again` is for a promoted version."""
    rows = [
        [
            f"On {comparison.n:,} {split} tasks".replace("  ", " "),
            "score",
            "cost",
            "lift, in points",
            "95% interval",
        ]
    ]
    rows.append(
        [
            "the promoted version" if again else _ARMS["directive"],
            f"{comparison.score:.1%}",
            "1.00x",
            "",
            "",
        ]
    )
    for name, control in distinct_controls(comparison):
        lift, name = control.lift, "the best earlier version" if again and control.within else name
        rows.append(
            [
                name,
                f"{control.score:.1%}",
                f"{control.cost_ratio:.2f}x",
                points(lift.mean),
                span(lift.ci),
            ]
        )
    return rows


def show_controls(
    to: Console,
    comparison: Comparison,
    split: str = "",
    more: tuple[str, ...] = (),
    *,
    again: bool = False,
) -> None:
    titles, own, *others = control_rows(comparison, split, again=again)
    rows = table(*titles)
    rows.add_row(*own, style="bold")
    for row in filter(None, (*others, more)):
        rows.add_row(*row)
    to.print(rows)


def further_lines(comparison: Comparison) -> list[str]:
    """Failures, then what is protected with the worst first, then other metrics."""
    lines = []
    if any(failed for failed, _ in comparison.failures.values()):
        counts = (
            f"{_ARMS.get(arm, arm)} {bad:,} of {made:,}"
            for arm, (bad, made) in comparison.failures.items()
        )
        lines.append(f"Empty, cut-off or refused replies, which score 0: {', '.join(counts)}.")
    if comparison.lost:
        lines.append(f"Outages took {comparison.lost} tasks, which are left out for every text.")
    for name, change in sorted(comparison.slices.items(), key=lambda one: one[1].p_harm):
        if not change.harmed:  # the verdict names those
            lines.append(f"No harm detected in {name}: {moved(change, name)}.")
    shown = {
        name: change
        for name, change in comparison.metrics.items()
        if f'{METRIC} "{name}"' not in comparison.slices
    }
    return [
        *lines,
        *(f'The metric "{name}" went {moved(change, METRIC)}.' for name, change in shown.items()),
    ]


def show_further(to: Console, comparison: Comparison) -> None:
    lines = further_lines(comparison)
    for line in lines[:MAX_FURTHER_LINES]:
        say(to, line)
    if len(lines) > MAX_FURTHER_LINES:
        say(to, f"... and {len(lines) - MAX_FURTHER_LINES} more such figures, in the files below.")


def _promoted_row(record: Record) -> tuple[str, ...]:
    """A search starts from the promoted version too, and so has a held-out score for it."""
    standings = record.searched.standings if record.searched else {}
    for name, standing in standings.items():
        if (source := record.candidates[name].source).startswith("promoted:") and standing.heldout:
            return (
                f"{printable(source)}, on {standing.heldout.n:,} of them",
                f"{standing.heldout.score:.1%}",
            )
    return ()


def _fallen_classes(figures: Mapping[str, Any] | None) -> str:
    """A gain in the mean can hide them."""
    recalls = {
        label: (own["before"]["recall"], own["after"]["recall"])
        for label, own in (figures or {}).get("classes", {}).items()
    }
    fallen = sorted(
        (after - before, label)
        for label, (before, after) in recalls.items()
        if after < before - 0.05
    )
    named = [
        f'"{label}" ({percent(recalls[label][0])} -> {percent(recalls[label][1])})'
        for _, label in fallen[:3]
    ]
    return ", ".join(named) + f" and {len(fallen) - 3} more" * (len(fallen) > 3)


def _show_text(to: Console, record: Record) -> None:
    assert record.started and record.opened
    best = root = best_candidate(record)
    steps = 0
    while root.parents:
        root, steps = record.candidates[root.parents[0]], steps + 1
    if record.searched:
        made = (
            f"evolved in {steps} step{'s' * (steps > 1)} from {root.source}"
            if steps
            else f"a seed ({root.source})"
        )
        say(
            to,
            f"The best of {len(record.candidates)} candidates was {made}{'' if steps else ', not evolved'}.",
            "bold",
        )
        if not record.look:
            say(to, record.searched.reason)
        if (
            "reflector" in record.accounts.by_role
            and record.opened.config["reflector"]["provider"] == "local"
        ):
            say(
                to,
                "A model this small reflects poorly. For real gains, name a stronger one with reflector.*.",
            )
    in_use = record.look and (record.look.in_use or record.look.incumbent)
    lines = diff((in_use or record.started.base).texts, best.texts).splitlines()
    for line in lines[:MAX_DIFF_LINES]:
        say(to, f"  {line}", _DIFF_COLOURS.get(line[:1], ""))
    if len(lines) > MAX_DIFF_LINES:
        say(to, f"  ... and {len(lines) - MAX_DIFF_LINES} more lines")
    elif not lines:
        say(to, f"  (the same text as {'what is in use' if in_use else 'your base prompt'})")


def show_spend(to: Console, spend: Mapping[str, Any]) -> None:
    roles = ", ".join(f"{role} {usage['calls']:,}" for role, usage in spend["by_role"].items())
    line = f"Spend: {spend_line(spend['calls'], spend['tokens'], spend['usd'])}" + (
        f" (calls: {roles})" if roles else ""
    )
    say(
        to,
        line
        + (
            f"; {spend['cache_hits']:,} replies came from the cache."
            if spend["cache_hits"]
            else "."
        ),
    )
    if spend["estimated_calls"]:
        say(
            to,
            f"The endpoint sent no token counts for {spend['estimated_calls']:,} calls, so theirs are estimates.",
        )
    if unanswered := spend["unanswered"]["calls"]:
        say(
            to,
            f"{unanswered:,} more calls got no answer. They may have been billed, and count against caps.",
        )
