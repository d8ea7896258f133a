"""Consoles on which model and user text stays text."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from optimize.views.terminal.streams import print_any_text
from optimize.views.text import printable

PIPED_WIDTH = 120


def console(*, stderr: bool = False) -> Console:
    print_any_text()
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal and not made.is_jupyter:
        made.width = PIPED_WIDTH
    return made


def say(to: Console, text: str = "", style: str = "") -> None:
    """Lines are left whole, so that a path or a command can be copied."""
    to.print(Text(printable(text), style=style), soft_wrap=True)


def table(first: str, *figures: str) -> Table:
    made = Table(box=None, pad_edge=False, header_style="bold")
    made.add_column(first, overflow="fold")
    for name in figures:
        made.add_column(name, justify="right", overflow="fold")
    return made
