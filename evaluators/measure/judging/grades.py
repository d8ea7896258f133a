"""The grade that a judge model's reply gives.

A grade is stated by a line or sentence that begins `GRADE: n`, or by a JSON object. It counts
only if the judge says it and does not quote it, and no other grade that it gives differs.
"""

import json
import re
import unicodedata
from contextlib import suppress

from evaluators.measure.judging.scales import DEFAULT_SCALE, Scale
from evaluators.scoring.answers.final_answer import after_second_thoughts, takes_back
from evaluators.scoring.thoughts import without_thoughts

_VALUE = r"(?P<value>-?\d+(?:[.,]\d+)?)"
_STATED = re.compile(
    r"(?:^|(?<=[.!?;\u3002]))(?P<marks>[^\w\n]*?)(?:(?:my|final|overall) )*grade\"? *[:=]\s*[\"\[]*"
    rf"{_VALUE}\]*(?: *\(?(?:/|out of) *(?P<top>\d+)\)?| *(?P<percent>%))?",
    re.IGNORECASE | re.MULTILINE,
)
# What may stand beside a grade: nothing, or a remark that is set off from it and holds no number.
_REMARK = re.compile(r"(?: points?)?[^\w?]*|(?: *[^\w\s?]| because\b| since\b)\D*")
_MENTIONED = re.compile(rf"\b(?:grade|score|rating)\b[^\d\n.]{{0,20}}\n?{_VALUE}", re.IGNORECASE)
_LABEL = re.compile(r"\bgrade *:", re.IGNORECASE)
_QUOTES = "\"'\u201c\u2018\u00ab"


def read_grade(text: str, scale: Scale = DEFAULT_SCALE) -> float | None:
    """From 0 to 1. None if the reply gives no grade on `scale`."""
    grade = stated_grade(text, max(scale.worst, scale.best))
    return None if grade is None else scale.score(grade)


def stated_grade(text: str, top: float) -> float | None:
    """The number itself. One that is given out of anything but `top` is none."""
    if text.lstrip().startswith(("<", "[", "\u25c1")):  # a later mark may be the graded reply's
        text = without_thoughts(text)
    text = _plain(_from_json(text))
    stated = [found for found in _STATED.finditer(text) if not _is_quoted(found)]
    if not stated:
        return None
    last = stated[-1]
    after = text[last.end() :]
    if len({_number(found) for found in [*stated, *_MENTIONED.finditer(after)]}) > 1:
        return None
    if _LABEL.search(after) and not _MENTIONED.search(after):  # as in "GRADE: N/A"
        return None
    correction = after_second_thoughts(after)
    if takes_back(after.partition("\n")[0]) or (
        correction != after and re.search(r"\d", correction)
    ):
        return None
    out_of = 100 if last["percent"] else float(last["top"] or top)
    if out_of != top or not _REMARK.fullmatch(after.partition("\n")[0]):
        return None
    return _number(last)


def _is_quoted(found: re.Match[str]) -> bool:
    """Whether it is inside a quotation, or is introduced as one and then commented on."""
    before, after = found.string[: found.end("marks")], found.string[found.end() :]
    line = before.rpartition("\n")[2]
    is_key = 'grade"' in found[0].lower()
    if line.lstrip().startswith(">") or (not is_key and _is_mid_quotation(line, after)):
        return True
    if re.search(r"\w\s*\Z", before) and re.match(r" *\n(?:which|and|but|as) ", after):
        return True  # the judge's own sentence goes on around it
    if not re.search(r"\w", after.partition("\n")[2]) and not re.match(
        rf"\W*[{_QUOTES}\u201d]\W*\w", after
    ):
        return False
    is_fenced = before.count("\0") % 2 == 1
    is_introduced = before.rstrip().endswith((":", *_QUOTES))
    return is_fenced or (is_introduced and not is_key)


def _is_mid_quotation(line: str, after: str) -> bool:
    opened = re.search(r'(?:(?<!\w)"(?=\w)|\u201c)[^"\u201d]*\w[^"\u201d]*$', line)
    return bool(opened and re.match(r'[^\n"]*["\u201d]', after))


def _number(found: re.Match[str]) -> float:
    return float(found["value"].replace(",", "."))


def _from_json(text: str) -> str:
    """A JSON object that ends the reply becomes the line that it stands for."""
    start = re.search(r"^\s*\{", text, re.MULTILINE)
    if start:
        with suppress(ValueError, RecursionError):
            fields = json.loads(text[start.start() :].strip().removesuffix("```"))
            grades = [value for key, value in fields.items() if key.lower() == "grade"]
            if len(grades) == 1:
                return f"{text[: start.start()]}\nGRADE: {grades[0]}"
    return text


def _plain(text: str) -> str:
    """With no wide forms, invisible characters or emphasis. A NUL stands for each code fence."""
    text = unicodedata.normalize("NFKC", text)
    text = "".join(
        char for char in text if unicodedata.category(char) != "Cf" and char not in "\0\r"
    )
    return re.sub(r"[*_`]", "", re.sub(r"`{3,}\w*(?=\n|$)", "\0", text))
