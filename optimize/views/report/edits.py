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
    """`lines` holds the diff of each changed text. An example is marked "+", "-", or " " if kept."""

    lines: Mapping[str, list[str]]
    examples: list[tuple[str, WorkedExample]]

    def __bool__(self) -> bool:
        return bool(self.lines or self.examples)


def edits(before: Mapping[str, str], after: Mapping[str, str]) -> Edits:
    keys = [key for key in dict.fromkeys([*before, *after]) if key not in placed("turns")]
    diffs = {key: _diff(before.get(key, ""), after.get(key, "")) for key in keys}
    lines = {key: changed for key, changed in diffs.items() if changed}
    old, new = examples_in(before), examples_in(after)
    examples = [(" " if example in old else "+", example) for example in new]
    examples += [("-", example) for example in old if example not in new]
    return Edits(lines, examples if old != new else [])


def _diff(before: str, after: str) -> list[str]:
    """Without the file names and line numbers, which only a program needs."""
    lines = islice(
        unified_diff(before.splitlines(), after.splitlines(), lineterm="", n=CONTEXT_LINES), 3, None
    )
    return ["..." if line.startswith("@@") else line for line in lines]
