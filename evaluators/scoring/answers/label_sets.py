"""The set of classes that a reply lists."""

import re
from collections.abc import Sequence

from evaluators.scoring.answers.final_answer import fold, statement, undecorate
from evaluators.scoring.answers.labels import Labels, labels_from

NO_CLASS = "none"
SET_FIELDS = ("labels", "classes", "categories", "topics", "tags", "intents", "choices")

_HEADING = re.compile(
    rf"^[\s#*_]*(?:final )?(?:{'|'.join(SET_FIELDS)}|label|answer)[*_]*:[*_]*", re.I | re.M
)
_BULLET = re.compile(r"^[ \t]*(?:[-*\u2022]|\d+[.)])[ \t]+|^```\w*$", re.MULTILINE)
_SEPARATOR = re.compile(r"(\s*[,;|\n\u3001\uff0c]\s*(?:and )?| (?:and|&|\+) )")
_MOST_PIECES_OF_A_LABEL = 6


def normalize_labels(text: str, labels: Sequence[str]) -> str | None:
    """The classes that a reply names, in a fixed order.

    They must be the whole reply, or all that it states as its answer.
    """
    known = labels_from(tuple(labels))
    readings = [text]
    if headings := list(_HEADING.finditer(text)):
        readings.append(text[headings[-1].end() :].strip().partition("\n\n")[0])
    if stated := statement(text):
        readings.append(stated.answer)
    for reading in readings:
        if (found := _listed(reading, known)) is not None:
            return as_set(found)
    return None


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
