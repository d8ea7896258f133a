"""The canonical answer in a model's reply. docs/answers.md lists the rules."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from directives.errors import InputError, did_you_mean
from evaluators.scoring.answers.choices import normalize_choice
from evaluators.scoring.answers.final_answer import after_second_thoughts, normalize_text
from evaluators.scoring.answers.json_values import answer_in_json, extract_json, normalize_json
from evaluators.scoring.answers.label_sets import SET_FIELDS, normalize_labels
from evaluators.scoring.answers.labels import normalize_label
from evaluators.scoring.answers.mathematics import normalize_math
from evaluators.scoring.answers.numbers import normalize_number
from evaluators.scoring.answers.picks import FIELDS
from evaluators.scoring.fences import extract_code
from evaluators.scoring.thoughts import without_thoughts

__all__ = ["NORMALIZERS", "extract_code", "extract_json", "normalize"]

_READERS: dict[str, Callable[[str], str | None]] = {
    "text": normalize_text,
    "numeric": normalize_number,
    "choice": normalize_choice,
    "json": normalize_json,
    "math": normalize_math,
}
NORMALIZERS = (*_READERS, "label")
_CONFIDENCE = re.compile(
    r"(?<=\n)[ \t*_-]*+confidence(?: level| score)?[*_]*+:.{1,40}$|<confidence>[^<]*+</confidence>",
    re.I | re.M,
)


def normalize(kind: str, text: str, labels: Sequence[str] = ()) -> str | None:
    """The answer in a reply or a key, or None if it holds none.

    Two answers agree when these strings are equal.
    """
    if kind not in (*NORMALIZERS, "labels"):
        raise InputError(
            f'There is no normalizer "{kind}".'
            f"{did_you_mean(kind, NORMALIZERS)} Use one of {NORMALIZERS}."
        )
    return _normalize(kind, text, tuple(labels))


# A reply is read for the selector and again by the judge, and a key is read for every attempt at
# its task.
@lru_cache(maxsize=1024)
def _normalize(kind: str, text: str, labels: tuple[str, ...]) -> str | None:
    if kind == "labels":
        lists_nothing = answer_in_json(without_thoughts(text), SET_FIELDS) == ""
        return normalize_labels("[]" if lists_nothing else answering_part(text, SET_FIELDS), labels)
    text = (
        without_thoughts(text) if kind == "json" else answering_part(text, FIELDS if labels else ())
    )
    return normalize_label(text, labels) if kind == "label" else _READERS[kind](text)


def answering_part(reply: str, fields: Sequence[str] = ()) -> str:
    """The part of a reply that answers, without reasoning and confidence.

    Of a reply in JSON it is the field that answers, which may be named in `fields`.
    """
    reply = without_thoughts(reply)
    field = answer_in_json(reply, fields)
    if field is not None:
        return field
    return after_second_thoughts(_CONFIDENCE.sub("", reply).rstrip() or reply)
