"""Whether an answer copies a passage. Case, spacing and punctuation hide no copy."""

import re
from collections.abc import Sequence

from evaluators.tasks.files.headers import fold

QUOTE_WORDS = 10
# Any right answer must repeat a name or a date, so a shorter passage than this cannot be quoted.
FEWEST_CHARACTERS = 25


def quoted(answer: str, passages: Sequence[str]) -> str | None:
    """The first stretch that `answer` repeats: a whole passage, or QUOTE_WORDS words in a row."""
    # Without spaces, so that a script which uses none is searched alike.
    said = "".join(_words(answer))
    for words in map(_words, passages):
        for start in range(max(1, len(words) - QUOTE_WORDS + 1)):
            stretch = words[start : start + QUOTE_WORDS]
            if len(joined := "".join(stretch)) >= FEWEST_CHARACTERS and joined in said:
                return " ".join(stretch)
    return None


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", fold(text))
