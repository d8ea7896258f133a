"""Test tasks that stand in the text under test, and so would show only that the model can copy."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise, takewhile

from directives.compose import text_of
from directives.surfaces import placed, wording
from evaluators.tasks.origins import Origins
from evaluators.tasks.task import Example

# Shorter prompts, such as "refund please", turn up in a text by chance.
SHORTEST = 16


def without_pasted(
    examples: Sequence[Example], texts: Mapping[str, str], origins: Origins
) -> list[Example]:
    """The examples whose family is neither among the worked examples nor quoted in the `texts`."""
    pasted = set[str]()
    passages = wording(texts)
    for surface in filter(texts.get, placed("turns")):
        for origin in origins.of(texts[surface]):
            pasted |= origin.gives_away
            worked = origin.example
            passages.append(worked.assistant)
            # A row's family is known. Its words may hold a shorter row's by chance.
            if not origin.is_row:
                passages += map(text_of, worked.asking_turns())
                passages += (cell for _, cell in worked.fields)
    pasted |= _quoted_families(examples, " ".join(passages))
    return [example for example in examples if example.family not in pasted]


def _quoted_families(examples: Sequence[Example], text: str) -> set[str]:
    """A prompt counts as quoted even without the words that open or close every prompt."""
    written = _words(text)
    text = f" {' '.join(written)} "
    pairs = set(pairwise(written))  # spares reading a whole pool for each task
    prompts = [_words(prompt) for prompt in _telling_prompts(examples)]
    start, end = _shared(prompts), _shared([words[::-1] for words in prompts])
    quoted = set()
    for example, words in zip(examples, prompts, strict=True):
        for kept in (words, words[start : len(words) - end]):
            form = " ".join(kept)
            if len(form) >= SHORTEST and pairs.issuperset(pairwise(kept)) and f" {form} " in text:
                quoted.add(example.family)
    return quoted


def _telling_prompts(examples: Sequence[Example]) -> list[str]:
    """Each task's last user turn that the fewest families have, since chats may all end alike."""
    chats = [
        [text_of(message) for message in example.task.messages if message["role"] == "user"]
        for example in examples
    ]
    families: defaultdict[str, set[str]] = defaultdict(set)
    for example, turns in zip(examples, chats, strict=True):
        for turn in turns:
            families[turn].add(example.family)
    return [min(reversed(turns), key=lambda turn: len(families[turn])) for turns in chats]


def _shared(prompts: Sequence[Sequence[str]]) -> int:
    """How many words all prompts begin with."""
    return len(list(takewhile(lambda column: len(set(column)) == 1, zip(*prompts, strict=False))))


def _words(text: str) -> list[str]:
    """Without case and punctuation, which change in pasting. Signs of arithmetic stay."""
    folded = unicodedata.normalize("NFKC", text.replace("\\n", " ")).casefold()
    return "".join(mark if mark.isalnum() or mark in "+*/<>=-" else " " for mark in folded).split()
