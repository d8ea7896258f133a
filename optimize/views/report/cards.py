"""The large figures that head the report, and the cells of its tables of changes."""

from math import floor, log10
from typing import NamedTuple

from evaluators.measure.compare import RANDOM, Change
from evaluators.measure.statistics import ZERO
from optimize.views.account import Account
from optimize.views.costs import cost_change
from optimize.views.text import percent, points


class Card(NamedTuple):
    title: str
    figure: str
    remark: str


def cards_of(account: Account) -> list[Card]:
    board = account.scoreboard
    if board is None:
        return []
    before = board.before
    after = board.after
    retries = board.retries
    cards = [
        Card(
            f"{account.measure} on {board.tasks:,} {account.split_name} tasks",
            board.change.replace("->", "→"),
            f"from {before.name}",
        )
    ]
    if board.cost_ratio is not None:
        tasks = "tasks" if board.comparison.unit.endswith("usd") else "a task"
        remark = f"{board.cost(after)} {tasks}, from {board.cost(before)}"
        cards.append(Card("Cost", cost_change(board.cost_ratio), remark))
    if account.bill:
        title = f"For {account.bill.tasks:,} tasks a month"
        cards.append(Card(title, account.bill.after, f"from {account.bill.before}"))
    if retries and retries.control:
        remark = f"{retries.control.k:.1f} attempts, {board.cost_beside_text(retries)}"
        cards.append(Card(retries.name.capitalize(), board.level(retries), remark))
    elif RANDOM in board.comparison.controls:
        cards.append(Card("Retries", "none", "the new text costs too little to buy a retry"))
    return cards


def change_cells(change: Change, *, is_score: bool) -> list[str]:
    """Before, after, its interval, the change and its interval. A metric may be any number."""
    largest = max(abs(change.before), abs(change.score))
    digits = max(0, min(6, 2 - floor(log10(largest)))) if largest > ZERO else 0
    level = percent if is_score else f"{{:,.{digits}f}}".format
    step = points if is_score else f"{{:+,.{digits}f}}".format
    levels = [level(change.before), level(change.score), " to ".join(map(level, change.ci))]
    if change.is_relative:
        levels = ["unknown", "unknown", ""]
    return [*levels, step(change.change), " to ".join(map(step, change.change_ci))]
