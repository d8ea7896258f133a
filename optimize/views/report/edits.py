"""How one set of texts differs from another, as the report shows it."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import unified_diff
from itertools import islice

from directives.compose import examples_in, pooled_surfaces
from directives.examples import WorkedExample
from directives.surfaces import kind_of
from optimize.views.examples import described_examples

CONTEXT_LINES = 2


@dataclass(frozen=True)
class Edits:
    """`lines` holds the diff of each changed text. An example is marked "+", "-" or " " (kept)."""

    lines: Mapping[str, list[str]]
    examples: list[tuple[str, WorkedExample]]

    def __bool__(self) -> bool:
        return bool(self.lines or self.examples)


def edits(before: Mapping[str, str], after: Mapping[str, str]) -> Edits:
    old_words, new_words = _in_words(before), _in_words(after)
    diffs = {
        key: _diff(old_words.get(key, ""), new_words.get(key, ""))
        for key in {**old_words, **new_words}
    }
    old, new = _fixed_examples(before), _fixed_examples(after)
    examples = [(" " if example in old else "+", example) for example in new]
    examples += [("-", example) for example in old if example not in new]
    lines = {key: diff for key, diff in diffs.items() if diff}
    return Edits(lines, examples if old != new else [])


def _in_words(texts: Mapping[str, str]) -> dict[str, str]:
    """Each written text, and a sentence for examples that not every attempt is sent."""
    words = {key: text for key, text in texts.items() if kind_of(key).is_written}
    return words | described_examples(texts)


def _fixed_examples(texts: Mapping[str, str]) -> list[WorkedExample]:
    pools = pooled_surfaces(texts)
    return examples_in({key: text for key, text in texts.items() if key not in pools})


def _diff(before: str, after: str) -> list[str]:
    """Without the file names and line numbers, which only a program needs."""
    lines = islice(
        unified_diff(before.splitlines(), after.splitlines(), lineterm="", n=CONTEXT_LINES), 3, None
    )
    return ["..." if line.startswith("@@") else line for line in lines]
