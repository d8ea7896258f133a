"""A scoreboard as a table in the terminal, and as JSON."""

import textwrap
from dataclasses import asdict
from typing import Any

from rich.console import Console

from evaluators.measure.compare import BLIND
from optimize.commands.bench.scoreboard import Row, Scoreboard
from optimize.state.ledger import FIRST_ALPHA
from optimize.views.terminal.console import say, table
from optimize.views.text import dollars, interval, printable

FORMAT = 1
WIDTH = 100
SECONDS_BETWEEN_LINES = 10
_STYLES = {"oracle": "dim"}
_LEGEND = (
    "Costs are in blind attempts. The control shown is the strongest of blind, random@k (the "
    "arm's own selector) and vote@k, with k raised toward the arm's cost. q is one-sided, "
    "against every control, and adjusted for the number of arms (Benjamini-Hochberg); * marks q "
    f"<= {FIRST_ALPHA} where the gate's rule holds too."
)
_SHORT_LEGEND = (
    f"Costs are in blind attempts. q is one-sided (Benjamini-Hochberg); * marks q <= {FIRST_ALPHA}."
)


def show_scoreboard(to: Console, board: Scoreboard) -> None:
    blind, has_arms = board.rows[0].cost or 0.0, any(row.kind == "arm" for row in board.rows)
    families = f" in {board.families:,} families" if board.families < board.n else ""
    cost = {
        "usd": f"A thousand blind attempts cost {dollars(1000 * blind)}.",
        "tokens": f"A blind attempt costs {blind:,.0f} tokens on average.",
        "estimated usd": (
            f"By their length, a thousand blind attempts cost {dollars(1000 * blind)}."
        ),
        "estimated tokens": f"By its length, a blind attempt costs {blind:,.0f} tokens on average.",
        "attempts": "No usage was reported, so cost is counted in attempts.",
    }[board.unit]
    say(to, f"On {board.n:,} tasks{families}. {cost}", "bold")
    rows = table(
        "Arm",
        "score",
        "cost",
        "control",
        "cost",
        "lift",
        "95% interval",
        "q ",
        *["steered"] * has_arms,
    )
    for row in board.rows:
        label = row.label if row.n == board.n else f"{row.label} (n={row.n:,})"
        ratio = (row.cost or 0.0) / blind if blind else 0.0
        figures = [f"{row.score:.3f}", _times(ratio), *_against(row, ratio)]
        steered = [_share(row.steered)] * has_arms
        style = "green" if row.wins else _STYLES.get(row.kind, "")
        rows.add_row(printable(label), *figures, *steered, style=style)
    for column in rows.columns[1:]:
        column.no_wrap = True  # so that a long label folds, and never a figure
    to.print(rows, width=min(WIDTH, to.width))
    _paragraph(to, _LEGEND if has_arms else _SHORT_LEGEND, "dim")
    if board.solved is not None:
        solved = f"{board.solved:,.1f}".removesuffix(".0")
        _paragraph(
            to,
            f"oracle@{board.k} = {solved} of {board.n:,} tasks. It picks with the key, so it is a "
            "ceiling.",
        )
    for note in board.notes:
        _paragraph(to, f"Note: {note}", "yellow")


def show_winners(to: Console, board: Scoreboard) -> None:
    arms = [row for row in board.rows if row.kind == "arm"]
    if winners := [row.label for row in arms if row.wins]:
        advice = "Only a gate on sealed tasks proves a lift: see beatblind gate."
        _paragraph(to, f"Beat every control: {', '.join(winners)}. {advice}", "bold")
    elif arms:
        say(to, "No arm was shown to beat the same cost in blind retries.", "bold")


def scoreboard_figures(board: Scoreboard) -> dict[str, Any]:
    rows = [{**asdict(row), "wins": row.wins} for row in board.rows]
    return {**asdict(board), "rows": rows}


def _against(row: Row, ratio: float) -> list[str]:
    control = row.control
    if control is None or row.against is None:
        return [""] * 5
    name = BLIND if row.against == BLIND else f"{row.against.partition('@')[0]}@{control.k:.1f}"
    q = "-" if row.q is None else "<0.001" if row.q < 0.001 else f"{row.q:.3f}"
    lift = control.lift
    mark = (
        "*" if row.wins else "\N{NO-BREAK SPACE}"
    )  # a plain space would be trimmed, and the digits would not line up
    return [
        name,
        _times(ratio * control.cost_ratio),
        f"{lift.mean:+.3f}",
        interval(lift.ci),
        q + mark,
    ]


def _times(ratio: float) -> str:
    return f"{ratio:.1f}x" if ratio else ""


def _share(share: float | None) -> str:
    return "" if share is None else "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def _paragraph(to: Console, text: str, style: str = "") -> None:
    say(
        to,
        textwrap.fill(text, min(WIDTH, to.width), break_long_words=False, break_on_hyphens=False),
        style,
    )
