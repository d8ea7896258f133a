"""What a person means by a cell of `labels.csv`, which a spreadsheet may have converted."""

import re
from collections.abc import Callable, Sequence

from directives.errors import did_you_mean
from evaluators.tasks.files.headers import fold
from optimize.state.ballot import CANNOT_TELL, LEFT, RIGHT, TIE
from optimize.views.sheets.conversions import is_date, may_become, numbers_in, plain
from optimize.views.sheets.sheet import UnreadableAnswer

_UNSURE = ("?", "cannot tell", "can't tell", "can\u2019t tell")
_SIDES = {
    **dict.fromkeys((LEFT, "l"), LEFT),
    **dict.fromkeys((RIGHT, "r"), RIGHT),
    **dict.fromkeys((TIE, "t", "same", "equal"), TIE),
    **dict.fromkeys(_UNSURE, CANNOT_TELL),
}
_AS_TEXT = "Type it again with an apostrophe in front, which keeps it as typed."
_ROUNDED = re.compile(r"-?\d[.,]\d+E\+\d\d")  # how Excel saves a long number


def open_answer(cell: str) -> str:
    if side := _SIDES.get(fold(cell).strip("'.")):
        return side
    raise UnreadableAnswer(
        f'"{cell:.40}" is no answer. Write left, right or tie, or ? if you cannot tell.'
    )


def closed_answer(
    cell: str,
    known: Sequence[str],
    read_key: Callable[[str], str | None],
    *,
    normalizer: str,
    only_those: bool,
) -> str:
    """One of the `known` answers as it is or, unless `only_those` count, what `read_key` reads.

    A cell that starts with an apostrophe is as it was typed. The page writes its answers so.
    """
    text = cell.removeprefix("'")
    is_as_typed = text != cell
    exact = [answer for answer in known if answer == text] or [
        answer for answer in known if fold(answer) == fold(text)
    ]
    if not exact and is_as_typed:  # the page also guards formulas inside a text
        exact = [answer for answer in known if ";" in answer and plain(answer) == plain(text)]
    converted = [answer for answer in known if not is_as_typed and may_become(answer, text)]
    if exact and not _is_as_spreadsheets_write(text):
        converted = []
    meant = list(dict.fromkeys([*exact, *converted]))
    if len(meant) > 1:
        raise UnreadableAnswer(
            f'"{cell:.40}" may be "{meant[0]:.40}" or "{meant[1]:.40}", since a spreadsheet '
            f"saves both alike. {_AS_TEXT}"
        )
    if meant:
        return meant[0]
    if fold(text) in _UNSURE:
        return CANNOT_TELL
    takes_dates = normalizer in ("text", "json") and not only_those
    if not is_as_typed and (_ROUNDED.fullmatch(text) or (is_date(text) and not takes_dates)):
        raise UnreadableAnswer(f'a spreadsheet seems to have made "{cell:.40}" of this. {_AS_TEXT}')
    if normalizer == "numeric" and "," in text and len(numbers := numbers_in(text)) == 1:
        text = f"{numbers.pop():f}"
    answer = read_key(text)
    if answer is None or (only_those and answer not in known):
        raise UnreadableAnswer(_unread(cell, known, normalizer, only_those=only_those))
    return answer


def _is_as_spreadsheets_write(text: str) -> bool:
    """1.5 may once have been 1.50, but 1.50 was never 1.5."""
    return is_date(text) or bool(re.fullmatch(r"-?(?:0|[1-9]\d*)(?:[.,]\d*[1-9])?", text))


def _unread(cell: str, known: Sequence[str], normalizer: str, *, only_those: bool) -> str:
    if not only_those:
        return (
            f'"{cell:.40}" holds no {normalizer} answer. Write the answer alone, or ? if you '
            "cannot tell."
        )
    classes = ", ".join(known[:8]) + (", ..." if len(known) > 8 else "")
    return (
        f'"{cell:.40}" is no class.{did_you_mean(cell, known)} Write one of {classes}, or ? if '
        "none fits."
    )
