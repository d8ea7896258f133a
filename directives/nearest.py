"""Finding the texts that are most like a query, by BM25, with the standard library alone."""

import heapq
import math
import re
import unicodedata
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import pairwise

SATURATION, LENGTH_WEIGHT = 1.2, 0.75  # BM25's usual k1 and b
# A search reads the rarest terms first and stops here, so its time does not grow with the pool.
MOST_POSTINGS = 12_000
COMPARED_CHARS = 4000

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han put no spaces between words, and Hangul joins
# endings to them.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
# `\w` lacks the vowel signs of Indic scripts, and would break their words apart.
_WORD = re.compile(r"(?:[^\W_]|[\u0900-\u0963\u0966-\u0dff])+")


class Index:
    """Equal scores go to the earlier text, so a query finds the same ones in every process."""

    def __init__(self, texts: Sequence[str]) -> None:
        counts = [Counter(terms_of(text)) for text in texts]
        mean_length = sum(count.total() for count in counts) / max(1, len(counts)) or 1
        # For each term, the texts that hold it and its weight in each. Arrays are quick to read.
        self._holders: defaultdict[str, array[int]] = defaultdict(lambda: array("i"))
        self._weights: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        for position, count in enumerate(counts):
            length = 1 - LENGTH_WEIGHT + LENGTH_WEIGHT * count.total() / mean_length
            for term, times in count.items():
                self._holders[term].append(position)
                self._weights[term].append(times / (times + SATURATION * length))
        self._size = len(texts)

    def search(self, query: str, count: int, excluded: Collection[int] = ()) -> list[int]:
        """The positions of `count` texts, the nearest first.

        Where too few share a term with the query, the earliest texts make up the number.
        """
        terms = [term for term in dict.fromkeys(terms_of(query)) if term in self._holders]
        scores = [0.0] * self._size
        read = 0
        for term in sorted(terms, key=lambda term: len(self._holders[term])):
            holders = self._holders[term]
            if read and read + len(holders) > MOST_POSTINGS:
                break
            read += len(holders)
            rarity = math.log(1 + (self._size - len(holders) + 0.5) / (len(holders) + 0.5))
            for position, weight in zip(holders, self._weights[term], strict=True):
                scores[position] += rarity * weight
        for position in excluded:
            scores[position] = -1.0
        nearest = heapq.nlargest(count, range(self._size), key=scores.__getitem__)
        return [position for position in nearest if scores[position] >= 0]


def terms_of(text: str) -> list[str]:
    """Words, or characters and their pairs in a script without spaces.

    A long text is known by its start and its end.
    """
    if len(text) > COMPARED_CHARS:
        text = f"{text[: COMPARED_CHARS // 2]} {text[-COMPARED_CHARS // 2 :]}"
    text = unicodedata.normalize("NFKC", text).casefold()
    terms = _WORD.findall(_UNSPACED_RUN.sub(" ", text))
    for run in _UNSPACED_RUN.findall(text):
        terms += [*run, *map("".join, pairwise(run))]
    return terms
