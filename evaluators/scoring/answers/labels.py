"""The class that a reply picks."""

import re
from collections.abc import Sequence
from functools import lru_cache

from evaluators.scoring.answers.final_answer import (
    doubts,
    fold,
    normalize_text,
    statement,
    undecorate,
)
from evaluators.scoring.answers.numbers import normalize_number, sole_number
from evaluators.scoring.answers.picks import picked

_CLAUSE_END = re.compile(
    r"[,.;:!](?:\s++|$)| - |\s?[\u2013\u2014]\s?| \(| \[(?=\d)| (?:because|since) |\n++"
    r"|[\u3001\u3002\uff01\uff08\uff0c]"
)
_MOST_CLAUSES_OF_A_LABEL = 6
_DENIALS = ("no", "false", "none", "0")
_MOST_WORDS_OF_A_DENIAL = 3
_HEDGE = re.compile(r"(?:or|and|but|maybe|perhaps|possibly|though)\b")
_BRACKETED = re.compile(r"\A[(\[]([^,()\[\]]++)[)\]]\Z")
_JOINT = re.compile(r"(?<=\w)(?:\\?_|-| ?[/>:\u2192] ?| - )(?=\w)")


class Labels:
    """A set of classes, matched by spelling apart from case, emphasis and `_`, `-` or `/`."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._exact = {fold(undecorate(label)): label for label in reversed(labels)}
        self._loose = {_loosely(label): label for label in reversed(labels) if _loosely(label)}
        longest_first = sorted(self._loose, key=len, reverse=True)
        self._mention = re.compile(
            rf"(?<![a-z\d])(?:{'|'.join(map(re.escape, longest_first)) or '(?!)'})(?![a-z\d])"
        )
        numbers = {sole_number(label): label for label in labels}
        self._numbers = {} if None in numbers else numbers
        self._top = max(filter(str.isdecimal, map(str, self._numbers)), key=int, default=None)

    def picked_in(self, text: str) -> str | None:
        if label := self.named(text):
            return label
        if self._numbers:
            opening = None if "\n" in text or statement(text) else self._opening(text)
            return opening or self._numbers.get(normalize_number(text, out_of=self._top))
        return picked(text, self._opening, lambda label: self.mentioned(text) != [label])

    def named(self, text: str) -> str | None:
        """The label that is the whole of `text`."""
        return self._exact.get(fold(undecorate(text))) or self._loose.get(_loosely(text))

    def mentioned(self, text: str) -> list[str]:
        return list(
            dict.fromkeys(map(self._loose.__getitem__, self._mention.findall(_loosely(text))))
        )

    def _opening(self, text: str) -> str | None:
        """As in "Yes, there is no gap". A list of labels, or one that is taken back, is none."""
        text = re.sub(r"^[#>*-]++ ", "", text.replace("**", "").strip())
        ends = [*_CLAUSE_END.finditer(text[:1000])][:_MOST_CLAUSES_OF_A_LABEL]
        for start, end in reversed([*(found.span() for found in ends), (len(text), len(text))]):
            if label := self.named(text[:start]):
                return None if self._is_contested(label, text[end:]) else label
        return None

    def _is_contested(self, label: str, rest: str) -> bool:
        following, *later = (fold(clause) for clause in _CLAUSE_END.split(rest))
        is_listed = self.named(re.split(r" (?:or|and) ", following)[0])
        rivals = {is_listed, *map(self.named, later)} - {None, label}
        if set(self.mentioned(following)) - {label}:  # "spam, not ham" or "spam, or ham"
            return bool(rivals or _HEDGE.match(following))
        is_short = len(following.split()) <= _MOST_WORDS_OF_A_DENIAL
        is_denied = following.rstrip(")") in _DENIALS or (is_short and doubts(following))
        return bool(rivals or (is_denied and fold(label) not in _DENIALS))


def normalize_label(text: str, labels: Sequence[str]) -> str | None:
    """The label, as `labels` spells it. With no labels, the reply is read as text."""
    return labels_from(tuple(labels)).picked_in(text) if labels else normalize_text(text)


@lru_cache(maxsize=32)
def labels_from(labels: tuple[str, ...]) -> Labels:
    return Labels(labels)


def _loosely(text: str) -> str:
    bare = _BRACKETED.sub(r"\1", fold(undecorate(text)))
    # Turkish has a dotless i, whose capital is the usual I. Chinese adjectives may end in 的.
    return _JOINT.sub(" ", bare).replace("\u0131", "i").removesuffix("的")
