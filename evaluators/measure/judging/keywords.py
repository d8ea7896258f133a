"""Whether a text asserts something, told by whole words that stand together in one sentence."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

# The keywords of one claim must lie within this many words, so that a reply with no full stops is
# not one sentence.
WINDOW = 40
# A negation reaches this many words ahead, or to the end of its clause.
NEGATION_REACH = 6
# So many short items in one sentence are a list, whose items say nothing about each other.
LIST_ITEMS, ITEM_WORDS = 5, 2

# A number is one word, so that 12 is not found in 12.5.
# Chinese and Japanese have no spaces: each sign is a word.
_SIGNS = "\u3040-\u30ff\u4e00-\u9fff"
_WORD = re.compile(rf"\d+(?:\.\d+)*|[{_SIGNS}]|[^\W\d_{_SIGNS}]+(?:\+\+|#)?|%")
_THOUSANDS = re.compile(r"(?<=\d)[,\u00a0\u2009\u202f](?=\d{3}(?!\d))")
_NO_CENTS = re.compile(r"(?<![\d.])(\d+)\.00?(?!\.?\d)")
_SENTENCE_END = re.compile(r"\n|(?<=\u3002)|(?<=[.!?])[\"')*_]*+\s++(?![a-z\d])")
_CLAUSE_END = re.compile(r"[,;:()|\u2013\u2014]|\s-\s|[.!?]\s")
_ITEM_END = re.compile(r"[,;\u3001]")
_NEGATIONS = {"no", "not", "never", "neither", "nor", "without", "none", "nothing"}
_TURNS = {
    "and",
    "but",
    "however",
    "although",
    "though",
    "because",
    "yet",
    "so",
    "while",
    "until",
    "only",
}
_CONTRACTIONS = ((r"\bcan(?:no|')t\b", "can not"), (r"\bwon't\b", "will not"), (r"n't\b", " not"))

Phrase = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Sentence:
    """`negated_by` gives, for each word, the position of the negation that reaches it."""

    words: Phrase
    negated_by: tuple[int | None, ...]

    def asserts(self, groups: Sequence[Sequence[Phrase]]) -> bool:
        """Whether the text asserts a phrase of every group.

        A negation that is part of a phrase is one that was asked for.
        """
        spans = [[span for phrase in group for span in self._spans(phrase)] for group in groups]
        wanted = {None, *(at for word_spans in spans for span in word_spans for at in span)}
        starts = [
            [span.start for span in word_spans if self.negated_by[span.start] in wanted]
            for word_spans in spans
        ]
        firsts = (start for word_starts in starts for start in word_starts)
        return any(
            all(any(0 <= at - first < WINDOW for at in word_starts) for word_starts in starts)
            for first in firsts
        )

    def holds(self, phrase: Phrase) -> bool:
        return any(self._spans(phrase))

    def _spans(self, phrase: Phrase) -> Iterator[range]:
        size = len(phrase)
        return (
            range(at, at + size)
            for at in range(len(self.words))
            if self.words[at : at + size] == phrase
        )


def words_of(text: str) -> Phrase:
    """The words of a text, with case, punctuation and contractions folded away.

    1,200.00 is 1200.
    """
    return tuple(_WORD.findall(_folded(text)))


def sentences(text: str) -> list[Sentence]:
    """A line ends a sentence too. Questions are left out, since they assert nothing."""
    return list(map(_sentence, _statements(text)))


def sentences_and_items(text: str, keywords: Collection[Phrase]) -> list[Sentence]:
    """Split as `sentences` does, and also split a bare list on one line into its items."""
    longest_first = sorted((f"{' '.join(phrase)} " for phrase in keywords), key=len, reverse=True)
    keyword = re.compile("|".join(map(re.escape, longest_first)))
    return [
        _sentence(item)
        for statement in _statements(text)
        for item in _items(_folded(statement), keyword)
    ]


def _statements(text: str) -> list[str]:
    return [
        sentence
        for sentence in _SENTENCE_END.split(text)
        if not sentence.rstrip(" \r\"')*_").endswith("?")
    ]


def _items(sentence: str, keyword: re.Pattern[str]) -> list[str]:
    """Split a list: short items between commas, or keywords with nothing between them.

    Any other sentence stays whole.
    """
    words = _WORD.findall(sentence)
    items = [item for item in _ITEM_END.split(sentence) if _WORD.search(item)]
    if len(items) >= LIST_ITEMS and len(words) <= ITEM_WORDS * len(items):
        return items
    spaced = f"{' '.join(words)} "
    items = keyword.findall(spaced)
    is_bare = (
        len(items) >= LIST_ITEMS and "".join(items) == spaced and not _CLAUSE_END.search(sentence)
    )
    return items if is_bare else [sentence]


def _sentence(text: str) -> Sentence:
    words = list[str]()
    negated_by = list[int | None]()
    for clause in _CLAUSE_END.split(_folded(text)):
        negation = None
        for word in _WORD.findall(clause):
            if word in _TURNS or (negation is not None and len(words) - negation > NEGATION_REACH):
                negation = None
            negated_by.append(negation)
            if word in _NEGATIONS:
                negation = len(words)
            words.append(word)
    return Sentence(tuple(words), tuple(negated_by))


def _folded(text: str) -> str:
    text = unicodedata.normalize("NFKC", _THOUSANDS.sub("", text)).casefold().replace("\u2019", "'")
    for contraction, spelled in _CONTRACTIONS:
        text = re.sub(contraction, spelled, text)
    return _NO_CENTS.sub(r"\1", text)
