"""The set of classes that a reply lists."""

import re
from collections.abc import Sequence

from evaluators.scoring.answers.final_answer import (
    fold,
    statement,
    takes_back,
    undecorate,
    without_reason,
)
from evaluators.scoring.answers.labels import Labels, labels_from

NO_CLASS = "none"
SET_FIELDS = ("labels", "classes", "categories", "topics", "tags", "intents", "choices")

_NAMES = "|".join(SET_FIELDS)
_HEADING = re.compile(
    rf"^[ \t#*_]*+(?:(?:final )?(?:{_NAMES}|label)[*_]*+:[*_]*+|the (?:{_NAMES}) are\b:?)",
    re.IGNORECASE | re.MULTILINE,
)
_BULLET = re.compile(r"^[ \t]*(?:[-*\u2022]|\d+[.)])[ \t]+|^```\w*$", re.MULTILINE)
_SEPARATOR = re.compile(r"(\s*[,;|\n\u3001\uff0c]\s*(?:and )?| (?:and|&|\+) )")
_MOST_PIECES_OF_A_LABEL = 6


def normalize_labels(text: str, labels: Sequence[str]) -> str | None:
    """The classes that a reply names, in a fixed order.

    They open the reply, or follow its last heading or statement. Only a reason may come after.
    """
    known = labels_from(tuple(labels))
    stated = statement(text)
    headings = list(_HEADING.finditer(text))
    if headings and not (stated and stated.answer == stated.rest):  # a box or a tag outranks them
        above = text[: headings[-1].start()].removesuffix("\n").rpartition("\n")[2]
        if _HEADING.match(above) and headings[-2][0] == headings[-1][0]:
            return None  # one heading for each class, or a correction
        text = text[headings[-1].end() :]
    elif (found := _listed(text, known)) is not None:
        return as_set(found)
    stated = statement(text)
    found = _before_reason(stated.rest if stated else text, known)
    return None if found is None else as_set(found)


def _before_reason(text: str, known: Labels) -> list[str] | None:
    text = text.replace("**", "").strip()
    if (found := _listed(text, known)) is not None:
        return found
    lines = [line for line in text.splitlines() if line.strip()]
    count = next((at for at, line in enumerate(lines) if _listed(line, known) is None), len(lines))
    listed = "\n".join(lines[:count]) if count else without_reason("".join(lines[:1]))
    below = lines[count or 1 :]
    if (found := _listed(listed, known)) is None or (below and not _is_sentence(below[0])):
        return None
    # A reason that names a further class may be adding it.
    reason = "\n".join(lines).removeprefix(listed)
    return found if set(known.mentioned(reason)) <= set(found) else None


def _is_sentence(line: str) -> bool:
    """Else it may be one more item, of a class that is unknown."""
    return bool(re.search(r"[.!?:]", line)) and not _BULLET.match(line) and not takes_back(line)


def as_set(labels: Sequence[str]) -> str:
    return ", ".join(sorted(set(labels))) or NO_CLASS


def _listed(text: str, known: Labels) -> list[str] | None:
    """None unless all of the text is classes. A class may itself hold a comma or an "and"."""
    text = _BULLET.sub("", text).strip().removesuffix(".")
    if label := known.named(text):
        return [label]
    if text.replace(" ", "") == "[]" or fold(undecorate(text)) == NO_CLASS:
        return []
    pieces = _SEPARATOR.split(text.removeprefix("[").removesuffix("]").strip(" ,\n"))
    found = []
    start = 0
    while start < len(pieces):
        last = min(len(pieces), start + 2 * _MOST_PIECES_OF_A_LABEL - 1)
        for end in range(last, start, -2):
            if label := known.named("".join(pieces[start:end]).strip("\"' ")):
                break
        if not label:
            return None
        found.append(label)
        start = end + 1
    return found
