"""Which of a fixed set of answers a reply picks: a multiple-choice letter, or a classifier's label."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from evaluators.scoring.answers.final_answer import (
    bold_parts,
    fold,
    likely_answers,
    normalize_text,
    plain_latex,
    undecorate,
)

_BARE_LETTER = re.compile(r"(?:(?:option|choice|letter):? )?[(\[]?([a-z])[)\]]?[.:]?", re.IGNORECASE | re.ASCII)
_LETTER_WITH_TEXT = re.compile(r"^[ \t-]*+(?:\(?([A-Ja-j])\)|([A-J])(?:[.:](?! ?[A-Z]\.)| -))(?=\s)", re.MULTILINE)
_LETTER = re.compile(r"(?<![\w'\u2019\u00b0-])(?<!\w\.)[A-J](?![\w'\u2019+#]|[.-]\w)|(?<=\()[a-j](?=\))")
# Words that may follow a letter, but neither the article nor the pronoun.
_AFTER_LETTER = re.compile(r" (?:is|and|or|because|since|as|seems|looks|fits|matches|has)\b|(?! [\w\"])")
_NAMED = re.compile(r"(?:option|choice|letter) $", re.IGNORECASE)
_MID_SENTENCE = re.compile(r"[a-z,] $")
_PICKED_BEFORE = re.compile(r"(?:choose|pick|select|go with|(?:option|choice) is):? (?:option )?\(?$", re.IGNORECASE)
_PICKED_AFTER = re.compile(r"\)? is (?:the )?(?:correct|right|best|answer)\b")
_DENIED_BEFORE = re.compile(
    r"(?:\bnot|n't|\bnor|\bneither|rather than|instead of|\bnon) (?:an? |option )?[(\"']?$", re.I
)
_DENIED_AFTER = re.compile(r"[)\"']? (?:is (?:not|wrong|incorrect)|isn't)\b")
_REASON = re.compile(r"\b(?:because|since)\b|\. ")
_LABEL_FIELD = re.compile(r"\b(?:label|class|classification|category|intent|sentiment|verdict)[*\"]*+:([^\n,]*+)", re.I)
_CONTEXT = 24  # characters before a mention that can change its meaning


def normalize_choice(text: str) -> str | None:
    """The capital letter that the reply picks. Within a sentence only A to J are taken for options."""
    for index, part in enumerate(parts := list(likely_answers(text))):
        part = plain_latex(part).replace("*", "").replace("$", "").replace("`", "").strip()
        is_stated = index < len(parts) - 1
        if letter := _alone(part) or _with_its_text(part):
            return letter.upper()
        letters = (_mentioned(_REASON.split(part, maxsplit=1)[0]) if is_stated else set()) or _mentioned(part)
        if letters:
            return letters.pop() if len(letters) == 1 else None
    return None


def _alone(text: str) -> str | None:
    lines = (text.rpartition("\n")[2], text.partition("\n")[0])
    return next((found[1] for line in lines if (found := _BARE_LETTER.fullmatch(undecorate(line)))), None)


def _with_its_text(text: str) -> str | None:
    """As in "B) Paris". Several such lines only repeat the options."""
    options: set[str] = {first or second for first, second in _LETTER_WITH_TEXT.findall(text)}
    opening = _LETTER_WITH_TEXT.match(text)
    if not opening or len(options) > 1 or re.match(r" (?:or|and) \(?[A-Ja-j]\b[).]", text[opening.end() :]):
        return None
    return options.pop()


def _mentioned(text: str) -> set[str]:
    """The letters that the text picks outright; failing that, all that it names and does not reject."""
    named, picked = set(), set()
    for found in _LETTER.finditer(text):
        before = _before(found)
        if _is_word(found, before) or _is_denied(found):
            continue
        named.add(found[0].upper())
        if _PICKED_BEFORE.search(before) or _PICKED_AFTER.match(text, found.end()):
            picked.add(found[0].upper())
    return picked or named


def _is_word(found: re.Match[str], before: str) -> bool:
    """The article has a capital only at the start of a sentence; the pronoun has one anywhere."""
    if found[0] not in "AI" or _NAMED.search(before) or _AFTER_LETTER.match(found.string, found.end()):
        return False
    return found[0] == "I" or not _MID_SENTENCE.search(before)


def normalize_label(text: str, labels: Sequence[str]) -> str | None:
    """The label, as `labels` spells it. With no labels, the reply is read as text."""
    if not labels:
        return normalize_text(text)
    spellings, mention = _vocabulary(tuple(labels))
    parts = [text, *(part for answer in likely_answers(text) for part in _label_places(answer))]
    for index, part in enumerate(parts):
        folded = _fold_label(part)
        if folded in spellings:
            return spellings[folded]
        named = {found[0] for found in mention.finditer(folded) if not _is_denied(found)} if index else set()
        if named:
            return spellings[named.pop()] if len(named) == 1 else None
    return None


def _label_places(text: str) -> Iterator[str]:
    yield from _LABEL_FIELD.findall(text)[-1:]
    lines = text.strip().split("\n")
    ends = dict.fromkeys(line.strip() for line in (lines[0], lines[-1]))
    yield " ; ".join(end for end in ends if len(end.split()) <= 3 and not re.search(r"^[-*] |:$", end))
    yield " ; ".join(bold_parts(text))
    yield text


@lru_cache(maxsize=32)
def _vocabulary(labels: tuple[str, ...]) -> tuple[dict[str, str], re.Pattern[str]]:
    spellings = {folded: label for label in reversed(labels) if (folded := _fold_label(label))}
    longest_first = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or "(?!)"
    return spellings, re.compile(rf"(?<![\w-])(?<!\d\.)(?:{longest_first})(?!\w|\.\d)")


def _fold_label(text: str) -> str:
    return fold(re.sub(r"(?<=\w)(?:\\?_|-)(?=\w)", " ", undecorate(text)))


def _before(found: re.Match[str]) -> str:
    return found.string[max(0, found.start() - _CONTEXT) : found.start()]


def _is_denied(found: re.Match[str]) -> bool:
    return bool(_DENIED_BEFORE.search(_before(found)) or _DENIED_AFTER.match(found.string, found.end()))
