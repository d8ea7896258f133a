"""What a spreadsheet does to a cell unasked, so that it is told apart from what a person did."""

import re
import unicodedata
from collections import Counter
from decimal import Decimal

from evaluators.tasks.files.headers import fold

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DATE = re.compile(
    rf"""(?: \d{{1,4}}([-/.])\d{{1,2}}\1\d{{1,4}}
           | \d{{1,2}}(?:-|\.\ )[^\W\d]{{3,5}}\.?(?:[-\ ]\d{{2,4}})?  # a month in any language
           | \d{{1,2}}\ {_MONTH},?(?:\ \d{{2,4}})?
           | {_MONTH}\.?[-\ ]\d{{1,4}}(?:,?\ \d{{2,4}})?
         )(?:[t\ ]0?0:00(?::00)?)?""",
    re.VERBOSE,
)
_DAY_AND_MONTH = re.compile(r"\d{1,4}[-/.]\d{1,4}\.?")
_TIME = re.compile(r"(\d{1,2}):(\d\d)(?::(\d\d))?(?: ?([ap])m)?")
_NUMBER = re.compile(r"[$€£]?([-+]?(?:\d[\d,]*\.?\d*|[.,]\d+)(?:e[-+]?\d{1,3})?) ?([%$€£]?)", re.A)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?")
_TRUTHS = (
    {"true", "wahr", "vrai", "verdadero", "vero", "waar", "verdadeiro"},
    {"false", "falsch", "faux", "falso", "onwaar"},
)


def is_date(cell: str) -> bool:
    return bool(_DATE.fullmatch(fold(cell)))


def numbers_in(cell: str) -> set[Decimal]:
    """The numbers that a cell may spell. 1,234 is two, and most cells are none."""
    found = _NUMBER.fullmatch(fold(cell))
    if not found:
        return set()
    digits = found[1]
    spellings = []
    if "," not in digits or _THOUSANDS.fullmatch(digits):
        spellings.append(digits.replace(",", ""))
    if digits.count(",") == 1 and "." not in digits:
        spellings.append(digits.replace(",", "."))
    return {Decimal(spelling) / (100 if found[2] == "%" else 1) for spelling in spellings}


def may_become(typed: str, cell: str) -> bool:
    """Whether a spreadsheet could have saved `typed` as `cell`: 007 as 7, or 1-2 as 2-Jan."""
    typed = fold(typed)
    cell = fold(cell)
    if is_date(cell):
        could_be_date = is_date(typed) or _DAY_AND_MONTH.fullmatch(typed)
        return bool(could_be_date) and _date_parts(typed) <= _date_parts(cell)
    if _TIME.fullmatch(cell):
        return _time_of(typed) == _time_of(cell)
    if any(typed in words and cell in words for words in _TRUTHS):
        return True
    return not re.match(r"0\d", cell) and not numbers_in(typed).isdisjoint(numbers_in(cell))


def plain(cell: str) -> str:
    """Without the case, the spacing and the apostrophes that guard against formulas."""
    return "".join(fold(cell).replace("'", "").split())


def is_same_text(written: str, cell: str) -> bool:
    """Whether `cell` is what was `written`, but for the harm that saving it may do."""
    if _letters(written) == _letters(cell) or may_become(written.removeprefix("'"), cell):
        return True
    if written.isascii() or not _may_be_garbled(written, cell):
        return False
    kept, found = (re.sub("[^a-z0-9]", "", text.lower()) for text in (written, cell))
    rest = iter(found)
    foreign = sum(not character.isascii() for character in written)
    return len(found) <= len(kept) + foreign and all(letter in rest for letter in kept)


def _may_be_garbled(written: str, cell: str) -> bool:
    """A legacy encoding turns the letters that it lacks into marks, or into Western ones."""
    lost = cell.count("?") + cell.count("\ufffd") > written.count("?")
    return lost or all(ord(letter) < 0x2C7 for letter in cell if letter.isalpha())


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


def _date_parts(text: str) -> Counter[int]:
    """Day, month and year in any order, since that depends on the computer's country."""
    numbers = [int(digits) % 100 for digits in re.findall(r"\d+", text)]
    return Counter(numbers + [place for place, name in enumerate(_MONTHS, 1) if name in text])


def _time_of(text: str) -> tuple[int, int, int] | None:
    if not (found := _TIME.fullmatch(text)):
        return None
    hour = int(found[1])
    if found[4]:
        hour = hour % 12 + (12 if found[4] == "p" else 0)
    return hour, int(found[2]), int(found[3] or 0)
