"""Test tasks that stand in the text under test, and so would show only that the model can copy."""

import unicodedata
from collections.abc import Mapping, Sequence
from itertools import takewhile

from evaluators.tasks.task import Example

# Shorter prompts, such as "refund please", turn up in a text by chance.
SHORTEST = 16


def without_pasted(examples: Sequence[Example], texts: Mapping[str, str]) -> list[Example]:
    """The examples whose family has no prompt that stands in the `texts`.

    A prompt counts as pasted even without the words that open or close every prompt.
    """
    text = f" {' '.join(_words(' '.join(texts.values())))} "
    prompts = [_words(example.task.prompt) for example in examples]
    start, end = _shared(prompts), _shared([words[::-1] for words in prompts])
    pasted = set()
    for example, words in zip(examples, prompts, strict=True):
        for form in (" ".join(words), " ".join(words[start : len(words) - end])):
            if len(form) >= SHORTEST and f" {form} " in text:
                pasted.add(example.family)
    return [example for example in examples if example.family not in pasted]


def _shared(prompts: Sequence[Sequence[str]]) -> int:
    """How many words all prompts begin with."""
    return len(list(takewhile(lambda column: len(set(column)) == 1, zip(*prompts, strict=False))))


def _words(text: str) -> list[str]:
    """Without case and punctuation, which change in pasting. Signs of arithmetic stay."""
    folded = unicodedata.normalize("NFKC", text.replace("\\n", " ")).casefold()
    return "".join(mark if mark.isalnum() or mark in "+*/<>=-" else " " for mark in folded).split()
