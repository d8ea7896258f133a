"""How one set of texts differs from another, as the report shows it."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import unified_diff
from itertools import islice

from directives.compose import examples_in
from directives.examples import WorkedExample
from directives.surfaces import placed

CONTEXT_LINES = 2


@dataclass(frozen=True)
class Edits:
    """`lines` holds the diff of each changed text. Each example is marked "+", "-", or " " if it was kept."""

    lines: Mapping[str, list[str]]
    examples: list[tuple[str, WorkedExample]]

    def __bool__(self) -> bool:
        return bool(self.lines or self.examples)


def edits(before: Mapping[str, str], after: Mapping[str, str]) -> Edits:
    keys = [key for key in dict.fromkeys([*before, *after]) if key not in placed("turns")]
    lines = {key: own for key in keys if (own := _diff(before.get(key, ""), after.get(key, "")))}
    old, new = examples_in(before), examples_in(after)
    examples = [(" " if one in old else "+", one) for one in new] + [
        ("-", one) for one in old if one not in new
    ]
    return Edits(lines, examples if old != new else [])


def _diff(before: str, after: str) -> list[str]:
    """Without the file names and line numbers, which only a program needs."""
    lines = islice(
        unified_diff(before.splitlines(), after.splitlines(), lineterm="", n=CONTEXT_LINES), 3, None
    )
    return ["..." if line.startswith("@@") else line for line in lines]
