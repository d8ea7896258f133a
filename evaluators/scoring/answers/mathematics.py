"""Finds the mathematical answer in a reply.

Votes compare its spelling. Only the judge asks what it equals.
"""

import re

from evaluators.scoring.answers.final_answer import (
    is_asserted,
    last,
    statement,
    without_reason,
)
from evaluators.scoring.answers.numbers import normalize_number, sole_number

_DELIMITED = re.compile(
    r"(?<!\\)\$\$?+((?:[^$\\]|\\.)++)\$\$?+(?!\d)|\\\((.{1,500}?)\\\)|\\\[(.{1,500}?)\\\]", re.S
)
_DELIMITER = re.compile(r"(?<!\\)\$|(?<!\\)\\[()\[\]]")
_IN_LATEX = re.compile(
    r"\\(?:text\w*+|mbox|mathrm|begin|end|operatorname) ?\{[^{}]*+\}|\\[a-zA-Z]++"
)
_TWO_WORDS = re.compile(r"[^\W\d_]{2}[,:]? ++[^\W\d_]{2}|[^\W\d_]{2}[,:]? [$\d]|[$\d] [^\W\d_]{3}")
_JOINING = re.compile(r"(?<=[\d$)}]),? (?:and|or) (?=[-\d$(\\]|[a-z] ?=)")
_ROOT_SIGN = re.compile(r"\u221a ?(?:(\d++(?:\.\d++)?|[a-z])|\(([^()]{1,200})\))")
_LAYOUT = re.compile(r"\\(?:left|right|displaystyle)(?![a-zA-Z])|(?<!\\)\\[!,;: ]|\s++")


def normalize_math(text: str) -> str | None:
    answer = stated_math(text)
    if not answer:
        return None
    return sole_number(answer) or _LAYOUT.sub("", re.sub(r"\\[dt]frac", r"\\frac", answer)) or None


def stated_math(text: str) -> str | None:
    """The reply's mathematical answer, as LaTeX with no delimiters.

    It is the last boxes, the stated answer, or the last formula or number of the prose.
    """
    text = _ROOT_SIGN.sub(r"\\sqrt{\1\2}", text)
    stated = statement(text)
    if stated and stated.is_box:
        return stated.answer.replace(" or ", ", ")  # as the two roots of an equation are given
    answer = (without_reason(stated.answer) if stated else text).strip()
    answer = re.sub(r"^\*\*|\*\*\.?$", "", answer).removesuffix(".")
    if not is_prose(answer):
        return _DELIMITER.sub("", _JOINING.sub(", ", answer)).strip() or None
    for formula in last(_DELIMITED.finditer(answer)):
        if stated or not re.search(r"\d", answer[formula.end() :]):
            return "".join(formula.groups("")).strip() if is_asserted(formula) else None
    return normalize_number(answer) or answer


def is_prose(text: str) -> bool:
    return bool(
        _TWO_WORDS.search(_IN_LATEX.sub("#", _DELIMITED.sub("$", _JOINING.sub(", ", text))))
    )
