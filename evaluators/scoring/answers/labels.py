"""The class that a reply picks."""

import re
from collections.abc import Sequence
from functools import lru_cache

from evaluators.scoring.answers.final_answer import (
    doubts,
    fold,
    normalize_text,
    statement,
    takes_back,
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
_HEDGE = re.compile(r"(?:and|but|though)\b")
_MOST_WORDS_BEFORE_A_RIVAL = 2
_CONTRASTS = re.compile(r"\b(?:no|nor|than|unlike|nothing)\b")
_CONCLUDES = re.compile(r"(?:\bis|'s|\bso) $")
_BRACKETED = re.compile(r"""\A[(\[<]++["']?([^,()\[\]<>]+?)["']?[)\]>]++\Z""")
# Arrows and emoji, apart from the crosses and signs that say no.
_PICTURE = (
    r"(?![\u26d4\u2715-\u2718\u274c\u274e\U0001f6ab])"
    r"[\u2192\u2600-\u27bf\ufe0f\U0001f300-\U0001faff]"
)
_ORNAMENT = re.compile(rf"\A(?:{_PICTURE}|[-=]>)++ ?| ?(?:{_PICTURE}){{1,8}}+\Z")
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
        return picked(
            text, self._opening, self._opening, lambda label: self.mentioned(text) != [label]
        )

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
                return None if self._is_contested(label, text[start:end], text[end:]) else label
        return None

    def _is_contested(self, label: str, mark: str, rest: str) -> bool:
        clauses = [fold(clause) for clause in _CLAUSE_END.split(rest) if clause] or [""]
        following = clauses[0]
        is_a_no = fold(label) in _DENIALS  # "No, that is wrong" takes nothing back
        if not is_a_no and "\n" not in mark and takes_back(mark + rest.partition("\n")[0]):
            return True
        if self.named(re.split(r" (?:or|and) ", following)[0]) not in (None, label):
            return True
        if any(self._is_rival(label, clause, clause == clauses[-1]) for clause in clauses):
            return True
        if set(self.mentioned(following)) - {label}:  # "spam, not ham" or "spam, and ham too"
            return bool(_HEDGE.match(following))
        return not is_a_no and _is_denial(mark.strip(), following)

    def _is_rival(self, label: str, clause: str, is_last: bool) -> bool:
        """Whether it ends in another label, as "also ham" and a closing "it is ham" do."""
        words = _loosely(clause.rstrip(")"))
        found = self._mention.search(words)
        if not found or found.end() < len(words) or self._loose[found[0]] == label:
            return False
        lead = words[: found.start()]
        is_short = len(lead.split()) <= _MOST_WORDS_BEFORE_A_RIVAL
        is_put_forward = is_short or (is_last and _CONCLUDES.search(lead))
        return bool(is_put_forward) and not (doubts(lead) or _CONTRASTS.search(lead))


def _is_denial(mark: str, following: str) -> bool:
    """Whether the clause after a label says that it does not apply."""
    words = following.rstrip(")").split()
    is_short = len(words) <= _MOST_WORDS_OF_A_DENIAL
    if mark == ":" and words:  # a checklist's item, unless a plain reason follows
        return len(words) < _MOST_WORDS_OF_A_DENIAL or words[0] in _DENIALS or doubts(words[0])
    if " ".join(words) in _DENIALS:
        return True
    return mark not in (".", "") and is_short and doubts(following)


def normalize_label(text: str, labels: Sequence[str]) -> str | None:
    """The label, as `labels` spells it. With no labels, the reply is read as text."""
    return labels_from(tuple(labels)).picked_in(text) if labels else normalize_text(text)


@lru_cache(maxsize=32)
def labels_from(labels: tuple[str, ...]) -> Labels:
    return Labels(labels)


def _loosely(text: str) -> str:
    bare = _BRACKETED.sub(r"\1", fold(undecorate(_ORNAMENT.sub("", text.strip()))))
    # Turkish has a dotless i, whose capital is the usual I. Chinese adjectives may end in 的.
    return _JOINT.sub(" ", bare).replace("\u0131", "i").removesuffix("的")
